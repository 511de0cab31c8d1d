"""Confirms that some clauses have no model: Glucose writes a proof, and dratify checks it."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from pysat.solvers import Solver

from pipeline.core.arrays import Ints
from pipeline.core.errors import VerificationError
from pipeline.verification.checkers import by_dratify


class _Clauses(NamedTuple):
    variables: int
    blocks: list[Ints]


def check_unsatisfiable(clauses: Sequence[Sequence[int]]) -> None:
    """Raises `VerificationError` otherwise."""
    with Solver(name="glucose4", bootstrap_with=clauses, with_proof=True) as solver:
        if solver.solve():
            raise VerificationError("clauses that were said to have no model have one")
        proof = "\n".join([*solver.get_proof(), "0\n"])
    blocks = [np.array(list(alike)) for _, alike in groupby(sorted(clauses, key=len), key=len)]
    by_dratify(_Clauses(max(int(np.abs(block).max()) for block in blocks), blocks), proof)
