# Low values suit a finder on a weak shortcut, whose flags are mostly just hard inputs.
adjust.eta: {uniform: [0.2, 1.5]}
