denetdm.depth: {choice: [2, 4]}
denetdm.weight: {loguniform: [0.1, 10]}
