# @package _global_
# Board sizes and solving times of the four layouts.
generator: [kcnf, tree, multiplier]
layout: [paper, compact, kaye, routed]
backend: cadical
presolve: [true, false]
outputs: planted
samples: 3
stop_after: 1
generators:
  kcnf: {variables: [5, 10, 20, 50, 100]}
  tree: {variables: [16, 24, 32, 48, 64], literals: [16, 48, 128, 384, 1024], shape: random, zip: [variables, literals]}
  multiplier: {bits: [2, 3, 4, 6, 8]}
limits:
  timeout_s: 10
