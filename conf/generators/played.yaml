# @package generators
# Like `scattered`, but opened by clicking safe cells as in a game.
played:
  rows: 16
  cols: 30
  density: 0.2
  revealed: 0.5
  total: true
