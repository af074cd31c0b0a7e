mixup.alpha: {loguniform: [0.1, 10]}
