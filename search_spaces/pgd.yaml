# Few values, since points with the same ones share their first model.
pgd.q: {choice: [0.5, 0.7, 0.9]}
pgd.first_share: {choice: [10%, 30%, 100%]}
