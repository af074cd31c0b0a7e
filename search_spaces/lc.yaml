lc.temperature: {choice: [0.1, 0.5, 1]}
lc.biased_lr: {choice: [0.1, 1]}
lc.ramp: {choice: [null, 20%, 50%]}
