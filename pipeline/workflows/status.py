"""How far the latest run in a folder has got, and how long it has to go."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pipeline.records.folder import Completion, Store, count_proof_outcomes, is_locked, read_completion


@dataclass(frozen=True)
class Status:
    state: Literal["running", "finished", "interrupted"]
    planned_trials: int
    done_trials: int
    remaining_s: float | None
    terminations: dict[str, int]
    failed_verification: int
    damaged_shards: int
    proofs: dict[str, int]


def status_of(store: Store) -> Status:
    running, completion = is_locked(store.folder), read_completion(store)
    trials = completion.held["trials"]
    return Status(
        state="running" if running else "finished" if completion.is_finished else "interrupted",
        planned_trials=completion.planned("trials"),
        done_trials=completion.done("trials"),
        remaining_s=_remaining_s(completion) if running else None,
        terminations=dict(trials.terminations),
        failed_verification=trials.failed_checks,
        damaged_shards=sum(held.damaged_shards for held in completion.held.values()),
        proofs=dict(count_proof_outcomes(store)),
    )


def _remaining_s(completion: Completion) -> float | None:
    """At the pace so far, or until the budget ends."""
    fresh = completion.held["trials"].latest.total()
    if not fresh or completion.is_finished:
        return None
    elapsed = (datetime.now(UTC) - datetime.fromisoformat(completion.run["started"])).total_seconds()
    remaining = elapsed / fresh * (completion.planned("trials") - completion.done("trials"))
    budget_s = completion.run["config"]["budget_s"]
    return min(remaining, max(0, budget_s - elapsed)) if budget_s else remaining
