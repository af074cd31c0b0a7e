mst.share: {choice: [30%, 50%, 80%]}
mst.first_share: {choice: [5%, 10%, 20%]}
