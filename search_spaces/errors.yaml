errors.steps: {choice: [50, 100, 200, 400]}
