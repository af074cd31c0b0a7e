# Search ORBIS's λ on validation, then run the winner on every seed beside vanilla.
base: {dataset: digits, rho: 1%}
grid:
  method: [vanilla, vanilla+orbis]
search:
  space:
    orbis.lambda: {loguniform: [1e-3, 1]}
  trials: 12
  widen: true  # go on past 1 for as long as the best λ is the highest
seeds: 3
