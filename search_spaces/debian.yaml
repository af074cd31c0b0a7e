# It has no settings of its own.
train.weight_decay: {loguniform: [1e-6, 1e-2]}
