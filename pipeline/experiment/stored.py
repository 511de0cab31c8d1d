"""What a folder's rows are still good for: whether their code is today's, and whether higher limits would help them."""

from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.outcomes import Answer, Termination
from pipeline.core.text import first_few
from pipeline.experiment.config.settings import parse_limits
from pipeline.experiment.instance import reference_seconds
from pipeline.experiment.job import InstanceSummary, Limits
from pipeline.experiment.plan import Plan
from pipeline.records.folder import KEYS, DamagedShard, Store, TableName
from pipeline.records.provenance import is_source
from pipeline.records.rows import join_names, split_names
from pipeline.verification.references import Basis, Method

_UNHINDERED = frozenset({None, Termination.FINISHED})
# A check that failed or met a limit does not record which library it asked.
_ANY_REFERENCE = join_names([Method.ORTOOLS, Method.PYSAT])


def _is_raised(ending: Termination | None, then: Limits, now: Limits, seconds: tuple[float, float]) -> bool:
    """Whether the limit behind an ending is higher now. `seconds` is the time limit that applied, then and now."""
    if ending == Termination.TIMEOUT:
        return seconds[1] > seconds[0]
    # A native solver that runs out of address space does not always say so before it dies.
    return ending in (Termination.MEMORY, Termination.CRASH) and now.memory_mb > then.memory_mb


def _may_be_built(ending: Termination, then: Limits, now: Limits) -> bool:
    if ending == Termination.REFUSED:
        return now.max_cells > then.max_cells
    return _is_raised(ending, then, now, (then.build_timeout_s, now.build_timeout_s))


def _may_be_confirmed(ending: Termination | None, then: Limits, now: Limits) -> bool:
    return _is_raised(ending, then, now, (reference_seconds(then), reference_seconds(now)))


class StoredTrial(NamedTuple):
    """`has_run` is false if the instance was not built, or the trial was skipped."""

    limits: Limits
    fingerprint: str
    run_id: str
    verified_by: str | None
    verified_with: str | None
    also_verified_with: str | None
    termination: Termination
    check_termination: Termination | None
    free: bool
    has_run: bool

    @property
    def own_methods(self) -> str | None:
        """Those that decided how its own check ended. A proof has a fingerprint of its own."""
        methods = self.also_verified_with if self.verified_by == Basis.PROOF else self.verified_with
        return methods or (None if self.check_termination in (None, Termination.REFUSED) else _ANY_REFERENCE)

    def may_get_further(self, now: Limits) -> bool:
        then, ending = self.limits, self.termination
        if not self.has_run:
            return _may_be_built(ending, then, now)
        return (
            _is_raised(ending, then, now, (then.timeout_s, now.timeout_s))
            or (self.verified_by != Basis.PROOF and _may_be_confirmed(self.check_termination, then, now))
            # A free board is made within the trial, under the limit on building.
            or (self.free and ending == Termination.TIMEOUT and _may_be_built(ending, then, now))
        )


class StoredInstance(NamedTuple):
    limits: Limits
    fingerprint: str
    run_id: str
    refuted_with: str | None
    termination: Termination
    source_termination: Termination | None
    reference_termination: Termination | None
    expected: Answer | None
    error: str | None

    @property
    def own_methods(self) -> str | None:
        """Those that decided how the check of its source circuit ended."""
        return self.refuted_with if self.reference_termination in _UNHINDERED else _ANY_REFERENCE

    def may_get_further(self, now: Limits) -> bool:
        then = self.limits
        if _UNHINDERED.issuperset((self.termination, self.source_termination, self.reference_termination)):
            return False
        if self.termination != Termination.FINISHED:
            return _may_be_built(self.termination, then, now)
        would_gain = _is_raised(self.source_termination, then, now, (then.timeout_s, now.timeout_s))
        would_gain = would_gain or _may_be_confirmed(self.reference_termination, then, now)
        # It was built, and its trials need its sizes. Under a lower limit, a row without them could take its place.
        return would_gain and all(getattr(now, name) >= value for name, value in vars(then).items())

    @property
    def known(self) -> InstanceSummary:
        return InstanceSummary.of(self)


class StoredRows:
    """An index of a folder, by id. `other_limits` are those, besides the plan's, under which it may hold trials."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        self.damaged: list[Path] = []
        self.instances: dict[str, StoredInstance] = store.scan(
            "instances", partial(self._index, "instances", StoredInstance)
        )
        self.trials: dict[str, StoredTrial] = store.scan("trials", partial(self._index, "trials", StoredTrial))
        self._runs = {run["run_id"]: run for run in store.runs()}
        self._changes: dict[tuple[str, str, str, str | None], str | None] = {}
        # A small worker lowers the memory limit in its rows, so the limits that ids hash are in the runs' configs.
        in_rows = {trial.limits for trial in {id(trial): trial for trial in self.trials.values()}.values()}
        in_configs = {limits for run in self._runs.values() if (limits := _limits_in(run["config"]))}
        self.other_limits = list((in_rows | in_configs) - {plan.settings.limits})
        self.has_had_proofs = any(run["config"].get("prove") for run in self._runs.values())

    def change(self, row: StoredTrial | StoredInstance, fingerprint: str) -> str | None:
        """What the row depended on that is different now, if anything. `fingerprint` is the plan's for it."""
        return self.change_of(row.fingerprint, fingerprint, row.run_id, row.own_methods)

    def change_of(self, stored: str, planned: str, run_id: str, methods: str | None) -> str | None:
        """The same from the two fingerprints, the run that stored the one, and the methods that confirmed its work."""
        key = stored, planned, run_id, methods
        if key not in self._changes:
            self._changes[key] = self._change(*key)
        return self._changes[key]

    def _change(self, stored: str, planned: str, run_id: str, methods: str | None) -> str | None:
        run, now = self._runs.get(run_id, {}), self._plan.environment
        # The libraries that confirm answers are no part of a fingerprint, since most rows need none of them.
        changes = _changes(
            run.get("environment", {}), {name: now[name] for name in split_names(methods) if name in now}
        )
        if stored != planned:
            changes += _changes(run.get("dependencies", {}), self._plan.dependencies[planned])
        elif not changes:
            return None
        return f"stored with {first_few(list(dict.fromkeys(changes)), '; ') or 'other code or libraries'}"

    def _index(self, table: TableName, kind: Any, shards: list[Path]) -> dict[str, Any]:
        """Rows that say the same share one record, which keeps a large index small."""
        limits = list(vars(Limits()))
        names = [*limits, *("wall_s" if name == "has_run" else name for name in kind._fields[1:])]
        index: dict[str, Any] = {}
        damaged = []
        for path in shards:
            try:
                shard = self._store.read_shard(path, table, [KEYS[table], *names])
            except DamagedShard:
                damaged.append(path)
                continue
            columns = [shard[name].is_valid() if name == "wall_s" else shard[name] for name in names]
            varying = [place for place, column in enumerate(columns) if len(column.unique()) > 1]  # usually few
            keys = list(zip(*(columns[place].to_pylist() for place in varying), strict=True)) or [()] * len(shard)
            records = {}
            for key, position in dict(zip(keys, range(len(keys)), strict=True)).items():
                row = [column[position].as_py() for column in columns]
                records[key] = kind._make((Limits(**dict(zip(limits, row, strict=False))), *row[len(limits) :]))
            index.update(zip(shard[KEYS[table]].to_pylist(), map(records.__getitem__, keys), strict=True))
        self.damaged += damaged
        return index


def _limits_in(config: Mapping[str, Any]) -> Limits | None:
    with suppress(InputError, KeyError, TypeError):
        return parse_limits(config["limits"]).of_trials
    return None


def _changes(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"another {name}" if is_source(value) else f"{name} {then[name]}, not {value}"
        for name, value in sorted(now.items())
        if then.get(name, value) != value
    ]


# Whether a run has to make a planned trial or proof.


class State(StrEnum):
    NEW = "new"
    REUSED = "reused"
    STALE = "stale"


class ReuseStatus(NamedTuple):
    """Its state, and why."""

    state: State
    reason: str


RAISED = ReuseStatus(State.NEW, "it hit a limit that is now higher")
REUSED = ReuseStatus(State.REUSED, "stored by the same code and libraries")
