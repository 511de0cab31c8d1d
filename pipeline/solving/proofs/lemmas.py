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

The lemmas for each of the last three are derived once for their pattern, by case splitting, and then instantiated for
all the copies. `ProofLogger` does that, and `ClauseStore` keeps track of the clauses that the checker has.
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

_Pattern = tuple[PatternRow, ...]
_Clause = tuple[int, ...]

_LONG_WIRE = 16  # rows are gathered once each of presolve's variables stands for this many cells, on average


class LemmaBudgetExceeded(Exception):
    """Justifying presolve would take more lemmas than the budget allows."""


class LemmaBudget:
    """The number of lemmas that may still be searched for."""

    def __init__(self, lemmas: int) -> None:
        self._left = lemmas

    def require(self, lemmas: int) -> None:
        if lemmas > self._left:
            raise LemmaBudgetExceeded

    def spend_one(self) -> None:
        self.require(1)
        self._left -= 1


class _CellStatus(IntEnum):
    """What presolve has done with a cell. A clause has the highest status of its cells."""

    KEPT = 0  # it is a constant, or a literal of a present variable
    IN_GATE = 1  # removed with a cluster that left clauses behind
    IN_CROSSING = 2  # removed with a cluster that left none, and so carries nothing from wire to wire


class ClauseStore:
    """The DIMACS clauses that the checker has. Presolve's variable v is at present the cell `roots[v]`.

    A checker propagates from each lemma until it meets a conflict. If the lemma's rows lie at the far ends of long
    wires, it runs through half the board on the way. So once presolve has merged long wires, its rows are *gathered* on
    their roots:

    1. Every clause that carries a value from one wire to another is disabled or deleted.
    2. Each cell in a remaining row is proved equal to its root. That now costs a walk along one wire.
    3. The rows are written again, over the roots.
    4. The clauses that tie the roots to the rest of the board are set aside.

    To *disable* a clause C without losing it, it is replaced by "C or z" and "C or not z", for a spare variable z.
    Those two propagate no cell, but conflict as soon as C is false. A `reversible` store disables clauses instead of
    deleting them, so that `restore` can bring back all the `known` clauses.
    """

    def __init__(self, clauses: list[Ints], cells: int, drat: DratWriter, *, reversible: bool) -> None:
        self.known = list(clauses)
        self.roots: Ints = np.arange(1 + cells, dtype=np.int32)
        self._drat, self._is_reversible, self._spare = drat, reversible, 1 + cells
        self._disabled: list[Ints] = []
        self._reset_reach(clauses)

    def _reset_reach(self, clauses: list[Ints]) -> None:
        """Record that propagation from the roots now reaches only these clauses, and those that are added later."""
        self._in_reach = list(clauses)
        self._cells, self._literals = self.roots, identity(len(self.roots))  # each such cell's present literal
        self._statuses = np.full(len(self.roots), _CellStatus.KEPT, np.int8)

    def add(self, blocks: Iterable[Ints]) -> None:
        for block in blocks:
            self._drat.add([block])
            self.known.append(block)
            self._in_reach.append(block)

    def renumber(self, images: Ints, survivors: Ints, statuses: Ints) -> None:
        """Follow a step of presolve. `images` and `statuses` are indexed by its old variables."""
        self._statuses |= statuses.take(variable_of(self._literals))
        self._literals = map_literals(images, self._literals)
        self.roots = self.roots.take(survivors)

    def has_long_wires(self) -> bool:
        return int(np.count_nonzero(self._literals > TRUE)) > _LONG_WIRE * len(self.roots)

    def gather(self, rows: Rows) -> None:
        """Carry out steps 1 to 4 for presolve's present rows."""
        literals, statuses = np.zeros(self._spare, np.int32), np.zeros(self._spare, np.int8)
        literals[self._cells], statuses[self._cells] = self._literals, self._statuses
        gates, of_rows, others = self._classify_clauses(literals, statuses)
        self._set_aside(gates)
        self._disable(of_rows)
        self._in_reach = others
        self.add([self._shortcut_lemmas(of_rows, literals)])
        self.rewrite(rows)

    def _classify_clauses(self, literals: Ints, statuses: Ints) -> tuple[list[Ints], list[Ints], list[Ints]]:
        """Return the clauses of removed gates, those of the present rows, and those of wires and crossings."""
        gates, of_rows, others = [], [], []
        for block in self._in_reach:
            places = np.ascontiguousarray(block.T)
            status = statuses.take(np.abs(places)).max(axis=0, initial=_CellStatus.KEPT)
            is_of_row = status == _CellStatus.KEPT
            kept = places.compress(is_of_row, axis=1)
            now = negated_if(literals.take(np.abs(kept)), kept < 0)
            is_of_row[is_of_row] = ~((now == TRUE).any(axis=0) | _have_opposites(now))  # those always hold
            gates.append(block[status == _CellStatus.IN_GATE])
            of_rows.append(block[is_of_row])
            others.append(block[(status != _CellStatus.IN_GATE) & ~is_of_row])
        return gates, of_rows, others

    def _shortcut_lemmas(self, clauses: list[Ints], literals: Ints) -> Ints:
        """Return lemmas which say that each cell of the clauses equals a literal of its root.

        A wire with many such cells would be walked from end to end for each. So each cell is first linked to the one
        before it, in the order of a knock-out tournament. Few links are then in place when the next one is checked.
        """
        cells = np.unique(np.abs(concat_flat(clauses)))
        equals = _to_dimacs(literals.take(cells), self.roots)
        (merged,) = ((equals != 0) & (equals != cells)).nonzero()
        merged = merged[np.argsort(np.abs(equals[merged]), kind="stable")]
        roots, members = np.abs(equals[merged]), cells[merged] * np.sign(equals[merged])
        (later,) = (~begins_run(roots)).nonzero()
        lowest_bits = later & -later
        later = later[np.argsort(lowest_bits, kind="stable")]
        left, right = np.concatenate([members[later], members]), np.concatenate([members[later - 1], roots])
        return np.column_stack([left, -right, -left, right]).reshape(-1, 2)

    def rewrite(self, rows: Rows) -> list[Ints]:
        """Carry out steps 3 and 4, which are enough where the wires are short. Return the clauses of the rows."""
        clauses, before = list(_rows_to_dimacs(rows, self.roots)), list(self._in_reach)
        self.add(clauses)
        is_root = np.zeros(self._spare, bool)
        is_root[self.roots] = True
        for block in before:
            inside = is_root.take(np.abs(np.ascontiguousarray(block.T)))
            self._set_aside([block[inside.any(axis=0) & ~inside.all(axis=0)]])
        self._reset_reach(clauses)
        return clauses

    def _set_aside(self, blocks: list[Ints]) -> None:
        if self._is_reversible:
            self._disable(blocks)
        else:
            self._drat.delete(blocks)

    def _disable(self, blocks: list[Ints]) -> None:
        blocks = list(filter(len, blocks))
        self._drat.add(self._split_on_spare(blocks))
        self._drat.delete(blocks)
        self._disabled += blocks

    def restore(self) -> None:
        """Bring back every clause that has been disabled."""
        self._drat.add(self._disabled)
        self._drat.delete(self._split_on_spare(self._disabled))
        self._disabled = []

    def _split_on_spare(self, blocks: list[Ints]) -> Iterable[Ints]:
        for block in blocks:
            for spare in (self._spare, -self._spare):
                yield np.column_stack([block, np.full(len(block), spare)])


class ProofLogger(Observer):
    """Writes lemmas for each step of presolve. `defined` lists the cells that were removed as functions of others."""

    def __init__(self, store: ClauseStore, budget: LemmaBudget) -> None:
        self.defined: list[Ints] = []
        self._store, self._budget = store, budget
        self._statuses = np.full(len(store.roots), _CellStatus.KEPT, np.int8)  # by variable, for the next renumbering
        self._derivations: dict[tuple[_Pattern, tuple[_Clause, ...]], list[_Clause]] = {}

    def on_rewrite(self, rows: Rows, images: Ints) -> None:
        rewritten = replace(rows, literals=map_literals(images, rows.literals))
        (mixed,) = _have_opposites(rewritten.literals).nonzero()
        self._prove_sums(rewritten.take(mixed))

    def on_sums(self, left: Rows, right: Rows, sums: Rows, replacing: Ints) -> None:
        is_used = sums.are_facts() & (sums.size > 0)
        is_used[replacing] = True
        self._prove_sums(left.where(is_used), right.where(is_used))

    def on_pattern(self, copies: PatternCopies) -> None:
        self._prove(copies.pattern.rows, _implied_clauses(copies.implications), copies.literals[1:])
        if (removal := copies.implications.removal) is not None:
            removed = variable_of(copies.literals[removal.removed]).ravel()
            self._statuses[removed] = _CellStatus.IN_GATE if removal.clauses.size else _CellStatus.IN_CROSSING
            self.defined.append(self._store.roots.take(removed))

    def on_renumber(self, images: Ints, survivors: Ints, rows: Rows) -> None:
        self._store.renumber(images, survivors, self._statuses)
        self._statuses = np.full(len(survivors), _CellStatus.KEPT, np.int8)
        if self._store.has_long_wires():
            self._store.gather(rows)

    def on_impossible_sums(self, left: Rows, right: Rows) -> None:
        smallest = np.argmin(left.size + right.size, keepdims=True)
        self._prove_sums(left.take(smallest), right.take(smallest))

    def on_conflicting_facts(self, facts: Equalities) -> None:
        """Add one unit. That is enough, because either value of a cell on the cycle propagates to the other."""
        left, right = (np.concatenate([side, negation(side)]) for side in facts)
        classes = connected_components(literal_of(len(self._store.roots)), left, right)
        (opposed,) = (classes[::2] == classes[1::2]).nonzero()
        cells = self._store.roots.take(opposed[:1])
        self._store.add([cells[cells > 0, None]])  # a cycle through the constants needs none

    def _prove_sums(self, *terms: Rows) -> None:
        for rows, literals in _group_sums(terms):
            result = _add_rows(rows)
            self._budget.require(_max_clauses(result))
            self._prove(rows, _direct_clauses(result), literals)

    def _prove(self, rows: _Pattern, goals: Iterable[_Clause], literals: Ints) -> None:
        """Derive the goals for every copy of the rows. In copy j, the local variable v is `literals[v - 1, j]`."""
        question = rows, tuple(goals)
        if question not in self._derivations:
            self._derivations[question] = _derive_by_cases(*question, self._budget)
        self._store.add(_instantiate(self._derivations[question], _to_dimacs(literals, self._store.roots)))


def _implied_clauses(implications: Implications) -> Iterable[_Clause]:
    """Yield a pattern's equalities as clauses, and then the clauses that replace it."""
    for left, right in implications.equal.T.tolist():
        yield from ((left, negation(right)), (negation(left), right))
    if implications.removal is not None and implications.removal.clauses.size:
        for clause in implications.removal.clauses.T.tolist():
            yield tuple(literal for literal in clause if literal != FALSE)


# Deriving clauses by case splitting
#
# A checker accepts a clause if unit propagation from its negation meets a conflict. Where propagation stalls, pick a
# literal, derive the clause with that literal added, and go on: the new lemma now propagates the literal.
#
# Invariant: the search propagates no more than the checker will. It counts each place of a row separately, even where
# two places hold the same variable, since the checker may have two different cells there.

_LiteralSet = int  # a set of literals, with bit l for the literal l

_POSITIVE = int("01" * 64, 2)  # the bits of all literals that are not negated
_MAX_REUSED_LENGTH = 2  # longer goals seldom shorten the proofs of later ones


class _AtMost(NamedTuple):
    """At `most` so many places hold a true literal. `layers[k]` has the literals that stand in more than k places."""

    layers: tuple[_LiteralSet, ...]
    most: int


def _derive_by_cases(rows: Sequence[PatternRow], goals: Iterable[_Clause], budget: LemmaBudget) -> list[_Clause]:
    """Return lemmas that include the goals, each of which follows by propagation. The goals may hold constants.

    Given x1 + x2 + x3 + x4 = 2 and x2 + x3 + x4 + x5 = 2, it takes one split, on x2, to show that x5 implies x1:

    >>> rows = PatternRow((2, 4, 6, 8), 2, 2), PatternRow((4, 6, 8, 10), 2, 2)
    >>> _derive_by_cases(rows, ((2, 11),), LemmaBudget(100))  # x1 OR NOT x5
    [(2, 11, 5), (2, 11)]
    """
    splitter = _CaseSplitter(rows, budget)
    for goal in goals:
        if TRUE not in goal:
            splitter.derive_goal(tuple(literal for literal in goal if literal != FALSE))
    return splitter.lemmas


class _CaseSplitter:
    def __init__(self, rows: Sequence[PatternRow], budget: LemmaBudget) -> None:
        self.lemmas: list[_Clause] = []
        self._budget = budget
        self._bounds: list[_AtMost] = []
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
                layers = tuple(_literal_set(one for one in places if places[one] > depth) for depth in depths)
                self._bounds.append(_AtMost(layers, most))

    def derive_goal(self, goal: _Clause) -> None:
        self._derive(goal, self._propagate(_negations(_literal_set(goal))))
        if len(goal) <= _MAX_REUSED_LENGTH:
            self._add(PatternRow(goal, 1, len(goal)))

    def _derive(self, clause: _Clause, true: _LiteralSet | None) -> None:
        """Derive the clause. `true` is what propagation gives when the clause is false, or None for a conflict."""
        self._budget.spend_one()
        while true is not None:
            case, outcome = self._next_case(true)
            self._derive((*clause, negation(case)), outcome)
            true = self._propagate(true | 1 << negation(case))
        self.lemmas.append(clause)

    def _next_case(self, true: _LiteralSet) -> tuple[int, _LiteralSet | None]:
        """Return a literal that fails at once, or else one of the commonest variable, and what propagation gives."""
        assigned = true | _negations(true)
        cases = []
        for literal in self._choices:
            if not assigned >> literal & 1:
                cases.append((literal, self._propagate(true | 1 << literal)))
                if cases[-1][1] is None:
                    return cases[-1]
        if not cases:
            raise VerificationError("presolve took a step that does not follow from the constraints")
        return cases[0]

    def _propagate(self, true: _LiteralSet) -> _LiteralSet | None:
        """Return all the literals that follow by counting within single rows, or None for a conflict."""
        before = None
        while true != before:
            before = true
            for layers, most in self._bounds:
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


def _literal_set(literals: Iterable[int]) -> _LiteralSet:
    return sum(1 << literal for literal in set(literals))


def _negations(literals: _LiteralSet) -> _LiteralSet:
    return (literals & _POSITIVE) << 1 | literals >> 1 & _POSITIVE


# Rows as clauses


def _clause_lengths(row: PatternRow) -> tuple[int, int]:
    """Return how many of the row's literals can never all be true, and how many can never all be false."""
    return max(row.high + 1, 0), max(len(row.literals) - row.low + 1, 0)


def _max_clauses(row: PatternRow) -> int:
    return sum(comb(len(row.literals), length) for length in _clause_lengths(row))


def _direct_clauses(row: PatternRow) -> list[_Clause]:
    """Encode a row without new variables. It must not hold a literal beside its negation.

    A literal that stands in the row twice stands in a clause once:

    >>> _direct_clauses(PatternRow((2, 2, 4), low=1, high=2))  # x1 + x1 + x2 is 1 or 2
    [(3, 5), (2, 4)]
    """
    too_many, too_few = _clause_lengths(row)
    chosen = [*combinations(map(negation, row.literals), too_many), *combinations(row.literals, too_few)]
    if len(set(row.literals)) == len(row.literals):
        return chosen
    return list(dict.fromkeys(tuple(dict.fromkeys(clause)) for clause in chosen))


def _rows_to_dimacs(rows: Rows, names: Ints) -> Iterator[Ints]:
    """Yield the clauses of normalised rows, in which variable v is the DIMACS variable `names[v]`."""
    if not len(rows):
        return
    is_new = np.ones(rows.literals.shape, np.int8)
    is_new[1:] = rows.literals[1:] != rows.literals[:-1]
    shapes, shape_of_row = distinct_columns(np.vstack([rows.size, rows.low, rows.high, is_new]))
    for shape, chosen in groups(shape_of_row):
        size, low, high, *begins = shapes[:, shape].tolist()
        local = PatternRow(tuple(map(literal_of, accumulate(begins[:size]))), low, high)
        firsts = rows.literals[np.flatnonzero(begins[:size])[:, None], chosen]
        yield from _instantiate(_direct_clauses(local), _to_dimacs(firsts, names))


def _to_dimacs(literals: Ints, names: Ints) -> Ints:
    return names.take(variable_of(literals)) * sign_of(literals)


def _instantiate(clauses: Iterable[_Clause], cells: Ints) -> Iterator[Ints]:
    """Yield the clauses for every copy j, in which the local variable v is the DIMACS literal `cells[v - 1, j]`.

    Their order is kept: all copies of one clause come before any copy of the next.
    """
    for length, run in groupby(clauses, key=len):
        local = np.array(list(run), np.int32)
        real = cells[variable_of(local) - 1] * sign_of(local)[..., None]  # by clause, place and copy
        yield real.transpose(0, 2, 1).reshape(len(local) * cells.shape[1], length)


# Grouping sums of rows by pattern
#
# A single row whose opposite literals cancel counts as a sum too. All that matters about a variable is its *role*: how
# often it stands in each row of the sum, with its first sign and with the other. Two sums with the same roles and
# bounds are copies of one pattern.

# A role has two fields for each row of the sum, which count the variable's first literal and its negation.
_COUNT_BITS = 6


def _have_opposites(literals: Ints) -> Bools:
    """Mark the rows that hold both a literal and its negation."""
    found = np.zeros(literals.shape[1], bool)
    for first, second in combinations(literals, 2):
        found |= (first == negation(second)) & (first > TRUE)
    return found


def _group_sums(terms: Sequence[Rows]) -> Iterator[tuple[tuple[PatternRow, ...], Ints]]:
    """Group sums by pattern. Sum j adds up row j of all the `terms`, which may hold constants.

    Yield the rows of each pattern, and `literals`: in its copy j, the local variable v is `literals[v - 1, j]`.

    x1 + x2 + x3 = 2 and NOT x1 + NOT x2 = 1 add up to x3 = 1:

    >>> one = np.ones(1, np.int8)
    >>> first = Rows(np.array([[2, 4, 6]]).T, 3 * one, 2 * one, 2 * one)
    >>> ((rows, literals),) = _group_sums([first, Rows(np.array([[3, 5]]).T, 2 * one, one, one)])
    >>> literals.T.tolist(), _add_rows(rows)  # the local x1 is x3
    ([[6, 2, 4]], PatternRow(literals=(2,), low=1, high=1))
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
        rows = _decode_sum(shapes[present, shape].tolist(), shapes[len(roles) :, shape].tolist())
        yield rows, literals[present[:, None], chosen]


def _roles(literals: Ints, term_of_place: list[int]) -> Ints:
    """Return each variable's role at the place where it first stands, and 0 at all other places."""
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


def _decode_sum(roles: list[int], bounds: list[int]) -> tuple[PatternRow, ...]:
    rows = []
    for term, (low, high) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        literals: list[int] = []
        for variable, role in enumerate(roles, 1):
            for sign in (0, 1):
                places = role >> (2 * term + sign) * _COUNT_BITS & low_bits(_COUNT_BITS)
                literals += [literal_of(variable, sign)] * places
        rows.append(PatternRow(tuple(literals), low, high))
    return tuple(rows)


def _add_rows(rows: Sequence[PatternRow]) -> PatternRow:
    """Add the rows. A literal and its negation together count as one, whatever their value."""
    places = Counter(literal for row in rows for literal in row.literals)
    left = places - Counter({negation(literal): count for literal, count in places.items()})
    pairs = (places.total() - left.total()) // 2
    low, high = sum(row.low for row in rows) - pairs, sum(row.high for row in rows) - pairs
    return PatternRow(tuple(sorted(left.elements())), low, high)
