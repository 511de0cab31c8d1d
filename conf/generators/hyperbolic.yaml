# @package generators
# Like `scattered`, on the hyperbolic tiling in which `q` regular `p`-gons meet at each corner.
hyperbolic:
  p: 7
  q: 3
  tiles: 85
  density: 0.2
  revealed: 0.5
  total: true
