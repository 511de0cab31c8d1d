"""Checks the proof of an answer, and with it the certificate of an inference."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.outcomes import Termination
from pipeline.formats.certificate import Certificate, read_certificate
from pipeline.model.board import COVERED, Board
from pipeline.process.child import check_timeout, isolated
from pipeline.process.limits import Stopped
from pipeline.solving.proofs.writer import MAX_QUICK_CELLS
from pipeline.solving.solve import Consistency
from pipeline.verification import proofs
from pipeline.verification.placements import check_undecided
from pipeline.verification.proofs import PROOF_NAME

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
    claim = proofs.check(board, folder, checker=checker)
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
        if isinstance(certificate, Certificate) and not certificate.calls_certain(safe, mines):
            raise VerificationError("its certain cells are not those of the proof")
        check_undecided(board, is_certain, certificate)
    except VerificationError as error:
        raise VerificationError(f"the proof holds, but the certificate does not: {error}") from None
    return Proved("consistent", safe, mines, uses_total)
