"""Derives clauses from a few rows, by splitting into cases until counting within single rows finds a conflict.

A checker accepts a clause if unit propagation from its negation meets a conflict. Where that stalls, pick a literal,
derive the clause with that literal added, and go on: the new lemma now gives the literal for nothing.

Invariant: the search propagates no more than the checker will. It counts each place of a row on its own, even where
two places hold the same variable, since the checker may have two different cells there.

Given x1 + x2 + x3 + x4 = 2 and x2 + x3 + x4 + x5 = 2, it takes one split, on x2, to show that x5 implies x1:

>>> rows = PatternRow((2, 4, 6, 8), 2, 2), PatternRow((4, 6, 8, 10), 2, 2)
>>> derivation(rows, ((2, 11),), CaseAllowance(100))  # x1 OR NOT x5
[(2, 11, 5), (2, 11)]
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.core.errors import VerificationError
from pipeline.core.logic import FALSE, TRUE, literal_of, negation, variable_of
from pipeline.solving.presolve.patterns import PatternRow

Clause = tuple[int, ...]
_Literals = int  # a set of literals, with bit l for the literal l

_POSITIVE = int("01" * 64, 2)  # the bits of all literals that are not negated
_MAX_REUSED_LENGTH = 2  # longer goals seldom shorten the proofs of later ones


class TooManyCases(Exception):
    """The effort is spent."""


class CaseAllowance:
    """How many more lemmas may be searched for."""

    def __init__(self, lemmas: int) -> None:
        self._left = lemmas

    def afford(self, lemmas: int) -> None:
        if lemmas > self._left:
            raise TooManyCases

    def spend_one(self) -> None:
        self.afford(1)
        self._left -= 1


class _Counter(NamedTuple):
    """At `most` so many places hold a true literal. `layers[k]` has the literals that stand in more than k places."""

    layers: tuple[_Literals, ...]
    most: int


def derivation(rows: Sequence[PatternRow], goals: Iterable[Clause], effort: CaseAllowance) -> list[Clause]:
    """Lemmas that include the goals, in an order in which each follows by propagation. Goals may hold constants."""
    prover = _Prover(rows, effort)
    for goal in goals:
        if TRUE not in goal:
            prover.derive_goal(tuple(literal for literal in goal if literal != FALSE))
    return prover.lemmas


class _Prover:
    def __init__(self, rows: Sequence[PatternRow], effort: CaseAllowance) -> None:
        self.lemmas: list[Clause] = []
        self._effort = effort
        self._counters: list[_Counter] = []
        for row in rows:
            self._add(row)
        occurrences = Counter(variable_of(literal) for row in rows for literal in row.literals)
        self._choices = [literal_of(variable, sign) for variable, _ in occurrences.most_common() for sign in (0, 1)]

    def _add(self, row: PatternRow) -> None:
        negations = [negation(literal) for literal in row.literals]
        for literals, most in ((row.literals, row.high), (negations, len(negations) - row.low)):
            if most < len(literals):
                places = Counter(literals)
                depths = range(max(places.values(), default=1))
                layers = tuple(_set_of(one for one in places if places[one] > depth) for depth in depths)
                self._counters.append(_Counter(layers, most))

    def derive_goal(self, goal: Clause) -> None:
        self._derive(goal, self._propagated(_negations(_set_of(goal))))
        if len(goal) <= _MAX_REUSED_LENGTH:
            self._add(PatternRow(goal, 1, len(goal)))

    def _derive(self, clause: Clause, true: _Literals | None) -> None:
        """`true` is what propagation gives when the clause is false, or None for a conflict."""
        self._effort.spend_one()
        while true is not None:
            case, outcome = self._next_case(true)
            self._derive((*clause, negation(case)), outcome)
            true = self._propagated(true | 1 << negation(case))
        self.lemmas.append(clause)

    def _next_case(self, true: _Literals) -> tuple[int, _Literals | None]:
        """A literal that fails at once if there is one, or else one of the commonest variable; and what it leads to."""
        assigned = true | _negations(true)
        cases = []
        for literal in self._choices:
            if not assigned >> literal & 1:
                cases.append((literal, self._propagated(true | 1 << literal)))
                if cases[-1][1] is None:
                    return cases[-1]
        if not cases:
            raise VerificationError("presolve took a step that does not follow from its rows")
        return cases[0]

    def _propagated(self, true: _Literals) -> _Literals | None:
        before = None
        while true != before:
            before = true
            for layers, most in self._counters:
                count = 0
                for layer in layers:
                    count += (true & layer).bit_count()
                if count > most:
                    return None
                if count == most:
                    true |= _negations(layers[0] & ~true)
            if true & _negations(true):
                return None
        return true


def _set_of(literals: Iterable[int]) -> _Literals:
    return sum(1 << literal for literal in set(literals))


def _negations(literals: _Literals) -> _Literals:
    return (literals & _POSITIVE) << 1 | literals >> 1 & _POSITIVE
