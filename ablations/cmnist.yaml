# Colored MNIST 1%, made from plain MNIST: a real benchmark for a laptop. See orbis/README.md.
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  mlp.widths: [100, 100, 16]  # the network of Disent and BiasEnsemble
  open.root: ${DATA}/photos   # any folder of images
  encoder.name: simclr
  orbis.batch_size: 64
  train.steps: 3000
  select: last
grid:
  method:
    - vanilla
    - vanilla+orbis
    - lff
    - lff+orbis
    - lff+be
    - lff+be+orbis
    - disent
    - disent+orbis
    - disent+be
    - disent+be+orbis
seeds: 3
baseline: vanilla
