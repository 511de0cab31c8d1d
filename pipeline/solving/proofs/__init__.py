"""DRAT proofs that a board has no placement, or that some of its cells are certain.

The modules, in the order to read them:

    writer   the stages of a proof, its two files, and the user's request for one
    lemmas   the lemmas that justify the steps of presolve
    drat     the text of a proof, and the SAT solver's part of it

Every lemma follows by unit propagation, so a checker needs only the RUP half of DRAT. The clauses that a proof refutes,
and the code that checks it, are in `pipeline.verification.proofs`.
"""
