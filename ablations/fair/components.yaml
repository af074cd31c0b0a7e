# SimSiam and self-distillation, apart and together. Each distilled row's teacher is a row of this table.
name: fair-components
extends: common.yaml
variants:
  both:
    grid: {method: [vanilla+simsiam+distill, independent+simsiam+distill]}
  # Controls. SimSiam shows the classifier each image twice, and its own views turn a fifth of them grey,
  # which weakens this bias without any self-supervised loss.
  two views only: {method: vanilla+simsiam, simsiam.weight: 0}
  SimSiam's views only: {method: vanilla+simsiam, simsiam.weight: 0, simsiam.augment: views}
  simsiam with its own views: {method: vanilla+simsiam, simsiam.augment: views}
ablate:
  of: both
  without: [simsiam, distill]
base:
  views: {min_area: 0.2, jitter: 0.5, grey: 0.2, blur: 0}
baseline: vanilla
