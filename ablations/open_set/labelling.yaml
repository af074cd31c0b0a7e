# The add-ons that give open images a class, with relevant images and with random ones. See README.md.
name: open-set-labelling
extends: common.yaml
base: {fixmatch.mu: 2}
variants:
  lff:
  lff+pseudolabel: &both {grid: {orbis.pool: [random, relevant]}}
  lff+fixmatch:    *both
  lff+selftrain:   *both
seeds: 5
baseline: lff
