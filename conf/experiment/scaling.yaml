# @package _global_
# Solve time against circuit size, on random 3-CNF at the threshold.
generator: kcnf
backend: cadical
samples: 5
generators:
  kcnf: {variables: [5, 10, 15, 20, 30]}
limits:
  timeout_s: 10
