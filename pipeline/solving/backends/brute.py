"""The backend `brute`, which tries every assignment.

An assignment is an integer with one bit for each variable. A row's sum is then a weighted population count under one
mask for each distinct weight, which NumPy computes for a whole chunk of assignments at once.
"""

from typing import Annotated

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.errors import LimitError
from pipeline.core.plugins import Range
from pipeline.model.constraints import Constraints
from pipeline.solving.backends import Backend
from pipeline.solving.meter import Meter

_CHUNK = 1 << 16


def brute(constraints: Constraints, meter: Meter, *, max_variables: Annotated[int, Range(0, 40)] = 26) -> Bools | None:
    count = constraints.num_variables
    if count > max_variables:
        raise LimitError(
            f"brute force takes at most {max_variables} variables, but this problem has {count:,}; raise max_variables"
            " or use another backend"
        )
    with meter.stage("encode"):
        rows = []
        for variables, weights, low, high in constraints.rows():
            masks = dict.fromkeys(weights, 0)
            for variable, weight in zip(variables, weights, strict=True):
                masks[weight] |= 1 << variable
            rows.append((masks, low, high))
    meter.add(encoded_variables=count, encoded_constraints=len(rows))
    with meter.stage("solve"):
        for start in range(0, 1 << count, _CHUNK):
            candidates = np.arange(start, min(start + _CHUNK, 1 << count))
            for masks, low, high in rows:
                sums = sum(np.int64(weight) * np.bitwise_count(candidates & mask) for weight, mask in masks.items())
                candidates = candidates[(low <= sums) & (sums <= high)]
                if not len(candidates):
                    break
            else:
                return candidates[0] >> np.arange(count) & 1 == 1
    return None


BACKEND = Backend(brute, libraries=())
