# @package _global_
# A small sample of generators, layouts and backends. This is the default.
generator: [tree, dag, kcnf, pigeonhole, played, perturbed]
backend: [cadical, minicard]
layout: [paper, compact]
presolve: [true, false]
samples: 2
generators:
  tree: {variables: 4, literals: [1, 2, 4, 8, 16, 32], shape: [balanced, skewed]}
  dag: {gates: [3, 6]}
  kcnf: {variables: [3, 5, 7]}
  pigeonhole: {holes: 2, spare_pigeon: [true, false]}
limits:
  timeout_s: 20
