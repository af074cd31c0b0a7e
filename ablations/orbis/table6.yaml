# Table 6: which part of ORBIS helps? The rows are the paper's: vanilla, then the contrastive loss alone, then with
# random open images, then with relevant ones.
name: orbis-table6
extends: common.yaml
base:
  method: vanilla+orbis
ablate:
  design: cumulative
  without:
    contrastive loss: orbis
    open images: {orbis.pool: none}
    relevant selection: {orbis.pool: random}
grid:
  rho: [0.5%, 1%, 2%, 5%]
