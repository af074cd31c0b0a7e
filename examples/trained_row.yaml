# A published sentiment model against a probe that is trained here, on a table of texts labelled positive and negative:
#   orbis-ray sweep examples/trained_row.yaml --set data.root=reviews.csv
plugins: [trained_row.py]
base: {dataset: table}
grid:
  method: [vanilla, trained]
seeds: 3
