# Colored MNIST with two shortcuts, the digit's colour and the background's.
# Each row has the settings that won its search. See docs/leaderboard.md.
extends: search/cmnist_two.yaml
variants:
  vanilla:            {train.lr: 0.004, train.weight_decay: 0}
  lff:                {train.lr: 0.004, lff.q: 0.9}
  adjust:             {train.lr: 0.004, adjust.eta: 1}
  groupdro:           {train.lr: 0.004, groupdro.eta: 0.01}
  reweight:           {method: reweight, train.lr: 0.004, train.weight_decay: 0}
  groupdro+committee: {train.lr: 0.004, groupdro.eta: 0.01}
