"""Settles most of the gates of a presolved circuit's board by simulation, so that search is left with few.

A gate that is true in one solution and false in another is undecided, and nothing more need be known of it. From a few
solutions of the presolved clauses, hundreds follow by flipping variables at random wherever no clause breaks. Each bit
of a Python integer is one such sample, so all of them go through a clause or a gate at once.

Invariant: the gates that are kept include all that they are functions of, so they have the same values as before.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_
from random import Random

import numpy as np

from pipeline.core.arrays import Bools, low_bits
from pipeline.core.logic import SumOfProducts, literal_of, negation, variable_of
from pipeline.model.constraints import restricted
from pipeline.solving.problem import Problem

# A variable is drawn evenly; then seldom true and seldom false, which a wide OR or AND needs; then true, and false.
_EVEN, _LOPSIDED, _LOPSIDED_DRAWS = 384, 64, 4
_SAMPLES = _EVEN + 2 * _LOPSIDED + 2
_ALL = low_bits(_SAMPLES)
_SWEEPS = 3


def without_undecided_gates(
    defined: Problem, gates: Sequence[SumOfProducts], presolved: Problem, solutions: Sequence[Bools]
) -> Problem:
    """`defined`, with no rows for the gates that are seen to be undecided and that no other gate needs.

    `solutions` are of the `presolved` problem, whose variables come before the gates.
    """
    if not gates:
        return defined
    samples = _through_gates(_varied(presolved, solutions), gates)
    first = 1 + presolved.system.num_variables  # as a variable of literals
    is_needed = [samples[literal_of(variable)] in (0, _ALL) for variable in range(first + len(gates))]
    for variable in reversed(range(first, len(is_needed))):
        if is_needed[variable]:
            for literal in (literal for cube in gates[variable - first] for literal in cube):
                is_needed[variable_of(literal)] = True
    is_kept = np.array(is_needed[1:])
    is_kept[: first - 1] = True
    system = defined.system
    last_of_row = np.maximum.reduceat(system.variables, system.starts[:-1])  # a gate comes after its inputs
    rows = np.flatnonzero(is_kept[last_of_row])
    return Problem(restricted(system, rows, np.arange(system.num_variables)), defined.total)


def _varied(problem: Problem, solutions: Sequence[Bools]) -> list[int]:
    """For each literal, the samples in which it is true. Each sample is a solution."""
    in_turn = np.array(solutions)[np.arange(_SAMPLES) % len(solutions)]
    samples = [0, _ALL]
    for values in np.packbits(in_turn.T, axis=1, bitorder="little"):
        true = int.from_bytes(values.tobytes(), "little")
        samples += true, true ^ _ALL
    clauses_of = _clauses_by_variable(problem)
    random = Random(0)
    for _ in range(_SWEEPS if len(problem.system) else 1):
        for variable, clauses in clauses_of.items():
            literal = literal_of(variable)
            samples[literal] = _drawn(random)
            for own, others in clauses:
                is_only_hope = _ALL ^ reduce(or_, map(samples.__getitem__, others), 0)
                if own == literal:
                    samples[literal] |= is_only_hope
                else:
                    samples[literal] &= ~is_only_hope
            samples[negation(literal)] = samples[literal] ^ _ALL
    return samples


def _clauses_by_variable(problem: Problem) -> dict[int, list[tuple[int, list[int]]]]:
    """For each variable that only clauses constrain: in each of them, its own literal and the others."""
    weightless = np.flatnonzero(problem.weights() == 0).tolist()
    clauses_of: dict[int, list[tuple[int, list[int]]]] = {column + 1: [] for column in weightless}
    for columns, weights, low, high in problem.system.rows():
        negations = weights.count(-1)
        has_unit_weights = negations + weights.count(1) == len(weights)
        is_clause = has_unit_weights and (low, high) == (1 - negations, len(weights) - negations)
        literals = [literal_of(column + 1, weight < 0) for column, weight in zip(columns, weights, strict=True)]
        for literal in literals:
            if not is_clause:
                clauses_of.pop(variable_of(literal), None)
            elif variable_of(literal) in clauses_of:
                clauses_of[variable_of(literal)].append((literal, [other for other in literals if other != literal]))
    return clauses_of


def _through_gates(samples: list[int], gates: Sequence[SumOfProducts]) -> list[int]:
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
