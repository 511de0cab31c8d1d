"""What an instance's proof says of its trials' answers.

A trial is checked and stored as if there were no proofs. Its instance's proof may come before it, after it or in a
later run, and may be made again. So the proof's verdict is laid over the row, and can be lifted again:

    the proof         "inconsistent"               "consistent"
    was accepted      verified, by the proof       fails
    failed its check  fails                        as it was
    has no verdict    as it was                    as it was

Invariant: a row with `verified_by="proof"` has its own evidence in `also_verified_by` and `also_verified_with`. No
verdict is laid over a row that has failed a check of its own.
"""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.core.errors import LimitError
from pipeline.core.outcomes import Answer, Termination
from pipeline.process.limits import MB
from pipeline.records.rows import Proof, TrialRow, join_names
from pipeline.verification.references import PROOF


def proof_applies_to(trial: Any) -> bool:
    """Whether a trial, or anything with its columns, has an answer about its instance's own board that stands."""
    has_failed_alone = trial.verified is False and trial.verified_by != PROOF.basis
    return trial.termination == Termination.FINISHED and not trial.free and not has_failed_alone


def apply_proof(trial: TrialRow, proof: Proof | None) -> None:
    """Bring a row into line with its instance's proof, whatever an earlier one said."""
    if not proof_applies_to(trial):
        return
    _lift_verdict(trial)
    if proof is None or proof.verified is None:
        return
    if trial.answer == Answer.INCONSISTENT:
        _lay_verdict(trial, None if proof.verified else f"its proof fails: {proof.error}")
    elif trial.answer == Answer.CONSISTENT and proof.verified:
        _lay_verdict(trial, "the answer is consistent, but a checked proof shows that no placement fits")


def _lay_verdict(trial: TrialRow, fault: str | None) -> None:
    trial.also_verified_by, trial.also_verified_with = trial.verified_by, trial.verified_with
    trial.verified, trial.verified_by, trial.verified_with = True, PROOF.basis, join_names(PROOF.methods)
    trial.error = None
    if fault is not None:
        trial.refute(fault)


def _lift_verdict(trial: TrialRow) -> None:
    if trial.verified_by != PROOF.basis:
        return
    trial.verified_by, trial.verified_with = trial.also_verified_by, trial.also_verified_with
    trial.also_verified_by = trial.also_verified_with = None
    trial.verified = True if trial.verified_by else None
    trial.error = None if trial.verified else f"the check did not finish: {trial.check_termination or 'not recorded'}"


# Files on their way from a worker to the driver. Neither end holds one in memory uncompressed.


PackedFiles = dict[str, list[bytes]]  # by each file's name, its pieces

MAX_PACKED_BYTES = 256 * MB  # they pass through a pipe and a scheduler in one message
_PIECE_BYTES = 4 * MB
_QUICKEST = 1


def pack_files(paths: Iterable[Path]) -> PackedFiles:
    """Raises `LimitError` as soon as they are past the bound."""
    files: PackedFiles = {}
    size = 0
    for path in paths:
        pieces = files[path.name] = []
        with open(path, "rb") as stream:
            for piece in iter(partial(stream.read, _PIECE_BYTES), b""):
                pieces.append(zlib.compress(piece, _QUICKEST))
                size += len(pieces[-1])
                if size > MAX_PACKED_BYTES:
                    raise LimitError(f"compressed, the files are past the limit of {MAX_PACKED_BYTES / MB:g} MB")
    return files


def unpack_file(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return map(zlib.decompress, pieces)
