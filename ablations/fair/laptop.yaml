# Every method on L-CIFAR-10S with a small CNN for 30 epochs, on a CPU.
name: fair-laptop
extends: common.yaml
base:
  model: cnn
  cnn.widths: [16, 32, 64]
  train.epochs: 30
  train.eval_every: 285
  # For DFR alone. These are images that L-CIFAR-10S does not train on, and no checkpoint is chosen by them.
  data.val_fraction: 5%
variants:
  vanilla: {method: vanilla}
  sampling: {method: sampling}
  # The classifier trains in one epoch of three, and the published Adam rate of 1e-4 is meant for 500 epochs.
  confusion: {method: confusion, train.epochs: 90, train.lr: 1e-3}
  reversal: {method: reversal, train.epochs: 90, train.lr: 1e-3}
  discriminative: {method: discriminative}
  independent: {method: independent}
  vanilla+simsiam: {method: vanilla+simsiam}
  vanilla+distill: {method: vanilla+distill}
  vanilla+simsiam+distill: {method: vanilla+simsiam+distill}
  independent+simsiam: {method: independent+simsiam}
  independent+simsiam+distill: {method: independent+simsiam+distill}
  groupdro: {method: groupdro}
  # So small a network gets most images wrong, and 30 epochs with their copies would far exceed the others' 570 steps.
  jtt: {method: jtt, jtt.upweight: 5, train.steps: 570}
  dfr: {method: dfr, dfr.c: [1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01]}   # the published choices
  # The adversarial rows' optimiser without an adversary.
  vanilla with Adam: {method: vanilla, train: {optimizer: adam, lr: 1e-3, weight_decay: 3e-4, decay: 1}}
seeds: 3
baseline: vanilla
