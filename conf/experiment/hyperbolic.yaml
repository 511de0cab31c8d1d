# @package _global_
# Decomposition width and solving time on hyperbolic and square boards.
generator: [hyperbolic, pentagons, square]
backend: [decomposition, cadical]
presolve: [true, false]
samples: 3
generators:
  hyperbolic: {p: 7, q: 3, tiles: [49, 100, 225, 484, 1024, 2304, 5041, 10000], total: false}
  pentagons: {use: hyperbolic, p: 5, q: 4, tiles: "${generators.hyperbolic.tiles}", total: false}
  square: {tiles: "${generators.hyperbolic.tiles}", total: false}
limits:
  timeout_s: 20
