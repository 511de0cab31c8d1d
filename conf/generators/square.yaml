# @package generators
# Like `scattered`, on a nearly square grid of about `tiles` cells.
square:
  tiles: 81
  density: 0.2
  revealed: 0.5
  total: true
