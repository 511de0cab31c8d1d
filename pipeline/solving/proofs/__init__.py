"""DRAT proofs that a board has no placement, or that some of its cells are certain.

In the order to read them:

    request   what `proof=` and `--proof` ask for, under their time limit
    writer    the stages of a proof, and its files
    scribe    follows presolve, and writes a lemma wherever a checker could not follow by itself
      sums      the lemmas for rows that are added up, and for literals that cancel
      cases     a proof for one pattern, to be stamped on all its copies
      direct    rows as clauses
    ledger    the clauses that the checker has, and how to spare it the wires
    search    the solver's part
      batches   its questions about single cells, by component
    steps     the text of the proof
    ordering  the order in which the mine total is counted

Every lemma follows by unit propagation, so a checker needs only the RUP half of DRAT.
"""
