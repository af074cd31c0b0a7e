selecmix.q: {uniform: [0.3, 1.0]}
selecmix.kappa: {loguniform: [0.1, 0.5]}
