# Colored MNIST: every method at 1%, and at the other ρ those that led their searches, with and without bias labels.
# Each row has the settings that won its search. See README.md.
extends: search/cmnist.yaml
variants:
  vanilla:            {train.lr: 0.01, train.weight_decay: 0, grid: &ratios {rho: [0.5%, 1%, 2%, 5%]}}
  afr:                {train.lr: 0.01, afr.gamma: 4}
  cvar:               {train.lr: 0.003, cvar.alpha: 1}
  debian:             {method: debian, train.lr: 0.01, train.weight_decay: 0}
  denetdm:            {train.lr: 0.003, denetdm.depth: 4}
  dfr:                {train.lr: 0.01, train.weight_decay: 0}
  disent:             {train.lr: 0.003, disent.q: 0.9}
  hex:                {train.lr: 0.01, hex.levels: 8}
  jtt:                {train.lr: 0.003, jtt.upweight: 250}
  lc:                 {train.lr: 0.003, lc.temperature: 1}
  lff:                {train.lr: 0.003, lff.q: 0.7}
  pgd:                {train.lr: 0.0009, pgd.first_share: 0.3}
  selecmix:           {train.lr: 0.003, selecmix.q: 0.7}
  adjust:             {train.lr: 0.003, adjust.eta: 0.7}
  biascon:            {train.lr: 0.0009, biascon.alpha: 0.3}
  cnc:                {train.lr: 0.0009, cnc.lambda: 0.75}
  confusion:          {train.lr: 0.003, confusion.alpha: 0.001}
  coral:              {train.lr: 0.003, coral.gamma: 1}
  crt:                {method: crt, train.lr: 0.003, train.weight_decay: 0}
  discriminative:     {train.lr: 0.01, train.weight_decay: 0}
  end:                {train.lr: 0.003, end.beta: 10}
  gerne:              {train.lr: 0.003, gerne.beta: 0.5}
  groupdro:           {train.lr: 0.01, groupdro.eta: 1e-05}
  independent:        {train.lr: 0.003, train.weight_decay: 0}
  irm:                {train.lr: 0.01, irm.lambda: 1}
  lisa:               {train.lr: 0.01, lisa.same_class: 1}
  lnl:                {train.lr: 0.003, lnl.mu: 0.1}
  reversal:           {train.lr: 0.003, reversal.alpha: 0.01}
  reweight:           {method: reweight, train.lr: 0.01, train.weight_decay: 0.001, grid: *ratios}
  sampling:           {train.lr: 0.003, train.weight_decay: 0.001}
  subsample:          {train.lr: 0.003, subsample.size: 32}
  vrex:               {train.lr: 0.003, vrex.lambda: 1}
  vanilla+mixup:      {train.lr: 0.01, mixup.alpha: 0.002}
  vanilla+spectral:   {train.lr: 0.003, spectral.lambda: 1e-05}
  lff+be:             {train.lr: 0.003, be.threshold: 0.6}
  disent+be:          {train.lr: 0.003, be.threshold: 0.6}
  adjust+committee:   {train.lr: 0.003, adjust.eta: 0.5}
  adjust+xrm:         {train.lr: 0.003, adjust.eta: 1}
  groupdro+committee: {train.lr: 0.003, groupdro.eta: 0.01, grid: *ratios}
  reweight+committee: {train.lr: 0.01, train.weight_decay: 0}
