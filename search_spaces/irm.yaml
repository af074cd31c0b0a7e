irm.lambda: {loguniform: [0.1, 1e3]}
irm.after: {uniform: [0.1, 0.5]}
