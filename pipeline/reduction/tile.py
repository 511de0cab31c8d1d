"""Tiles: the gadgets that boards are made of. A tile is drawn as covered cells, and its flags and clues are derived.

A tile has two inputs, p and q. Their values make a *state*, numbered 2q + p. A *truth table* is a four-bit number with
one bit for each state, so p is 0b1010, q is 0b1100, and their OR is 0b1110.
"""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError
from pipeline.model.game import neighbour_counts

Marks = NDArray[np.str_]

STATES = range(4)
TABLE_P, TABLE_Q, TABLE_XOR, TABLE_TRUE = 0b1010, 0b1100, 0b0110, 0b1111
_NOT_P, _NOT_Q = TABLE_P ^ TABLE_TRUE, TABLE_Q ^ TABLE_TRUE

# The marks that every drawing may use, and the states in which such a cell holds a mine.
MARKS = {
    "p": TABLE_P,
    "P": _NOT_P,
    "q": TABLE_Q,
    "Q": _NOT_Q,
    "1": TABLE_P & TABLE_Q,
    "2": _NOT_P & TABLE_Q,
    "3": TABLE_P & _NOT_Q,
    "4": _NOT_P & _NOT_Q,
    "+": TABLE_P | TABLE_Q,
    "-": TABLE_P | _NOT_Q,
}
_OPEN, _FLAG, _JOINT_ACROSS, _JOINT_DOWN = ".F=|"
_STEPS = {"N": (-1, 0), "S": (1, 0), "W": (0, -1), "E": (0, 1)}
_SIDES_OF_JOINT = {_JOINT_ACROSS: "WE", _JOINT_DOWN: "NS"}


class OrForm(NamedTuple):
    """A function of p and q, written as one OR whose operands and result may be negated."""

    negates_p: bool
    negates_q: bool
    negates_result: bool


def as_or(table: int) -> OrForm:
    """Write a truth table as an OR. It must be true in exactly one state, or in exactly three.

    >>> as_or(TABLE_P & TABLE_Q)
    OrForm(negates_p=True, negates_q=True, negates_result=True)
    """
    negates_result = table.bit_count() == 1
    false_state = (table if negates_result else table ^ TABLE_TRUE).bit_length() - 1  # where the OR itself is false
    return OrForm(bool(false_state & 1), bool(false_state >> 1), negates_result)


class Port(NamedTuple):
    """A covered cell through which a signal enters or leaves a tile, and the side that it faces: N, S, W or E."""

    row: int
    col: int
    side: str

    def cell(self, ahead: int, aside: int = 0) -> tuple[int, int]:
        """Return the cell that lies `ahead` cells in front of the port and `aside` cells to one side."""
        down, right = _STEPS[self.side]
        return self.row + ahead * down + aside * abs(right), self.col + ahead * right + aside * abs(down)


@dataclass(frozen=True, eq=False)
class Tile:
    """A gadget with the inputs p and q, drawn as lines of marks with spaces between them.

    A cell marked `p` or `q` holds a mine when that input is true, and one marked `P` or `Q` when it is false. `1`
    stands for p AND q, `2` for P AND q, `3` for p AND Q, `4` for P AND Q, `+` for p OR q, and `-` for p OR Q. `F` is a
    flag. `.` is a clue, or a flag if the clue would depend on the inputs.

    `=` and `|` mark a joint, which is the cell in front of a horizontal or vertical port. A port is a covered cell
    through which a signal enters or leaves. The joint between two ports is a clue that makes them opposite, so `p = P`
    connects two tiles. A port that faces nothing is closed with flags. `sides` makes ports of all covered cells on the
    named edges (N, S, W, E). On a `shared` side, the next tile overlaps by one line and shares the port.

    `solutions` defines further letters, with a line of their names and then a line of bits for each solution. A capital
    letter is the negation. If several lines have the same p and q, placements use the first.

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
        if not set(self.sides + self.shared) <= _STEPS.keys():
            raise self._error("its sides must be among N, S, W and E")
        if not len(self.covered):
            raise self._error("it has no covered cell")
        _ = self.drawn_solutions, self.ports  # computing these validates the rest

    def _error(self, cause: str) -> InputError:
        return InputError(f"tile {self.name!r}: {cause}")

    @cached_property
    def marks(self) -> Marks:
        lines = [line.split() for line in self.drawing.strip().splitlines()] or [[]]
        for number, line in enumerate(lines):
            if len(line) != len(lines[0]):
                raise self._error(f"row {number} has {len(line)} marks, but row 0 has {len(lines[0])}")
        return np.array(lines, str)

    @property
    def height(self) -> int:
        return self.marks.shape[0]

    @property
    def width(self) -> int:
        return self.marks.shape[1]

    @cached_property
    def covered(self) -> Ints:
        """The [row, col] of each covered cell."""
        return np.argwhere(~np.isin(self.marks, (_OPEN, _FLAG, _JOINT_ACROSS, _JOINT_DOWN)))

    @cached_property
    def drawn_solutions(self) -> list[Ints]:
        """An array for each state, with a row for each solution and a column for each covered cell. 1 is a mine."""
        marks = self.marks[tuple(self.covered.T)].tolist()
        by_state = [list(self._mark_values(state)) for state in STATES]
        for state, solutions in zip(STATES, by_state, strict=True):
            if not solutions:
                raise self._error(f"`solutions` has no line for p = {state & 1}, q = {state >> 1}")
        for (row, col), mark in zip(self.covered.tolist(), marks, strict=True):
            if mark not in by_state[0][0]:
                raise self._error(f"row {row}, column {col} has the mark {mark!r}, which `solutions` does not define")
        distinct = (dict.fromkeys(tuple(map(values.get, marks)) for values in solutions) for solutions in by_state)
        return [np.array(list(rows), np.int8) for rows in distinct]

    def _mark_values(self, state: int) -> Iterator[dict[str, int]]:
        """Yield the value of every mark, once for each solution that has this state."""
        fixed = {mark: table >> state & 1 for mark, table in MARKS.items()}
        for line in self._solution_lines:
            if all(line[name] == fixed[name] for name in line.keys() & {"p", "q"}):
                yield fixed | line | {name.upper(): 1 - bit for name, bit in line.items()}

    @cached_property
    def _solution_lines(self) -> list[dict[str, int]]:
        if not self.solutions.strip():
            return [{}]
        names, *lines = (line.split() for line in self.solutions.strip().splitlines())
        if len(set(names)) < len(names) or not all(len(n) == 1 and n.islower() and n != _FLAG.lower() for n in names):
            raise self._error("the first line of `solutions` must be distinct lowercase letters other than f")
        for number, line in enumerate(lines, 1):
            if len(line) != len(names) or not set(line) <= {"0", "1"}:
                raise self._error(f"solution {number} must be {len(names)} bits")
        return [dict(zip(names, map(int, line), strict=True)) for line in lines]

    @cached_property
    def mines(self) -> Ints:
        """The first solution of each state, which is the one that placements use."""
        return np.array([rows[0] for rows in self.drawn_solutions])

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether some state has more than one solution."""
        return any(len(rows) > 1 for rows in self.drawn_solutions)

    @cached_property
    def tables(self) -> Ints:
        """The truth table of each covered cell, according to `mines`."""
        return (1 << np.array(STATES)) @ self.mines

    @cached_property
    def cell_index(self) -> dict[tuple[int, int], int]:
        """The position of each covered cell in `covered`."""
        return {(row, col): index for index, (row, col) in enumerate(self.covered.tolist())}

    @cached_property
    def ports(self) -> list[Port]:
        """The ports that have a joint, which excludes those on a shared side."""
        ports = self._ports_on(self.sides)
        for mark, sides in _SIDES_OF_JOINT.items():
            for row, col in np.argwhere(self.marks == mark).tolist():
                behind = [Port(*Port(row, col, side).cell(-1), side) for side in sides]
                facing = [port for port in behind if port.cell(0) in self.cell_index]
                if len(facing) != 1:
                    raise self._error(f"the joint in row {row}, column {col} needs a covered cell on one side only")
                ports += facing
        return list(dict.fromkeys(ports))

    @property
    def shared_ports(self) -> list[Port]:
        return self._ports_on(self.shared)

    def _ports_on(self, sides: str) -> list[Port]:
        rows, cols = self.covered.T
        is_on = {"N": rows == 0, "S": rows == self.height - 1, "W": cols == 0, "E": cols == self.width - 1}
        return [Port(row, col, side) for side in sides for row, col in self.covered[is_on[side]].tolist()]

    @cached_property
    def joints(self) -> dict[str, Ints]:
        """The [row, col] of the cell in front of each port, by side.

        A joint and the two cells beside it become clues if another port faces it, and flags otherwise.
        """
        sides = dict.fromkeys(port.side for port in self.ports)
        return {side: np.array([port.cell(1) for port in self.ports if port.side == side]) for side in sides}

    @cached_property
    def flags(self) -> Ints:
        """The drawn flags, plus every cell in or around the tile whose clue would differ between solutions.

        The three cells in front of a port are left out. They are decided when the board is drawn, because they depend
        on whether another port faces this one.
        """
        cells = tuple(self.covered.T + 1)
        mines = np.zeros((self.height + 2, self.width + 2), bool)
        counts = []
        for solution in np.vstack(self.drawn_solutions):
            mines[cells] = solution
            counts.append(neighbour_counts(mines))
        is_flag = (np.array(counts) != counts[0]).any(axis=0)
        is_flag[cells] = False
        for port, aside in product(self.ports + self.shared_ports, (-1, 0, 1)):
            is_flag[tuple(np.add(port.cell(1, aside), 1))] = False
            if aside and port.side in self.shared:  # these cells touch both tiles
                is_flag[tuple(np.add(port.cell(0, aside), 1))] = True
        is_flag[1:-1, 1:-1] |= self.marks == _FLAG
        return np.argwhere(is_flag) - 1

    @cached_property
    def extent(self) -> tuple[list[int], list[int]]:
        """The first and the last [row, col] that must lie on the board. An outer line of flags may be cut off."""
        first, last = self.covered.min(axis=0), self.covered.max(axis=0)
        if len(self.flags):
            first, last = np.minimum(first, self.flags.min(axis=0) + 1), np.maximum(last, self.flags.max(axis=0) - 1)
        return first.tolist(), last.tolist()


def drawing_of(marks: Iterable[Iterable[str]]) -> str:
    """Return rows of marks as the text of a drawing."""
    return "\n".join(map(" ".join, marks))


def walled_drawing(marks: Marks) -> str:
    """Return a drawing with a flag on each border cell that touches a covered one, so that no border clue is needed.

    >>> print(walled_drawing(np.array([list("....."), list("p.P.."), list(".....")])))
    F F F F .
    p . P . .
    F F F F .
    """
    is_covered = ~np.isin(marks, (_OPEN, _FLAG))
    is_wall = ~is_covered & (neighbour_counts(is_covered) > 0)
    is_wall[1:-1, 1:-1] = False
    return drawing_of(np.where(is_wall, _FLAG, marks).tolist())
