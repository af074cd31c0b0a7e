# Every point shares one first stage.
afr.gamma: {uniform: [1, 20]}
afr.lambda: {choice: [0, 0.001, 0.01, 0.1]}
afr.lr: {loguniform: [1e-3, 0.1]}
