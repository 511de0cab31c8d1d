# @package _global_
# Solve time against circuit size for the source circuit, the raw board and the presolved board,
# on random 3-CNF at the threshold.
generator: kcnf
backend: cadical
presolve: [true, false]
samples: 5
stop_after: 1
generators:
  kcnf: {variables: [5, 7, 10, 14, 20, 30, 50, 100, 150, 200]}
limits:
  timeout_s: 10
