"""The symbols and terms of the report. Each section names those that it uses, and the page defines them there."""

SOURCE_TEXT = (
    'The "CircuitSAT to Minesweeper" rule of the problem-reductions project'
    ' (github.com/CodingThrust/problem-reductions), which follows A. Thieme and T. Basten, "Minesweeper is Difficult'
    ' Indeed!" (LNCS 13560, 2022). We have seen the rule, and not the paper.'
)

TERMS = {
    "published": f"Stated in our source. {SOURCE_TEXT}",
    "instance": "One circuit in one layout, or one grid.",
    "trial": "One task on one instance, with one setup.",
    "setup": "A backend with the options that tell it apart, or a task that picks its own methods. Raw: no presolve.",
    "task": "What is asked: solve (is there a placement?), count, infer (which cells are certain?) or probabilities.",
    "presolve": "Our simplification of a board's constraints, before any backend sees them.",
    "layout": (
        "How a circuit becomes a board: paper is the published floor plan, compact and routed are ours, and kaye has"
        " Kaye's gadgets on a floor plan of ours. A grid has none."
    ),
    "outputs": "What is required of a circuit: all true (asserted), nothing (free), or a random input's (planted).",
    "family": "The instances of one generator that differ only in size and seed. The user's own files are one family.",
    "consistent": "Some placement of mines fits the board. For a circuit's board: some input gives the outputs.",
    "verified": "Confirmed by evidence that shares no encoder and no solver library with the trial.",
    "proof": (
        "A DRAT refutation of the board's plain clauses, accepted by a checker that others wrote. It covers presolve"
        " and the search. An instance has one, for all of its trials."
    ),
    "lemmas": "The clauses that a proof adds.",
    "wrong": "The answer failed a check, or differs from the source circuit's, the generator's or a verified one.",
    "refused": "The work would have passed a limit on its size, so it was not tried.",
    "skipped": "Never run, because its setup had given up at a smaller size (stop_after).",
    "source circuit": "The circuit itself, solved by CaDiCaL with no board: the baseline.",
    "circuit size": "Its number of two-input gates, plus one.",
    "folded": "Folding constants and repeats settled the circuit, or left under half its gates (mostly).",
    "kept_share": "The share of the circuit's gates that are on the board.",
    "n, l, h": "The variables, literal occurrences and gate layers of the formula that the paper layout lays out.",
    "rows, cols, area": "The board's height, width and number of cells.",
    "num_unrevealed": "Its covered cells, flags aside.",
    "hidden_mines": "The mines under those.",
    "E": (
        "2l + 3 g_or + 2 g_wire + 2 w_norm + 2 w_inv + 3c + s_covered, the published expression for num_unrevealed. It"
        " counts OR gates (g_or), wire gates (g_wire), wires (w_norm), inverters (w_inv), crossings (c) and the mines"
        " of splits (s_covered)."
    ),
    "displacement_mines": "The mines in the pieces that shift a wire to another row, which are our reconstruction.",
    "[n = num_inputs]": "1 if no shared gate became a variable beside the circuit's inputs, and otherwise 0.",
    "bands, tracks": "The compact layout's rows and columns of tiles.",
    "steps, live": "Its ORs, and the most signals that are needed at one time.",
    "residual": "Measured minus predicted.",
    "PAR-2": "The mean time, with each instance that was not solved counted as twice the time limit.",
    "virtual best": "The quickest setup on each instance.",
    "95% low, 95% high": "An interval for PAR-2, by bootstrap over the instances.",
    "presolve alone": "Presolve settled the board, so no backend was called.",
    "stages": (
        "extract (board to constraints), presolve, encode (for the solver), load (into it), solve (its search), expand"
        " (back to cells) and verify (the placement checker)."
    ),
    "b": "The exponent in time = a size^b, with its 95% interval.",
    "r": "The rate in time = a exp(r size), with its 95% interval.",
    "AIC gap": "How much better one model fits, by Akaike's criterion. Under 4 decides nothing.",
    "width": "The size of the largest bag in the tree decomposition, less one.",
}
