# SST-2 with negation as the bias, on frozen MiniLM.
# Each row has the settings that won its search. See docs/leaderboard.md.
extends: search/sst2.yaml
variants:
  vanilla:            {train.lr: 0.01, train.weight_decay: 0}
  afr:                {train.lr: 0.001, afr.gamma: 4}
  cvar:               {train.lr: 0.01, cvar.alpha: 0.5}
  debian:             {method: debian, train.lr: 0.01, train.weight_decay: 0.001}
  dfr:                {train.lr: 0.01, train.weight_decay: 0}
  disent:             {train.lr: 0.001, disent.q: 0.7}
  jtt:                {train.lr: 0.001, jtt.upweight: 2}
  lff:                {train.lr: 0.001, lff.q: 0.9}
  pgd:                {train.lr: 0.001, pgd.first_share: 0.3}
  adjust:             {train.lr: 0.001, adjust.eta: 1}
  crt:                {method: crt, train.lr: 0.001, train.weight_decay: 0.001}
  discriminative:     {train.lr: 0.1, train.weight_decay: 0}
  gerne:              {train.lr: 0.01, gerne.beta: 0.5}
  groupdro:           {train.lr: 0.01, groupdro.eta: 0.01}
  independent:        {train.lr: 0.1, train.weight_decay: 0.001}
  irm:                {train.lr: 0.01, irm.lambda: 1}
  reversal:           {train.lr: 0.01, reversal.alpha: 1}
  reweight:           {method: reweight, train.lr: 0.01, train.weight_decay: 0.001}
  sampling:           {train.lr: 0.01, train.weight_decay: 0.001}
  subsample:          {train.lr: 0.01, subsample.size: null}
  vrex:               {train.lr: 0.01, vrex.lambda: 1}
  vanilla+spectral:   {train.lr: 0.01, spectral.lambda: 0.1}
  lff+be:             {train.lr: 0.001, be.threshold: 0.99}
  disent+be:          {train.lr: 0.001, be.threshold: 0.99}
  adjust+committee:   {train.lr: 0.1, adjust.eta: 0.5}
  adjust+xrm:         {train.lr: 0.01, adjust.eta: 1}
  groupdro+committee: {train.lr: 0.001, groupdro.eta: 0.01}
  reweight+committee: {train.lr: 0.1, train.weight_decay: 0}
