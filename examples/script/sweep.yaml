# A training script against two built-in rows, on any table of features:
#   orbis-ray sweep examples/script/sweep.yaml --set data.root=adult.csv --set data.label_column=income
name: script
base:
  dataset: table
  data.feature_columns: "*"
variants:
  vanilla:
    method: vanilla
    grid: {train.lr: [3e-4, 1e-3], train.weight_decay: [0, 1e-3]}
  trees:
    method: trees
    grid: {trees.lr: [0.05, 0.2], trees.leaves: [8, 31]}
  logistic:
    method: command
    command.run: [python, train.py, --data, "{data}", --out, "{out}", --alpha, "{alpha}", --epochs, "{epochs}", --seed, "{seed}"]
    grid: {command.values.alpha: [1e-3, 1e-2], command.values.epochs: [5, 20]}
search.objective: val_balanced
seeds: 3
baseline: vanilla
