"""A board's answer, held to the circuit that the board was made from."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipeline.core.arrays import Bools
from pipeline.core.errors import VerificationError
from pipeline.core.progress import announce
from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.board import Board
from pipeline.process.limits import Stopped, error_of
from pipeline.solving.auto import libraries_used
from pipeline.solving.backends import AUTO, libraries_of
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.solving.solve import Solution, backend_meant, solve
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import MIN_SECONDS, PLACEMENT, Evidence, HasSolution, Reference
from pipeline.workflows.proving import ProofOutcome

_PATIENCE = 10  # times as long as the answer took is what its confirmation may take


@dataclass(frozen=True)
class CheckedSolution:
    """`inputs` are the circuit's inputs that the placement stands for, if there are both.

    `proof` is None unless one was asked for, and the board is inconsistent.
    """

    solution: Solution
    evidence: Evidence | None
    inputs: dict[str, bool] | None = None
    proof: ProofOutcome | None = None

    @property
    def verified(self) -> bool:
        return self.evidence is not None


def solve_and_check(
    board: Board,
    way: CircuitFile | None,
    backend: str,
    options: Mapping[str, Any],
    presolve: bool,
    timeout: float,
    request: ProofRequest | None = None,
    meanwhile: Callable[[CheckedSolution], None] = lambda _: None,
) -> CheckedSolution:
    """`meanwhile` is given an "inconsistent" as it stands, before it is proved and before the circuit is asked."""
    start = time.monotonic()
    announce("solving")
    solution = solve(board, backend=backend, options=options, presolve=presolve, timeout=timeout)
    spent = time.monotonic() - start
    if solution.placement is not None:
        announce("checking the answer against the circuit")
        return CheckedSolution(solution, PLACEMENT, None if way is None else _inputs(way, solution.placement))
    unconfirmed = CheckedSolution(solution, None)
    if request is not None:
        meanwhile(replace(unconfirmed, proof=ProofOutcome.if_late(request)))
        unconfirmed = replace(unconfirmed, proof=ProofOutcome.of(request, lambda: request.of_inconsistency(board)))
    meanwhile(unconfirmed)
    if way is None or board.mines not in (None, way.mines):  # under another total, the circuit says nothing
        return unconfirmed
    announce("checking the answer against the circuit")
    seconds = min(start + timeout - time.monotonic(), max(MIN_SECONDS, _PATIENCE * spent))
    name = backend_meant(backend, options, presolve)
    libraries = libraries_used(solution.figures) if name == AUTO else libraries_of(name)
    try:
        return replace(unconfirmed, evidence=Reference(_goal(way), seconds).refutation(libraries))
    except HasSolution as error:
        raise VerificationError(f"the backend found the board inconsistent, but {error}") from None
    except Stopped as crash:
        raise error_of(crash.stop) from None


def _goal(way: CircuitFile) -> Goal:
    return Goal(way.circuit, {} if way.free else way.required)


def _inputs(way: CircuitFile, placement: Bools) -> dict[str, bool]:
    probes = zip(way.circuit.inputs, way.probes, strict=True)
    inputs = {name: bool(placement[row, col]) == mine for name, (row, col, mine) in probes}
    check_inputs(_goal(way), inputs)
    return inputs
