committee.steps: {choice: [200, 400, 800]}
committee.threshold: {choice: [0.8, 0.9, 0.99]}
