"""Cuts work of uneven sizes into batches."""

from collections.abc import Iterator

import numpy as np

from pipeline.core.arrays import Ints


def runs_of_at_most(sizes: Ints, limit: int) -> Iterator[slice]:
    """Runs of items whose sizes add up to no more than `limit`. A larger item is a run of its own.

    >>> [(run.start, run.stop) for run in runs_of_at_most(np.array([2, 2, 9, 1]), 4)]
    [(0, 2), (2, 3), (3, 4)]
    """
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + limit, side="right")))
        yield slice(start, stop)
        start = stop
