"""The record of presolve's steps, from which the values of the board's cells can be worked out again.

Each step numbers the variables anew. The *old* ones are those before it, and the *new* ones those after.
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.logic import is_negated, variable_of


class Definition(NamedTuple):
    """Removed variables as functions of kept ones, in every copy of one pattern. All literals are old ones.

    In copy j, the literal `targets[i, j]` has the value `tables[i, m]`, where bit b of m is `arguments[b, j]`.
    """

    targets: Ints
    arguments: Ints
    tables: Bools


class TrailEntry(NamedTuple):
    """Old variable v equals the new literal `images[v]`, unless it is a target of one of the `definitions`.

    No target is an argument of the same entry, so the definitions hold in any order.
    """

    images: Ints
    definitions: list[Definition]

    def old_values(self, new_values: Bools) -> Bools:
        """Undo the step for one solution. Both arrays begin with the constant variable 0."""
        values = _values_of(self.images, new_values)
        for targets, arguments, tables in self.definitions:
            bit_values = 1 << np.arange(len(arguments))
            assignments = bit_values @ _values_of(arguments, values)
            values[variable_of(targets)] = tables.take(assignments, axis=1) ^ is_negated(targets).astype(bool)
        return values


def _values_of(literals: Ints, values: Bools) -> Bools:
    return values.take(variable_of(literals)) ^ is_negated(literals).astype(bool)
