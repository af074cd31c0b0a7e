# BAR on frozen DINOv2-S.
# Each row has the settings that won its search. See docs/leaderboard.md.
extends: search/bar.yaml
variants:
  vanilla:            {train.lr: 0.0003, train.weight_decay: 0}
  afr:                {train.lr: 0.0003, afr.gamma: 4}
  cvar:               {train.lr: 0.0003, cvar.alpha: 0.1}
  debian:             {method: debian, train.lr: 0.0003, train.weight_decay: 0}
  disent:             {train.lr: 0.0003, disent.q: 0.7}
  jtt:                {train.lr: 0.0003, jtt.upweight: 50}
  lc:                 {train.lr: 0.0003, lc.temperature: 1}
  lff:                {train.lr: 0.0003, lff.q: 0.7}
  pgd:                {train.lr: 0.0003, pgd.first_share: 1}
  selecmix:           {train.lr: 0.0003, selecmix.q: 0.7}
  vanilla+mixup:      {train.lr: 0.0003, mixup.alpha: 0.2}
  vanilla+spectral:   {train.lr: 0.0003, spectral.lambda: 0.001}
  lff+be:             {train.lr: 0.001, be.threshold: 0.99}
  disent+be:          {train.lr: 0.0003, be.threshold: 0.99}
  adjust+committee:   {train.lr: 0.001, adjust.eta: 0.5}
  adjust+xrm:         {train.lr: 0.0003, adjust.eta: 0.5}
  groupdro+committee: {train.lr: 0.0003, groupdro.eta: 0.01}
  reweight+committee: {train.lr: 0.0003, train.weight_decay: 0}
