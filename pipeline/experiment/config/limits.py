"""The config's `limits`. A trial's id hashes all but the proof's, which is therefore kept apart from them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.core.plugins import checked_options
from pipeline.experiment.trial.job import Limits, Seconds


@dataclass(frozen=True, kw_only=True)
class _Keys(Limits):
    proof_timeout_s: Seconds = 600.0


class AllLimits(NamedTuple):
    of_trials: Limits
    proof_timeout_s: float


def limits_in(section: Any) -> AllLimits:
    keys = _Keys(**checked_options(_Keys.__init__, section, "limits"))
    return AllLimits(Limits(**{name: getattr(keys, name) for name in vars(Limits())}), keys.proof_timeout_s)
