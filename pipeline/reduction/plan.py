"""What a layout produces: a board's size and where its tiles go, before any cell is allocated."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.base.arrays import Ints
from pipeline.base.literals import FALSE
from pipeline.circuits.network import Network
from pipeline.reduction.folding import Remains
from pipeline.reduction.tile import Tile

Census = Counter[tuple[str, Tile]]  # how many of each tile each part of the floor plan has


@dataclass(frozen=True, eq=False)
class Stamps:
    """Copies of one tile: their top left corners, and the literals that are their inputs p and q.

    `part` is the job they do in the floor plan.
    """

    tile: Tile
    part: str
    rows: Ints
    cols: Ints
    p: Ints
    q: Ints


def stamps(tile: Tile, part: str, rows: ArrayLike, cols: ArrayLike, p: ArrayLike, q: ArrayLike = FALSE) -> Stamps:
    """`Stamps` from arrays and scalars that broadcast together."""
    return Stamps(tile, part, *(array.reshape(-1) for array in np.broadcast_arrays(rows, cols, p, q)))


class Probe(NamedTuple):
    """A covered cell that holds a mine exactly when some signal has the value `when`."""

    row: int
    col: int
    when: bool


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """`logic` leads from the circuit's inputs to the literals that the stamps name.

    It is a chain of networks, each with those of its literals that are the inputs of the next.

    `asserted` cells become flags. Those also in `unpaired` have no opposite cell, so the total is fixed only
    because they are asserted. `output` is the cell, if any, that holds a mine when the required outputs hold.
    `sizes` gives the quantities that the layout's size is stated in, from the tiles that were stamped.
    `remains` says what folding left of the circuit.
    """

    rows: int
    cols: int
    stamps: Callable[[], Iterator[Stamps]]
    logic: Sequence[tuple[Network, Sequence[int]]]
    inputs: list[Probe]
    output: tuple[int, int] | None
    asserted: list[tuple[int, int]]
    sizes: Callable[[Census], dict[str, int]]
    remains: Remains
    unpaired: Sequence[tuple[int, int]] = ()

    def evaluate(self, inputs: Sequence[int]) -> list[int]:
        """The value of every literal of the last network."""
        values = [0, 1]  # of the constants, which are all that a plan without logic names
        for network, passed_on in self.logic:
            values = network.evaluate(inputs)
            inputs = [values[literal] for literal in passed_on]
        return values
