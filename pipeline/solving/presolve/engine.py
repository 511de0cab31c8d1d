"""Applies the rules of presolve until none has anything left to do.

A rule looks at all rows at once and proposes a step: literals that are equal, variables that others determine, and
the rows to go on with. `Engine._step` carries it out and numbers the remaining variables without gaps, so that each
pass works on shorter arrays than the one before.

Invariant: the solutions of `rows` that meet `total` correspond one to one with those of the board, and `trail`
leads from each of the former to the latter.

Say that x1 + x2 = 1 and x2 + x3 = 1. One step finds that x2 is NOT x1 and that x3 is x1, and no row is left:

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

from pipeline.base.arrays import Ints, chunks
from pipeline.base.literals import literal_of, variable_of
from pipeline.constraints.clues import Clues
from pipeline.solving.classes import Contradiction, identity, mapped, merged
from pipeline.solving.presolve import clusters, overlaps
from pipeline.solving.presolve.gates import GateFinder
from pipeline.solving.presolve.patterns import Library
from pipeline.solving.presolve.propagation import propagate
from pipeline.solving.presolve.rows import Equalities, Rows, all_true, facts_of, normalised, stacked, substituted
from pipeline.solving.presolve.total import RunningTotal
from pipeline.solving.presolve.trail import Definition, TrailEntry

# A pass costs its rows and variables, plus this much; all passes together may cost this many times the first.
_PASS_OVERHEAD = 4000
_MAX_PASSES = 150
# This many distinct patterns may be analysed, and one more for each so many variables.
_BASE_PATTERNS = 1000
_VARIABLES_PER_PATTERN = 1000
# The opening passes go on while they find more than one fact for each so many variables.
_VARIABLES_PER_FACT = 16
_LIGHT_COMBINATIONS = 2  # passes of sums and differences; further ones make a game position hardly any narrower


class Engine:
    """Raises `Contradiction` on finding that there is no solution. `variables` counts the constant variable 0."""

    def __init__(self, clues: Clues) -> None:
        self.variables = 1 + clues.num_variables
        self.rows = _rows_of(clues)
        self.total = None if clues.total is None else RunningTotal.of_cells(self.variables, clues.total)
        self.trail: list[TrailEntry] = []
        self._library = Library(_BASE_PATTERNS + self.variables // _VARIABLES_PER_PATTERN)
        self._gate_finder = GateFinder(self.variables)
        self._allowance = _MAX_PASSES * self._pass_cost()

    def run(self) -> None:
        self._settle_the_bulk()
        self._take_turns()
        self._drop_cancelled_total()

    def run_lightly(self) -> None:
        """Without the clusters. On a board with no repeated patterns, they gain too little."""
        self._settle_the_bulk()
        self._settle()
        for _ in range(_LIGHT_COMBINATIONS):
            if not len(self.rows) or not self._combine_equations():
                break
            self._settle()
        self._drop_cancelled_total()

    def _settle_the_bulk(self) -> None:
        """Long chains of forced cells, which yield few facts a pass, wait until the clusters have shrunk the system."""
        while facts := facts_of(self.rows):
            if _VARIABLES_PER_FACT * sum(len(fact.left) for fact in facts) <= self.variables:
                return
            self._step(self.rows, facts)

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
        """Forced, equal and opposite cells."""
        changed = False
        while self._allowance > 0 and (facts := facts_of(self.rows)):
            if changed and any(fact.fixes_values for fact in facts):
                # One pass has led to more forced cells, so this may be a chain: follow it to its end.
                facts.append(all_true(propagate(self.rows, self.variables)))
            self._step(self.rows, facts)
            changed = True
        return changed

    def _simplify_overlaps(self) -> bool:
        labels = overlaps.cluster_labels(self.rows, self.variables)
        return self._simplify(clusters.Clustering(labels, self.rows.degrees(self.variables)))

    def _fold_gates(self) -> bool:
        changed = False
        while self._allowance > 0 and (clustering := self._gate_finder.untried(self.rows)):
            changed |= self._simplify(clustering)
        return changed

    def _combine_equations(self) -> bool:
        rows, facts = overlaps.combine(self.rows, self.variables)
        if rows is self.rows and not facts:
            return False
        self._step(rows, facts)
        return True

    def _simplify(self, clustering: clusters.Clustering) -> bool:
        self._allowance -= self._pass_cost()
        change = clusters.simplify(self.rows, clustering, self.total, self._library)
        if not change.facts and not change.definitions:
            return False
        self._step(change.applied_to(self.rows), change.facts, change.definitions)
        return True

    def _step(self, rows: Rows, facts: Sequence[Equalities], definitions: Sequence[Definition] = ()) -> None:
        """Go on with `rows`, after merging the equal literals and dropping the defined variables."""
        self._allowance -= self._pass_cost()
        survivors, images = _renumbering(self.variables, facts, definitions)
        self.variables = len(survivors)
        if self.total is not None:
            self.total.substitute(images, self.variables)
        self._gate_finder.renumber(survivors)
        self.rows = substituted(rows, images)
        self.trail.append(TrailEntry(images, list(definitions)))

    def _pass_cost(self) -> int:
        return len(self.rows) + self.variables + _PASS_OVERHEAD


def _rows_of(clues: Clues) -> Rows:
    """Member i of a clue is variable i + 1, which turns the padding of -1 into `FALSE`."""
    members, needs = clues.members, clues.needs
    parts = [normalised(literal_of(members[:, span] + 1), needs[span], needs[span]) for span in chunks(len(needs))]
    return stacked(parts)


class _Renumbering(NamedTuple):
    survivors: Ints  # for each new variable, its old number
    images: Ints  # for each old variable, its new literal; `FALSE` stands in for a defined one


def _renumbering(variables: int, facts: Sequence[Equalities], definitions: Sequence[Definition]) -> _Renumbering:
    """The lowest variable of each class of equal literals survives, unless it is defined."""
    nothing = np.empty(0, np.int32)
    left = np.concatenate([nothing, *(fact.left for fact in facts)])
    right = np.concatenate([nothing, *(fact.right for fact in facts)])
    roots = merged(variables, left, right)
    survives = roots == identity(variables)
    for definition in definitions:
        survives[variable_of(definition.targets)] = False
    survivors = np.flatnonzero(survives)
    new_literals = np.zeros(variables, np.int32)
    new_literals[survivors] = identity(len(survivors))
    images = roots  # overwritten a chunk at a time, to save memory
    for span in chunks(variables):
        images[span] = mapped(new_literals, roots[span])
    return _Renumbering(survivors, images)
