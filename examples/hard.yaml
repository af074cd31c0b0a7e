plugins: [hard.py]
base: {dataset: digits}
variants:
  vanilla:
  lff:
  hard:
    grid: {hard.weight: [5, 20]}
grid:
  rho: [1%, 5%]
  train.lr: [1e-3, 3e-3]
seeds: 3
baseline: vanilla
