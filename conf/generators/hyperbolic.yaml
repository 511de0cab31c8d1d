# @package generators
hyperbolic:
  p: 7  # sides of a tile
  q: 3  # tiles at a corner
  tiles: 85
  density: 0.2
  revealed: 0.5
  total: true
