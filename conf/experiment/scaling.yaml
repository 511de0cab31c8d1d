# @package _global_
# Solving time against circuit size, with and without presolve.
generator: kcnf
backend: cadical
presolve: [true, false]
samples: 5
stop_after: 1
generators:
  kcnf: {variables: [5, 7, 10, 14, 20, 30, 50, 100, 150, 200]}
limits:
  timeout_s: 10
