"""A board's answer, held to the circuit that the board was made from."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.outcomes import Termination
from pipeline.core.progress import announce
from pipeline.formats.boards.exports import MODEL_WRITERS, Model
from pipeline.formats.certificate import Certificate, read_certificate
from pipeline.formats.circuit_file import CircuitFile
from pipeline.formats.io import open_output
from pipeline.model.board import COVERED, Board
from pipeline.model.constraints import Constraints, extract_clues, from_rows, join_constraints
from pipeline.model.goals import DIFFER
from pipeline.process.child import check_timeout, isolated
from pipeline.process.limits import Stopped, error_of
from pipeline.solving.auto import libraries_used
from pipeline.solving.backends import AUTO, libraries_of
from pipeline.solving.presolve.engine import presolve
from pipeline.solving.proofs.drat import ProofSize
from pipeline.solving.proofs.writer import MAX_QUICK_CELLS, OUT_OF_TIME, ProofRequest, UnprovedError
from pipeline.solving.solve import Consistency, Solution, effective_backend, solve
from pipeline.verification import proofs
from pipeline.verification.methods import Goal
from pipeline.verification.placements import check_certificate
from pipeline.verification.proofs import PROOF_NAME
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import MIN_SECONDS, PLACEMENT, Evidence, FalseRefutation, Reference

# What came of a request for a proof, for a command that shows its answer either way.


class ProofOutcome(NamedTuple):
    """What was `written` into the folder, or else the `reason` why nothing was."""

    folder: Path
    written: ProofSize | None
    reason: str | None = None

    @classmethod
    def if_late(cls, request: ProofRequest) -> "ProofOutcome":
        return cls(request.folder, None, OUT_OF_TIME)

    @classmethod
    def of(cls, request: ProofRequest, write: Callable[[], ProofSize]) -> "ProofOutcome":
        try:
            return cls(request.folder, write())
        except UnprovedError as error:
            return cls(request.folder, None, error.reason)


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
    name = effective_backend(backend, options, presolve)
    libraries = libraries_used(solution.figures) if name == AUTO else libraries_of(name)
    try:
        return replace(unconfirmed, evidence=Reference(_goal(way), seconds).refutation(libraries))
    except FalseRefutation as error:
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


# Checks the proof of an answer, and with it the certificate of an inference.


_MAX_QUICK_PROOF_BYTES = 10**6


@dataclass(frozen=True, eq=False)
class Proved:
    """What a proof has shown of a board.

    `safe` and `mines` are cells that are so in every placement, as rows of [row, col]. `answer` is None unless a
    certificate has shown that there is a placement, and no other certain cell; or the proof, that there is none.
    `uses_total` says whether the proof rests on the mine total as well as the clues.
    """

    answer: Consistency | None
    safe: Ints
    mines: Ints
    uses_total: bool


def check(
    board: Board,
    folder: PathLike,
    *,
    checker: PathLike | None = None,
    certificate: Iterable[Bools] | PathLike | None = None,
    timeout: float | None = None,
) -> Proved:
    """Check the proof that `solve` or `infer` wrote into `folder`, and raise `VerificationError` unless it holds.

    `checker` names a DRAT checker to use in place of the installed one, perhaps followed by its options.
    `certificate` is that of the same inference: its placements, or the file of `infer --certificate`.

    A checker that runs out of time or memory, or dies, says nothing about the proof. That raises `LimitError`.
    """
    name = None if checker is None else os.fspath(checker)
    stored = read_certificate(board, certificate) if isinstance(certificate, str | os.PathLike) else certificate

    def work() -> Proved:
        return _proved(board, Path(folder), name, stored)

    proof = Path(folder, PROOF_NAME)
    is_long = os.path.isfile(proof) and proof.stat().st_size > _MAX_QUICK_PROOF_BYTES
    if timeout is None and board.num_unrevealed <= MAX_QUICK_CELLS and not is_long:
        return work()
    seconds = math.inf if timeout is None else timeout
    check_timeout(seconds)
    try:
        return isolated(seconds, work)  # the checker's Rust code aborts its process when an allocation fails
    except Stopped as stopped:
        ending, message = stopped.stop
        cause = "out of memory" if ending == Termination.MEMORY else message.partition("\n")[0]
        raise LimitError(f"the proof is neither accepted nor rejected: {cause}") from None


def _proved(
    board: Board, folder: Path, checker: str | None, certificate: Certificate | Iterable[Bools] | None
) -> Proved:
    claim = proofs.check_proof(board, folder, checker=checker)
    uses_total = claim.counted is not None
    certain = np.empty(0, np.intp) if claim.certain is None else claim.certain
    cells = np.argwhere(board.cells == COVERED)
    safe, mines = (cells[np.sort(variables[variables > 0]) - 1] for variables in (-certain, certain))
    if certificate is None:
        return Proved("inconsistent" if claim.inconsistent else None, safe, mines, uses_total)
    if claim.inconsistent:
        raise InputError(f"{folder} proves the board inconsistent, so no certificate goes with it")
    is_certain = np.zeros(board.cells.shape, bool)
    is_certain[tuple(safe.T)] = is_certain[tuple(mines.T)] = True
    try:
        if isinstance(certificate, Certificate) and not certificate.lists_exactly(safe, mines):
            raise VerificationError("its certain cells are not those of the proof")
        check_certificate(board, is_certain, certificate)
    except VerificationError as error:
        raise VerificationError(f"the proof holds, but the certificate does not: {error}") from None
    return Proved("consistent", safe, mines, uses_total)


# What presolve leaves of a board, as a file for another solver.


def presolved_model(board: Board) -> Model:
    """It has as many solutions as the board. Its variables are not the board's cells."""
    title = f"Minesweeper board of {board.rows} x {board.cols} after presolve, with as many solutions"
    return Model(_left_of(board), title, cells=None)


def _left_of(board: Board) -> Constraints:
    result = presolve(extract_clues(board))
    if result is None:
        return from_rows(0, [([], [], 1, 1)])  # 0 = 1
    system, total = result.problem.system, result.problem.total
    if total is None:
        return system
    (terms,) = total.weights.nonzero()
    row = terms.tolist(), total.weights[terms].tolist(), total.target, total.target
    return join_constraints(system, from_rows(system.num_variables, [row]))


def write_presolved(board: Board, path: PathLike, format: str) -> None:
    if format not in MODEL_WRITERS:
        raise InputError(f"a presolved board is no board, so it is written as {', '.join(MODEL_WRITERS)}, not {format}")
    announce("simplifying")
    write_model(presolved_model(board), path, format)


def write_model(model: Model, path: PathLike, format: str) -> None:
    with open_output(path) as stream:
        stream.writelines(MODEL_WRITERS[format](model))


# What the answer for a miter's board says about its two circuits.


@dataclass(frozen=True)
class Equivalence:
    """`equivalent` is None if no input that differs was found, but that answer could not be checked.

    It speaks only of the first `frames` frames, and of the inputs that meet the `conditions`.
    """

    equivalent: bool | None
    frames: int | None
    conditions: list[str]
    differences: dict[str, tuple[int, int]] = field(default_factory=dict)


def judge_equivalence(way: CircuitFile, inputs: dict[str, bool] | None, verified: bool) -> Equivalence | None:
    """None unless the board asks for an input on which two circuits differ. `inputs` are those found, if any."""
    if way.compared is None or way.free or not way.required.get(DIFFER):
        return None
    frames, conditions = way.compared.frames, [name for name in way.required if name != DIFFER]
    if inputs is not None:
        return Equivalence(False, frames, conditions, way.compared.differences(way.circuit, inputs))
    return Equivalence(True if verified else None, frames, conditions)
