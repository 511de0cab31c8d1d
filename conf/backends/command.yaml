# @package backends
command:
  argv: null  # such as [cadical, "{cnf}"], [minisat, "{cnf}", "{model}"] or [clasp, "{opb}"]
  encoding: direct  # for {cnf}: direct, seqcounter or totalizer
  depends_on: null  # files for the fingerprint besides those in argv, such as the binary behind a script
  name: null  # in the report; null: the name of the entry, or else of the program
