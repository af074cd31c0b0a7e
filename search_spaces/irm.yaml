irm.lambda: {loguniform: [0.1, 1e5]}
irm.after: {uniform: [0.0, 0.5]}
