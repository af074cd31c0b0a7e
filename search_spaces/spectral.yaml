spectral.lambda: {loguniform: [1e-5, 1]}
