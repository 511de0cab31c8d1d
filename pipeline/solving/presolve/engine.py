"""Applies the rules of presolve until none has anything left to do.

A rule looks at all rows at once and proposes a step: literals that are equal, variables that others determine, and
the rows to go on with. `Engine._step` carries it out, settles what follows from single rows, and numbers the remaining
variables without gaps, so that each pass works on shorter arrays than the one before.

Invariant: the solutions of `rows` that meet `total` correspond one to one with those of the board, and `trail`
leads from each of the former to the latter.

Say that x1 + x2 = 1 and x2 + x3 = 1. One step finds that x2 is NOT x1 and that x3 is x1, and no row is left:

>>> import numpy as np
>>> members = np.array([[0, 1], [1, 2]], np.int32).T
>>> engine = Engine(Clues(np.arange(3), members, needs=np.array([1, 1], np.int8), total=None))
>>> engine.run()
>>> len(engine.rows), [entry.images.tolist() for entry in engine.trail]
(0, [[0, 2, 3, 2]])
"""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, chunks, pair_keys
from pipeline.model.constraints import Clues, from_rows
from pipeline.model.logic import FALSE, literal_of, variable_of
from pipeline.solving.meter import Meter
from pipeline.solving.presolve import clusters, rules
from pipeline.solving.presolve.clusters import GateFinder, RunningTotal
from pipeline.solving.presolve.patterns import PatternBudget, PatternMatcher
from pipeline.solving.presolve.rows import (
    Equalities,
    Rows,
    count_by_row,
    drop_duplicates,
    find_facts,
    join_equalities,
    stack_rows,
    to_constraints,
)
from pipeline.solving.presolve.rules import NO_OBSERVER, Observer, SettleResult, settle
from pipeline.solving.presolve.trail import Definition, Presolved, TrailEntry
from pipeline.solving.problem import Problem, Total
from pipeline.solving.union_find import Contradiction, identity, map_literals

# A pass costs its rows and variables, plus this much; all passes together may cost this many times the first.
_PASS_OVERHEAD = 4000
_MAX_PASSES = 150
_ROUNDS_PER_PASS = 8  # of settling, which looks at few rows closely
# This many distinct patterns may be analysed, and one more for each so many variables.
_BASE_PATTERNS = 1000
_VARIABLES_PER_PATTERN = 1000
_LIGHT_COMBINATIONS = 2  # passes of sums and differences; further ones make a game position hardly any narrower


class Engine:
    """Raises `Contradiction` on finding that there is no solution. `variables` counts the constant variable 0."""

    def __init__(self, clues: Clues, *, lightly: bool = False, observer: Observer = NO_OBSERVER) -> None:
        """Takes the first step, straight from the clues.

        `lightly` leaves out the clusters, which gain too little on a board with no repeated patterns. Otherwise long
        chains of forced cells, which yield few facts a round, wait until the clusters have shrunk the system.
        """
        self._lightly, self._observer = lightly, observer
        self.variables = 1 + clues.num_variables
        self.rows: Rows
        self.trail: list[TrailEntry] = []
        self._matcher = PatternMatcher(PatternBudget(_BASE_PATTERNS + self.variables // _VARIABLES_PER_PATTERN))
        self._allowance = _MAX_PASSES * self._pass_cost(len(clues.needs))
        first_step = settle(*_rows_and_facts(clues), self.variables, thoroughly=lightly, observer=observer)
        images, _ = self._renumber(first_step, ())
        self.total = None if clues.total is None else RunningTotal.of_cells(images, self.variables, clues.total)
        self._gate_finder = GateFinder(self.variables)

    def run(self) -> None:
        if self._lightly:
            self._combine_briefly()
        else:
            self._take_turns()
        if len(self.trail) == 1:  # else a later step has seen to it, on fewer rows
            self.rows = drop_duplicates(self.rows)
        self._drop_cancelled_total()

    def _combine_briefly(self) -> None:
        self._settle()
        for _ in range(_LIGHT_COMBINATIONS):
            if not len(self.rows) or not self._combine_equations():
                return
            self._settle()

    def _take_turns(self) -> None:
        """Try the rules in turn, until all in a row have been idle. Each says whether it changed anything."""
        rules = (self._simplify_overlaps, self._fold_gates, self._combine_equations)
        idle_turns = 0
        for rule in cycle(rules):
            if idle_turns == len(rules) or not len(self.rows) or self._allowance <= 0:
                return
            changed = rule()
            changed |= self._settle()
            idle_turns = 0 if changed else idle_turns + 1

    def _drop_cancelled_total(self) -> None:
        """A total with no weight left says only that its target is 0."""
        if self.total is not None and not self.total.weights.any():
            if self.total.target != 0:
                raise Contradiction
            self.total = None

    def _settle(self) -> bool:
        """Forced, equal and opposite cells that the last step has left."""
        changed = False
        while self._allowance > 0 and (facts := find_facts(self.rows)):
            self._step(self.rows, facts)
            changed = True
        return changed

    def _simplify_overlaps(self) -> bool:
        return self._simplify(rules.label_overlap_clusters(self.rows, self.variables))

    def _fold_gates(self) -> bool:
        changed = False
        while self._allowance > 0 and (labels := self._gate_finder.untried(self.rows)) is not None:
            changed |= self._simplify(labels)
        return changed

    def _combine_equations(self) -> bool:
        rows, facts = rules.combine_equations(self.rows, self.variables, self._observer)
        if rows is self.rows and not facts:
            return False
        self._step(rows, facts)
        return True

    def _simplify(self, labels: Ints) -> bool:
        self._allowance -= self._pass_cost(len(self.rows))
        change = clusters.simplify_clusters(
            self.rows, labels, self.variables, self.total, self._matcher, self._observer
        )
        if not change.facts and not change.definitions:
            return False
        self._step(change.applied_to(self.rows), change.facts, change.definitions)
        return True

    def _step(self, rows: Rows, facts: Sequence[Equalities], definitions: Sequence[Definition] = ()) -> None:
        """Go on with `rows`, after merging the equal literals and dropping the defined variables."""
        result = settle(rows, facts, self.variables, thoroughly=True, observer=self._observer)
        images, survivors = self._renumber(result, definitions)
        if self.total is not None:
            self.total.substitute(images, self.variables)
        self._gate_finder.renumber(survivors)
        self.rows = drop_duplicates(self.rows)

    def _renumber(self, result: SettleResult, definitions: Sequence[Definition]) -> "_Renumbering":
        rows, roots, rounds = result
        self._allowance -= self._pass_cost(len(rows)) * (1 + rounds // _ROUNDS_PER_PASS)
        images, survivors = _renumbering(roots, definitions)
        for span in chunks(len(rows)):  # the order of the survivors stays, so the rows stay normalised
            rows.literals[:, span] = map_literals(images, rows.literals[:, span])
        self.rows, self.variables = rows, len(survivors)
        self._observer.renumbers(images, survivors, rows)
        self.trail.append(TrailEntry(images, list(definitions)))
        return _Renumbering(images, survivors)

    def _pass_cost(self, rows: int) -> int:
        return rows + self.variables + _PASS_OVERHEAD


def _rows_and_facts(clues: Clues) -> tuple[Rows, list[Equalities]]:
    """Most clues of a wire are mere facts, and never become rows. The others are not yet normalised."""
    parts, facts = [], []
    for span in chunks(len(clues.needs)):
        literals = clues.members[:, span] + 1  # member i is variable i + 1, which turns the padding of -1 into `FALSE`
        literals *= literal_of(1)
        rows = Rows(literals, count_by_row(literals != FALSE), clues.needs[span], clues.needs[span])
        facts += find_facts(rows)
        parts.append(rows.where(~rows.are_facts()))
    return stack_rows(parts), [join_equalities(facts)]


class _Renumbering(NamedTuple):
    images: Ints  # for each old variable, its new literal; `FALSE` stands in for a defined one
    survivors: Ints  # for each new variable, its old number


def _renumbering(roots: Ints, definitions: Sequence[Definition]) -> _Renumbering:
    """The root of each class of equal literals survives, unless it is defined. `roots` is overwritten."""
    numbers = identity(len(roots))
    survives = roots == numbers
    for definition in definitions:
        survives[variable_of(definition.targets)] = False
    (survivors,) = survives.nonzero()
    numbers.fill(FALSE)
    numbers[survivors] = identity(len(survivors))
    for span in chunks(len(roots)):
        roots[span] = map_literals(numbers, roots[span])
    return _Renumbering(roots, survivors)


# Shrinks a board's constraints, keeping the number of solutions, and expands a solution back.
#
# Of the two cells beside a 1, exactly one is a mine. That leaves one variable and no row:
#
# >>> from pipeline.model.board import COVERED, Board
# >>> from pipeline.model.constraints import extract_clues as extract
# >>> result = presolve(extract(Board([[COVERED, 1, COVERED]])))
# >>> result.problem.system.num_variables, len(result.problem.system)
# (1, 0)
# >>> result.expand(np.array([True])).tolist()
# [True, False]


def presolve(clues: Clues, *, lightly: bool = False) -> Presolved | None:
    """None if the board is inconsistent."""
    try:
        engine = Engine(clues, lightly=lightly)
        engine.run()
    except Contradiction:
        return None
    total = None if engine.total is None else Total(engine.total.weights[1:], engine.total.target)
    return Presolved(Problem(to_constraints(engine.rows, engine.variables - 1), total), engine.trail)


def prepared(clues: Clues, use_presolve: bool, meter: Meter, *, lightly: bool = False) -> Presolved | None:
    """The problem for a backend, or None if presolve has already found the board inconsistent."""
    if not use_presolve:
        with meter.stage("extract"):
            has_empty_row = (clues.members < 0).all(axis=0).any()
            return None if has_empty_row else Presolved(Problem.of(clues), [])
    with meter.stage("presolve"):
        result = presolve(clues, lightly=lightly)
    left = result.problem.system if result else from_rows(0, [])
    meter.add(presolved_variables=left.num_variables, presolved_constraints=len(left))
    return result


# Guesses whether a board is made of repeated gadgets, where the full presolve pays.
#
# Gadgets are joined by wires, whose clues say "exactly one of these two". They have few kinds of clue, a kind being a
# number of cells with a need, and hardly a clue that forces its cells. Random mines give dozens of kinds, and more clues
# that force than clues like a wire's. The guess only chooses a method, so a wrong one costs time and nothing else.
#
# >>> from pipeline.model.board import COVERED, Board
# >>> from pipeline.model.constraints import extract_clues as extract
# >>> is_regular(extract(Board([[COVERED, 1] * 50 + [COVERED]])))
# True
# >>> is_regular(extract(Board([[COVERED, 0] * 50 + [COVERED]])))
# False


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
