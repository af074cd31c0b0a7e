irm.lambda: {loguniform: [0.01, 100]}
irm.after: {uniform: [0.1, 0.5]}
