# The task of the open-set study. make_data.py writes its data. See README.md.
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/open-set-study/mnist
  data.fraction: 20%          # few labelled images, while validation keeps enough conflicting ones to tune on
  data.size: 14
  open.root: ${DATA}/open-set-study/open
  encoder: {name: resnet18, size: 32}
  orbis.top_k: 5000
  train: {steps: 1000, batch_size: 128, lr: 3e-3}
seeds: {up_to: 8}
