"""Follows forced literals one at a time. A long chain of them would cost a whole array pass per link.

Each row has room for so many more true literals, and for so many more false ones. When either runs out, the row's
other literals are forced the other way.

Invariant: the room of a row reflects exactly the literals in the state `_COUNTED`.

>>> from pipeline.solving.presolve.rows import clauses
>>> propagate(clauses(np.array([[2, 0], [4, 3], [7, 5]]).T), variables=4).tolist()  # x1, so x2, so NOT x3
[2, 4, 7]
"""

import numpy as np

from pipeline.core.arrays import Ints, key_pairs, pair_keys
from pipeline.core.logic import FALSE, literal_of, negation
from pipeline.solving.classes import Contradiction
from pipeline.solving.presolve.rows import Rows, forced

# The states of a literal, in the order in which it passes through them.
_UNKNOWN = 0
_FOUND = 1  # known to be true, and waiting for its turn
_COUNTED = 2  # and taken off the room of its rows


def propagate(rows: Rows, variables: int) -> Ints:
    """Every literal that follows from counting within single rows."""
    # The loop reads single numbers, which is quicker through `data`, a memoryview, than from an array.
    by_row, width = np.ascontiguousarray(rows.literals.T).reshape(-1), len(rows.literals)
    members = by_row.data
    occurrences, starts = _occurrences(by_row, width, variables)
    room_for_true, room_for_false = rows.high.copy().data, (rows.size - rows.low).data

    found: list[int] = sorted(set(forced(rows).tolist()))
    state = bytearray([_UNKNOWN]) * literal_of(variables)
    for literal in found:
        state[literal] = _FOUND
    for literal in found:  # which grows on the way
        opposite = negation(literal)
        if state[opposite] != _UNKNOWN:
            raise Contradiction
        state[literal] = _COUNTED
        for member, room, rest_are_false in ((literal, room_for_true, 1), (opposite, room_for_false, 0)):
            for row in occurrences[starts[member] : starts[member + 1]]:
                room[row] -= 1
                if room[row] < 0:
                    raise Contradiction
                if room[row] > 0:
                    continue
                for other in members[row * width : (row + 1) * width]:
                    # `negated_if` and `negation` are written out: the calls cost 8% on a long chain.
                    implied = other ^ rest_are_false
                    if other != FALSE and state[implied] == _UNKNOWN and state[implied ^ 1] != _COUNTED:
                        state[implied] = _FOUND
                        found.append(implied)
    return np.array(found, np.int32)


def _occurrences(by_row: Ints, width: int, variables: int) -> tuple[memoryview, memoryview]:
    """Row numbers, and `starts`: the rows of literal l are those from `starts[l]` up to `starts[l + 1]`."""
    (places,) = (by_row != FALSE).nonzero()
    literals = by_row.take(places)
    keys = pair_keys(literals, places // width)
    keys.sort()
    _, row_numbers = key_pairs(keys)
    counts = np.bincount(literals, minlength=literal_of(variables))
    return row_numbers.data, np.concatenate([[0], np.cumsum(counts)]).data
