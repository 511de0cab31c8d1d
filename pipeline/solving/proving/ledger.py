"""The clauses that the checker has, and how to spare it the wires.

A checker propagates from each lemma until it meets a conflict. If the lemma's rows lie at the far ends of long wires,
it runs through half the board on the way. So once presolve has merged long wires, its rows are *gathered* on their
*roots*, the cells that its variables are named after:

1. Everything that carries a value from one wire to another is stopped.
2. Each cell in a row that is left is proved equal to its root. That now costs a walk along one wire.
3. The rows are written again, on the roots.
4. The clauses that tie the roots to the rest of the board are set aside.

To stop a clause C and keep what it says, it is *slackened*: replaced by "C or z" and "C or not z", for a spare variable
z. Those two propagate no cell, but conflict as soon as C is false.
"""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from pipeline.core.arrays import Ints, begins_run, end_to_end
from pipeline.core.logic import TRUE, negated_if, variable_of
from pipeline.solving.classes import identity, mapped
from pipeline.solving.presolve.rows import Rows
from pipeline.solving.proving.direct import in_dimacs, row_clauses
from pipeline.solving.proving.steps import Steps
from pipeline.solving.proving.sums import have_opposites

_LONG_WIRE = 16  # cells for each of presolve's variables, on average


class Fate(IntEnum):
    """What presolve has done with a cell. A clause has the greatest fate of its cells."""

    KEPT = 0  # it is a constant, or a literal of a present variable
    IN_GATE = 1  # removed with a cluster that left clauses behind
    IN_CROSSING = 2  # removed with a cluster that left none, and so carries nothing from wire to wire


class ClauseLedger:
    """Clauses are DIMACS. Presolve's variable v is at present the cell `roots[v]`.

    A `reversible` ledger gives up no clause, so that `restore` can bring back all that it has `known`.
    """

    def __init__(self, clauses: list[Ints], cells: int, steps: Steps, *, reversible: bool) -> None:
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
        self._literals = mapped(images, self._literals)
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
        cells = np.unique(np.abs(end_to_end(clauses)))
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
