vrex.lambda: {loguniform: [0.1, 1e3]}
vrex.after: {uniform: [0.0, 0.5]}
