"""A generator and a backend as plugins. Install them with `pip install .` in this folder.

Options may be annotated as int, float, bool, str, a Literal, `X | None`, or `Annotated` with a `Range`.
"""

import random
from typing import Annotated

import numpy as np
from scipy import optimize, sparse

from pipeline import Backend, Circuit, Constraints, Instance, Meter, Range, Size


def any_of(seed: int, *, inputs: Annotated[int, Range(2), Size] = 4) -> Instance[Circuit]:
    """Return the OR of two random inputs, which is always satisfiable."""
    chosen = random.Random(seed).sample(range(inputs), 2)
    circuit = Circuit([f"x{i}" for i in range(inputs)], [("or", chosen)], {"out": inputs})
    return Instance(circuit, consistent=True)


def milp(constraints: Constraints, meter: Meter, *, simplify: bool = True):
    """Solve the constraints as a 0/1 program with SciPy."""
    c = constraints
    with meter.stage("encode"):
        rows = optimize.LinearConstraint(sparse.csr_array((c.weights, c.variables, c.starts)), c.low, c.high)
    with meter.stage("solve"):
        cost = np.zeros(c.num_variables)
        result = optimize.milp(cost, constraints=rows, integrality=1, bounds=(0, 1), options={"presolve": simplify})
    if result.status not in (0, 2):
        raise RuntimeError(result.message)
    meter.add(nodes=result.mip_node_count or 0)
    return result.x > 0.5 if result.status == 0 else None


MILP = Backend(milp, libraries=["scipy"])
