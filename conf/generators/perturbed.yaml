# @package generators
# Like `scattered`, with one clue changed by one.
perturbed:
  rows: 9
  cols: 9
  density: 0.2
  revealed: 0.5
  total: true
