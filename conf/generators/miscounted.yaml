# @package generators
# Like `scattered`, with a mine total that is wrong by 1 to `offset` mines.
miscounted:
  rows: 9
  cols: 9
  density: 0.2
  revealed: 0.5
  offset: 2
