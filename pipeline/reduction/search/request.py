"""What a tile is asked to do, and the cells of a tile of one size.

The tiles searched are walled: their rim holds nothing but ports and flags. So they rely on no clue that a neighbour
can see, and work beside anything. Two that share their rims lie one cell less apart than they are wide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.model.game import Cell

INPUTS = "pqr"
SIDES = "NSWE"
MIN_SIDE = 3


class Constant(StrEnum):
    """Which cells must hold as many mines for all inputs."""

    TILE = "tile"
    INSIDE = "inside"  # all but the ports


class WantedPort(NamedTuple):
    """Bit 4r + 2q + p of `table` says whether it holds a mine. `place` is its row or column, or None for any."""

    side: str
    place: int | None
    table: int


class TileSize(NamedTuple):
    rows: int
    cols: int

    @property
    def inside(self) -> list[Cell]:
        return list(product(range(1, self.rows - 1), range(1, self.cols - 1)))

    def places_for(self, port: WantedPort) -> list[Cell]:
        """Never a corner, which four tiles would share."""
        length = self.cols if port.side in "NS" else self.rows
        places = [place for place in range(1, length - 1) if port.place in (None, place)]
        line = {"N": 0, "S": self.rows - 1, "W": 0, "E": self.cols - 1}[port.side]
        return [(line, place) if port.side in "NS" else (place, line) for place in places]

    def __str__(self) -> str:
        return f"{self.rows} x {self.cols}"


@dataclass(frozen=True)
class TileRequest:
    """The ports are functions of the first `inputs` of p, q and r."""

    inputs: int
    ports: Sequence[WantedPort]
    constant: Constant | None = None

    def __post_init__(self) -> None:
        _ = self.input_ports

    @property
    def states(self) -> range:
        """Of the inputs, as 4r + 2q + p."""
        return range(1 << self.inputs)

    @property
    def always(self) -> int:
        """The table of the constant true."""
        return (1 << len(self.states)) - 1

    def table_of(self, name: str) -> int:
        return sum(1 << state for state in self.states if state >> INPUTS.index(name) & 1)

    @property
    def input_ports(self) -> list[int]:
        """For each input, the number of the first port that holds it or its negation."""
        numbers = []
        for name in INPUTS[: self.inputs]:
            table = self.table_of(name)
            holders = [n for n, port in enumerate(self.ports) if port.table in (table, table ^ self.always)]
            if not holders:
                raise InputError(f"the input {name} needs a port of its own, such as W={name} or W=~{name}")
            numbers.append(holders[0])
        return numbers


def sizes_up_to(largest: TileSize) -> Iterator[TileSize]:
    """By area; of equal ones, the squarest and then the widest first."""
    sizes = product(range(MIN_SIDE, largest.rows + 1), range(MIN_SIDE, largest.cols + 1))
    for rows, cols in sorted(sizes, key=lambda size: (size[0] * size[1], sum(size), size)):
        yield TileSize(rows, cols)


def around(cell: Cell) -> list[Cell]:
    row, col = cell
    return [(row + down, col + right) for down, right in product((-1, 0, 1), repeat=2) if down or right]
