"""The chances of a mine as a page holds them: unrounded, and with the safest guesses picked out."""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints
from pipeline.model.board import COVERED
from pipeline.pictures.scene import Scene


class Risks(NamedTuple):
    """A cell of the window has the chance `values[rank]`, unless its rank is 0: then it is not undecided.

    `least` is the lowest chance of an undecided cell on the whole board, and `safest` counts the cells that may be as
    safe, given the `error_bound`. Those in the window have a rank up to `safest_rank`.
    """

    values: Floats
    ranks: Ints
    error_bound: float | None
    least: float
    safest: int
    safest_rank: int
    certainly_safe: int


def risks_of(scene: Scene, error_bound: float | None) -> Risks | None:
    """None unless the overlay leaves some cell a chance between 0 and 1."""
    overlay = scene.overlay
    if overlay is None or overlay.dtype.kind != "f":
        return None
    is_covered = scene.board.cells == COVERED
    is_undecided = is_covered & (overlay > 0) & (overlay < 1)
    if not is_undecided.any():
        return None
    chances = overlay[is_undecided]
    least = float(chances.min())
    as_safe = least + 2 * (error_bound or 0)  # each of two chances may be off by the bound
    shown = scene.window.of(is_undecided)
    values, places = np.unique(scene.window.of(overlay)[shown], return_inverse=True)
    ranks = np.zeros(shown.shape, np.min_scalar_type(len(values)))
    ranks[shown] = places + 1
    return Risks(
        values=np.append(0.0, values),
        ranks=ranks,
        error_bound=error_bound,
        least=least,
        safest=int(np.count_nonzero(chances <= as_safe)),
        safest_rank=int(np.count_nonzero(values <= as_safe)),
        certainly_safe=int(np.count_nonzero(is_covered & (overlay == 0))),
    )
