"""The terms that the pages define."""

_CITATION = (
    'The "CircuitSAT to Minesweeper" rule of the problem-reductions project'
    ' (github.com/CodingThrust/problem-reductions), which follows A. Thieme and T. Basten, "Minesweeper is Difficult'
    ' Indeed!" (LNCS 13560, 2022). We have seen the rule, and not the paper.'
)

# The glossary. Each section names the terms that it uses, and the page defines them beside it.
TERMS = {
    "published": f"Stated in our source. {_CITATION}",
    "instance": "One circuit in one layout, one grid, or one batch of games.",
    "trial": "One task on one instance, with one setup.",
    "setup": 'A task, a backend and its options, with or without presolve. "Raw" means without presolve.',
    "task": "What is asked: solve (is there a placement?), count, infer (which cells are certain?) or probabilities.",
    "presolve": "Our simplification of a board's constraints, before any backend sees them.",
    "layout": (
        "How a circuit becomes a board: paper is the published floor plan, compact and routed are ours, and kaye has"
        " Kaye's gadgets on a floor plan of ours. A grid has none."
    ),
    "outputs": "A circuit's outputs must be true (asserted), match a random input's (planted), or are free.",
    "family": "The instances of one generator that differ only in size and instance seed. Input files are one family.",
    "consistent": "Some placement of mines fits the board. For a circuit's board: some input gives the outputs.",
    "verified": "Confirmed by evidence that shares no encoder and no solver library with the trial.",
    "proof": (
        "A DRAT refutation of the board's plain clauses, accepted by a checker that others wrote. It covers presolve"
        " and the search. An instance has one, for all of its trials."
    ),
    "lemmas": "The clauses that a proof adds.",
    "wrong": "The answer failed a check, or differs from the source circuit's, the generator's or a verified one.",
    "refused": "Not attempted, because the work would have exceeded a size limit.",
    "skipped": "Not run, because the setup finished no trial at a smaller size (stop_after).",
    "source circuit": "The circuit itself, solved by CaDiCaL with no board: the baseline.",
    "circuit size": "The circuit's number of two-input gates, plus one.",
    "folded": "Constant folding decided the circuit (settled), or removed over half of its gates (mostly).",
    "kept_share": "The share of the circuit's gates that are on the board.",
    "n, l, h": "The variables, literal occurrences and gate layers of the formula that the paper layout lays out.",
    "rows, cols, area": "The board's height, width and number of cells.",
    "num_unrevealed": "The board's covered cells, not counting flags.",
    "hidden_mines": "The mines under the covered cells.",
    "E": (
        "2l + 3 g_or + 2 g_wire + 2 w_norm + 2 w_inv + 3c + s_covered, the published expression for num_unrevealed. It"
        " counts OR gates (g_or), wire gates (g_wire), wires (w_norm), inverters (w_inv), crossings (c) and the mines"
        " of splits (s_covered)."
    ),
    "displacement_mines": "The mines in the pieces that shift a wire to another row, which are our reconstruction.",
    "[n = num_inputs]": "1 if no shared gate became a variable beside the circuit's inputs, and otherwise 0.",
    "bands, tracks": "The compact layout's rows and columns of tiles.",
    "steps, live": "The compact layout's OR gates, and the most signals that are needed at one time.",
    "too hard": "A game that met a limit before it ended. If a whole batch met a limit, all its games count.",
    "flagged": "The mean share of a game's mines that the player flagged as certain. A won game counts as 100%.",
    "effort": "The steps of dynamic programming that a built-in player's deductions take in one game.",
    "residual": "Measured minus predicted.",
    "PAR-2": "The mean time, with each instance that was not solved counted as twice the time limit.",
    "virtual best": "The result of choosing the fastest setup for each instance.",
    "95% low, 95% high": "An interval for PAR-2, by bootstrap over the instances.",
    "presolve alone": "Presolve settled the board, so no backend was called.",
    "stages": (
        "extract (board to constraints), presolve, encode (for the solver), load (into it), solve (its search), expand"
        " (back to cells) and verify (the placement checker)."
    ),
    "b": "The exponent in time = a size^b, with its 95% interval.",
    "r": "The rate in time = a exp(r size), with its 95% interval.",
    "AIC gap": "How much better one model fits, by Akaike's criterion. A gap under 4 is inconclusive.",
    "width": "The size of the largest bag in the tree decomposition, less one.",
}
