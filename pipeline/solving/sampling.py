"""Settles most of the gates of a presolved circuit's board by simulation, so that search is left with few.

A gate that is true in one solution and false in another is undecided, and nothing more need be known of it. From one
solution of the presolved rows, hundreds follow by drawing the variables that nothing constrains. Each bit of a Python
integer is one such sample, so all of them go through a gate at once.

Invariant: the gates that are kept include all that they are functions of, so they have the same values as before.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from random import Random

import numpy as np

from pipeline.base.arrays import Bools, low_bits
from pipeline.base.literals import variable_of
from pipeline.base.truth import SumOfProducts
from pipeline.constraints.linear import restricted
from pipeline.solving.problem import Problem

# Even draws; then draws with few true or few false, which a wide OR or AND needs; then all false, and all true.
_EVEN, _LOPSIDED, _LOPSIDED_DRAWS = 384, 64, 4
_ALL = low_bits(_EVEN + 2 * _LOPSIDED + 2)


def without_undecided_gates(
    defined: Problem, gates: Sequence[SumOfProducts], solution: Bools, is_free: Bools
) -> Problem:
    """The same problem, with no rows for the gates that are seen to be undecided and that no other gate needs.

    `solution` has the variables before the gates, of which those that are `is_free` may have any values.
    """
    samples = _simulated(gates, solution, is_free)
    first = 1 + len(solution)  # as a variable of literals
    is_needed = [samples[2 * variable] in (0, _ALL) for variable in range(first + len(gates))]
    for variable in reversed(range(first, len(is_needed))):
        if is_needed[variable]:
            for literal in (literal for cube in gates[variable - first] for literal in cube):
                is_needed[variable_of(literal)] = True
    is_kept = np.array(is_needed[1:])
    is_kept[: len(solution)] = True
    system = defined.system
    last_of_row = np.maximum.reduceat(system.variables, system.starts[:-1])  # a gate comes after its inputs
    rows = np.flatnonzero(is_kept[last_of_row])
    return Problem(restricted(system, rows, np.arange(system.num_variables)), defined.total)


def _simulated(gates: Sequence[SumOfProducts], solution: Bools, is_free: Bools) -> list[int]:
    """For each literal, the samples in which it is true."""
    random = Random(0)
    samples = [0, _ALL]
    for value, may_vary in zip(solution.tolist(), is_free.tolist(), strict=True):
        true = _drawn(random) if may_vary else _ALL * value
        samples += true, true ^ _ALL
    for cubes in gates:
        true = 0
        for cube in cubes:
            product = _ALL
            for literal in cube:
                product &= samples[literal]
            true |= product
        samples += true, true ^ _ALL
    return samples


def _drawn(random: Random) -> int:
    rare = reduce(and_, (random.getrandbits(_LOPSIDED) for _ in range(_LOPSIDED_DRAWS)))
    lopsided = rare << _LOPSIDED | rare ^ low_bits(_LOPSIDED)
    return (random.getrandbits(_EVEN) << 2 * _LOPSIDED | lopsided) << 2 | 0b01
