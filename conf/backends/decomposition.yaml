# @package backends
# Dynamic programming over a tree decomposition. It refuses more than `max_work` table entries.
decomposition:
  max_work: 5000000
