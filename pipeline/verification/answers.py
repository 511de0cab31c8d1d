"""Holds counts and inferences to a `Reference`. Each check gives its evidence, or None if none is within reach."""

from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, Board
from pipeline.verification.evidence import Basis, Evidence, Method
from pipeline.verification.reference import Reference
from pipeline.verification.rules import Place

_TOLERANCE = 1e-12  # a probability is a ratio of exact integers, rounded once
_MAX_ERROR_BOUND = 1e-6  # what the manual promises of floating point
_MAX_SHOWN_BITS = 200


class Inferred(NamedTuple):
    """The certain cells as rows of [row, col], and the chance of a mine under every cell if that was asked for.

    Probabilities from floating point come with the `error_bound` that is claimed for them.
    """

    safe: Ints
    mines: Ints
    probabilities: Floats | None
    error_bound: float | None = None


def check_count(count: int, reference: Reference, libraries: Collection[str]) -> Evidence | None:
    if not count:
        return reference.refutation(libraries)
    counted = reference.count(libraries)
    if counted is None:
        return None
    if count != counted.solutions:
        basis, (method,) = counted.evidence
        raise VerificationError(
            f"the count is {_shown(count)}, but {method} finds {_shown(counted.solutions)} from the {basis}"
        )
    return counted.evidence


def _shown(number: int) -> str:
    return str(number) if number.bit_length() <= _MAX_SHOWN_BITS else f"a number of {number.bit_length():,} bits"


def check_every_cell(inferred: Inferred, board: Board, reference: Reference) -> Evidence | None:
    """For a board that was found consistent."""
    truth = reference.enumeration
    if truth is None:
        return None
    if not truth.placements:
        raise VerificationError("the board was found consistent, but enumeration finds no placement")
    places = [(row, col) for row, col in np.argwhere(board.cells == COVERED).tolist()]
    _check_cells(inferred, dict(zip(places, truth.mines, strict=True)), truth.placements)
    if len(inferred.safe) + len(inferred.mines) != sum(mines in (0, truth.placements) for mines in truth.mines):
        raise VerificationError("the certain cells include one that is not covered, or one twice")
    return Evidence(Basis.CLUES, (Method.ENUMERATION,))


def check_output_cell(
    inferred: Inferred, output: Place, num_inputs: int, reference: Reference, libraries: Collection[str]
) -> Evidence | None:
    """On a circuit's free board, each assignment has a placement, with a mine at `output` if it meets the goal.

    Probabilities may be given only if none has a second.
    """
    counted = reference.count(libraries)
    if counted is None:
        return None
    _check_cells(inferred, {output: counted.solutions}, 2**num_inputs)
    return counted.evidence


def _check_cells(inferred: Inferred, mines_at: dict[Place, int], placements: int) -> None:
    safe, mined = ({(row, col) for row, col in cells.tolist()} for cells in (inferred.safe, inferred.mines))
    tolerance = _TOLERANCE if inferred.error_bound is None else inferred.error_bound
    if not tolerance <= _MAX_ERROR_BOUND:
        raise VerificationError(f"the probabilities have an error bound of {tolerance:g}, past {_MAX_ERROR_BOUND:g}")
    for place, mines in mines_at.items():
        truth = f"it is a mine in {_shown(mines)} of {_shown(placements)} placements"
        if (place in safe, place in mined) != (mines == 0, mines == placements):
            called = "safe" if place in safe else "a mine" if place in mined else "undecided"
            raise VerificationError(f"cell {list(place)} is called {called}, but {truth}")
        if inferred.probabilities is not None:
            chance = float(inferred.probabilities[place])
            if not (0 <= chance <= 1 and abs(Fraction(chance) - Fraction(mines, placements)) <= tolerance):
                given = f"the probability {chance} to within {tolerance:.1e}"
                raise VerificationError(f"cell {list(place)} is given {given}, but {truth}")
