# @package backends
# Enumeration of all assignments. It refuses more than `max_variables` variables.
brute:
  max_variables: 26
