# @package backends
decomposition:
  max_work: 5000000  # table entries before it refuses
