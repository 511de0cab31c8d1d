"""What a layout produces: a board's size and where its tiles go, before any cell is allocated."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Ints
from pipeline.core.logic import FALSE
from pipeline.model.network import Network
from pipeline.reduction.folding import Remains
from pipeline.reduction.tile import Tile

Census = Counter[tuple[str, Tile]]  # how many of each tile each part of the floor plan has


def copies_of(census: Census, *names: str) -> int:
    """Of the tiles with these names, in all parts."""
    return sum(number for (_, tile), number in census.items() if tile.name in names)


class Stamps:
    """Copies of one tile: the top left corners of its drawing, and the literals that are their inputs p and q.

    These are numbers or arrays, which broadcast together. `part` is the job that the copies do in the floor plan.
    """

    rows: Ints
    cols: Ints
    p: Ints
    q: Ints

    def __init__(
        self, tile: Tile, part: str, rows: ArrayLike, cols: ArrayLike, p: ArrayLike, q: ArrayLike = FALSE
    ) -> None:
        self.tile, self.part = tile, part
        self.rows, self.cols, self.p, self.q = (array.reshape(-1) for array in np.broadcast_arrays(rows, cols, p, q))


class Probe(NamedTuple):
    """A covered cell that holds a mine exactly when some signal has the value `when`."""

    row: int
    col: int
    when: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class FloorPlan:
    """The board of one circuit. For a large one, `stamps` may be a function that makes them a few at a time.

    `inputs` has a (row, col, value) for each input: a covered cell that holds a mine when the input has that value.
    `asserted` cells become flags. Those also in `unpaired` have no opposite cell, so the total is fixed only because
    they are asserted. `output` is the cell that holds a mine when the goal is true, which a free board must have.
    `sizes` has the layout's quantities, or is a function that gives them from the count of each (part, tile).

    The stamps name literals of the network that the layout was given, to which it may add gates. Or they name those of
    the last network in `logic`: a chain, each with those of its literals that are the inputs of the next.
    """

    rows: int
    cols: int
    stamps: Sequence[Stamps] | Callable[[], Iterable[Stamps]]
    inputs: Sequence[tuple[int, int, bool]]
    output: tuple[int, int] | None = None
    asserted: Sequence[tuple[int, int]] = ()
    unpaired: Sequence[tuple[int, int]] = ()
    sizes: Mapping[str, int] | Callable[[Census], Mapping[str, int]] = field(default_factory=dict)
    logic: Sequence[tuple[Network, Sequence[int]]] = ()
    _remains: Remains | None = None  # what folding left of the circuit, if the layout folds more than constants


def stamps_of(plan: FloorPlan) -> Iterable[Stamps]:
    return plan.stamps() if callable(plan.stamps) else plan.stamps


def literal_values(plan: FloorPlan, inputs: Sequence[int]) -> Ints:
    """The value of every literal that the stamps can name."""
    values = [0, 1]  # of the constants, which are all that a plan without logic has
    for network, passed_on in plan.logic:
        values = network.evaluate(inputs)
        inputs = [values[literal] for literal in passed_on]
    return np.array(values, np.int8)
