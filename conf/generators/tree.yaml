# @package generators
tree:
  variables: 5
  literals: 12
  shape: random  # balanced, skewed or random
