"""Dynamic programming over a tree decomposition, as a consistency backend."""

import numpy as np

from pipeline.core.arrays import Bools
from pipeline.core.plugins import Count
from pipeline.model.constraints import Constraints
from pipeline.model.tiling import MAX_NEIGHBOURS
from pipeline.solving.backends import Backend
from pipeline.solving.decomposition import MAX_WORK, Decomposition
from pipeline.solving.meter import Meter


def decomposition(constraints: Constraints, meter: Meter, *, max_work: Count = MAX_WORK) -> Bools | None:
    count = constraints.num_variables
    with meter.stage("encode"):
        rows = list(constraints.rows())
        weights, low, high = [0] * count, 0, 0
        if len(rows[-1][0]) > MAX_NEIGHBOURS // 2:
            # A mine total would put every variable into one bag, so it is tracked as a sum instead.
            variables, terms, low, high = rows.pop()
            for variable, weight in zip(variables, terms, strict=True):
                weights[variable] = weight
        tree = Decomposition(rows, weights, range(count))
    meter.add(encoded_variables=len(tree.boxes), encoded_constraints=len(constraints))
    meter.figures["width"] = max(tree.width, meter.figures.get("width", 0))
    with meter.stage("solve"):
        tree.run(max_work)
        true = tree.solution(low, high)
    return None if true is None else np.isin(np.arange(count), true)


BACKEND = Backend(decomposition, libraries=())
