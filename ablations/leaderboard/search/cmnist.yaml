# The search behind ../cmnist.yaml: four points for each row.
name: cmnist-search
extends: methods.yaml
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  data.size: 14               # half the published side, which makes a step a third as costly
  mlp.widths: [100, 100, 16]  # the network behind the published figures
  train.steps: 1500
search: {space: {train.lr: {choice: [1e-3, 4e-3]}}}
