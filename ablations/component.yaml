# Which part of ORBIS helps? The paper's table 6, on built-in digits whose colour gives away the class in training.
base:
  dataset: digits
  rho: 1%   # the share of training digits in another colour
variants:
  ORBIS:
    method: vanilla+orbis
    orbis.tau: 0.8
    # The weight of the contrastive loss is chosen on validation. The paper's is 0.01.
    grid: {orbis.lambda: [0.01, 1, 10, 100]}
  # The contrastive loss sees recoloured views of each image. This control has the views without the loss.
  augmentation only: {method: vanilla, train.augment: views}
ablate:
  of: ORBIS
  design: cumulative   # since each component needs those before it
  without:             # each component, and how to take it out
    contrastive loss: orbis
    open images: {orbis.pool: none}             # unlabelled images from outside the training set
    relevant selection: {orbis.pool: random}    # those that resemble a class, against as many drawn at random
seeds: {up_to: 12}   # more seeds go only to the rows of differences that are still open
