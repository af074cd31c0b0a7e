# Every point shares one first stage.
crt.lr: {loguniform: [1e-4, 0.1]}
