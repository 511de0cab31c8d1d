# @package generators
# A pigeonhole formula. With `spare_pigeon=true`, there is one more pigeon than holes, so it is unsatisfiable.
pigeonhole:
  holes: 3
  spare_pigeon: true
