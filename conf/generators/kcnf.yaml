# @package generators
# Random k-CNF with `ratio` clauses for each variable. With `planted=true`, it is built to be satisfiable, which is
# unrelated to `outputs=planted`.
kcnf:
  variables: 20
  ratio: 4.26
  k: 3
  planted: false
