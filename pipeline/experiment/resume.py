"""Work out what a plan still needs, given the rows that its results folder already holds.

Ids are hashes of what is run, so a planned row is looked up by its id. A trial's id includes its limits, so it is also
looked up under all other limits that the folder has seen. The rows that are found decide its state:

    stored rows                                     state     what the run does
    none                                            new       runs it
    only rows that hit a limit which is now higher  new       runs it, and leaves those rows in the table
    a row that higher limits would not change       reused    nothing
    rows from other code or libraries               stale     runs it again, unless `reuse_stale`

A `skipped` row is not a measurement. It is reused while the other rows still say to give up, and replaced when they do
not. An instance's id has no limits in it, so its row is replaced when higher limits would help.

For example, a folder holds instance A with its `cadical` trial, and the plan adds `glucose` and a second sample B. Then
the jobs are "A is known; run glucose" and "build B; run both".

Invariant: the jobs ask for exactly the planned rows that are not reused, each once. Nothing here writes.
"""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import Answer, InputError, Termination
from pipeline.core.text import first_few
from pipeline.experiment.config.settings import parse_limits
from pipeline.experiment.instance import reference_seconds
from pipeline.experiment.job import FILES, BoardSignature, InstanceSummary, Job, Limits
from pipeline.experiment.plan import Family, Plan, PlannedIds, SizeSeries, series_of
from pipeline.records.folder import KEYS, Store, TableName
from pipeline.records.proofs import proof_applies_to
from pipeline.records.provenance import is_source
from pipeline.records.rows import PROOF_COLUMNS, Proof, join_names, split_names
from pipeline.verification.references import Basis, Method

_MAX_STORED_SHARE = 0.5  # of the plan's instances; with more stored rows than that, locating them saves too little
_NOT_STOPPED = frozenset({None, Termination.FINISHED})
_ANY_REFERENCE = join_names([Method.ORTOOLS, Method.PYSAT])  # a check that did not succeed records no library


class State(StrEnum):
    NEW = "new"
    REUSED = "reused"
    STALE = "stale"


class ReuseStatus(NamedTuple):
    """Whether a planned trial or proof has to be made, with the reason that the user is shown."""

    state: State
    reason: str


_NEW_INSTANCE = ReuseStatus(State.NEW, "not run before")
_NEW_TRIAL = ReuseStatus(State.NEW, "the instance is stored, but not with this task, backend and repetition")
_LIMIT_RAISED = ReuseStatus(State.NEW, "stopped before by a limit that is now higher")
_NO_LONGER_SKIPPED = ReuseStatus(State.NEW, "skipped before, but no longer excluded by stop_after")
_TO_BE_SKIPPED = ReuseStatus(State.NEW, "to be skipped, because no trial finished at the smaller sizes")
_NO_PROOF = ReuseStatus(State.NEW, 'a stored "inconsistent" answer has no proof')
_NO_PROOF_FILES = ReuseStatus(State.NEW, "checked before, but the files were not kept")
_REUSED = ReuseStatus(State.REUSED, "stored by the same code and libraries")
_OTHER_LIMITS = ReuseStatus(State.REUSED, "stored under other limits, and not stopped by a limit that is now higher")
_STILL_SKIPPED = ReuseStatus(State.REUSED, "skipped, because no trial finished at the smaller sizes")


class _Decision(NamedTuple):
    """What to do about one planned trial.

    `has_finished` is None unless a measurement is reused. `retiring` are the ids of rows that are to leave the table.
    """

    status: ReuseStatus
    has_finished: bool | None = None
    retiring: tuple[str, ...] = ()


_REUSED_AS_IS = {has_finished: _Decision(_REUSED, has_finished) for has_finished in (False, True)}


class PendingWork:
    """The part of a plan that is left to do.

    `indices` lists the instances that have a job, in the order in which to run them. `num_trials` trials and
    `num_unmeasured` instances need a row, and `counts` has the number of planned trials with each status. With
    `stop_after`, the frontiers in `series` already know the outcomes of the reused trials.
    """

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        self._stored = stored = _StoredRows(plan, store)
        self._other_ids = [plan.trial_ids_under(limits) for limits in stored.other_limits]
        self._reused_variants: dict[int, tuple[int, ...]] = {}  # by the index of an instance that has a job
        self._stored_indices: dict[str, int] = {}  # by instance id, and only if the run makes proofs
        self.damaged = stored.damaged
        self.stale_instances: set[str] = set()
        self.retiring_trials: set[str] = set()
        self.counts: Counter[ReuseStatus] = Counter()
        self.num_unmeasured = 0
        self.series: dict[Hashable, SizeSeries] = {}

        candidates = _locate_stored(plan, store, stored)
        if plan.settings.stop_after and plan.num_trials:
            self.series = series_of(plan, plan.settings.stop_after)
            self._restore_frontiers(candidates)
        has_job = np.ones(plan.num_instances, bool)
        has_job[np.fromiter(candidates, np.intp, len(candidates))] = [self._look_up(index) for index in candidates]
        self._count_all_except(candidates)

        order = plan.order()
        self.indices = order if has_job.all() else order[has_job[order]]
        self.num_instances = len(self.indices)
        self.num_trials = sum(count for status, count in self.counts.items() if status.state != State.REUSED)
        self.proofs = StoredProofs(plan, store, stored, self._stored_indices, self.retiring_trials)

    def job(self, index: int) -> Job:
        """Return the work that is left for one instance."""
        recipe, trials = self._plan.item(index, omitted=self._reused_variants.get(index, ()))
        if recipe.generator == FILES:
            stored_copy = self._store.input_path(json.loads(recipe.parameters)["sha256"])
            recipe = recipe._replace(content=stored_copy.read_bytes())
        stored = self._stored.instances.get(recipe.instance_id)
        is_known = stored is not None and recipe.instance_id not in self.stale_instances
        return Job(recipe, trials, InstanceSummary.of(stored) if is_known else None)

    def trial_statuses(self) -> Iterator[tuple[str, ReuseStatus]]:
        """Yield the id and status of every planned trial, for a dry run."""
        for planned in map(self._plan.ids, range(self._plan.num_instances)):
            for variant, decision in self._decide_all(planned).items():
                yield planned.trial_ids[variant], decision.status

    def was_built(self, instance_id: str) -> bool:
        stored = self._stored.instances.get(instance_id)
        return stored is not None and stored.termination == Termination.FINISHED

    def _restore_frontiers(self, indices: Sequence[int]) -> None:
        for planned in map(self._plan.ids, indices):
            series = self.series[planned.family.series]
            for variant, frontier in enumerate(series.frontiers):
                if (has_finished := self._decide(planned, variant, is_given_up=False).has_finished) is not None:
                    frontier.record(series.level_of(planned.family), has_finished)

    def _look_up(self, index: int) -> bool:
        """Record the decisions about one instance and its trials, and return whether it needs a job."""
        planned = self._plan.ids(index)
        decisions, reused = self._decide_all(planned), []
        for variant, (status, _, retiring) in decisions.items():
            self.counts[status] += 1
            self.retiring_trials.update(retiring)
            if status.state is State.REUSED:
                reused.append(variant)
        needs_trials = len(reused) < len(decisions)
        stored = self._stored.instances.get(planned.instance_id)
        needs_row = stored is None or self._must_rebuild(stored, planned, is_wanted=needs_trials or not decisions)
        self.num_unmeasured += needs_row
        if stored is not None and needs_row:
            self.stale_instances.add(planned.instance_id)
        if stored is not None and self._plan.proof_settings:
            self._stored_indices[planned.instance_id] = index
        if reused and (needs_trials or needs_row):
            self._reused_variants[index] = tuple(reused)
        return needs_trials or needs_row

    def _must_rebuild(self, stored: "_StoredInstance", planned: PlannedIds, is_wanted: bool) -> bool:
        """Return whether an instance's row is to be replaced. A skipped one is, once the plan wants its board."""
        settings = self._plan.settings
        if is_wanted and stored.termination == Termination.SKIPPED:
            return True
        is_stale = not settings.reuse_stale and self._stored.change(stored, planned.fingerprint) is not None
        return is_stale or stored.higher_limits_could_help(settings.limits)

    def _count_all_except(self, indices: Sequence[int]) -> None:
        """Count the instances of which nothing is stored, a whole family at a time. `indices` is sorted."""
        for family, members in self._plan.family_ranges():
            if instances := len(members) - (bisect_left(indices, members.stop) - bisect_left(indices, members.start)):
                excluded = self._plan.excluded(family)
                skipped = sum(variant not in excluded for variant in self._variants_given_up(family))
                self.counts[_TO_BE_SKIPPED] += instances * skipped
                self.counts[_NEW_INSTANCE] += instances * (len(self._plan.variants) - len(excluded) - skipped)
                self.num_unmeasured += instances

    def _variants_given_up(self, family: Family) -> Collection[int]:
        if not self.series:
            return ()
        series = self.series[family.series]
        level = series.level_of(family)
        return {variant for variant, frontier in enumerate(series.frontiers) if level >= frontier.skipped_from}

    def _decide_all(self, planned: PlannedIds) -> dict[int, _Decision]:
        given_up = self._variants_given_up(planned.family)
        variants = (variant for variant in range(len(planned.trial_ids)) if variant not in planned.excluded)
        return {variant: self._decide(planned, variant, variant in given_up) for variant in variants}

    def _decide(self, planned: PlannedIds, variant: int, is_given_up: bool) -> _Decision:
        """Apply the table at the top of this module to one planned trial."""
        rows, own_id, fingerprint = self._stored.trials, planned.trial_ids[variant], planned.trial_fingerprints[variant]
        own = rows.get(own_id)
        if own and own.has_run and not self._other_ids and not self._stored.change(own, fingerprint):
            return _REUSED_AS_IS[own.termination == Termination.FINISHED]  # a shortcut for the usual case

        ids = [own_id, *(id_of[variant](planned.instance_id) for id_of in self._other_ids)]
        measured, skipped, stale, change = self._stored.sort_trials(ids, fingerprint)
        replaced = (*stale, *skipped)

        # A measurement is final if it was made under the plan's limits, or if those would not change it.
        limits = self._plan.settings.limits
        if final := [
            rows[one].termination for one in measured if one == own_id or not rows[one].higher_limits_could_help(limits)
        ]:
            if own_id not in measured:
                status = _OTHER_LIMITS
            elif change and not stale:  # kept only because of `reuse_stale`
                status = ReuseStatus(State.REUSED, change)
            else:
                status = _REUSED
            return _Decision(status, Termination.FINISHED in final, replaced)
        if is_given_up and skipped:
            return _Decision(_STILL_SKIPPED, retiring=tuple(stale))

        if change and stale:
            status = ReuseStatus(State.STALE, change)
        elif is_given_up:
            status = _TO_BE_SKIPPED
        elif measured:
            status = _LIMIT_RAISED
        elif skipped:
            status = _NO_LONGER_SKIPPED
        else:
            status = _NEW_TRIAL if planned.instance_id in self._stored.instances else _NEW_INSTANCE
        return _Decision(status, retiring=replaced)


# Whether higher limits would help a stored row


def _was_raised(ending: Termination | None, has_more_time: bool, has_more_memory: bool) -> bool:
    """Return whether the limit that caused an ending is higher now."""
    if ending == Termination.TIMEOUT:
        return has_more_time
    # A native solver that runs out of address space does not always say so before it dies.
    return has_more_memory and ending in (Termination.MEMORY, Termination.CRASH)


def _limits_raised_for_build(ending: Termination, then: Limits, now: Limits) -> bool:
    if ending == Termination.REFUSED:
        return now.max_cells > then.max_cells
    return _was_raised(ending, now.build_timeout_s > then.build_timeout_s, now.memory_mb > then.memory_mb)


def _limits_raised_for_solve(ending: Termination | None, then: Limits, now: Limits) -> bool:
    return _was_raised(ending, now.timeout_s > then.timeout_s, now.memory_mb > then.memory_mb)


def _limits_raised_for_check(ending: Termination | None, then: Limits, now: Limits) -> bool:
    return _was_raised(ending, reference_seconds(now) > reference_seconds(then), now.memory_mb > then.memory_mb)


class _StoredTrial(NamedTuple):
    """The columns of a trial that decide its reuse. `has_run` is false if it was skipped or had no board."""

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
    def check_methods(self) -> str | None:
        """The methods that decided how its own check ended. A proof is left out, as it has its own fingerprint."""
        methods = self.also_verified_with if self.verified_by == Basis.PROOF else self.verified_with
        return methods or (None if self.check_termination in (None, Termination.REFUSED) else _ANY_REFERENCE)

    def higher_limits_could_help(self, now: Limits) -> bool:
        then, ending = self.limits, self.termination
        if not self.has_run:
            return _limits_raised_for_build(ending, then, now)
        return (
            _limits_raised_for_solve(ending, then, now)
            or (self.verified_by != Basis.PROOF and _limits_raised_for_check(self.check_termination, then, now))
            # A free board is made within the trial, under the limit on building.
            or (self.free and ending == Termination.TIMEOUT and _limits_raised_for_build(ending, then, now))
        )


class _StoredInstance(NamedTuple):
    """The columns of an instance that decide its reuse, and those of its `InstanceSummary`."""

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
    def check_methods(self) -> str | None:
        """The methods that decided how the check of its source circuit ended."""
        return self.refuted_with if self.reference_termination in _NOT_STOPPED else _ANY_REFERENCE

    def higher_limits_could_help(self, now: Limits) -> bool:
        then, source, reference = self.limits, self.source_termination, self.reference_termination
        if _NOT_STOPPED.issuperset((self.termination, source, reference)):
            return False
        if self.termination != Termination.FINISHED:
            return _limits_raised_for_build(self.termination, then, now)
        # Build it again only if no limit is lower now. Otherwise a failed build could replace this row and its sizes.
        none_is_lower = all(getattr(now, name) >= value for name, value in vars(then).items())
        return none_is_lower and (
            _limits_raised_for_solve(source, then, now) or _limits_raised_for_check(reference, then, now)
        )


# Reading the folder


class _StoredRows:
    """A folder's rows by id. `other_limits` are those, besides the plan's, under which it may hold trials."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        self.damaged: list[Path] = []
        self.instances: dict[str, _StoredInstance] = self._read_table("instances", _StoredInstance)
        self.trials: dict[str, _StoredTrial] = self._read_table("trials", _StoredTrial)
        self._runs = {run["run_id"]: run for run in store.runs()}
        self._changes: dict[tuple[str, str, str, str | None], str | None] = {}
        # A small worker lowers the memory limit in its rows, so the limits that ids hash are in the runs' configs.
        distinct_records = {id(trial): trial for trial in self.trials.values()}.values()
        in_configs = filter(None, (_limits_of_run(run) for run in self._runs.values()))
        self.other_limits = list({*(trial.limits for trial in distinct_records), *in_configs} - {plan.settings.limits})
        self.has_had_proofs = any(run["config"].get("prove") for run in self._runs.values())

    def sort_trials(self, ids: list[str], fingerprint: str) -> tuple[list[str], list[str], list[str], str | None]:
        """Return which of these trials are stored as measured, as skipped and as stale, and the first `change`."""
        measured, skipped, stale, first_change = [], [], [], None
        for trial_id in ids:
            if row := self.trials.get(trial_id):
                change = self.change(row, fingerprint)
                first_change = first_change or change
                if change and not self._plan.settings.reuse_stale:
                    stale.append(trial_id)
                elif row.termination == Termination.SKIPPED:
                    skipped.append(trial_id)
                else:
                    measured.append(trial_id)
        return measured, skipped, stale, first_change

    def change(self, row: _StoredTrial | _StoredInstance | Proof, fingerprint: str) -> str | None:
        """Describe what the row depended on that is different now, if anything. `fingerprint` is the planned one."""
        key = row.fingerprint, fingerprint, row.run_id or "", None if isinstance(row, Proof) else row.check_methods
        if key not in self._changes:
            self._changes[key] = self._find_change(*key)
        return self._changes[key]

    def _find_change(self, stored: str, planned: str, run_id: str, methods: str | None) -> str | None:
        run, now = self._runs.get(run_id, {}), self._plan.environment
        # The libraries that confirm answers are not in the fingerprint, since most rows need none of them.
        libraries = {name: now[name] for name in split_names(methods) if name in now}
        changes = _describe_changes(run.get("environment", {}), libraries)
        if stored != planned:
            changes += _describe_changes(run.get("dependencies", {}), self._plan.dependencies[planned])
        elif not changes:
            return None
        return f"stored with {first_few(list(dict.fromkeys(changes)), '; ') or 'other code or libraries'}"

    def _read_table(self, table: TableName, record_type: Any) -> dict[str, Any]:
        """Return a record for each id. Rows that are alike share one record, which keeps a large folder cheap."""
        limits = list(vars(Limits()))
        columns = [*limits, *("wall_s" if name == "has_run" else name for name in record_type._fields[1:])]
        records: dict[str, Any] = {}
        for _, shard in self._store.readable_shards(table, [KEYS[table], *columns], self.damaged):
            values = {name: shard[name] for name in columns}
            if "wall_s" in values:
                values["has_run"] = values.pop("wall_s").is_valid()
            examples, shared = _first_alike(list(values.values())), {}
            for position in set(examples):
                row = {name: column[position].as_py() for name, column in values.items()}
                row_limits = Limits(**{name: row.pop(name) for name in limits})
                shared[position] = record_type(limits=row_limits, **row)
            records.update(zip(shard[KEYS[table]].to_pylist(), map(shared.__getitem__, examples), strict=True))
        return records


def _first_alike(columns: list[pa.ChunkedArray]) -> list[int]:
    """Return, for each row, the position of the first row that has the same values in all these columns."""
    varying = [column.to_pylist() for column in columns if len(column.unique()) > 1]  # usually only a few
    if not varying:
        return [0] * len(columns[0])
    first: dict[tuple[Any, ...], int] = {}
    return [first.setdefault(values, position) for position, values in enumerate(zip(*varying, strict=True))]


def _limits_of_run(run: Mapping[str, Any]) -> Limits | None:
    with suppress(InputError, KeyError, TypeError):
        return parse_limits(run["config"]["limits"]).of_trials
    return None


def _describe_changes(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"a different version of {name}"
        if is_source(value) or value.startswith("sha256 ")  # a digest would tell the user nothing
        else f"{name} {then[name]} instead of {value}"
        for name, value in sorted(now.items())
        if then.get(name, value) != value
    ]


def _locate_stored(plan: Plan, store: Store, stored: _StoredRows) -> Sequence[int]:
    """Return, in order, the indices of all planned instances that may have stored rows or stored trials.

    Hashing every id of a large plan is slow, and an id cannot be turned back into an index. But an instance's row also
    holds what its id was made from: its generator, parameters, layout and run seed select a few families, and its
    sample is its position in each. An index too many does no harm, since the ids still decide what is reused.
    """
    everything = range(plan.num_instances)
    if not (stored.instances or stored.trials):
        return ()
    if len(stored.instances) > _MAX_STORED_SHARE * plan.num_instances:
        return everything
    damaged: list[Path] = []
    for _, shard in store.readable_shards("trials", ["instance_id"], damaged):
        if not all(instance_id in stored.instances for instance_id in shard["instance_id"].to_pylist()):
            return everything  # a trial has lost its instance's row, and nothing else says where it belongs
    samples: dict[tuple[Any, ...], set[int]] = defaultdict(set)
    columns = ["sample", "generator", "parameters", "layout", "run_seed"]
    for _, shard in store.readable_shards("instances", columns, damaged):
        for sample, *family_key in zip(*(shard[name].to_pylist() for name in columns), strict=True):
            samples[tuple(family_key)].add(sample)
    if set(damaged).difference(stored.damaged):  # in a column that only this function reads
        return everything
    found: set[int] = set()
    for family, members in plan.family_ranges():
        for run_seed in {family.labels.run_seed, None}:  # a row without one may belong to any
            key = family.origin.generator, family.parameters, family.origin.layout, run_seed
            places = (sample - family.first_sample for sample in samples.get(key, ()))
            found.update(members[place] for place in places if 0 <= place < len(members))
    return sorted(found)


class StoredProofs:
    """The proofs in a folder and the answers that call for one, by instance id. `ProofQueue` keeps them up to date.

    `boards` has the instances that have a proof or may come to need one. Of those, the `claimed` have been called
    inconsistent, and the `consistent` have a verified answer to the contrary. A faulty proof is `dropped` with the last
    answer that called for it, since that answer may have been the fault. `planned` has the plan's index of each stored
    instance that calls for a proof, and `counts` the number of those with each status.
    """

    def __init__(
        self, plan: Plan, store: Store, rows: _StoredRows, indices: Mapping[str, int], retiring_trials: Collection[str]
    ) -> None:
        self._plan, self._store, self._rows = plan, store, rows
        self.settings = plan.proof_settings
        self.proofs: dict[str, Proof] = {}
        self.boards: dict[str, BoardSignature] = {}
        self.claimed: set[str] = set()
        self.consistent: set[str] = set()
        if self.settings or rows.has_had_proofs:
            self._read_instances()
        faulty = {instance_id for instance_id, proof in self.proofs.items() if proof.is_faulty}
        if faulty or (self.settings and self.boards):
            self._read_answers(retiring_trials)
        self.dropped = faulty - self.claimed
        for instance_id in self.dropped:
            del self.proofs[instance_id]
        # In the order in which they are stored, so that each shard is rewritten for only a short while.
        self.planned = {one: indices[one] for one in self.boards if one in indices and self.calls_for_proof(one)}
        self.counts = Counter(map(self.status, self.planned))

    def note_answer(self, trial: Any) -> None:
        """Take note of the answer of a trial to which proofs apply."""
        if trial.answer == Answer.INCONSISTENT:
            self.claimed.add(trial.instance_id)
        elif trial.verified and trial.instance_id in self.boards:
            self.consistent.add(trial.instance_id)

    def calls_for_proof(self, instance_id: str) -> bool:
        """Return whether an instance should have a proof.

        If a verified placement exists, no first proof is made, but an existing one is still redone.
        """
        is_in_doubt = instance_id not in self.consistent or instance_id in self.proofs
        return is_in_doubt and instance_id in self.claimed and instance_id in self.boards

    def status(self, instance_id: str) -> ReuseStatus:
        assert self.settings is not None
        if (proof := self.proofs.get(instance_id)) is None:
            return _NO_PROOF
        change = self._rows.change(proof, self.settings.fingerprint)
        if change and not self._plan.settings.reuse_stale:
            return ReuseStatus(State.STALE, change)
        has_more_time = self.settings.timeout_s > proof.timeout_s
        has_more_memory = self._plan.settings.limits.memory_mb > proof.memory_mb
        lacks_files = self.settings.keep and proof.verified and not self._store.proof_folder(instance_id).is_dir()
        if _was_raised(proof.termination, has_more_time, has_more_memory):
            return _LIMIT_RAISED
        if lacks_files and proof.kept is not False:
            return _NO_PROOF_FILES
        # Neither a refusal nor a failure to pack the files says which limit it met, so raising either one counts.
        if (proof.termination == Termination.REFUSED or lacks_files) and (has_more_time or has_more_memory):
            return _LIMIT_RAISED
        return ReuseStatus(State.REUSED, change) if change else _REUSED

    def is_accepted(self, instance_id: str) -> bool:
        """Return whether an instance has a proof that passed its check and is not stale."""
        proof = self.proofs.get(instance_id)
        return bool(proof and proof.verified and self.status(instance_id).state is not State.STALE)

    def _read_instances(self) -> None:
        for shard in self._read_shards(
            "instances", ["instance_id", "expected", *BoardSignature._fields, *PROOF_COLUMNS]
        ):
            chosen = shard["proof_termination"].is_valid()
            if self.settings:
                chosen = pc.or_(chosen, pc.not_equal(shard["expected"], str(Answer.CONSISTENT)).fill_null(True))
            for row in _as_objects(shard.filter(chosen)):
                self.boards[row.instance_id] = BoardSignature.of(row)
                if proof := Proof.of(row):
                    self.proofs[row.instance_id] = proof

    def _read_answers(self, retiring: Collection[str]) -> None:
        columns = ["instance_id", "answer", "termination", "free", "verified", "verified_by"]
        for shard in self._read_shards("trials", ["trial_id", *columns]):
            if retiring and len(shard):
                shard = shard.filter([trial_id not in retiring for trial_id in shard["trial_id"].to_pylist()])
            distinct = shard.group_by(columns, use_threads=False).aggregate([])
            for row in filter(proof_applies_to, _as_objects(distinct)):
                self.note_answer(row)

    def _read_shards(self, table: TableName, columns: list[str]) -> Iterator[pa.Table]:
        return (shard for path, shard in self._store.readable_shards(table, columns) if path not in self._rows.damaged)


def _as_objects(rows: pa.Table) -> Iterator[SimpleNamespace]:
    return (SimpleNamespace(**row) for row in rows.to_pylist())
