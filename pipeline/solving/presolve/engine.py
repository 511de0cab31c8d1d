"""The entry point of presolve, and the loop that applies its rules until none has anything left to do.

A rule looks at all rows at once and proposes a step: literals that are equal, variables that others determine, and
the rows to go on with. `Engine._step` carries it out, applies what follows from single rows, and numbers the remaining
variables without gaps, so that each pass works on shorter arrays than the one before.

Invariant: the solutions of `rows` that meet `total` correspond one to one with those of the board, and `trail`
leads from each of the former to the latter.

Say that x1 + x2 = 1 and x2 + x3 = 1. One step finds that x2 is NOT x1 and that x3 is x1, and no row is left:

>>> members = np.array([[0, 1], [1, 2]], np.int32).T
>>> result = presolve(Clues(np.arange(3), members, needs=np.array([1, 1], np.int8), total=None))
>>> len(result.problem.system), [entry.images.tolist() for entry in result.trail]
(0, [[0, 2, 3, 2]])
>>> result.expand(np.array([True])).tolist()
[True, False, True]
"""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, chunks, pair_keys
from pipeline.model.constraints import Clues
from pipeline.model.logic import FALSE, literal_of, variable_of
from pipeline.solving.presolve import clusters, rules
from pipeline.solving.presolve.clusters import GateFinder, RunningTotal
from pipeline.solving.presolve.patterns import PatternMatcher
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

# These two budgets keep an unusual board from taking long.
# A pass costs its rows and variables plus an overhead. All passes together may cost `_MAX_PASSES` times the first.
_PASS_OVERHEAD = 4000
_MAX_PASSES = 150
_ROUNDS_PER_PASS = 8  # this many rounds of `settle`, which touch few rows, count as one pass
# This many distinct patterns may be analysed, and one more for each so many variables.
_BASE_PATTERNS = 1000
_VARIABLES_PER_PATTERN = 1000
_LIGHT_COMBINATIONS = 2  # passes of sums and differences; further ones make a game position hardly any narrower


def presolve(clues: Clues, *, lightly: bool = False) -> Presolved | None:
    """Shrink a board's equations without changing their number of solutions. Return None if they have none.

    `lightly` skips the cluster rules, which gain too little on a board without repeated patterns (see `is_regular`).
    """
    try:
        engine = Engine(clues, lightly=lightly)
        engine.run()
    except Contradiction:
        return None
    total = None if engine.total is None else Total(engine.total.weights[1:], engine.total.target)
    return Presolved(Problem(to_constraints(engine.rows, engine.variables - 1), total), engine.trail)


class Engine:
    """The state of one presolve. It raises `Contradiction` on finding that there is no solution.

    `variables` is the present number of variables, including the constant variable 0.
    """

    def __init__(self, clues: Clues, *, lightly: bool = False, observer: Observer = NO_OBSERVER) -> None:
        """Take the first step, straight from the clues.

        Unless `lightly` is set, long chains of forced cells wait until the cluster rules have shrunk the system,
        because they yield few facts in each round.
        """
        self._lightly, self._observer = lightly, observer
        self.variables = 1 + clues.num_variables
        self.rows: Rows
        self.trail: list[TrailEntry] = []
        self._matcher = PatternMatcher(_BASE_PATTERNS + self.variables // _VARIABLES_PER_PATTERN)
        self._budget = _MAX_PASSES * self._pass_cost(len(clues.needs))
        first_step = settle(*_rows_and_facts(clues), self.variables, to_fixpoint=lightly, observer=observer)
        images, _ = self._renumber(first_step, ())
        self.total = None if clues.total is None else RunningTotal.of_cells(images, self.variables, clues.total)
        self._gate_finder = GateFinder(self.variables)

    def run(self) -> None:
        if self._lightly:
            self._apply_light_rules()
        else:
            self._apply_all_rules()
        if len(self.trail) == 1:  # any later step has already done this, on fewer rows
            self.rows = drop_duplicates(self.rows)
        self._drop_cancelled_total()

    def _apply_light_rules(self) -> None:
        self._settle()
        for _ in range(_LIGHT_COMBINATIONS):
            if not len(self.rows) or not self._combine_equations():
                return
            self._settle()

    def _apply_all_rules(self) -> None:
        """Try the rules in turn, until none of them changes anything. Each returns whether it made a change."""
        rules = (self._simplify_overlaps, self._fold_gates, self._combine_equations)
        idle_turns = 0
        for rule in cycle(rules):
            if idle_turns == len(rules) or not len(self.rows) or self._budget <= 0:
                return
            changed = rule()
            changed |= self._settle()
            idle_turns = 0 if changed else idle_turns + 1

    def _drop_cancelled_total(self) -> None:
        """Drop a total whose weights have all cancelled. It then holds only if its target is 0."""
        if self.total is not None and not self.total.weights.any():
            if self.total.target != 0:
                raise Contradiction
            self.total = None

    def _settle(self) -> bool:
        """Apply the facts that the last step has left, and return whether there were any."""
        changed = False
        while self._budget > 0 and (facts := find_facts(self.rows)):
            self._step(self.rows, facts)
            changed = True
        return changed

    def _simplify_overlaps(self) -> bool:
        return self._simplify(rules.label_overlap_clusters(self.rows, self.variables))

    def _fold_gates(self) -> bool:
        changed = False
        while self._budget > 0 and (labels := self._gate_finder.next_clusters(self.rows)) is not None:
            changed |= self._simplify(labels)
        return changed

    def _combine_equations(self) -> bool:
        rows, facts = rules.combine_equations(self.rows, self.variables, self._observer)
        if rows is self.rows and not facts:
            return False
        self._step(rows, facts)
        return True

    def _simplify(self, labels: Ints) -> bool:
        self._budget -= self._pass_cost(len(self.rows))
        change = clusters.simplify_clusters(
            self.rows, labels, self.variables, self.total, self._matcher, self._observer
        )
        if not change.facts and not change.definitions:
            return False
        self._step(change.apply(self.rows), change.facts, change.definitions)
        return True

    def _step(self, rows: Rows, facts: Sequence[Equalities], definitions: Sequence[Definition] = ()) -> None:
        """Go on with `rows`, after merging the equal literals and dropping the defined variables."""
        result = settle(rows, facts, self.variables, to_fixpoint=True, observer=self._observer)
        images, survivors = self._renumber(result, definitions)
        if self.total is not None:
            self.total.substitute(images, self.variables)
        self._gate_finder.renumber(survivors)
        self.rows = drop_duplicates(self.rows)

    def _renumber(self, result: SettleResult, definitions: Sequence[Definition]) -> "_Renumbering":
        rows, roots, rounds = result
        self._budget -= self._pass_cost(len(rows)) * (1 + rounds // _ROUNDS_PER_PASS)
        images, survivors = _number_survivors(roots, definitions)
        for span in chunks(len(rows)):  # the order of the survivors stays, so the rows stay normalised
            rows.literals[:, span] = map_literals(images, rows.literals[:, span])
        self.rows, self.variables = rows, len(survivors)
        self._observer.on_renumber(images, survivors, rows)
        self.trail.append(TrailEntry(images, list(definitions)))
        return _Renumbering(images, survivors)

    def _pass_cost(self, rows: int) -> int:
        return rows + self.variables + _PASS_OVERHEAD


def _rows_and_facts(clues: Clues) -> tuple[Rows, list[Equalities]]:
    """Split the clues into rows, not yet normalised, and facts. Most clues of a wire are only facts."""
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


def _number_survivors(roots: Ints, definitions: Sequence[Definition]) -> _Renumbering:
    """Renumber the variables that survive: the roots of the classes, unless defined. This overwrites `roots`."""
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


# Choosing between the full and the light presolve

_SAMPLE = 512
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # steps of this length do not line up with any period of a board
_MIN_WIRE_SHARE = 0.125
_MAX_KINDS = 10


def is_regular(clues: Clues) -> bool:
    """Guess whether a board is made of repeated gadgets, so that the full presolve pays.

    Gadgets are joined by wires, whose clues say "exactly one of these two". Such a board has few kinds of clue (a kind
    is a number of cells with a need), and hardly any clue that forces its cells. Random mines give dozens of kinds, and
    more forcing clues than wire clues. The guess looks at a sample of fixed size. A wrong guess only costs time.

    >>> from pipeline.model.board import COVERED, Board
    >>> from pipeline.model.constraints import extract_clues
    >>> [is_regular(extract_clues(Board([[COVERED, clue] * 50 + [COVERED]]))) for clue in (1, 0)]
    [True, False]
    """
    chosen = _sample_indices(len(clues.needs))
    sizes, needs = (clues.members[:, chosen] >= 0).sum(axis=0), clues.needs[chosen]
    wires = np.count_nonzero((sizes == 2) & (needs == 1))
    forcing = np.count_nonzero((needs == 0) | (needs == sizes))
    if wires <= forcing or wires <= _MIN_WIRE_SHARE * len(chosen):
        return False
    return len(np.unique(pair_keys(sizes, needs))) <= _MAX_KINDS


def _sample_indices(count: int) -> Ints:
    if count <= _SAMPLE:
        return np.arange(count)
    return (np.arange(_SAMPLE) * _GOLDEN_RATIO % 1 * count).astype(np.intp)
