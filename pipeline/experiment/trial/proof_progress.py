"""Where the work on a proof stands: enough to record it if it goes no further."""

from enum import StrEnum
from typing import NamedTuple

from pipeline.core.outcomes import EXPLAINED, Stop, Termination
from pipeline.experiment.trial.job import Delivery, Job, Limits, ProofDelivery, ProofOrder
from pipeline.records.rows import Proof, truncate_error


class ProofStep(StrEnum):
    BUILD = "building the board"
    WRITE = "writing the proof"
    CHECK = "checking the proof"
    PACK = "packing its files"


class ProofProgress(NamedTuple):
    """The `step` began `after_s` seconds into the time limit. `proof` is filled in as far as is known."""

    step: ProofStep
    after_s: float
    proof: Proof

    def with_times(self, wall_s: float, cpu_s: float | None) -> Proof:
        """As those of this step."""
        if self.step is ProofStep.WRITE:
            return self.proof._replace(write_wall_s=wall_s, write_cpu_s=cpu_s)
        if self.step is ProofStep.CHECK:
            return self.proof._replace(check_wall_s=wall_s, check_cpu_s=cpu_s)
        return self.proof

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None = None, peak_bytes: int | None = None
    ) -> Delivery:
        """As `Progress.cut_short`. `wall_s` is how much of the time limit had been used."""
        proof, reason = self.proof, stop.message
        if stop.termination == Termination.TIMEOUT:
            reason = f"past limits.proof_timeout_s, which is {proof.timeout_s:g} s"
        if self.step is ProofStep.PACK and stop.termination in EXPLAINED:
            proof = proof._replace(kept=False)
        else:
            if wall_s is not None:
                proof = self.with_times(max(wall_s - self.after_s, 0.0), None)
            proof = proof._replace(termination=stop.termination, peak_rss_bytes=peak_bytes)
        proof = proof._replace(error=truncate_error(f"{self.step}: {reason}"))
        return Delivery(proofs=[ProofDelivery(job.recipe.instance_id, proof)])


def blank_proof(order: ProofOrder, limits: Limits) -> Proof:
    return Proof(Termination.FINISHED, order.terms.timeout_s, limits.memory_mb, order.terms.fingerprint)


def never_begun(job: Job, limits: Limits, stop: Stop) -> Delivery:
    assert job.proof is not None
    proof = blank_proof(job.proof, limits)._replace(termination=stop.termination, error=stop.message)
    return Delivery(proofs=[ProofDelivery(job.recipe.instance_id, proof)])
