# Plain training on Adult and COMPAS, as in table 4 of the FFB benchmark. make_tables.py writes the data. See README.md.
name: ffb
plugins: [ffb.py]
base:
  dataset: table
  data: {feature_columns: x_*, keep_copies: true}
  model: ffb_mlp
  train: {steps: 150, batch_size: 1024, lr: 1e-2, decay: 0.1, decay_every: 33.4%, eval_every: 150}
  train.normalize: none   # the default would scale one-hot columns too, which FFB does not
  select: last
  shortcuts: false
variants:
  Adult, sex:   {data.root: "${DATA}/ffb/adult_sex.csv"}
  Adult, race:  {data.root: "${DATA}/ffb/adult_race.csv"}
  COMPAS, sex:  {data.root: "${DATA}/ffb/compas_sex.csv", train.batch_size: 32}
  COMPAS, race: {data.root: "${DATA}/ffb/compas_race.csv", train.batch_size: 32}
grid:
  data.split_column: [split_0, split_1, split_2, split_3, split_4, split_5, split_6, split_7, split_8, split_9]
metric: overall
