# Does it matter which open images ORBIS gets, when each row has the λ that suits it? See README.md.
name: open-set-study
extends: common.yaml
variants:
  ORBIS:
    method: lff+orbis
    orbis.batch_size: 64
    grid: {orbis.lambda: [0.1, 1, 10]}
  augmentation only: {method: lff, train.augment: views}
ablate:
  of: ORBIS
  design: cumulative
  retune: true
  without:
    contrastive loss: orbis
    open images: {orbis.pool: none}
    relevant selection: {orbis.pool: random}
search: {widen: true}
