# @package generators
square:
  tiles: 81
  density: 0.2
  revealed: 0.5
  total: true
