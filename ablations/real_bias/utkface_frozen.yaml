# The best accuracy on UTKFace under an odds gap of 4 points, from heads on frozen features. See README.md.
name: utkface-frozen
base:
  dataset: table
  data.root: ${DATA}/utkface/utkface_race.csv
  data.size: 112
  model: vit_small_patch14_dinov2.lvd142m
  train: {freeze: backbone, steps: 1000, batch_size: 128, schedule: cosine}
  shortcuts: false
grid:
  method: [vanilla, reweight, adjust, groupdro, vanilla+thresholds, reweight+thresholds]
  train.head: [linear, two_layer]
  train.lr: [3e-4, 1e-3, 3e-3]
tuned: [train.head, train.lr]
search: {widen: true}
subject_to: {equalised_odds_gap: 4%}
seeds: {up_to: 8}
