# What the paper's tables share. Each data set's default recipe is the paper's. See README.md.
name: orbis-common
base:
  dataset: bffhq
  data.root: ${DATA}   # holds bffhq/, dogs_and_cats/ and bar/
  open.root: ${DATA}/webvision/google
  orbis: {tau: 0.8, lambda: 0.01}
  train.eval_every: 500
  # The paper gives no SimCLR settings. These are SimCLR's own for ImageNet, at a batch size that fits one GPU.
  encoder:
    name: simclr
    model: resnet50
    epochs: 100
    batch_size: 256
    optimizer: lars
    lr: 1.2
    # SimCLR sees no copy of any benchmark's held-out images, so one encoder serves every table.
    exclude:
      - {dataset: bffhq, data.root: "${DATA}"}
      - {dataset: dogs_and_cats, rho: 1%, data.root: "${DATA}"}
      - {dataset: dogs_and_cats, rho: 5%, data.root: "${DATA}"}
      - {dataset: bar, rho: 1%, data.root: "${DATA}"}
      - {dataset: celeba, data.root: "${DATA}/celeba"}
seeds: 3
