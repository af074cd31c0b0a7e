# SST-2 with negation as the bias, on frozen MiniLM.
# Each row has the settings that won its search. See README.md.
extends: search/sst2.yaml
variants:
  vanilla:            {train.lr: 0.01, train.weight_decay: 0.001}
  afr:                {train.lr: 0.001, afr.gamma: 4}
  cvar:               {train.lr: 0.001, cvar.alpha: 0.5}
  debian:             {method: debian, train.lr: 0.01, train.weight_decay: 0}
  dfr:                {train.lr: 0.01, train.weight_decay: 0.001}
  disent:             {train.lr: 0.001, disent.q: 0.7}
  jtt:                {train.lr: 0.1, jtt.upweight: 2}
  lff:                {train.lr: 0.001, lff.q: 0.3}
  pgd:                {train.lr: 0.001, pgd.first_share: 0.09}
  adjust:             {train.lr: 0.001, adjust.eta: 0.7}
  crt:                {method: crt, train.lr: 0.001, train.weight_decay: 0.001}
  discriminative:     {train.lr: 0.01, train.weight_decay: 0.002}
  gerne:              {train.lr: 0.01, gerne.beta: 0.25}
  groupdro:           {train.lr: 0.01, groupdro.eta: 1e-05}
  independent:        {train.lr: 0.01, train.weight_decay: 0.001}
  irm:                {train.lr: 0.01, irm.lambda: 0.1}
  reversal:           {train.lr: 0.01, reversal.alpha: 0.01}
  reweight:           {method: reweight, train.lr: 0.001, train.weight_decay: 0.008}
  sampling:           {train.lr: 0.01, train.weight_decay: 0}
  subsample:          {train.lr: 0.01, subsample.size: null}
  vrex:               {train.lr: 0.01, vrex.lambda: 0.1}
  vanilla+spectral:   {train.lr: 0.01, spectral.lambda: 0.1}
  lff+be:             {train.lr: 0.001, be.threshold: 0.99}
  disent+be:          {train.lr: 0.001, be.threshold: 0.99}
  adjust+committee:   {train.lr: 0.001, adjust.eta: 0.25}
  adjust+xrm:         {train.lr: 0.001, adjust.eta: 0.25}
  groupdro+committee: {train.lr: 0.001, groupdro.eta: 1e-05}
  reweight+committee: {train.lr: 0.001, train.weight_decay: 0}
