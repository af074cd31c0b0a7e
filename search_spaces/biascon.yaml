biascon.alpha: {loguniform: [0.01, 1]}
biascon.cap: {choice: [10, 100, 1000]}
