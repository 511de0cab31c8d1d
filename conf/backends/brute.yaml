# @package backends
brute:
  max_variables: 26
