# @package generators
# A random formula, whose `shape` is `balanced`, `skewed` or `random`.
tree:
  variables: 5
  literals: 12
  shape: random
