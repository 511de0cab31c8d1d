"""NumPy array types, and array operations that several layers need."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]

BAND_CELLS = 1 << 18
_CHUNK = 1 << 16
_MINOR_BITS = 32
_LINES_AT_ONCE = 10_000


def bands(rows: int, cols: int) -> Iterator[tuple[int, int]]:
    """Yield ranges of a grid's rows, each small enough for the temporary arrays of a pass to stay in the CPU cache."""
    step = max(8, BAND_CELLS // cols)
    for top in range(0, rows, step):
        yield top, min(rows, top + step)


def chunks(length: int) -> Iterator[slice]:
    """Yield slices of a flat array that fit in the CPU cache. An empty array gets a single, empty slice."""
    return (slice(start, start + _CHUNK) for start in range(0, max(length, 1), _CHUNK))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of the ranges with the given starts and lengths.

    >>> ranges(np.array([10, 20]), np.array([2, 3])).tolist()
    [10, 11, 20, 21, 22]
    """
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)


def concat_flat(arrays: Iterable[Ints]) -> Ints:
    """Flatten the arrays and concatenate them. Without any arrays, the result is empty."""
    return np.concatenate([np.empty(0, np.int32), *(array.ravel() for array in arrays)])


def begins_run(values: Ints) -> Bools:
    """Return whether each value differs from the one before it.

    >>> begins_run(np.array([3, 7, 7])).tolist()
    [True, True, False]
    """
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct key, in ascending order, with the positions that hold it.

    >>> [(key, where.tolist()) for key, where in groups(np.array([7, 3, 7]))]
    [(3, [1]), (7, [0, 2])]
    """
    if not len(keys):
        return
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(keys)]
    for start, stop in pairwise(edges):
        yield int(ordered[start]), order[start:stop]


def distinct_columns(matrix: Ints) -> tuple[Ints, Ints]:
    """Return the distinct columns of a matrix, and for each column its index among them."""
    order = np.lexsort(matrix[::-1]) if len(matrix) else np.arange(matrix.shape[1])
    ordered = matrix.take(order, axis=1)
    is_new = np.concatenate([[True], (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)])
    indices = np.empty_like(order)
    indices[order] = is_new.cumsum() - 1
    return ordered.compress(is_new, axis=1), indices


def pair_keys(major: Ints, minor: Ints) -> Ints:
    """Pack each pair of non-negative 32-bit numbers into one integer. The keys sort in the same order as the pairs.

    >>> [half.tolist() for half in split_keys(np.sort(pair_keys(np.array([7, 3]), np.array([1, 9]))))]
    [[3, 7], [9, 1]]
    """
    return major.astype(np.int64) << _MINOR_BITS | minor


def split_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Unpack the keys of `pair_keys` into their two numbers."""
    return keys >> _MINOR_BITS, keys & low_bits(_MINOR_BITS)


def low_bits(count: int) -> int:
    """Return the mask of the lowest `count` bits."""
    return (1 << count) - 1


def places_of(cells: Ints, cols: int) -> Ints:
    """Convert flat indices into a grid to pairs of [row, col].

    >>> places_of(np.array([1, 7]), cols=3).tolist()
    [[0, 1], [2, 1]]
    """
    return np.array(np.divmod(cells, cols)).T


def clause_lines(clauses: Ints, prefix: bytes = b"") -> Iterator[bytes]:
    r"""Format each row of an array as a DIMACS clause, and yield the lines in blocks.

    >>> list(clause_lines(np.array([[1, -2], [2, 3]])))
    [b'1 -2 0\n2 3 0\n']
    """
    line = prefix + b"%d " * clauses.shape[1] + b"0\n"
    for start in range(0, len(clauses), _LINES_AT_ONCE):
        block = clauses[start : start + _LINES_AT_ONCE]
        yield line * len(block) % tuple(block.ravel().tolist())
