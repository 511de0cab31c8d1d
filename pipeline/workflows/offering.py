"""The solution that a page offers. It is sought in the circuit, with a fixed effort, so a hard board cannot hang it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from pipeline.core.errors import VerificationError
from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.board import Board
from pipeline.model.circuit import satisfies
from pipeline.pictures.page import MAX_CELLS
from pipeline.reduction import plan as canvas
from pipeline.reduction.plan import FloorPlan
from pipeline.solving.interrupts import for_the_user, sheltered
from pipeline.verification.methods import Goal, rules_of_goal
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs

# Counted and not timed, so that a board always gets the same page. Either takes a few seconds at most.
_MAX_CONFLICTS = 50_000
_MAX_PROPAGATIONS = 20_000_000


class Prospect(StrEnum):
    FOUND = "found"
    NONE = "none"  # no inputs give the outputs their required values
    GAVE_UP = "gave up"
    UNFIT = "unfit"  # some do, but their mines do not fit the board, as when it was given another total


class Offer(NamedTuple):
    prospect: Prospect
    inputs: Sequence[bool] | None = None


def offer_for(board: Board, way: CircuitFile, plan: FloorPlan, known: Sequence[bool] | None) -> Offer:
    """`known` are the inputs of a solution of the board, if one is at hand. On a free board they may miss the goal."""
    goal = Goal(way.circuit, way.required)

    def by_name(inputs: Sequence[bool]) -> dict[str, bool]:
        return dict(zip(way.circuit.inputs, inputs, strict=True))

    if known is not None and satisfies(way.circuit, by_name(known), way.required):
        offer = Offer(Prospect.FOUND, known)
    else:
        offer = for_the_user(None, lambda: sheltered(lambda: _searched(goal)))
    if offer.inputs is None:
        return offer
    check_inputs(goal, by_name(offer.inputs))
    return offer if _fits(board, way, plan, offer.inputs) else Offer(Prospect.UNFIT)


def _searched(goal: Goal) -> Offer:
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=(list(rule.literals) for rule in rules_of_goal(goal).rules)) as solver:
        solver.conf_budget(_MAX_CONFLICTS)
        solver.prop_budget(_MAX_PROPAGATIONS)
        is_satisfiable = solver.solve_limited()
        if not is_satisfiable:
            return Offer(Prospect.GAVE_UP if is_satisfiable is None else Prospect.NONE)
        return Offer(Prospect.FOUND, [literal > 0 for literal in solver.get_model()[: len(goal.circuit.inputs)]])


def has_own_total(board: Board, way: CircuitFile) -> bool:
    return board.mines in (None, way.mines)


def _fits(board: Board, way: CircuitFile, plan: FloorPlan, inputs: Sequence[bool]) -> bool:
    if board.cells.size > MAX_CELLS:  # the page shows a window, and counts the clues in that itself
        return has_own_total(board, way)
    try:
        verify(board, canvas.place_mines(plan, board, inputs))
    except VerificationError:
        return False
    return True
