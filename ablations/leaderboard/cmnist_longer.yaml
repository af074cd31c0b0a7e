# The rows of cmnist.yaml that fall short of a published figure, trained five times as long. See docs/leaderboard.md.
extends: cmnist.yaml
base: {train.steps: 7500}
variants:
  denetdm: {train.lr: 0.004, denetdm.depth: 2, mlp.widths: [100, 100]}   # the authors' network
seeds: 1
