# @package _global_
# The phase transition over the clause ratio of 3-CNF and the mine density of grids.
generator: [kcnf, perturbed]
layout: compact
backend: [cadical, glucose]
samples: 20
generators:
  kcnf: {variables: [50, 100, 175], ratio: [3.0, 3.5, 4.0, 4.25, 4.5, 5.0, 5.5, 6.0]}
  perturbed: {rows: 16, cols: 30, revealed: [0.3, 0.6], density: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}
limits:
  timeout_s: 10
