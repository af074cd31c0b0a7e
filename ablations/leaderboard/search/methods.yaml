# What every leaderboard searches. Each row starts from two values of one setting, the default and another, at each of the
# data set's learning rates. A method with no setting of its own tries the weight decay.
search: {sampler: grid, widen: true, seeds: auto}
variants:
  vanilla: &decay {search: {space: {train.weight_decay: {choice: [0, 1e-3]}}}}

  # Without bias labels in training
  afr:      {search: {space: {afr.gamma: {choice: [4, 12]}}}}
  cvar:     {search: {space: {cvar.alpha: {choice: [0.1, 0.5]}}}}
  debian:   *decay
  denetdm:  {search: {space: {denetdm.depth: {choice: [2, 4]}}}}
  dfr:      *decay
  disent:   {search: {space: {disent.q: {choice: [0.7, 0.9]}}}}
  hex:      {search: {space: {hex.levels: {choice: [16, 8]}}}}
  jtt:      {search: {space: {jtt.upweight: {choice: [50, 10]}}}}
  lc:       {search: {space: {lc.temperature: {choice: [1, 0.1]}}}}
  lff:      {search: {space: {lff.q: {choice: [0.7, 0.9]}}}}
  pgd:      {search: {space: {pgd.first_share: {choice: [1, 0.3]}}}}
  selecmix: {search: {space: {selecmix.q: {choice: [0.7, 0.9]}}}}

  # With them
  adjust:         {search: {space: {adjust.eta: {choice: [1, 1.3]}}}}
  biascon:        {search: {space: {biascon.alpha: {choice: [0.01, 0.3]}}}}
  cnc:            {search: {space: {cnc.lambda: {choice: [0.75, 0.4]}}}}
  confusion:      {search: {space: {confusion.alpha: {choice: [0.1, 1]}}}}
  coral:          {search: {space: {coral.gamma: {choice: [1, 0.1]}}}}
  crt:            *decay
  discriminative: *decay
  end:            {search: {space: {end.beta: {choice: [0.1, 10]}}}}
  gerne:          {search: {space: {gerne.beta: {choice: [1, 0.5]}}}}
  groupdro:       &groupdro {search: {space: {groupdro.eta: {choice: [0.01, 0.1]}}}}
  independent:    *decay
  irm:            {search: {space: {irm.lambda: {choice: [1, 10]}}}}
  lisa:           {search: {space: {lisa.same_class: {choice: [0.5, 1]}}}}
  lnl:            {search: {space: {lnl.mu: {choice: [0.1, 1]}}}}
  reversal:       {search: {space: {reversal.alpha: {choice: [0.01, 0.1]}}}}
  reweight:       *decay
  sampling:       *decay
  subsample:      {search: {space: {subsample.size: {choice: [null, 32]}}}}
  vrex:           {search: {space: {vrex.lambda: {choice: [10, 1]}}}}

  # Add-ons
  vanilla+mixup:    {search: {space: {mixup.alpha: {choice: [0.2, 2]}}}}
  vanilla+spectral: {search: {space: {spectral.lambda: {choice: [0.1, 1e-3]}}}}
  lff+be:           &be {search: {space: {be.threshold: {choice: [0.99, 0.6]}}}}
  disent+be:        *be

  # With inferred bias labels
  adjust+committee:   &softer {search: {space: {adjust.eta: {choice: [1, 0.5]}}}}
  adjust+xrm:         *softer
  groupdro+committee: *groupdro
  reweight+committee: *decay
seeds: {up_to: 8}
baseline: vanilla
