# Does it matter which open images a method gets? make_data.py writes the data. See docs/open-set-study.md.
name: open-set-study
base:
  dataset: cmnist
  rho: 1%
  data.root: ${DATA}/open-set-study/mnist
  open.root: ${DATA}/open-set-study/open
  data.size: 14
  mlp.widths: [100, 100, 16]
  encoder: {name: resnet18, size: 32}
  orbis: {top_k: 5000, lambda: 0.1, batch_size: 64}
  fixmatch.mu: 2
  train: {steps: 1000, batch_size: 128, lr: 3e-3, eval_every: 1000}
  select: last                # validation has only ten conflicting images
variants:
  lff:
  lff+orbis:       {grid: {orbis.pool: [none, random, relevant]}}
  lff+pseudolabel: &both {grid: {orbis.pool: [random, relevant]}}
  lff+fixmatch:    *both
  lff+selftrain:   *both
seeds: 8
baseline: lff
