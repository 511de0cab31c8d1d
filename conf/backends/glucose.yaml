# @package backends
glucose:
  encoding: direct  # direct, seqcounter or totalizer
