# @package backends
# Glucose 4.2.1, with the same encodings as `cadical`.
glucose:
  encoding: direct
