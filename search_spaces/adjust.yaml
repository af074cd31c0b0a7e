adjust.eta: {uniform: [0.8, 2.0]}
