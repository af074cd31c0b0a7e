# The search behind ../bar.yaml: six points for each row.
name: bar-search
extends: methods.yaml
base:
  dataset: bar
  data.root: ${DATA}/BAR
  data.size: 112
  data.val_fraction: 20%      # as biased as training, so it ranks points by their worst class
  model: vit_small_patch14_dinov2.lvd142m
  train: {freeze: backbone, steps: 500}
search:
  space: {train.lr: {choice: [3e-4, 1e-3, 3e-3]}}
  objective: val_worst_class
exclude:
  - variant: [denetdm, hex]   # they need more of the backbone than its features
  - variant:                  # BAR has no bias labels
      [adjust, biascon, cnc, confusion, coral, crt, dfr, discriminative, end, gerne, groupdro, independent, irm, lisa,
       lnl, reversal, reweight, sampling, subsample, vrex]
