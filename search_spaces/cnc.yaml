cnc.lambda: {uniform: [0.25, 0.9]}
cnc.kappa: {loguniform: [0.05, 0.5]}
