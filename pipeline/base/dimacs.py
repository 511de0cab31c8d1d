"""Clauses as the lines of a DIMACS file."""

from collections.abc import Iterator

from pipeline.base.arrays import Ints

_LINES_AT_ONCE = 10_000


def clause_lines(clauses: Ints, prefix: bytes = b"") -> Iterator[bytes]:
    r"""A line for each row of the array, many lines to a piece.

    >>> import numpy as np
    >>> list(clause_lines(np.array([[1, -2], [2, 3]])))
    [b'1 -2 0\n2 3 0\n']
    """
    line = prefix + b"%d " * clauses.shape[1] + b"0\n"
    for start in range(0, len(clauses), _LINES_AT_ONCE):
        some = clauses[start : start + _LINES_AT_ONCE]
        yield line * len(some) % tuple(some.ravel().tolist())
