coral.gamma: {loguniform: [0.1, 10]}
