"""How fast the machine is just now, so that times from different nights and machines can be compared.

The loop is part interpreter and part NumPy, as a small trial is. It must never change, or old nights lose their scale.
"""

import time

import numpy as np

_ROUNDS = 60


def pace_s() -> float:
    """The wall time of a fixed loop, about a millisecond."""
    values, start = np.arange(2000), time.perf_counter()
    for shift in range(_ROUNDS):
        sum({number: number * shift for number in range(100)}.values())
        np.cumsum(values ^ shift)
    return time.perf_counter() - start
