"""The checkers of boards and answers. Nothing here imports an encoder, a presolve rule, a backend or a layout.

placements   checks a placement, probabilities or a certificate against the rules of the game
proofs       checks a DRAT proof against the clauses of a board
references   checks an answer that has no witness against a second, independent answer
methods      the ways to get that second answer: simulation, enumeration and outside solvers
reductions   checks a board against its circuit, and tiles against their drawn solutions
referee      checks the moves, the claims of certainty and the outcome of whole games
exports      checks the files of an exported benchmark set
self_test    tries the checkers themselves on cases whose verdicts are known
"""
