# Few lengths, since points of one length share their voters.
be.steps: {choice: [100, 250, 500, 1000]}
be.threshold: {choice: [0.6, 0.8, 0.9, 0.95, 0.99]}
be.votes: {int: [1, 5]}
