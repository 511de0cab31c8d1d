"""Follows presolve, and writes the lemmas that let a DRAT checker follow too.

The checker has no rows and no classes of equal cells: only clauses about the board's own cells, and unit propagation.
But that propagation already runs along wires. So nothing is rewritten when cells merge, and most steps cost no lemma.

Invariant: propagation in the checker finds at least what counting within presolve's present rows finds, and it carries
the value of any cell to all the cells that have been merged with it.

    step of presolve                   lemmas
    forced, equal and opposite cells   none
    opposite literals cancel in a row  the clauses of the shorter row
    two equations are added            the clauses of the sum
    a cluster is simplified            its equalities, and the clauses that replace it

Each of the last three is worked out once for its pattern, in `cases`, and stamped on all the copies.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.logic import FALSE, literal_of, negation, variable_of
from pipeline.solving.classes import connected, mapped
from pipeline.solving.presolve.observer import Observer
from pipeline.solving.presolve.patterns import Finding, PatternRow
from pipeline.solving.presolve.rows import Equalities, Rows
from pipeline.solving.presolve.shapes import Copies
from pipeline.solving.proving import sums
from pipeline.solving.proving.cases import CaseAllowance, Clause, derivation
from pipeline.solving.proving.direct import clauses_of, in_dimacs, most_clauses, stamped
from pipeline.solving.proving.ledger import ClauseLedger, Fate

_Pattern = tuple[PatternRow, ...]


class Scribe(Observer):
    """`defined` lists the cells that presolve has removed as functions of others."""

    def __init__(self, ledger: ClauseLedger, effort: CaseAllowance) -> None:
        self.defined: list[Ints] = []
        self._ledger, self._effort = ledger, effort
        self._fates = np.full(len(ledger.roots), Fate.KEPT, np.int8)  # of each variable, at the next renumbering
        self._derivations: dict[tuple[_Pattern, tuple[Clause, ...]], list[Clause]] = {}

    def rewrites(self, rows: Rows, images: Ints) -> None:
        rewritten = replace(rows, literals=mapped(images, rows.literals))
        (mixed,) = sums.have_opposites(rewritten.literals).nonzero()
        self._prove_sums(rewritten.take(mixed))

    def adds(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        is_used = sums.are_facts() & (sums.size > 0)
        is_used[replacing] = True
        self._prove_sums(left.where(is_used), right.where(is_used))

    def finds(self, copies: Copies) -> None:
        self._prove(copies.pattern.rows, _clauses_of_finding(copies.finding), copies.literals[1:])
        if (removal := copies.finding.removal) is not None:
            removed = variable_of(copies.literals[removal.removed]).ravel()
            self._fates[removed] = Fate.IN_GATE if removal.clauses.size else Fate.IN_CROSSING
            self.defined.append(self._ledger.roots.take(removed))

    def renumbers(self, images: Ints, survivors: Ints, rows: Rows) -> None:
        self._ledger.renumber(images, survivors, self._fates)
        self._fates = np.full(len(survivors), Fate.KEPT, np.int8)
        if self._ledger.has_long_wires():
            self._ledger.gather(rows)

    def meets_impossible_sums(self, left: Rows, right: Rows) -> None:
        smallest = np.argmin(left.size + right.size, keepdims=True)
        self._prove_sums(left.take(smallest), right.take(smallest))

    def meets_opposed(self, facts: Equalities) -> None:
        """Either value of a cell on the cycle propagates to the other. So one unit is enough."""
        left, right = (np.concatenate([side, negation(side)]) for side in facts)
        classes = connected(literal_of(len(self._ledger.roots)), left, right)
        (opposed,) = (classes[::2] == classes[1::2]).nonzero()
        cells = self._ledger.roots.take(opposed[:1])
        self._ledger.add([cells[cells > 0, None]])  # a cycle through the constants needs none

    def _prove_sums(self, *terms: Rows) -> None:
        for rows, literals in sums.patterns_of(terms):
            result = sums.sum_of(rows)
            self._effort.afford(most_clauses(result))
            self._prove(rows, clauses_of(result), literals)

    def _prove(self, rows: _Pattern, goals: Iterable[Clause], literals: Ints) -> None:
        """In copy j of the rows, the local variable v is `literals[v - 1, j]`."""
        question = rows, tuple(goals)
        if question not in self._derivations:
            self._derivations[question] = derivation(*question, self._effort)
        self._ledger.add(stamped(self._derivations[question], in_dimacs(literals, self._ledger.roots)))


def _clauses_of_finding(finding: Finding) -> Iterable[Clause]:
    for left, right in finding.equal.T.tolist():
        yield from ((left, negation(right)), (negation(left), right))
    if finding.removal is not None and finding.removal.clauses.size:
        for clause in finding.removal.clauses.T.tolist():
            yield tuple(literal for literal in clause if literal != FALSE)
