"""The terms that a page defines. Each is defined in the opening, or else where a topic first uses it."""

import re
from collections.abc import Collection, Iterable

CITATION = (
    'the "CircuitSAT to Minesweeper" rule of the problem-reductions project'
    ' (github.com/CodingThrust/problem-reductions), which follows A. Thieme and T. Basten, "Minesweeper is Difficult'
    ' Indeed!" (LNCS 13560, 2022)'
)

_TERMS = {
    "published": f"Stated in {CITATION}. We have seen the rule, and not the paper.",
    "instance": "One circuit in one layout, one grid, or one batch of games.",
    "trial": "One timed execution of one setup on one instance.",
    "setup": "A task and a backend with its options, with or without presolve. Its solver seeds are pooled.",
    "backend": "A solver that decides the constraints of a board.",
    "solver seed": "A number that changes the order of a solver's search, and not the instance.",
    "task": "What is asked: solve (is there a placement?), count, infer (which cells are certain?) or probabilities.",
    "presolve": "The simplification of a board's constraints, before any backend sees them.",
    "presolved": "Simplified by presolve before a backend saw it.",
    "raw": "Without presolve, so the backend gets the board's constraints as they are.",
    "presolve alone": "Presolve settled the board, so no backend was called.",
    "layout": "A way to turn a circuit into a board that has a solution exactly if the circuit has one.",
    "tile": "A small piece of board that acts as a wire or a gate. On a hyperbolic board, a cell.",
    "grid": "A board that was not made from a circuit.",
    "outputs": (
        "A circuit's outputs must be true (asserted), match a random input's (planted), or are free. With inference,"
        " they are free, and some cell is certain exactly if they cannot all be true."
    ),
    "family": "The instances of one generator that differ only in size and instance seed. Input files are one family.",
    "placement": "A choice of mine or safe for every covered cell.",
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
    "num_unrevealed": "The board's covered cells, not counting flags.",
    "hidden_mines": "The mines under the covered cells.",
    "residual": "Measured minus predicted.",
    "too hard": "A game that met a limit before it ended. If a whole batch met a limit, all its games count.",
    "flagged": "The mean share of a game's mines that the player flagged as certain. A won game counts as 100%.",
    "effort": "The steps of dynamic programming that a built-in player's deductions take in one game.",
    "wall time": "The time from the board in memory to a checked answer, including presolve.",
    "search time": "The time of the solver's search alone, without presolve, encoding and loading.",
    "virtual best": "The result of choosing the best setup for each instance.",
    "AIC gap": "How much better one model fits, by Akaike's criterion. A gap under 4 is inconclusive.",
    "width": "The size of the largest bag in the tree decomposition, less one.",
}

# Many of these names are ordinary words too, so one is defined only if the rows have it.
_NAMES = {
    "paper": "The layout of Thieme and Basten, as we have reconstructed it.",
    "compact": "A smaller layout of ours, which reuses its columns of wires.",
    "routed": "A layout of ours that places gates and routes wires between them, as on a chip.",
    "kaye": "A layout with Kaye's gadgets, on a floor plan of ours.",
    "kcnf": "Random formulas in conjunctive normal form, with a given ratio of clauses to variables.",
    "tree": "Random formulas of ANDs and ORs.",
    "dag": "Random circuits with shared gates.",
    "parity": "Circuits that ask whether two chains of XORs can differ.",
    "adder": "Circuits that ask whether two adders can differ.",
    "multiplier": "Circuits that ask whether a * b and b * a can differ.",
    "factoring": "Circuits that ask for the factors of a number.",
    "pigeonhole": "Formulas that ask whether each pigeon can have a hole to itself.",
    "scattered": "Random grids, in which a random share of the safe cells is open.",
    "played": "Random grids that were opened by clicking safe cells, as in a game.",
    "perturbed": "Random grids with one clue changed by one, which may make them inconsistent.",
    "miscounted": "Random grids with a wrong mine total.",
    "square": "Random grids that are nearly square.",
    "hyperbolic": "Random boards on a tiling of the hyperbolic plane.",
    "cadical": "The SAT solver CaDiCaL.",
    "kissat": "The SAT solver Kissat.",
    "glucose": "The SAT solver Glucose.",
    "minicard": "The SAT solver MiniCard, which takes cardinality constraints directly.",
    "highs": "The integer programming solver HiGHS.",
    "cpsat": "The constraint solver CP-SAT of OR-Tools.",
    "decomposition": "A backend that does dynamic programming over a tree decomposition.",
    "brute": "A backend that tries every assignment.",
    "auto": "The default method, which chooses a solver for each part of the board.",
    "single": "A player that reasons from one clue at a time, and otherwise guesses.",
    "safest": "A player that makes every certain move, and otherwise opens the cell that is least likely a mine.",
    "best": "Our strongest player, which also looks ahead when it must guess.",
}


def definitions(texts: Iterable[str], names: Collection[str] = ()) -> dict[str, str]:
    """Define the terms that these texts use. `names` has the generators, layouts, backends and players of the rows.

    >>> list(definitions(["Raw trials", "on a square kcnf board"], ["kcnf"]))
    ['trial', 'raw', 'kcnf']
    """
    text, known = "\n".join(texts), _TERMS | {name: _NAMES[name] for name in _NAMES if name in names}
    return {term: known[term] for term in known if re.search(rf"\b{re.escape(term)}s?\b", text, re.IGNORECASE)}
