# UTKFace's gender, skewed by race, under the recipe of the DL-Fairness-Study (ISSTA 2024). See README.md.
name: utkface
plugins: [biascon_adjust.py]
base:
  dataset: table
  data:
    root: ${DATA}/utkface/utkface_race.csv
    size: 64
    centre: 88.9%       # their test images are the central 64 of 72 px
    keep_copies: true   # as theirs does
  model: resnet18
  train:
    epochs: 20
    batch_size: 128
    lr: 1e-4
    weight_decay: 1e-4
    decay: 0.1
    decay_every: 33.4%
    augment: resized_crop
    min_area: 10%       # of the centre, and so their 8% of the photograph
    eval_every: 332     # four epochs
  select: last
  shortcuts: false
variants:
  reweight:    {method: reweight, reweight.by: loss}
  independent:
  sampling:    {method: sampling, train.epochs: 10}
  biascon:     {method: biascon_adjust, views: {min_area: 25%, jitter: 0.5, blur: 0}}
  vanilla:
metric: overall
