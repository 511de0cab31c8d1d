# @package generators
# A pigeonhole formula, which is unsatisfiable exactly when there is a spare pigeon.
pigeonhole:
  holes: 3
  spare_pigeon: true
