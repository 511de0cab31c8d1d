# @package backends
cadical:
  encoding: direct  # direct, seqcounter or totalizer
