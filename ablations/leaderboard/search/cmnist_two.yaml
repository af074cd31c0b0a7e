# The search behind ../cmnist_two.yaml, as in cmnist.yaml.
name: cmnist_two-search
base:
  dataset: cmnist
  rho: 5%
  data.background_rho: 5%
  data.root: ${DATA}/mnist    # --set data.download=true fetches it
  data.size: 14
  train.steps: 1500
search:
  sampler: grid
  widen: true
  seeds: auto
  space: {train.lr: {choice: [3e-3, 1e-2]}}
variants:
  vanilla:            &decay {search: {space: {train.weight_decay: {choice: [0, 1e-3]}}}}
  lff:                {search: {space: {lff.q: {choice: [0.7, 0.9]}}}}
  adjust:             {search: {space: {adjust.eta: {choice: [1, 1.3]}}}}
  groupdro:           &groupdro {search: {space: {groupdro.eta: {choice: [0.01, 0.1]}}}}
  reweight:           *decay
  groupdro+committee: *groupdro
seeds: {up_to: 8}
baseline: vanilla
