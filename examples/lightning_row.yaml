# A Lightning module against vanilla, with and without the weights that a finder's groups give.
plugins: [lightning_row.py]
base: {dataset: digits, rho: 5%}
grid:
  method: [vanilla, lit, lit+committee]
seeds: 3
