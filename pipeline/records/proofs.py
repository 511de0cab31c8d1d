"""How the proof of an instance gets into the results: its verdict on the trials' rows, and the transfer of its files.

A trial is checked and stored as if there were no proofs. Its instance's proof may arrive before it, after it or in a
later run, and may be made again. So the proof's verdict is applied on top of the row, and can be removed again:

    the proof         answer "inconsistent"        answer "consistent"
    was accepted      verified, by the proof       fails
    failed its check  fails                        unchanged
    has no verdict    unchanged                    unchanged

Invariant: a row with `verified_by="proof"` keeps its own evidence in `also_verified_by` and `also_verified_with`. A
proof never changes a row that has failed a check of its own.
"""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.core.errors import Answer, LimitError, Termination
from pipeline.process.limits import MB
from pipeline.records.rows import Proof, TrialRow, join_names
from pipeline.verification.references import PROOF

PackedFiles = dict[str, list[bytes]]  # the compressed pieces of each file, by file name

MAX_PACKED_BYTES = 256 * MB  # the files pass through a pipe and the scheduler in one message
_PIECE_BYTES = 4 * MB


def proof_applies_to(trial: Any) -> bool:
    """Return whether a trial answered for its instance's own board, and its own check did not refute the answer.

    `trial` is any object with a trial's columns.
    """
    failed_own_check = trial.verified is False and trial.verified_by != PROOF.basis
    return trial.termination == Termination.FINISHED and not trial.free and not failed_own_check


def apply_proof(trial: TrialRow, proof: Proof | None) -> None:
    """Update a trial's row with the verdict of its instance's proof, replacing that of any earlier proof."""
    if not proof_applies_to(trial):
        return
    _remove_verdict(trial)
    if proof is None or proof.verified is None:
        return
    if trial.answer == Answer.INCONSISTENT:
        _set_verdict(trial, None if proof.verified else f"the proof of its instance failed: {proof.error}")
    elif trial.answer == Answer.CONSISTENT and proof.verified:
        _set_verdict(trial, "the answer is consistent, but a checked proof shows that no placement fits")


def _set_verdict(trial: TrialRow, fault: str | None) -> None:
    trial.also_verified_by, trial.also_verified_with = trial.verified_by, trial.verified_with
    trial.verified, trial.verified_by, trial.verified_with = True, PROOF.basis, join_names(PROOF.methods)
    trial.error = None
    if fault is not None:
        trial.refute(fault)


def _remove_verdict(trial: TrialRow) -> None:
    if trial.verified_by != PROOF.basis:
        return
    trial.verified_by, trial.verified_with = trial.also_verified_by, trial.also_verified_with
    trial.also_verified_by = trial.also_verified_with = None
    trial.verified = True if trial.verified_by else None
    trial.error = None if trial.verified else f"the check did not finish: {trial.check_termination or 'not recorded'}"


def pack_files(paths: Iterable[Path]) -> PackedFiles:
    """Compress files on a worker for transfer to the driver. Raise `LimitError` as soon as they are too large.

    The files are compressed in pieces, so that neither side holds a whole uncompressed file in memory.
    """
    files: PackedFiles = {}
    size = 0
    for path in paths:
        pieces = files[path.name] = []
        with open(path, "rb") as stream:
            for piece in iter(partial(stream.read, _PIECE_BYTES), b""):
                pieces.append(zlib.compress(piece, zlib.Z_BEST_SPEED))
                size += len(pieces[-1])
                if size > MAX_PACKED_BYTES:
                    raise LimitError(f"even compressed, the files are past the limit of {MAX_PACKED_BYTES / MB:g} MB")
    return files


def unpack_file(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return map(zlib.decompress, pieces)
