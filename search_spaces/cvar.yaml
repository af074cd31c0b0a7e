cvar.alpha: {loguniform: [0.01, 1]}
