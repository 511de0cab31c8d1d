"""Every judge of a board or an answer. Nothing here imports an encoder, presolve, a backend or a layout.

`placements` holds the rules of the game, `reductions` holds a board to its circuit, and `dimensions` works out a
circuit's n, l and h. `reference` answers a question again from scratch, by `simulation`, `enumeration` or `solvers`,
the last two on the plain `rules`. `proofs` holds a proof to a board, by its `clauses` and other people's `checkers`;
`proof_files` has the format, and `certificates` the other half of an inference. `controls` tries the judges
themselves on cases whose verdicts are known.
"""
