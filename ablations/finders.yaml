# Colored MNIST 1%: logit adjustment on true and on inferred bias labels. See docs/methods.md.
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  train.steps: 3000
variants:
  vanilla:
  lff:
  adjust: &tuned {grid: {adjust.eta: [1, 1.3]}}
  adjust+committee: *tuned
  adjust+xrm: *tuned
seeds: 5
