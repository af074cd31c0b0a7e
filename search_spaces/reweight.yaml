reweight.power: {uniform: [0.5, 1.0]}
train.weight_decay: {loguniform: [1e-5, 0.1]}
