# Every point shares one first stage.
afr.gamma: {loguniform: [1, 1e5]}   # published: up to 20 on images, and up to 1e5 on text
afr.lambda: {choice: [0, 0.001, 0.01, 0.1]}
afr.lr: {loguniform: [1e-3, 0.1]}
