finder.lr: {choice: [1e-5, 1e-4, 1e-3]}
