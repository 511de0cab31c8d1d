"""The half of an inference that a proof leaves open: that the board has a placement, and no other certain cell."""

from collections.abc import Iterable

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, Board
from pipeline.verification.placements import verify


def check_undecided(board: Board, is_certain: Bools, placements: Iterable[Bools]) -> None:
    """Every covered cell that is not marked certain has to be a mine in one of the placements, and safe in another."""
    as_mine, as_safe = np.zeros((2, *board.cells.shape), bool)
    number = 0
    for number, placement in enumerate(placements, 1):
        try:
            verify(board, placement)
        except VerificationError as error:
            raise VerificationError(f"in placement {number}, {error}") from None
        as_mine |= np.asarray(placement, bool)
        as_safe |= ~np.asarray(placement, bool)
    if not number:
        raise VerificationError("it has no placement")
    one_sided = (board.cells == COVERED) & ~is_certain & ~(as_mine & as_safe)
    if one_sided.any():
        row, col = np.argwhere(one_sided)[0].tolist()
        value = "a mine" if as_mine[row, col] else "safe"
        raise VerificationError(f"cell [{row}, {col}] is not proved certain, but is {value} in every placement")
