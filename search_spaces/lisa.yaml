lisa.alpha: {loguniform: [0.1, 10]}
lisa.same_class: {uniform: [0.0, 1.0]}
