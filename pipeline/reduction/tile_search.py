"""Finds the best design of one size, or shows that there is none, by learning from counterexamples.

One solver proposes a design. A second looks for a solution of it that was not wanted. The difference between that and
the wanted one is ruled out for all later designs, and so on until a design has no such solution or none is left.
That none is left is believed only when a third solver has written a proof of it, and the proof has been checked.

A wire in one row that does not invert needs a covered cell between its ports, and a clue on each side of that:

>>> from pipeline.reduction.tile_search import PortSpec
>>> wire = TileRequest(inputs=1, ports=[PortSpec("W", None, 0b10), PortSpec("E", None, 0b10)])
>>> [find_best_design(wire, TileSize(3, cols)) is not None for cols in (3, 4, 5)]
[False, False, True]
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, count, product
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from pysat.solvers import Solver

from pipeline.core.errors import InputError, LimitError
from pipeline.model.board import Cell
from pipeline.reduction.tile import MARKS, Tile, walled
from pipeline.verification.proofs import check_unsatisfiable

# What a tile is asked to do, and the cells of a tile of one size.
#
# The tiles searched are walled: their rim holds nothing but ports and flags. So they rely on no clue that a neighbour
# can see, and work beside anything. Two that share their rims lie one cell less apart than they are wide.


INPUTS = "pqr"
SIDES = "NSWE"
MIN_SIDE = 3


class Constant(StrEnum):
    """Which cells must hold as many mines for all inputs."""

    TILE = "tile"
    INSIDE = "inside"  # all but the ports


class PortSpec(NamedTuple):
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

    def places_for(self, port: PortSpec) -> list[Cell]:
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
    ports: Sequence[PortSpec]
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


# The tiles of one size that could meet a request, as the models of a formula.
#
# A design gives each cell a truth table: whether it holds a mine in each state of the inputs. A cell that never does is
# not covered, and is a clue if it lies inside and has as many mines around it in every state. So the wanted solutions of
# a design fit its clues by construction. That it has no other cannot be said in a formula of this size: `rule_out` adds
# that a piece at a time.
#
# Invariant: no clause excludes a tile that meets the request, so an unsatisfiable formula shows that there is none. Only
# one thing is assumed: a covered cell that is the same in every state could as well be a flag, and is left out.


MineChange = Mapping[Cell, int]  # +1 where a mine is added, and -1 where one is taken away


class TileDesign(NamedTuple):
    """`tables` has the covered cells, and `ports` the cell of each port of the request."""

    size: TileSize
    tables: dict[Cell, int]
    clues: list[Cell]
    ports: list[Cell]


class Designs:
    """`clauses` are all that the solver has been given, in DIMACS numbers."""

    def __init__(self, request: TileRequest, size: TileSize) -> None:
        self._request, self._size = request, size
        self._solver = Solver(name="cadical195")
        self.clauses: list[Sequence[int]] = []
        self._fresh = count(1)
        self._true = next(self._fresh)
        self._add([self._true])

        self._port_at = [{cell: next(self._fresh) for cell in size.places_for(port)} for port in request.ports]
        self._rim = list(dict.fromkeys(cell for places in self._port_at for cell in places))
        cells = [*size.inside, *self._rim]
        self._mine = {cell: [next(self._fresh) for _ in request.states] for cell in cells}
        self._covered = {cell: next(self._fresh) for cell in cells}
        self._clue = {cell: next(self._fresh) for cell in size.inside}

        self._define_covered()
        self._define_clues()
        self._place_ports()
        if request.constant is not None:
            self._add([self._is_steady(cells if request.constant is Constant.TILE else size.inside)])
        self._more_covered_than = self._unary([self._covered[cell] for cell in size.inside])

    def propose(self, max_inside: int | None = None) -> TileDesign | None:
        """One that has not been ruled out, with at most so many covered cells besides its ports."""
        if not self._solver.solve([] if max_inside is None else [-self._more_covered_than[max_inside]]):
            return None
        true = set(self._solver.get_model())
        tables = {
            cell: sum(1 << state for state, mine in enumerate(mines) if mine in true)
            for cell, mines in self._mine.items()
            if self._covered[cell] in true
        }
        clues = [cell for cell, clue in self._clue.items() if clue in true]
        ports = [next(cell for cell, here in places.items() if here in true) for places in self._port_at]
        return TileDesign(self._size, tables, clues, ports)

    def rule_out(self, change: MineChange) -> None:
        """In no state may this change, or its reverse, be possible, spare the inputs, and pass every clue unseen."""
        seen = [clue for cell, clue in self._clue.items() if sum(change.get(near, 0) for near in around(cell))]
        input_places = (self._port_at[number] for number in self._request.input_ports)
        moves_input = [here for places in input_places for cell, here in places.items() if cell in change]
        not_covered = [-self._covered[cell] for cell in change]
        for state, direction in product(self._request.states, (1, -1)):
            blocked = [direction * step * self._mine[cell][state] for cell, step in change.items()]
            self._add([*seen, *moves_input, *not_covered, *blocked])

    def _add(self, *clauses: Sequence[int]) -> None:
        self._solver.append_formula(clauses)
        self.clauses += clauses

    def _define_covered(self) -> None:
        for cell, mines in self._mine.items():
            covered = self._covered[cell]
            self._add([-covered, *mines], [-covered, *(-mine for mine in mines)])
            self._add(*([covered, -mine] for mine in mines))

    def _define_clues(self) -> None:
        for cell, clue in self._clue.items():
            steady = self._is_steady([near for near in around(cell) if near in self._mine])
            self._add([-clue, steady], [-clue, -self._covered[cell]], [clue, -steady, self._covered[cell]])

    def _place_ports(self) -> None:
        for port, places in zip(self._request.ports, self._port_at, strict=True):
            self._add([-self._true, *places.values()], *([-a, -b] for a, b in combinations(places.values(), 2)))
            for (cell, here), state in product(places.items(), self._request.states):
                mine = self._mine[cell][state]
                self._add([-here, mine if port.table >> state & 1 else -mine])
        for cell in self._rim:
            claims = [places[cell] for places in self._port_at if cell in places]
            self._add([-self._covered[cell], *claims], *([-a, -b] for a, b in combinations(claims, 2)))
            for near in around(cell):  # flags stand between two ports
                if near in self._rim and (near[0] == cell[0] or near[1] == cell[1]):
                    self._add([-self._covered[cell], -self._covered[near]])

    def _is_steady(self, cells: Sequence[Cell]) -> int:
        """A variable that says that these cells hold as many mines in every state."""
        first, *others = (self._unary([self._mine[cell][state] for cell in cells]) for state in self._request.states)
        steady, differences = next(self._fresh), []
        for a, b in (pair for other in others for pair in zip(first, other, strict=True)):
            differences.append(differs := next(self._fresh))
            self._add([-steady, -a, b], [-steady, a, -b], [-differs, a, b], [-differs, -a, -b])
        self._add([steady, *differences])
        return steady

    def _unary(self, literals: Sequence[int]) -> list[int]:
        """Entry k is true exactly when more than k of the literals are: a totalizer."""
        if len(literals) < 2:
            return list(literals)
        middle = len(literals) // 2
        left, right = ([self._true, *self._unary(half), -self._true] for half in (literals[:middle], literals[middle:]))
        total = [self._true, *(next(self._fresh) for _ in literals), -self._true]
        for i, j in product(range(len(left) - 1), range(len(right) - 1)):
            self._add([-left[i], -right[j], total[i + j]], [left[i + 1], right[j + 1], -total[i + j + 1]])
        return total[1:-1]


def find_best_design(request: TileRequest, size: TileSize) -> TileDesign | None:
    """Of those that meet the request, one with the fewest covered cells."""
    designs = Designs(request, size)
    best, max_inside = None, None
    while (design := designs.propose(max_inside)) is not None:
        changes = {frozenset(change.items()) for change in _strays(request, design)}
        for change in sorted(map(sorted, changes)):
            designs.rule_out(dict(change))
        if not changes:
            best, max_inside = design, len(design.tables) - len(design.ports) - 1
            if max_inside < 0:
                break
    if best is None:
        check_unsatisfiable(designs.clauses)
    return best


def _strays(request: TileRequest, design: TileDesign) -> Iterator[MineChange]:
    """For each state that has an unwanted solution, what turns the wanted one into it."""
    variable = {cell: number for number, cell in enumerate(design.tables, 1)}
    inputs = [design.ports[number] for number in request.input_ports]
    for state in request.states:
        wanted = {cell: variable[cell] * (1 if table >> state & 1 else -1) for cell, table in design.tables.items()}
        with Solver(name="minisat22") as solver:
            for clue in design.clues:
                solver.append_formula(_as_many_true([wanted[near] for near in around(clue) if near in wanted]))
            solver.append_formula([wanted[cell]] for cell in inputs)
            if changed := _least_change(solver, wanted):
                yield {cell: -1 if wanted[cell] > 0 else 1 for cell in changed}


def _as_many_true(wanted: list[int]) -> Iterator[list[int]]:
    """Clauses that make as many of these variables true as the literals do."""
    variables, mines = list(map(abs, wanted)), sum(literal > 0 for literal in wanted)
    yield from ([-one for one in chosen] for chosen in combinations(variables, mines + 1))
    yield from map(list, combinations(variables, len(variables) - mines + 1))


def _least_change(solver: Solver, wanted: dict[Cell, int]) -> list[Cell]:
    """Cells in which a solution differs, none of which could be spared. A small change rules out many designs."""
    changed: list[Cell] = []
    solver.add_clause([-literal for literal in wanted.values()])
    while solver.solve():
        model = set(solver.get_model())
        changed = [cell for cell, literal in wanted.items() if literal not in model]
        solver.append_formula([literal] for cell, literal in wanted.items() if cell not in changed)
        solver.add_clause([wanted[cell] for cell in changed])
    return changed


# A design as a `Tile`.


_SPARE_LETTERS = [letter for letter in ascii_lowercase if letter not in f"{INPUTS}f"]


def design_to_tile(request: TileRequest, design: TileDesign, name: str) -> Tile:
    """It has the marks that every tile has where it can, and letters of its own for the rest."""
    standard = {
        sum((table >> state % 4 & 1) << state for state in request.states): mark for mark, table in _usable(request)
    }
    letters = {name: request.table_of(name) for name in INPUTS[: request.inputs]}
    spare = iter(_SPARE_LETTERS)

    def mark_for(table: int) -> str:
        for letter, own in letters.items():
            if table in (own, own ^ request.always):
                return letter if table == own else letter.upper()
        if table in standard:
            return standard[table]
        if (new := next(spare, None)) is None:
            raise LimitError("the tile that was found needs more letters than a drawing has")
        letters[new] = table
        return new

    marks = np.full(design.size, ".")
    for cell, table in sorted(design.tables.items()):
        marks[cell] = mark_for(table)
    lines = [list(letters), *([str(table >> state & 1) for table in letters.values()] for state in request.states)]
    solutions = "\n".join(map(" ".join, lines)) if letters.keys() - {"p", "q"} else ""
    sides = "".join(side for side in SIDES if any(port.side == side for port in request.ports))
    return Tile(name, walled(marks), solutions=solutions, shared=sides)


def _usable(request: TileRequest) -> list[tuple[str, int]]:
    """The standard marks read both p and q."""
    return list(MARKS.items()) if request.inputs > 1 else []
