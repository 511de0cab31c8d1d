"""Finds the best design of one size, or shows that there is none, by learning from counterexamples.

One solver proposes a design. A second looks for a solution of it that was not wanted. The difference between that and
the wanted one is ruled out for all later designs, and so on until a design has no such solution or none is left.
That none is left is believed only when a third solver has written a proof of it, and the proof has been checked.

A wire in one row that does not invert needs a covered cell between its ports, and a clue on each side of that:

>>> from pipeline.reduction.search.request import WantedPort
>>> wire = TileRequest(inputs=1, ports=[WantedPort("W", None, 0b10), WantedPort("E", None, 0b10)])
>>> [best_design(wire, TileSize(3, cols)) is not None for cols in (3, 4, 5)]
[False, False, True]
"""

from collections.abc import Iterator
from itertools import combinations

from pysat.solvers import Solver

from pipeline.model.game import Cell
from pipeline.reduction.search.designs import Designs, MineChange, TileDesign
from pipeline.reduction.search.request import TileRequest, TileSize, around
from pipeline.verification.proofs import check_unsatisfiable


def best_design(request: TileRequest, size: TileSize) -> TileDesign | None:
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
