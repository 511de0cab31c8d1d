# @package backends
minicard:
  encoding: native  # native, direct, seqcounter or totalizer
