# @package generators
# A random grid. `density` is the share of cells with a mine, `revealed` is the share of safe cells that are open, and
# `total` gives the board a mine total.
scattered:
  rows: 9
  cols: 9
  density: 0.2
  revealed: 0.5
  total: true
