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

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate, combinations, groupby
from math import comb
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints, begins_run, concat_flat, distinct_columns, groups, low_bits
from pipeline.core.errors import VerificationError
from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negated_if, negation, sign_of, variable_of
from pipeline.solving.presolve.patterns import Implications, PatternCopies, PatternRow
from pipeline.solving.presolve.rows import Equalities, Rows, count_by_row
from pipeline.solving.presolve.rules import Observer
from pipeline.solving.proofs.drat import DratWriter
from pipeline.solving.union_find import connected_components, identity, map_literals

# Derives clauses from a few rows, by splitting into cases until counting within single rows finds a conflict.
#
# A checker accepts a clause if unit propagation from its negation meets a conflict. Where that stalls, pick a literal,
# derive the clause with that literal added, and go on: the new lemma now gives the literal for nothing.
#
# Invariant: the search propagates no more than the checker will. It counts each place of a row on its own, even where
# two places hold the same variable, since the checker may have two different cells there.
#
# Given x1 + x2 + x3 + x4 = 2 and x2 + x3 + x4 + x5 = 2, it takes one split, on x2, to show that x5 implies x1:
#
# >>> rows = PatternRow((2, 4, 6, 8), 2, 2), PatternRow((4, 6, 8, 10), 2, 2)
# >>> derivation(rows, ((2, 11),), CaseAllowance(100))  # x1 OR NOT x5
# [(2, 11, 5), (2, 11)]


Clause = tuple[int, ...]
_Literals = int  # a set of literals, with bit l for the literal l

_POSITIVE = int("01" * 64, 2)  # the bits of all literals that are not negated
_MAX_REUSED_LENGTH = 2  # longer goals seldom shorten the proofs of later ones


class LemmaBudgetExceeded(Exception):
    """The effort is spent."""


class LemmaBudget:
    """How many more lemmas may be searched for."""

    def __init__(self, lemmas: int) -> None:
        self._left = lemmas

    def afford(self, lemmas: int) -> None:
        if lemmas > self._left:
            raise LemmaBudgetExceeded

    def spend_one(self) -> None:
        self.afford(1)
        self._left -= 1


class _Counter(NamedTuple):
    """At `most` so many places hold a true literal. `layers[k]` has the literals that stand in more than k places."""

    layers: tuple[_Literals, ...]
    most: int


def derivation(rows: Sequence[PatternRow], goals: Iterable[Clause], effort: LemmaBudget) -> list[Clause]:
    """Lemmas that include the goals, in an order in which each follows by propagation. Goals may hold constants."""
    prover = _Prover(rows, effort)
    for goal in goals:
        if TRUE not in goal:
            prover.derive_goal(tuple(literal for literal in goal if literal != FALSE))
    return prover.lemmas


class _Prover:
    def __init__(self, rows: Sequence[PatternRow], effort: LemmaBudget) -> None:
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


# Rows as clauses, with no new variables. A literal that stands in a row twice stands in a clause once.
#
# >>> clauses_of(PatternRow((2, 2, 4), low=1, high=2))  # x1 + x1 + x2 is 1 or 2
# [(3, 5), (2, 4)]


def _lengths(row: PatternRow) -> tuple[int, int]:
    """So many of its literals are never all true, and so many never all false."""
    return max(row.high + 1, 0), max(len(row.literals) - row.low + 1, 0)


def most_clauses(row: PatternRow) -> int:
    return sum(comb(len(row.literals), length) for length in _lengths(row))


def clauses_of(row: PatternRow) -> list[Clause]:
    """The row must not hold a literal beside its negation."""
    too_many, too_few = _lengths(row)
    chosen = [*combinations(map(negation, row.literals), too_many), *combinations(row.literals, too_few)]
    if len(set(row.literals)) == len(row.literals):
        return chosen
    return list(dict.fromkeys(tuple(dict.fromkeys(clause)) for clause in chosen))


def row_clauses(rows: Rows, names: Ints) -> Iterator[Ints]:
    """Of normalised rows, in DIMACS, where variable v is called `names[v]`."""
    if not len(rows):
        return
    is_new = np.ones(rows.literals.shape, np.int8)
    is_new[1:] = rows.literals[1:] != rows.literals[:-1]
    shapes, shape_of_row = distinct_columns(np.vstack([rows.size, rows.low, rows.high, is_new]))
    for shape, chosen in groups(shape_of_row):
        size, low, high, *begins = shapes[:, shape].tolist()
        local = PatternRow(tuple(map(literal_of, accumulate(begins[:size]))), low, high)
        firsts = rows.literals[np.flatnonzero(begins[:size])[:, None], chosen]
        yield from stamped(clauses_of(local), in_dimacs(firsts, names))


def in_dimacs(literals: Ints, names: Ints) -> Ints:
    return names.take(variable_of(literals)) * sign_of(literals)


def stamped(clauses: Iterable[Clause], cells: Ints) -> Iterator[Ints]:
    """The clauses for every copy j, in which the local variable v is the DIMACS literal `cells[v - 1, j]`.

    Their order is kept: all copies of one clause come before any copy of the next.
    """
    for length, run in groupby(clauses, key=len):
        local = np.array(list(run), np.int32)
        real = cells[variable_of(local) - 1] * sign_of(local)[..., None]  # by clause, place and copy
        yield real.transpose(0, 2, 1).reshape(len(local) * cells.shape[1], length)


# Sorts sums of rows into patterns. A single row whose opposite literals cancel counts as a sum too.
#
# All that matters of a variable is its *role*: how often it stands in each row of the sum, as it first appears and
# negated. Two sums with the same roles and bounds are copies of one pattern.
#
# x1 + x2 + x3 = 2 and NOT x1 + NOT x2 = 1 add up to x3 = 1:
#
# >>> one = np.ones(1, np.int8)
# >>> terms = Rows(np.array([[2, 4, 6]]).T, 3 * one, 2 * one, 2 * one), Rows(np.array([[3, 5]]).T, 2 * one, one, one)
# >>> ((rows, literals),) = patterns_of(terms)
# >>> literals.T.tolist(), sum_of(rows)  # the local x1 is x3
# ([[6, 2, 4]], PatternRow(literals=(2,), low=1, high=1))


# A role has two fields for each row of the sum: the places of the variable's first literal, and of its negation.
_COUNT_BITS = 6


def have_opposites(literals: Ints) -> Bools:
    """For each row, whether it holds some variable both negated and not."""
    found = np.zeros(literals.shape[1], bool)
    for first, second in combinations(literals, 2):
        found |= (first == negation(second)) & (first > TRUE)
    return found


def patterns_of(terms: Sequence[Rows]) -> Iterator[tuple[tuple[PatternRow, ...], Ints]]:
    """Sum j is that of row j of all the `terms`, which may hold constants.

    Gives the rows of each pattern, and `literals`: in its copy j, the local variable v is `literals[v - 1, j]`.
    """
    if not len(terms[0]):
        return
    literals = np.vstack([np.where(term.literals == TRUE, FALSE, term.literals) for term in terms])
    bounds = [bound - count_by_row(term.literals == TRUE) for term in terms for bound in (term.low, term.high)]
    roles = _roles(literals, [number for number, term in enumerate(terms) for _ in term.literals])
    order = np.argsort(roles, axis=0, kind="stable")
    roles, literals = np.take_along_axis(roles, order, 0), np.take_along_axis(literals, order, 0)
    shapes, shape_of_sum = distinct_columns(np.vstack([roles, *bounds]))
    for shape, chosen in groups(shape_of_sum):
        (present,) = shapes[: len(roles), shape].nonzero()
        rows = _decoded(shapes[present, shape].tolist(), shapes[len(roles) :, shape].tolist())
        yield rows, literals[present[:, None], chosen]


def _roles(literals: Ints, term_of_place: list[int]) -> Ints:
    """Each variable's role, at the place where it first stands. All other places have 0."""
    variables = variable_of(literals)
    roles = np.zeros(literals.shape, np.int32)
    is_taken = literals == FALSE
    for first in range(len(literals)):
        is_first = ~is_taken[first]
        for place in range(first, len(literals)):
            is_same = is_first & (variables[place] == variables[first])
            field = 2 * term_of_place[place] + is_negated(literals[place] ^ literals[first])
            roles[first] += is_same << field * _COUNT_BITS
            is_taken[place] |= is_same
    return roles


def _decoded(roles: list[int], bounds: list[int]) -> tuple[PatternRow, ...]:
    rows = []
    for term, (low, high) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        literals: list[int] = []
        for variable, role in enumerate(roles, 1):
            for sign in (0, 1):
                places = role >> (2 * term + sign) * _COUNT_BITS & low_bits(_COUNT_BITS)
                literals += [literal_of(variable, sign)] * places
        rows.append(PatternRow(tuple(literals), low, high))
    return tuple(rows)


def sum_of(rows: Sequence[PatternRow]) -> PatternRow:
    """A literal and its negation count for one together, whatever their value."""
    places = Counter(literal for row in rows for literal in row.literals)
    left = places - Counter({negation(literal): count for literal, count in places.items()})
    pairs = (places.total() - left.total()) // 2
    low, high = sum(row.low for row in rows) - pairs, sum(row.high for row in rows) - pairs
    return PatternRow(tuple(sorted(left.elements())), low, high)


# The clauses that the checker has, and how to spare it the wires.
#
# A checker propagates from each lemma until it meets a conflict. If the lemma's rows lie at the far ends of long wires,
# it runs through half the board on the way. So once presolve has merged long wires, its rows are *gathered* on their
# *roots*, the cells that its variables are named after:
#
# 1. Everything that carries a value from one wire to another is stopped.
# 2. Each cell in a row that is left is proved equal to its root. That now costs a walk along one wire.
# 3. The rows are written again, on the roots.
# 4. The clauses that tie the roots to the rest of the board are set aside.
#
# To stop a clause C and keep what it says, it is *slackened*: replaced by "C or z" and "C or not z", for a spare variable
# z. Those two propagate no cell, but conflict as soon as C is false.


_LONG_WIRE = 16  # cells for each of presolve's variables, on average


class Fate(IntEnum):
    """What presolve has done with a cell. A clause has the greatest fate of its cells."""

    KEPT = 0  # it is a constant, or a literal of a present variable
    IN_GATE = 1  # removed with a cluster that left clauses behind
    IN_CROSSING = 2  # removed with a cluster that left none, and so carries nothing from wire to wire


class ClauseStore:
    """Clauses are DIMACS. Presolve's variable v is at present the cell `roots[v]`.

    A `reversible` ledger gives up no clause, so that `restore` can bring back all that it has `known`.
    """

    def __init__(self, clauses: list[Ints], cells: int, steps: DratWriter, *, reversible: bool) -> None:
        self.known = list(clauses)
        self.roots: Ints = np.arange(1 + cells, dtype=np.int32)
        self._steps, self._is_reversible, self._spare = steps, reversible, 1 + cells
        self._slackened: list[Ints] = []
        self._begin(clauses)

    def _begin(self, clauses: list[Ints]) -> None:
        """From now on propagation from the roots reaches only these clauses, and those that are added."""
        self._in_reach = list(clauses)
        self._cells, self._literals = self.roots, identity(len(self.roots))  # what each of those cells is now
        self._fates = np.full(len(self.roots), Fate.KEPT, np.int8)

    def add(self, blocks: Iterable[Ints]) -> None:
        for block in blocks:
            self._steps.add([block])
            self.known.append(block)
            self._in_reach.append(block)

    def renumber(self, images: Ints, survivors: Ints, fates: Ints) -> None:
        """Follow a step of presolve. `images` and `fates` are by its old variables."""
        self._fates |= fates.take(variable_of(self._literals))
        self._literals = map_literals(images, self._literals)
        self.roots = self.roots.take(survivors)

    def has_long_wires(self) -> bool:
        return int(np.count_nonzero(self._literals > TRUE)) > _LONG_WIRE * len(self.roots)

    def gather(self, rows: Rows) -> None:
        literals, fates = np.zeros(self._spare, np.int32), np.zeros(self._spare, np.int8)
        literals[self._cells], fates[self._cells] = self._literals, self._fates
        gates, of_rows, others = self._sorted_out(literals, fates)
        self._set_aside(gates)
        self._slacken(of_rows)
        self._in_reach = others
        self.add([self._shortcuts(of_rows, literals)])
        self.rewrite(rows)

    def _sorted_out(self, literals: Ints, fates: Ints) -> tuple[list[Ints], list[Ints], list[Ints]]:
        """The clauses of removed gates, those that stand for the present rows, and those of wires and crossings."""
        gates, of_rows, others = [], [], []
        for block in self._in_reach:
            places = np.ascontiguousarray(block.T)
            fate = fates.take(np.abs(places)).max(axis=0, initial=Fate.KEPT)
            is_of_row = fate == Fate.KEPT
            kept = places.compress(is_of_row, axis=1)
            now = negated_if(literals.take(np.abs(kept)), kept < 0)
            is_of_row[is_of_row] = ~((now == TRUE).any(axis=0) | have_opposites(now))  # those always hold
            gates.append(block[fate == Fate.IN_GATE])
            of_rows.append(block[is_of_row])
            others.append(block[(fate != Fate.IN_GATE) & ~is_of_row])
        return gates, of_rows, others

    def _shortcuts(self, clauses: list[Ints], literals: Ints) -> Ints:
        """Lemmas which say that each cell of the clauses equals its literal of a root.

        A wire with many such cells would be walked from end to end for each. So each is first linked to the one before
        it, in the order of a knock-out tournament: few links are then in place when the next is checked.
        """
        cells = np.unique(np.abs(concat_flat(clauses)))
        equals = in_dimacs(literals.take(cells), self.roots)
        (merged,) = ((equals != 0) & (equals != cells)).nonzero()
        merged = merged[np.argsort(np.abs(equals[merged]), kind="stable")]
        roots, members = np.abs(equals[merged]), cells[merged] * np.sign(equals[merged])
        (later,) = (~begins_run(roots)).nonzero()
        lowest_bits = later & -later
        later = later[np.argsort(lowest_bits, kind="stable")]
        left, right = np.concatenate([members[later], members]), np.concatenate([members[later - 1], roots])
        return np.column_stack([left, -right, -left, right]).reshape(-1, 2)

    def rewrite(self, rows: Rows) -> list[Ints]:
        """Steps 3 and 4, which are enough where the wires are short. Returns the clauses of the rows."""
        clauses, before = list(row_clauses(rows, self.roots)), list(self._in_reach)
        self.add(clauses)
        is_root = np.zeros(self._spare, bool)
        is_root[self.roots] = True
        for block in before:
            inside = is_root.take(np.abs(np.ascontiguousarray(block.T)))
            self._set_aside([block[inside.any(axis=0) & ~inside.all(axis=0)]])
        self._begin(clauses)
        return clauses

    def _set_aside(self, blocks: list[Ints]) -> None:
        if self._is_reversible:
            self._slacken(blocks)
        else:
            self._steps.delete(blocks)

    def _slacken(self, blocks: list[Ints]) -> None:
        blocks = list(filter(len, blocks))
        self._steps.add(self._halves(blocks))
        self._steps.delete(blocks)
        self._slackened += blocks

    def restore(self) -> None:
        self._steps.add(self._slackened)
        self._steps.delete(self._halves(self._slackened))
        self._slackened = []

    def _halves(self, blocks: list[Ints]) -> Iterable[Ints]:
        for block in blocks:
            for spare in (self._spare, -self._spare):
                yield np.column_stack([block, np.full(len(block), spare)])


_Pattern = tuple[PatternRow, ...]


class ProofLogger(Observer):
    """`defined` lists the cells that presolve has removed as functions of others."""

    def __init__(self, ledger: ClauseStore, effort: LemmaBudget) -> None:
        self.defined: list[Ints] = []
        self._ledger, self._effort = ledger, effort
        self._fates = np.full(len(ledger.roots), Fate.KEPT, np.int8)  # of each variable, at the next renumbering
        self._derivations: dict[tuple[_Pattern, tuple[Clause, ...]], list[Clause]] = {}

    def rewrites(self, rows: Rows, images: Ints) -> None:
        rewritten = replace(rows, literals=map_literals(images, rows.literals))
        (mixed,) = have_opposites(rewritten.literals).nonzero()
        self._prove_sums(rewritten.take(mixed))

    def adds(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        is_used = sums.are_facts() & (sums.size > 0)
        is_used[replacing] = True
        self._prove_sums(left.where(is_used), right.where(is_used))

    def finds(self, copies: PatternCopies) -> None:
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
        classes = connected_components(literal_of(len(self._ledger.roots)), left, right)
        (opposed,) = (classes[::2] == classes[1::2]).nonzero()
        cells = self._ledger.roots.take(opposed[:1])
        self._ledger.add([cells[cells > 0, None]])  # a cycle through the constants needs none

    def _prove_sums(self, *terms: Rows) -> None:
        for rows, literals in patterns_of(terms):
            result = sum_of(rows)
            self._effort.afford(most_clauses(result))
            self._prove(rows, clauses_of(result), literals)

    def _prove(self, rows: _Pattern, goals: Iterable[Clause], literals: Ints) -> None:
        """In copy j of the rows, the local variable v is `literals[v - 1, j]`."""
        question = rows, tuple(goals)
        if question not in self._derivations:
            self._derivations[question] = derivation(*question, self._effort)
        self._ledger.add(stamped(self._derivations[question], in_dimacs(literals, self._ledger.roots)))


def _clauses_of_finding(finding: Implications) -> Iterable[Clause]:
    for left, right in finding.equal.T.tolist():
        yield from ((left, negation(right)), (negation(left), right))
    if finding.removal is not None and finding.removal.clauses.size:
        for clause in finding.removal.clauses.T.tolist():
            yield tuple(literal for literal in clause if literal != FALSE)
