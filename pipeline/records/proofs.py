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

from typing import Any

from pipeline.core.outcomes import Answer, Termination
from pipeline.records.rows import Proof, TrialRow, joined
from pipeline.verification.evidence import PROOF


def is_open_to_proof(trial: Any) -> bool:
    """Whether a trial, or anything with its columns, has an answer about its instance's own board that stands."""
    has_failed_alone = trial.verified is False and trial.verified_by != PROOF.basis
    return trial.termination == Termination.FINISHED and not trial.free and not has_failed_alone


def judge(trial: TrialRow, proof: Proof | None) -> None:
    """Bring a row into line with its instance's proof, whatever an earlier one said."""
    if not is_open_to_proof(trial):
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
    trial.verified, trial.verified_by, trial.verified_with = True, PROOF.basis, joined(PROOF.methods)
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
