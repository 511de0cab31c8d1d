# @package backends
kissat:
  encoding: direct  # direct, seqcounter or totalizer
