# The search behind ../cmnist_two.yaml: four points for each row, as in cmnist.yaml.
name: cmnist_two-search
base:
  dataset: cmnist
  rho: 5%
  data.background_rho: 5%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  data.size: 14
  mlp.widths: [100, 100, 16]
  train.steps: 1500
search:
  sampler: grid
  space: {train.lr: {choice: [1e-3, 4e-3]}}
variants:
  vanilla:            &decay {search: {space: {train.weight_decay: {choice: [0, 1e-3]}}}}
  lff:                {search: {space: {lff.q: {choice: [0.7, 0.9]}}}}
  adjust:             {search: {space: {adjust.eta: {choice: [1, 1.3]}}}}
  groupdro:           &groupdro {search: {space: {groupdro.eta: {choice: [0.01, 0.1]}}}}
  reweight:           *decay
  groupdro+committee: *groupdro
seeds: 3
baseline: vanilla
