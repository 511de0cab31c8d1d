# @package generators
kcnf:
  variables: 20
  ratio: 4.26  # clauses per variable
  k: 3
  planted: false
