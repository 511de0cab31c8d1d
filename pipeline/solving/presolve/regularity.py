"""Guesses whether a board is made of repeated gadgets, where the full presolve pays.

Gadgets are joined by wires, whose clues say "exactly one of these two". They have few kinds of clue, a kind being a
number of cells with a need, and hardly a clue that forces its cells. Random mines give dozens of kinds, and more clues
that force than clues like a wire's. The guess only chooses a method, so a wrong one costs time and nothing else.

>>> from pipeline.model.board import COVERED, Board
>>> from pipeline.model.constraints import extract
>>> is_regular(extract(Board([[COVERED, 1] * 50 + [COVERED]])))
True
>>> is_regular(extract(Board([[COVERED, 0] * 50 + [COVERED]])))
False
"""

import numpy as np

from pipeline.core.arrays import Ints, pair_keys
from pipeline.model.constraints import Clues

_SAMPLE = 512
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # steps of this length fall in with no period of a board
_MIN_WIRE_SHARE = 0.125
_MAX_KINDS = 10


def is_regular(clues: Clues) -> bool:
    """Looks at a fixed number of equations, however large the board is."""
    chosen = _sample(len(clues.needs))
    sizes, needs = (clues.members[:, chosen] >= 0).sum(axis=0), clues.needs[chosen]
    wires = np.count_nonzero((sizes == 2) & (needs == 1))
    forcing = np.count_nonzero((needs == 0) | (needs == sizes))
    if wires <= forcing or wires <= _MIN_WIRE_SHARE * len(chosen):
        return False
    return len(np.unique(pair_keys(sizes, needs))) <= _MAX_KINDS


def _sample(count: int) -> Ints:
    if count <= _SAMPLE:
        return np.arange(count)
    return (np.arange(_SAMPLE) * _GOLDEN_RATIO % 1 * count).astype(np.intp)
