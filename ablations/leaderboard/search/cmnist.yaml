# The search behind ../cmnist.yaml.
name: cmnist-search
extends: methods.yaml
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  data.size: 14               # half the published side, which makes a step a third as costly
  train.steps: 1500
search: {space: {train.lr: {choice: [3e-3, 1e-2]}}}
