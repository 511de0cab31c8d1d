# @package _global_
# Board sizes against the published formulas.
generator: [tree, large_tree, dag, kcnf, parity, adder, multiplier, pigeonhole]
layout: [paper, compact]
backend: []
samples: 5
generators:
  tree:
    variables: [1, 2, 4, 8, 16]
    literals: [1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
    shape: [balanced, skewed, random]
  large_tree: {use: tree, variables: [4, 16, 48], literals: [144, 233, 377, 610, 987, 1597], shape: [balanced, random]}
  dag: {variables: [4, 12], gates: [4, 16, 64], outputs: [1, 3]}
  kcnf: {variables: [5, 10, 20, 50, 80]}
  parity: {bits: [2, 4, 8]}
  adder: {bits: [2, 4, 8]}
  multiplier: {bits: [2, 3, 4]}
  pigeonhole: {holes: [2, 3, 4, 5]}
