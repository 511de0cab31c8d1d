"""A tile: a drawing of covered cells, from which its flags and clues follow."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError
from pipeline.model.game import neighbour_counts

STATES = range(4)  # of a tile's inputs, as 2q + p

# Bit 2q + p of a table says whether the cell holds a mine for the tile's inputs p and q.
_P, _Q, _ALL = 0b1010, 0b1100, 0b1111
MARKS = {
    "p": _P,
    "P": _P ^ _ALL,
    "q": _Q,
    "Q": _Q ^ _ALL,
    "1": _P & _Q,
    "2": ~_P & _Q,
    "3": _P & ~_Q,
    "4": ~_P & ~_Q & _ALL,
    "+": _P | _Q,
    "-": (_P | ~_Q) & _ALL,
}
_OPEN, _FLAG, _JOINT_ACROSS, _JOINT_DOWN = ".F=|"
_STEPS = {"N": (-1, 0), "S": (1, 0), "W": (0, -1), "E": (0, 1)}
_SIDES_OF_JOINT = {_JOINT_ACROSS: "WE", _JOINT_DOWN: "NS"}


class Port(NamedTuple):
    """A covered cell through which a signal passes, and the compass letter of the way that it faces."""

    row: int
    col: int
    side: str

    def cell(self, ahead: int, aside: int = 0) -> tuple[int, int]:
        down, right = _STEPS[self.side]
        return self.row + ahead * down + aside * abs(right), self.col + ahead * right + aside * abs(down)


@dataclass(frozen=True, eq=False)
class Tile:
    """A gadget, drawn as lines of marks with spaces between them. Its cells are functions of its inputs p and q.

    A cell marked `p` holds a mine when p is true and one marked `P` when it is false; likewise `q` and `Q`. `1` is
    p AND q, `2` is P AND q, `3` is p AND Q, `4` is P AND Q, `+` is p OR q, and `-` is p OR Q. `F` is a flag. `.` is a
    clue, or a flag if the clue would give the inputs away.

    `=` and `|` are joints: the cell in front of a port, across or down. Two ports with one joint between them hold one
    mine together, so a tile entered from a port that holds p starts with P. A port that faces nothing is closed with
    three flags. `sides` is a shorthand: all covered cells on the edges that it names, as compass letters, are ports.
    On a `shared` side, the next tile overlaps this one by a line and has the same cell as its own port.

    `solutions` defines further letters: a line of their names, and a line of bits for each solution. Several lines may
    have the same inputs, and the first of them is the one that a placement uses.

    >>> Tile("nor", "= P . s . Q =", solutions="p q s \\n 0 0 1 \\n 0 1 0 \\n 1 0 0 \\n 1 1 0").mines.tolist()
    [[1, 1, 1], [0, 0, 1], [1, 0, 0], [0, 0, 0]]
    """

    name: str
    drawing: str
    _: KW_ONLY
    solutions: str = ""
    sides: str = ""
    shared: str = ""

    def __post_init__(self) -> None:
        """Raises `InputError` for a drawing that makes no sense, where it is written."""
        if not set(self.sides + self.shared) <= _STEPS.keys():
            raise self._error("its sides must be among N, S, W and E")
        if not len(self.covered):
            raise self._error("it has no covered cell")
        _ = self.drawn, self.ports

    def _error(self, cause: str) -> InputError:
        return InputError(f"tile {self.name!r}: {cause}")

    @cached_property
    def marks(self) -> NDArray[np.str_]:
        lines = [line.split() for line in self.drawing.strip().splitlines()] or [[]]
        for number, line in enumerate(lines):
            if len(line) != len(lines[0]):
                raise self._error(f"row {number} has {len(line)} marks, and row 0 has {len(lines[0])}")
        return np.array(lines, str)

    @property
    def height(self) -> int:
        return self.marks.shape[0]

    @property
    def width(self) -> int:
        return self.marks.shape[1]

    @cached_property
    def covered(self) -> Ints:
        return np.argwhere(~np.isin(self.marks, (_OPEN, _FLAG, _JOINT_ACROSS, _JOINT_DOWN)))

    @cached_property
    def drawn(self) -> list[Ints]:
        """For each of the `STATES`, a row for each solution, which says which of the covered cells hold a mine."""
        marks = self.marks[tuple(self.covered.T)].tolist()
        by_state = [list(self._meanings(state)) for state in STATES]
        for state, meanings in zip(STATES, by_state, strict=True):
            if not meanings:
                raise self._error(f"`solutions` has no line for p = {state & 1}, q = {state >> 1}")
        for (row, col), mark in zip(self.covered.tolist(), marks, strict=True):
            if mark not in by_state[0][0]:
                raise self._error(f"row {row}, column {col} has the mark {mark!r}, which `solutions` does not define")
        distinct = (dict.fromkeys(tuple(map(one.get, marks)) for one in meanings) for meanings in by_state)
        return [np.array(list(rows), np.int8) for rows in distinct]

    def _meanings(self, state: int) -> Iterator[dict[str, int]]:
        """What each mark holds, in each solution that has these inputs."""
        fixed = {mark: table >> state & 1 for mark, table in MARKS.items()}
        for line in self._lines_of_solutions:
            if all(line[name] == fixed[name] for name in line.keys() & {"p", "q"}):
                yield fixed | line | {name.upper(): 1 - bit for name, bit in line.items()}

    @cached_property
    def _lines_of_solutions(self) -> list[dict[str, int]]:
        if not self.solutions.strip():
            return [{}]
        names, *lines = (line.split() for line in self.solutions.strip().splitlines())
        if len(set(names)) < len(names) or not all(len(n) == 1 and n.islower() and n != _FLAG.lower() for n in names):
            raise self._error("the first line of `solutions` must be distinct small letters other than f")
        for number, line in enumerate(lines, 1):
            if len(line) != len(names) or not set(line) <= {"0", "1"}:
                raise self._error(f"solution {number} must be {len(names)} bits")
        return [dict(zip(names, map(int, line), strict=True)) for line in lines]

    @cached_property
    def mines(self) -> Ints:
        """Row 2q + p says which of the covered cells hold a mine, in the solution that a placement uses."""
        return np.array([rows[0] for rows in self.drawn])

    @cached_property
    def has_choices(self) -> bool:
        """Whether some inputs have more than one solution."""
        return any(len(rows) > 1 for rows in self.drawn)

    @cached_property
    def tables(self) -> Ints:
        """For each covered cell, its column of `mines` as the bits of a number."""
        return (1 << np.array(STATES)) @ self.mines

    @cached_property
    def mines_when_false(self) -> int:
        """How many covered cells hold a mine when both inputs are false."""
        return int(self.mines[0].sum())

    @cached_property
    def ports(self) -> list[Port]:
        """Those that have a joint, which a shared one has not."""
        covered = {(row, col) for row, col in self.covered.tolist()}
        ports = self._ports_on(self.sides)
        for mark, sides in _SIDES_OF_JOINT.items():
            for row, col in np.argwhere(self.marks == mark).tolist():
                behind = [Port(*Port(row, col, side).cell(-1), side) for side in sides]
                facing = [port for port in behind if port.cell(0) in covered]
                if len(facing) != 1:
                    raise self._error(f"the joint in row {row}, column {col} needs a covered cell on one side only")
                ports += facing
        return list(dict.fromkeys(ports))

    def _ports_on(self, sides: str) -> list[Port]:
        rows, cols = self.covered.T
        is_on = {"N": rows == 0, "S": rows == self.height - 1, "W": cols == 0, "E": cols == self.width - 1}
        return [Port(row, col, side) for side in sides for row, col in self.covered[is_on[side]].tolist()]

    @cached_property
    def joints(self) -> dict[str, Ints]:
        """For each side that has ports, the cell in front of each.

        It and the two beside it are revealed if another port faces it, and flags if not.
        """
        sides = dict.fromkeys(port.side for port in self.ports)
        return {side: np.array([port.cell(1) for port in self.ports if port.side == side]) for side in sides}

    @cached_property
    def flags(self) -> Ints:
        """Those that are drawn, and the cells in and around the tile whose clue would give the inputs away.

        The three cells in front of a port are left to the canvas, which knows whether another port faces it.
        """
        cells = tuple(self.covered.T + 1)
        mines = np.zeros((self.height + 2, self.width + 2), bool)
        counts = []
        for solution in np.vstack(self.drawn):
            mines[cells] = solution
            counts.append(neighbour_counts(mines))
        is_flag = (np.array(counts) != counts[0]).any(axis=0)
        is_flag[cells] = False
        for port, aside in product(self.ports + self._ports_on(self.shared), (-1, 0, 1)):
            is_flag[tuple(np.add(port.cell(1, aside), 1))] = False
            if aside and port.side in self.shared:  # these cells see both tiles
                is_flag[tuple(np.add(port.cell(0, aside), 1))] = True
        is_flag[1:-1, 1:-1] |= self.marks == _FLAG
        return np.argwhere(is_flag) - 1

    @cached_property
    def extent(self) -> tuple[list[int], list[int]]:
        """The first and last row and column that must be on the board: all but a rim of flags."""
        first, last = self.covered.min(axis=0), self.covered.max(axis=0)
        if len(self.flags):
            first, last = np.minimum(first, self.flags.min(axis=0) + 1), np.maximum(last, self.flags.max(axis=0) - 1)
        return first.tolist(), last.tolist()


def walled(marks: NDArray[np.str_]) -> str:
    """A drawing with a flag on each cell of the rim that touches a covered one, so that it relies on no clue there.

    >>> print(walled(np.array([list(".....") , list("p.P.."), list(".....")])))
    F F F F .
    p . P . .
    F F F F .
    """
    is_covered = ~np.isin(marks, (_OPEN, _FLAG))
    is_wall = ~is_covered & (neighbour_counts(is_covered) > 0)
    is_wall[1:-1, 1:-1] = False
    return "\n".join(map(" ".join, np.where(is_wall, _FLAG, marks).tolist()))
