"""Tasks on one board that combine solving, verification and file formats.

solve_and_check    solves a board, and checks the answer against the circuit that the board was made from
check              checks a stored proof, and the certificate that goes with it
mines_to_hide      chooses the mines under a position that is to be played
write_presolved    writes the constraints that presolve leaves, for another solver
"""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import InputError, LimitError, Termination, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.formats.boards.exports import MODEL_WRITERS, Model
from pipeline.formats.certificate import Certificate, read_certificate
from pipeline.formats.circuit_file import CircuitFile
from pipeline.formats.io import open_output
from pipeline.model.board import COVERED, Board, cells_sha256
from pipeline.model.constraints import Constraints, extract_clues, from_rows, join_constraints
from pipeline.model.game import neighbour_counts
from pipeline.model.goals import DIFFER
from pipeline.model.tiling import HyperbolicBoard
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
from pipeline.verification.placements import check_certificate, verify
from pipeline.verification.proofs import PROOF_NAME
from pipeline.verification.reductions import check_inputs
from pipeline.verification.references import MIN_SECONDS, PLACEMENT, Evidence, FalseRefutation, Reference

_CONFIRMATION_FACTOR = 10  # confirming an answer may take this many times as long as finding it did
_MAX_QUICK_PROOF_BYTES = 10**6


class ProofOutcome(NamedTuple):
    """The result of a request for a proof: the size of what was `written`, or the `reason` why nothing was."""

    folder: Path
    written: ProofSize | None
    reason: str | None = None

    @classmethod
    def timed_out(cls, request: ProofRequest) -> "ProofOutcome":
        return cls(request.folder, None, OUT_OF_TIME)

    @classmethod
    def attempt(cls, request: ProofRequest, write: Callable[[], ProofSize]) -> "ProofOutcome":
        """Call `write`, and record a failure to prove instead of raising it, so that the answer can still be shown."""
        try:
            return cls(request.folder, write())
        except UnprovedError as error:
            return cls(request.folder, None, error.reason)


@dataclass(frozen=True)
class CheckedSolution:
    """A solution, with the evidence that confirms it.

    `inputs` are the circuit's inputs that the placement encodes, if there is both a circuit and a placement. `proof` is
    None unless a proof was requested and the board is inconsistent.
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
    circuit_file: CircuitFile | None,
    backend: str,
    options: Mapping[str, Any],
    presolve: bool,
    timeout: float,
    request: ProofRequest | None = None,
    on_provisional: Callable[[CheckedSolution], None] = lambda _: None,
) -> CheckedSolution:
    """Solve a board, write any proof that is requested, and check the answer against the board's circuit.

    Proving and confirming an "inconsistent" answer can be slow. Before each of those steps, `on_provisional` is called
    with the result to show if time runs out.
    """
    start = time.monotonic()
    announce("solving")
    solution = solve(board, backend=backend, options=options, presolve=presolve, timeout=timeout)
    solving_s = time.monotonic() - start
    if solution.placement is not None:
        announce("checking the answer against the circuit")
        return CheckedSolution(
            solution, PLACEMENT, None if circuit_file is None else _recover_inputs(circuit_file, solution.placement)
        )
    unconfirmed = CheckedSolution(solution, None)
    if request is not None:
        on_provisional(replace(unconfirmed, proof=ProofOutcome.timed_out(request)))
        unconfirmed = replace(unconfirmed, proof=ProofOutcome.attempt(request, lambda: request.of_inconsistency(board)))
    on_provisional(unconfirmed)
    if circuit_file is None or not circuit_file.fits_total(board):
        return unconfirmed
    announce("checking the answer against the circuit")
    seconds = min(start + timeout - time.monotonic(), max(MIN_SECONDS, _CONFIRMATION_FACTOR * solving_s))
    name = effective_backend(backend, options, presolve)
    libraries = libraries_used(solution.figures) if name == AUTO else libraries_of(name)
    try:
        return replace(unconfirmed, evidence=Reference(_goal_of(circuit_file), seconds).refutation(libraries))
    except FalseRefutation as error:
        raise VerificationError(f"the backend found the board inconsistent, but {error}") from None
    except Stopped as crash:
        raise error_of(crash.stop) from None


def _goal_of(circuit_file: CircuitFile) -> Goal:
    return Goal(circuit_file.circuit, {} if circuit_file.free else circuit_file.required)


def _recover_inputs(circuit_file: CircuitFile, placement: Bools) -> dict[str, bool]:
    """Return the circuit's inputs that a placement encodes, after checking that they give the required outputs."""
    probes = zip(circuit_file.circuit.inputs, circuit_file.probes, strict=True)
    inputs = {name: bool(placement[row, col]) == mine for name, (row, col, mine) in probes}
    check_inputs(_goal_of(circuit_file), inputs)
    return inputs


@dataclass(frozen=True)
class Equivalence:
    """What the answer for a miter's board says about its two circuits.

    `equivalent` is None if no distinguishing input was found, but that answer could not be checked. The result covers
    only the first `frames` frames, and only the inputs that meet the `conditions`.
    """

    equivalent: bool | None
    frames: int | None
    conditions: list[str]
    differences: dict[str, tuple[int, int]] = field(default_factory=dict)


def decide_equivalence(circuit_file: CircuitFile, inputs: dict[str, bool] | None, verified: bool) -> Equivalence | None:
    """Interpret any `inputs` that were found to satisfy a miter. Return None for any other circuit."""
    if circuit_file.compared is None or not circuit_file.required.get(DIFFER):
        return None
    frames, conditions = circuit_file.compared.frames, [name for name in circuit_file.required if name != DIFFER]
    if inputs is not None:
        return Equivalence(False, frames, conditions, circuit_file.compared.differences(circuit_file.circuit, inputs))
    return Equivalence(True if verified else None, frames, conditions)


# Checking a proof.


@dataclass(frozen=True, eq=False)
class Proved:
    """The result of `check`. `safe` and `mines` list the cells that are proved certain.

    `answer` is "inconsistent" if that was proved, "consistent" if a certificate was checked too, and otherwise None.
    `uses_total` says whether the proof depends on the mine total.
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
    """Check the proof in `folder`, and return what it shows as `Proved`.

    A false proof raises `VerificationError`, and a checker that cannot finish raises `LimitError`. `certificate` is
    that of an `Inference`, or the path of a certificate file.
    """
    name = None if checker is None else os.fspath(checker)
    stored = read_certificate(board, certificate) if isinstance(certificate, str | os.PathLike) else certificate

    def work() -> Proved:
        return _check_files(board, Path(folder), name, stored)

    proof = Path(folder, PROOF_NAME)
    is_long = os.path.isfile(proof) and proof.stat().st_size > _MAX_QUICK_PROOF_BYTES
    if timeout is None and board.num_unrevealed <= MAX_QUICK_CELLS and not is_long:
        return work()
    seconds = math.inf if timeout is None else timeout
    check_timeout(seconds)
    try:
        return isolated(seconds, work)  # the checker's Rust code aborts its process when an allocation fails
    except Stopped as stopped:
        termination, message = stopped.stop
        cause = "out of memory" if termination == Termination.MEMORY else message.partition("\n")[0]
        raise LimitError(f"the proof is neither accepted nor rejected: {cause}") from None


def _check_files(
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
        raise InputError(f"{folder} proves that the board is inconsistent, so a certificate does not apply")
    is_certain = np.zeros(board.cells.shape, bool)
    is_certain[tuple(safe.T)] = is_certain[tuple(mines.T)] = True
    try:
        if isinstance(certificate, Certificate) and not certificate.lists_exactly(safe, mines):
            raise VerificationError("its certain cells differ from those of the proof")
        check_certificate(board, is_certain, certificate)
    except VerificationError as error:
        raise VerificationError(f"the proof holds, but the certificate does not: {error}") from None
    return Proved("consistent", safe, mines, uses_total)


# Playing a position.


def mines_to_hide(board: Board, timeout: float | None) -> Bools:
    """Return the mines for a game from this position: those of its file, or else a reproducible placement.

    A solver puts the mines that touch no clue into one corner, so those are shuffled.
    """
    if isinstance(board, HyperbolicBoard):
        raise InputError("a hyperbolic board cannot be played")
    if (mines := board.mine_layout) is None:
        announce("placing the mines")
        if (placement := solve(board, timeout=timeout).placement) is None:
            raise InputError("the board is inconsistent, so there are no mines to hide and it cannot be played")
        mines, is_interior = placement.copy(), (board.cells == COVERED) & (neighbour_counts(board.cells >= 0) == 0)
        mines[is_interior] = np.random.default_rng(int(cells_sha256(board), 16)).permutation(mines[is_interior])
    verify(board, mines)
    return mines


# Exporting what presolve leaves.


def write_presolved(board: Board, path: PathLike, format: str) -> None:
    """Write `presolved_model(board)` in one of the formats for other solvers."""
    if format not in MODEL_WRITERS:
        raise InputError(
            f"presolve gives constraints and not a board, so --presolve can write only {', '.join(MODEL_WRITERS)}, not"
            f" {format}"
        )
    announce("simplifying")
    write_model(presolved_model(board), path, format)


def write_model(model: Model, path: PathLike, format: str) -> None:
    with open_output(path) as stream:
        stream.writelines(MODEL_WRITERS[format](model))


def presolved_model(board: Board) -> Model:
    """Return the constraints that presolve leaves. They have as many solutions as the board, but other variables."""
    title = f"Minesweeper board of {board.rows} x {board.cols} after presolve, with as many solutions"
    return Model(_presolved_constraints(board), title, cells=None)


def _presolved_constraints(board: Board) -> Constraints:
    result = presolve(extract_clues(board))
    if result is None:
        return from_rows(0, [([], [], 1, 1)])  # 0 = 1
    system, total = result.problem.system, result.problem.total
    if total is None:
        return system
    (terms,) = total.weights.nonzero()
    row = terms.tolist(), total.weights[terms].tolist(), total.target, total.target
    return join_constraints(system, from_rows(system.num_variables, [row]))
