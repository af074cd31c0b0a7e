# Colored MNIST with two shortcuts, the digit's colour and the background's.
# Each row has the settings that won its search. See README.md.
extends: search/cmnist_two.yaml
variants:
  vanilla:            {train.lr: 0.01, train.weight_decay: 0}
  lff:                {train.lr: 0.003, lff.q: 0.1}
  adjust:             {train.lr: 0.003, adjust.eta: 0.4}
  groupdro:           {train.lr: 0.01, groupdro.eta: 1e-05}
  reweight:           {method: reweight, train.lr: 0.01, train.weight_decay: 0.001}
  groupdro+committee: {train.lr: 0.01, groupdro.eta: 0.001}
