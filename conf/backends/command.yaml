# @package backends
# An external solver. `argv` is its command line, `encoding` applies to DIMACS input, `depends_on` lists further files
# that its results depend on, and `name` is its name in the report.
command:
  argv: null
  encoding: direct
  depends_on: null
  name: null
