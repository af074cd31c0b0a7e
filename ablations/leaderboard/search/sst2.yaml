# The search behind ../sst2.yaml.
name: sst2-search
extends: methods.yaml
base:
  dataset: table
  data.root: ${DATA}/sst2.csv   # ../mark_negation.py writes it
  model: hf:sentence-transformers/all-MiniLM-L6-v2
  train: {freeze: backbone, steps: 500}
  shortcuts: false   # the bias is known
metric: worst_group
search: {space: {train.lr: {choice: [1e-3, 1e-2, 0.1]}}}
exclude:
  - variant: [biascon, cnc, confusion, coral, denetdm, end, hex, lnl]   # they need a backbone that trains, or pixels
  - variant: [lc, lisa, selecmix, vanilla+mixup]                        # they blend inputs, which texts do not allow
