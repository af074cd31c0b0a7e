# The rows of cmnist.yaml that fall short of a published figure, trained for longer. See docs/leaderboard.md.
extends: cmnist.yaml
base: {train.steps: 7500}
variants:
  # These two follow their authors' recipes.
  denetdm:
    data.size: 28
    mlp.widths: [100, 100]
    train: {epochs: 100, batch_size: 64, lr: 0.001}
    denetdm.depth: 2
  selecmix:
    data.size: 28
    train: {epochs: 200, lr: 0.005, eval_every: 215}   # every epoch
    selecmix.q: 0.7
seeds: 1
