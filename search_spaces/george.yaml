george.dimensions: {choice: [2, 8]}
george.clusters: {choice: [2, 5, 10]}
