# The row of cmnist.yaml that falls far short of its published figure, under its authors' recipe. See README.md.
extends: cmnist.yaml
base: {train.steps: 7500}
variants:
  denetdm:
    data.size: 28
    train: {epochs: 100, batch_size: 64, lr: 0.001}
    denetdm: {depth: 2, first_weight_decay: 1e-3}
seeds: 1
