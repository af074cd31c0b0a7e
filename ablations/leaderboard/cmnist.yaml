# Colored MNIST: every method at 1%, and at the other ρ those that lead on validation, with and without bias labels.
# Each row has the settings that won its search. See docs/leaderboard.md.
extends: search/cmnist.yaml
variants:
  vanilla:            {train.lr: 0.004, train.weight_decay: 0, grid: &ratios {rho: [0.5%, 1%, 2%, 5%]}}
  afr:                {train.lr: 0.004, afr.gamma: 4}
  cvar:               {train.lr: 0.004, cvar.alpha: 0.5}
  debian:             {method: debian, train.lr: 0.004, train.weight_decay: 0}
  denetdm:            {train.lr: 0.001, denetdm.depth: 4}
  dfr:                {train.lr: 0.004, train.weight_decay: 0}
  disent:             {train.lr: 0.004, disent.q: 0.9}
  hex:                {train.lr: 0.004, hex.levels: 8}
  jtt:                {train.lr: 0.004, jtt.upweight: 50}
  lc:                 {train.lr: 0.004, lc.temperature: 1}
  lff:                {train.lr: 0.004, lff.q: 0.7}
  pgd:                {train.lr: 0.001, pgd.first_share: 0.3}
  selecmix:           {train.lr: 0.004, selecmix.q: 0.9}
  adjust:             {train.lr: 0.004, adjust.eta: 1}
  biascon:            {train.lr: 0.004, biascon.alpha: 0.3}
  cnc:                {train.lr: 0.004, cnc.lambda: 0.4}
  confusion:          {train.lr: 0.004, confusion.period: 2}
  coral:              {train.lr: 0.004, coral.gamma: 0.1}
  crt:                {method: crt, train.lr: 0.004, train.weight_decay: 0}
  discriminative:     {train.lr: 0.004, train.weight_decay: 0}
  end:                {train.lr: 0.001, end.beta: 10}
  gerne:              {train.lr: 0.004, gerne.beta: 0.5}
  groupdro:           {train.lr: 0.004, groupdro.eta: 0.01}
  independent:        {train.lr: 0.004, train.weight_decay: 0}
  irm:                {train.lr: 0.004, irm.lambda: 1}
  lisa:               {train.lr: 0.004, lisa.same_class: 1}
  lnl:                {train.lr: 0.004, lnl.mu: 0.1}
  reversal:           {train.lr: 0.004, reversal.alpha: 0.1}
  reweight:           {method: reweight, train.lr: 0.004, train.weight_decay: 0.001, grid: *ratios}
  sampling:           {train.lr: 0.004, train.weight_decay: 0.001}
  subsample:          {train.lr: 0.004, subsample.size: 32}
  vrex:               {train.lr: 0.004, vrex.lambda: 1}
  vanilla+mixup:      {train.lr: 0.004, mixup.alpha: 0.2}
  vanilla+spectral:   {train.lr: 0.004, spectral.lambda: 0.001}
  lff+be:             {train.lr: 0.004, be.threshold: 0.6}
  disent+be:          {train.lr: 0.004, be.threshold: 0.6}
  adjust+committee:   {train.lr: 0.004, adjust.eta: 0.5}
  adjust+xrm:         {train.lr: 0.004, adjust.eta: 0.5}
  groupdro+committee: {train.lr: 0.004, groupdro.eta: 0.01, grid: *ratios}
  reweight+committee: {train.lr: 0.004, train.weight_decay: 0.001}
