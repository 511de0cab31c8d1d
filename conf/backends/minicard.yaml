# @package backends
# MiniCard, with `native` cardinality constraints or an encoding of `cadical`.
minicard:
  encoding: native
