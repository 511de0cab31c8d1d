# @package backends
# Kissat 4.0.4, with the same encodings as `cadical`.
kissat:
  encoding: direct
