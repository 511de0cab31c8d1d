"""The tiles of one size that could meet a request, as the models of a formula.

A design gives each cell a truth table: whether it holds a mine in each state of the inputs. A cell that never does is
not covered, and is a clue if it lies inside and has as many mines around it in every state. So the wanted solutions of
a design fit its clues by construction. That it has no other cannot be said in a formula of this size: `rule_out` adds
that a piece at a time.

Invariant: no clause excludes a tile that meets the request, so an unsatisfiable formula shows that there is none. Only
one thing is assumed: a covered cell that is the same in every state could as well be a flag, and is left out.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, count, product
from typing import NamedTuple

from pysat.solvers import Solver

from pipeline.model.game import Cell
from pipeline.reduction.search.request import Constant, TileRequest, TileSize, around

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
