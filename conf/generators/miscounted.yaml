# @package generators
miscounted:
  rows: 9
  cols: 9
  density: 0.2
  revealed: 0.5
  offset: 2  # the total is wrong by 1 to this many mines
