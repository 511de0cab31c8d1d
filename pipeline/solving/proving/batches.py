"""Splits questions about single cells by component.

A solver that is asked about one cell may assign all its other variables before it looks at that one. With a solver for
each few components, a board of a million cells costs no more for each question than a small one.

>>> clauses = [np.array([[1, 2], [3, 4]]), np.array([[-2]])]
>>> [([block.tolist() for block in own], asked.tolist()) for own, asked in batches(clauses, np.array([1]))]
[([[[-2]], [[1, 2]]], [1])]
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.core.arrays import Ints, end_to_end, groups
from pipeline.solving.classes import connected

_VARIABLES_PER_BATCH = 2000
_NO_BATCH = -1


def batches(clauses: Sequence[Ints], asked: Ints) -> Iterator[tuple[list[Ints], Ints]]:
    """The DIMACS clauses of some whole components, and the `asked` literals that lie in those. No clause is empty."""
    blocks = _by_length(clauses)
    batch_of = _batch_numbers(blocks, asked)
    clauses_of = defaultdict(list)
    for block in blocks:
        for batch, chosen in groups(batch_of.take(np.abs(block[:, 0]))):
            if batch != _NO_BATCH:
                clauses_of[batch].append(block[chosen])
    for batch, chosen in groups(batch_of.take(np.abs(asked))):
        yield clauses_of.pop(batch, []), asked[chosen]


def _by_length(clauses: Sequence[Ints]) -> list[Ints]:
    alike = defaultdict(list)
    for block in clauses:
        alike[block.shape[1]].append(block)
    return [np.concatenate(alike[length]) for length in sorted(alike)]


def _batch_numbers(blocks: list[Ints], asked: Ints) -> Ints:
    """For each variable. A component that no question is about has `_NO_BATCH`."""
    count = 1 + max(int(np.abs(literals).max(initial=0)) for literals in [asked, *blocks])
    left = np.abs(end_to_end(block[:, :-1] for block in blocks))
    right = np.abs(end_to_end(block[:, 1:] for block in blocks))
    labels = connected(count, left, right)
    wanted = np.unique(labels.take(np.abs(asked)))
    by_label = np.full(count, _NO_BATCH)
    by_label[wanted] = np.bincount(labels).take(wanted).cumsum() // _VARIABLES_PER_BATCH
    return by_label.take(labels)
