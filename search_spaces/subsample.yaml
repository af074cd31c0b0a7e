subsample.size: {choice: [null, 8, 32, 128]}
