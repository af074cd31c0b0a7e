denetdm.depth: {choice: [2, 4]}
denetdm.first_weight_decay: {choice: [0, 1e-4, 1e-3]}
denetdm.weight: {loguniform: [0.1, 10]}
