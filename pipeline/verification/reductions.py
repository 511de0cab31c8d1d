"""Holds what a layout claims to the circuit and to the rules of the game. It is told the claims, and trusts none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.core.arrays import Bools
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import satisfies
from pipeline.verification.placements import verify
from pipeline.verification.rules import Goal, Place


class Exhibit(NamedTuple):
    """A layout's account of one assignment of the `inputs`: its `placement`, and the inputs `read_back` from that.

    The `asserted` flags hold a mine exactly when the goal is met, or always if the board is `free`. Those that are
    `unpaired` take a mine from the total when they hold none. The `output` cell holds one exactly when the goal is met.
    """

    board: Board
    free: bool
    inputs: Mapping[str, bool]
    placement: Bools
    read_back: Mapping[str, bool]
    asserted: Sequence[Place]
    unpaired: Sequence[Place]
    output: Place | None


def check_exhibit(goal: Goal, exhibit: Exhibit) -> None:
    """The asserted flags are lifted first, so that the placement of any inputs must fit every clue and any total."""
    placement, cells = exhibit.placement, exhibit.board.cells.copy()
    for place in exhibit.asserted:
        if cells[place] != FLAG:
            raise VerificationError(f"cell {list(place)} should assert the output, but has no flag")
        cells[place] = COVERED
    lacking = sum(not placement[place] for place in exhibit.unpaired)
    total = exhibit.board.mines
    verify(Board(cells, None if total is None else max(0, total - lacking)), placement)
    if exhibit.read_back != dict(exhibit.inputs):
        raise VerificationError("the placement does not map back to the inputs it was made from")
    is_met = satisfies(goal.circuit, exhibit.inputs, goal.required)
    if all(placement[place] for place in exhibit.asserted) != (is_met or exhibit.free):
        raise VerificationError("the asserted cells disagree with the circuit")
    if exhibit.output is not None and placement[exhibit.output] != is_met:
        raise VerificationError("the output cell disagrees with the circuit")


def check_inputs(goal: Goal, inputs: Mapping[str, bool]) -> None:
    """For the inputs that were read from a solution of the goal's board."""
    if not satisfies(goal.circuit, inputs, goal.required):
        raise VerificationError("the inputs read from the placement do not satisfy the circuit")
