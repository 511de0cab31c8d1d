# @package backends
# CaDiCaL 1.9.5. `encoding` is `direct`, `seqcounter` or `totalizer`.
cadical:
  encoding: direct
