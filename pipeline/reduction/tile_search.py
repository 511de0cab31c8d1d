"""A SAT search for the smallest tile that has given ports, guided by counterexamples.

The tiles searched are *walled*: their border holds only ports and flags. So they rely on no clue that a neighbour can
touch, and work beside any other tile.

A *design* gives each cell a truth table, which says in which states of the inputs it holds a mine. A cell that never
holds one is not covered. It is a clue if it lies inside the border and has the same number of mines around it in every
state. So the wanted solutions of a design fit its clues by construction. That it has no other solution cannot be said
in a small formula, and is learnt instead:

1. One solver proposes a design.
2. A second looks for an unwanted solution of that design.
3. The difference between that solution and the wanted one is ruled out for all later designs.

This repeats until a design has no unwanted solution, or none is left. "None is left" is accepted only after a third
solver has written a proof of it, and the proof has been checked.

Invariant: no clause excludes a tile that meets the request, so an unsatisfiable formula shows that there is none. The
only assumption is that a covered cell which is the same in every state is not needed, since it could be a flag.

A non-inverting wire in one row needs a covered cell between its ports, and a clue on each side of that:

>>> wire = TileRequest(inputs=1, ports=[PortSpec("W", None, 0b10), PortSpec("E", None, 0b10)])
>>> [find_best_design(wire, TileSize(3, cols)) is not None for cols in (3, 4, 5)]
[False, False, True]
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.errors import InputError, LimitError
from pipeline.model.board import Cell
from pipeline.model.logic import true_table, variable_tables
from pipeline.reduction.tile import MARKS, Tile, drawing_of, walled_drawing
from pipeline.verification.proofs import check_unsatisfiable

INPUTS = "pqr"
MIN_SIDE = 3
_SIDES = "NSWE"
_SPARE_LETTERS = [letter for letter in ascii_lowercase if letter not in f"{INPUTS}f"]

_MineChange = Mapping[Cell, int]  # +1 where a mine is added, and -1 where one is taken away


class Constant(StrEnum):
    """Which cells must hold the same number of mines for all inputs."""

    TILE = "tile"
    INSIDE = "inside"  # all but the ports


class PortSpec(NamedTuple):
    """A port that the tile must have."""

    side: str
    place: int | None  # its row or column, or None for any
    table: int  # bit 4r + 2q + p says whether it holds a mine


class TileSize(NamedTuple):
    """A tile's size, including its border. Tiles that share a border lie one cell less apart than they are wide."""

    rows: int
    cols: int

    @property
    def inside(self) -> list[Cell]:
        """The cells that are not on the border."""
        return list(product(range(1, self.rows - 1), range(1, self.cols - 1)))

    def places_for(self, port: PortSpec) -> list[Cell]:
        """Return the cells where the port may lie. A corner is never one of them, since four tiles would share it."""
        length = self.cols if port.side in "NS" else self.rows
        places = [place for place in range(1, length - 1) if port.place in (None, place)]
        line = {"N": 0, "S": self.rows - 1, "W": 0, "E": self.cols - 1}[port.side]
        return [(line, place) if port.side in "NS" else (place, line) for place in places]

    def __str__(self) -> str:
        return f"{self.rows} x {self.cols}"


@dataclass(frozen=True)
class TileRequest:
    """What the tile must do. Its ports are functions of the first `inputs` of p, q and r."""

    inputs: int
    ports: Sequence[PortSpec]
    constant: Constant | None = None

    def __post_init__(self) -> None:
        _ = self.input_ports  # rejects an input that has no port

    @property
    def states(self) -> range:
        """The states of the inputs, numbered 4r + 2q + p."""
        return range(1 << self.inputs)

    @property
    def input_tables(self) -> dict[str, int]:
        return dict(zip(INPUTS, variable_tables(self.inputs), strict=False))

    @property
    def input_ports(self) -> list[int]:
        """For each input, the index of the first port that holds it or its negation."""
        numbers = []
        for name, table in self.input_tables.items():
            holders = [n for n, port in enumerate(self.ports) if port.table in (table, table ^ true_table(self.inputs))]
            if not holders:
                raise InputError(f"the input {name} needs a port of its own, such as W={name} or W=~{name}")
            numbers.append(holders[0])
        return numbers


class TileDesign(NamedTuple):
    size: TileSize
    tables: dict[Cell, int]  # the truth table of each covered cell
    clues: list[Cell]
    ports: list[Cell]  # the cell of each port of the request


def sizes_up_to(largest: TileSize) -> Iterator[TileSize]:
    """Yield sizes by increasing area. Among equal areas, the squarest comes first, and then the widest."""
    sizes = product(range(MIN_SIDE, largest.rows + 1), range(MIN_SIDE, largest.cols + 1))
    for rows, cols in sorted(sizes, key=lambda size: (size[0] * size[1], sum(size), size)):
        yield TileSize(rows, cols)


def find_best_design(request: TileRequest, size: TileSize) -> TileDesign | None:
    """Return a design of this size with the fewest covered cells, or None if it is proved that there is none.

    Only None is backed by a checked proof. That no design has fewer covered cells rests on one solver's answer.
    """
    encoding = _DesignEncoding(request, size)
    best, max_inside = None, None
    while (design := encoding.propose(max_inside)) is not None:
        changes = {frozenset(change.items()) for change in _find_counterexamples(request, design)}
        for change in sorted(map(sorted, changes)):
            encoding.rule_out(dict(change))
        if not changes:
            best, max_inside = design, len(design.tables) - len(design.ports) - 1
            if max_inside < 0:
                break
    if best is None:
        check_unsatisfiable(encoding.clauses)
    return best


def design_to_tile(request: TileRequest, design: TileDesign, name: str) -> Tile:
    """Draw a design as a `Tile`. It uses the standard marks where it can, and defines letters for the other cells."""
    usable = MARKS if request.inputs > 1 else {}  # the standard marks assume that both p and q exist
    standard = {
        sum((table >> state % 4 & 1) << state for state in request.states): mark for mark, table in usable.items()
    }
    letters = request.input_tables
    spare = iter(_SPARE_LETTERS)

    def mark_for(table: int) -> str:
        for letter, own in letters.items():
            if table in (own, own ^ true_table(request.inputs)):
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
    solutions = drawing_of(lines) if letters.keys() - {"p", "q"} else ""
    sides = "".join(side for side in _SIDES if any(port.side == side for port in request.ports))
    return Tile(name, walled_drawing(marks), solutions=solutions, shared=sides)


class _DesignEncoding:
    """A formula whose models are the designs of one size. `clauses` has all of it, in DIMACS numbers."""

    def __init__(self, request: TileRequest, size: TileSize) -> None:
        self._request, self._size = request, size
        self._solver = _new_solver("cadical195")
        self.clauses: list[Sequence[int]] = []
        self._fresh = count(1)
        self._true = next(self._fresh)
        self._add([self._true])

        self._port_at = [{cell: next(self._fresh) for cell in size.places_for(port)} for port in request.ports]
        self._border = list(dict.fromkeys(cell for places in self._port_at for cell in places))
        cells = [*size.inside, *self._border]
        self._mine = {cell: [next(self._fresh) for _ in request.states] for cell in cells}
        self._covered = {cell: next(self._fresh) for cell in cells}
        self._clue = {cell: next(self._fresh) for cell in size.inside}

        self._define_covered()
        self._define_clues()
        self._place_ports()
        if request.constant is not None:
            self._add([self._has_constant_count(cells if request.constant is Constant.TILE else size.inside)])
        self._more_covered_than = self._totalizer([self._covered[cell] for cell in size.inside])

    def propose(self, max_inside: int | None = None) -> TileDesign | None:
        """Return a design that is not ruled out, with at most `max_inside` covered cells besides its ports."""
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

    def rule_out(self, change: _MineChange) -> None:
        """Exclude every design in which this change, or its reverse, turns a wanted solution into another solution.

        In each state, the change must break a clue, alter an input, touch a cell that is not covered, or be impossible
        because a mine is already there or missing.
        """
        breaks = [clue for cell, clue in self._clue.items() if sum(change.get(near, 0) for near in _neighbours(cell))]
        input_places = (self._port_at[number] for number in self._request.input_ports)
        alters_input = [here for places in input_places for cell, here in places.items() if cell in change]
        not_covered = [-self._covered[cell] for cell in change]
        for state, direction in product(self._request.states, (1, -1)):
            impossible = [direction * step * self._mine[cell][state] for cell, step in change.items()]
            self._add([*breaks, *alters_input, *not_covered, *impossible])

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
            constant = self._has_constant_count([near for near in _neighbours(cell) if near in self._mine])
            self._add([-clue, constant], [-clue, -self._covered[cell]], [clue, -constant, self._covered[cell]])

    def _place_ports(self) -> None:
        for port, places in zip(self._request.ports, self._port_at, strict=True):
            self._add([-self._true, *places.values()], *([-a, -b] for a, b in combinations(places.values(), 2)))
            for (cell, here), state in product(places.items(), self._request.states):
                mine = self._mine[cell][state]
                self._add([-here, mine if port.table >> state & 1 else -mine])
        for cell in self._border:
            claims = [places[cell] for places in self._port_at if cell in places]
            self._add([-self._covered[cell], *claims], *([-a, -b] for a, b in combinations(claims, 2)))
            for near in _neighbours(cell):  # two ports need a flag between them
                if near in self._border and (near[0] == cell[0] or near[1] == cell[1]):
                    self._add([-self._covered[cell], -self._covered[near]])

    def _has_constant_count(self, cells: Sequence[Cell]) -> int:
        """Return a variable that is true when these cells hold the same number of mines in every state."""
        states = self._request.states
        first, *others = (self._totalizer([self._mine[cell][state] for cell in cells]) for state in states)
        constant, differences = next(self._fresh), []
        for a, b in (pair for other in others for pair in zip(first, other, strict=True)):
            differences.append(differs := next(self._fresh))
            self._add([-constant, -a, b], [-constant, a, -b], [-differs, a, b], [-differs, -a, -b])
        self._add([constant, *differences])
        return constant

    def _totalizer(self, literals: Sequence[int]) -> list[int]:
        """Return a unary counter: entry k is true exactly when more than k of the literals are."""
        if len(literals) < 2:
            return list(literals)
        halves = literals[: len(literals) // 2], literals[len(literals) // 2 :]
        left, right = ([self._true, *self._totalizer(half), -self._true] for half in halves)
        total = [self._true, *(next(self._fresh) for _ in literals), -self._true]
        for i, j in product(range(len(left) - 1), range(len(right) - 1)):
            self._add([-left[i], -right[j], total[i + j]], [left[i + 1], right[j + 1], -total[i + j + 1]])
        return total[1:-1]


def _find_counterexamples(request: TileRequest, design: TileDesign) -> Iterator[_MineChange]:
    """For each state that has an unwanted solution, yield the change that turns the wanted solution into it."""
    variable = {cell: number for number, cell in enumerate(design.tables, 1)}
    inputs = [design.ports[number] for number in request.input_ports]
    for state in request.states:
        wanted = {cell: variable[cell] * (1 if table >> state & 1 else -1) for cell, table in design.tables.items()}
        with _new_solver("minisat22") as solver:
            for clue in design.clues:
                solver.append_formula(_clue_clauses([wanted[near] for near in _neighbours(clue) if near in wanted]))
            solver.append_formula([wanted[cell]] for cell in inputs)
            if changed := _find_minimal_change(solver, wanted):
                yield {cell: -1 if wanted[cell] > 0 else 1 for cell in changed}


def _clue_clauses(wanted: list[int]) -> Iterator[list[int]]:
    """Yield clauses that make exactly as many of these variables true as `wanted` has positive literals."""
    variables, mines = list(map(abs, wanted)), sum(literal > 0 for literal in wanted)
    yield from ([-one for one in chosen] for chosen in combinations(variables, mines + 1))
    yield from map(list, combinations(variables, len(variables) - mines + 1))


def _find_minimal_change(solver: Any, wanted: dict[Cell, int]) -> list[Cell]:
    """Return a minimal set of cells in which some solution differs from `wanted`. Small sets rule out more designs."""
    changed: list[Cell] = []
    solver.add_clause([-literal for literal in wanted.values()])
    while solver.solve():
        model = set(solver.get_model())
        changed = [cell for cell, literal in wanted.items() if literal not in model]
        solver.append_formula([literal] for cell, literal in wanted.items() if cell not in changed)
        solver.add_clause([wanted[cell] for cell in changed])
    return changed


def _new_solver(name: str) -> Any:
    from pysat.solvers import Solver

    return Solver(name=name)


def _neighbours(cell: Cell) -> list[Cell]:
    row, col = cell
    return [(row + down, col + right) for down, right in product((-1, 0, 1), repeat=2) if down or right]
