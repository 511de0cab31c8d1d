"""What a plan still needs, given what its folder already holds.

Ids are hashes of what is run, so a planned row is looked up by its id. A trial's id includes its limits, so it is also
looked up under any other limits that the folder has seen. It is then in one of three states:

    stored rows                                         state     the run
    none                                                new       makes it
    only ones that hit a limit which is now higher      new       makes it, and leaves the others beside it
    one that higher limits would not change             reused    leaves it
    from other code or libraries                        stale     makes it again, unless `reuse_stale`

A `skipped` row is no measurement. It is reused for as long as the other rows still say to give up, and is replaced
when they do not. An instance's id has no limits in it, so its row is replaced when higher ones would help.

Say a folder holds instance A with its `cadical` trial, and the plan adds `glucose` and a second sample B. Then the jobs
are "A is known; run glucose" and "build B; run both".

Hashing every id of a large plan is slow. So only the places at which `whereabouts` says that rows may be are surveyed,
and the trials of all others are counted family by family.

Invariant: the jobs ask for exactly the planned rows that are not reused, each once. Nothing here writes.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.outcomes import Termination
from pipeline.experiment.files import UserFile
from pipeline.experiment.job import FILES, Job, Recipe
from pipeline.experiment.ladders import SizeSeries, series_of
from pipeline.experiment.plan import Family, Plan, PlannedIds
from pipeline.experiment.proofs import ProofQueue, StoredProofs
from pipeline.experiment.stored import RAISED, REUSED, ReuseStatus, State, StoredRows
from pipeline.records.folder import DamagedShard, Store, TableName, VanishedShard

# Where in a plan a folder's rows can be, found without hashing the plan's ids.
#
# An id cannot be turned back into a place. But an instance's row also holds what its id was made from: the generator,
# parameters, layout and run's seed name a few families, and the sample is its place in each. Trials are where their
# instance is.
#
# Invariant: no place with a stored row is left out. A place too many does no harm, since ids still decide what is reused.


_MAX_STORED_SHARE = 0.5  # of the plan's instances; with more rows than that, looking them up saves too little


class _Kin(NamedTuple):
    """Columns that the instances of a family share. A null `run_seed` is any: rows of early releases have none."""

    generator: str
    parameters: str
    layout: str | None
    run_seed: int | None


def places_to_survey(plan: Plan, store: Store, stored: StoredRows) -> Sequence[int]:
    """In order. Nothing is stored of the instances at any other place, or of their trials."""
    everywhere = range(plan.num_instances)
    if not (stored.instances or stored.trials):
        return ()
    if len(stored.instances) > _MAX_STORED_SHARE * plan.num_instances:
        return everywhere
    try:
        if any(instance_id not in stored.instances for (instance_id,) in _rows(store, stored, "trials", "instance_id")):
            return everywhere  # a trial has lost its instance's row, and nothing else says where it is
        samples: dict[_Kin, set[int]] = defaultdict(set)
        for sample, *kin in _rows(store, stored, "instances", "sample", *_Kin._fields):
            samples[_Kin(*kin)].add(sample)
    except (DamagedShard, VanishedShard):  # in a column that the index does not read; merged during a dry run
        return everywhere
    return sorted(_places_of(samples, plan))


def _rows(store: Store, stored: StoredRows, table: TableName, *columns: str) -> Iterator[tuple[Any, ...]]:
    for path in store.shards(table):
        if path not in stored.damaged:
            shard = store.read_shard(path, table, columns)
            yield from zip(*(shard[name].to_pylist() for name in columns), strict=True)


def _places_of(samples: dict[_Kin, set[int]], plan: Plan) -> set[int]:
    found: set[int] = set()
    for family, places in plan.family_places():
        for run_seed in {family.labels.run_seed, None}:
            kin = _Kin(family.origin.generator, family.parameters, family.origin.layout, run_seed)
            found.update(places[sample] for sample in samples.get(kin, ()) if 0 <= sample < len(places))
    return found


_NEW_INSTANCE = ReuseStatus(State.NEW, "the instance is new")
_NEW_TRIAL = ReuseStatus(State.NEW, "the instance is stored, but not with this task, backend and repetition")
_HOPEFUL = ReuseStatus(State.NEW, "it was skipped, and its size is no longer given up")
_HOPELESS = ReuseStatus(State.NEW, "to be skipped, since nothing finished at the sizes below it")
_KNOWN = ReuseStatus(State.REUSED, "stored under other limits, and these would tell no more")
_STILL_SKIPPED = ReuseStatus(State.REUSED, "skipped, since nothing finished at the sizes below it")


class _Finding(NamedTuple):
    """What the folder says of one planned trial.

    `has_finished` is None unless a measurement is reused. `retiring` are the rows that are to leave the table.
    """

    standing: ReuseStatus
    has_finished: bool | None = None
    retiring: tuple[str, ...] = ()


class _Holdings(NamedTuple):
    """The ids of one planned trial's rows, under any limits, by what they are good for.

    `measured` and `skipped` are not stale, or are reused all the same. `change` is the first that any row has met.
    """

    measured: list[str]
    skipped: list[str]
    stale: list[str]
    change: str | None


_PLAINLY_REUSED = {has_finished: _Finding(REUSED, has_finished) for has_finished in (False, True)}


class PendingWork:
    """`counts` has the number of trials of each standing.

    `num_trials` are left to do, on the instances at `places` in the plan, of which `num_unmeasured` need a row of their
    own. With `stop_after`, `series` has ladders that know of all the reused trials. `proofs` has those to be made.
    """

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        self._stored = stored = StoredRows(plan, store)
        self._other_ids = [plan.trial_ids_under(limits) for limits in stored.other_limits]
        self.damaged = stored.damaged
        self.stale_instances: set[str] = set()
        self.retiring_trials: set[str] = set()
        self.counts: Counter[ReuseStatus] = Counter()
        self.num_unmeasured = 0
        self.series: dict[Hashable, SizeSeries] = {}
        self._stored_places: dict[str, int] = {}  # by instance id, if there are to be proofs
        surveyed = places_to_survey(plan, store, stored)
        if plan.settings.stop_after and plan.num_trials:
            self.series = self._climbed_so_far(plan.settings.stop_after, surveyed)
        # Noted now, since the ladders move on during the run, and a trial's standing must not.
        self._given_up = {key: [ladder.given_up for ladder in one.ladders] for key, one in self.series.items()}
        self._is_surveyed, has_work = np.zeros(plan.num_instances, bool), np.ones(plan.num_instances, bool)
        at = np.fromiter(surveyed, np.intp, len(surveyed))
        self._is_surveyed[at], has_work[at] = True, [self._survey(place) for place in surveyed]
        self._count_all_but(surveyed)
        order = plan.order()
        self.places = order if has_work.all() else order[has_work[order]]
        self.num_instances = len(self.places)
        self.num_trials = sum(number for standing, number in self.counts.items() if standing.state != State.REUSED)
        stored_proofs = StoredProofs(plan, store, stored, self.retiring_trials)
        self.proofs = ProofQueue(stored_proofs, self._stored_places, self.stale_instances, self._recipe_at)

    def explained(self) -> Iterator[tuple[str, ReuseStatus]]:
        """Every trial of the plan, by id."""
        for place in range(self._plan.num_instances):
            yield from ((trial_id, one.standing) for trial_id, one in self._findings(self._plan.ids(place)).items())

    def job(self, place: int) -> Job:
        planned = self._plan.ids(place)
        recipe, trials = self._plan.item_of(planned)
        recipe = self._with_content(recipe)
        if not self._is_surveyed[place]:
            return Job(recipe, trials)
        findings = self._findings(planned)
        needed = [trial for trial in trials if findings[trial.trial_id].standing.state is not State.REUSED]
        stored = self._stored.instances.get(recipe.instance_id)
        is_known = stored is not None and recipe.instance_id not in self.stale_instances
        return Job(recipe, needed, stored.known if stored and is_known else None)

    def was_built(self, instance_id: str) -> bool:
        stored = self._stored.instances.get(instance_id)
        return stored is not None and stored.termination == Termination.FINISHED

    def _recipe_at(self, place: int) -> Recipe:
        return self._with_content(self._plan.item(place)[0])

    def _with_content(self, recipe: Recipe) -> Recipe:
        if recipe.generator != FILES:
            return recipe
        return recipe._replace(content=self._store.input_path(UserFile.stored(recipe.parameters).sha256).read_bytes())

    def _climbed_so_far(self, patience: int, surveyed: Sequence[int]) -> dict[Hashable, SizeSeries]:
        all_series = series_of(self._plan, patience)
        for place in surveyed:
            planned = self._plan.ids(place)
            series = all_series[planned.family.series]
            for variant, ladder in enumerate(series.ladders):
                if (has_finished := self._finding(planned, variant, is_given_up=False).has_finished) is not None:
                    ladder.record(series.rung_of(planned.family), has_finished)
        return all_series

    def _survey(self, place: int) -> bool:
        """Count one instance's trials, and say whether anything is left to do for it."""
        planned = self._plan.ids(place)
        findings = self._findings(planned)
        has_work = False
        for standing, _, retiring in findings.values():
            self.counts[standing] += 1
            self.retiring_trials.update(retiring)
            has_work = has_work or standing.state is not State.REUSED
        if (stored := self._stored.instances.get(planned.instance_id)) is not None:
            if self._plan.proof_terms:
                self._stored_places[planned.instance_id] = place
            is_wanted_now = stored.termination == Termination.SKIPPED and (has_work or not findings)
            is_stale = self._stored.change(stored, planned.fingerprint) and not self._plan.settings.reuse_stale
            if not (is_wanted_now or is_stale or stored.may_get_further(self._plan.settings.limits)):
                return has_work
            self.stale_instances.add(planned.instance_id)
        self.num_unmeasured += 1
        return True

    def _count_all_but(self, surveyed: Sequence[int]) -> None:
        """The instances at the other places, of which nothing is stored."""
        for family, places in self._plan.family_places():
            if instances := len(places) - (bisect_left(surveyed, places.stop) - bisect_left(surveyed, places.start)):
                excluded = self._plan.excluded(family)
                hopeless = sum(variant not in excluded for variant in self._variants_given_up(family))
                self.counts[_HOPELESS] += instances * hopeless
                self.counts[_NEW_INSTANCE] += instances * (len(self._plan.variants) - len(excluded) - hopeless)
                self.num_unmeasured += instances

    def _variants_given_up(self, family: Family) -> Collection[int]:
        if not self.series:
            return ()
        rung = self.series[family.series].rung_of(family)
        return {variant for variant, first in enumerate(self._given_up[family.series]) if rung >= first}

    def _findings(self, planned: PlannedIds) -> dict[str, _Finding]:
        """By trial id."""
        given_up = self._variants_given_up(planned.family)
        return {
            trial_id: self._finding(planned, variant, variant in given_up)
            for variant, trial_id in enumerate(planned.trial_ids)
            if variant not in planned.excluded
        }

    def _finding(self, planned: PlannedIds, variant: int, is_given_up: bool) -> _Finding:
        own_id, fingerprint = planned.trial_ids[variant], planned.trial_fingerprints[variant]
        own = self._stored.trials.get(own_id)
        if own and own.has_run and not self._other_ids and not self._stored.change(own, fingerprint):
            return _PLAINLY_REUSED[own.termination == Termination.FINISHED]  # as nearly all are when a run resumes
        held = self._holdings([own_id, *(ids[variant](planned.instance_id) for ids in self._other_ids)], fingerprint)
        if reused := self._reuse_of(held, own_id):
            return reused
        if is_given_up and held.skipped:
            return _Finding(_STILL_SKIPPED, retiring=tuple(held.stale))
        standing = self._why_wanted(held, planned.instance_id, is_given_up)
        return _Finding(standing, retiring=(*held.stale, *held.skipped))

    def _holdings(self, trial_ids: list[str], fingerprint: str) -> _Holdings:
        measured, skipped, stale, first_change = [], [], [], None
        for trial_id in trial_ids:
            if row := self._stored.trials.get(trial_id):
                change = self._stored.change(row, fingerprint)
                first_change = first_change or change
                if change and not self._plan.settings.reuse_stale:
                    stale.append(trial_id)
                elif row.termination == Termination.SKIPPED:
                    skipped.append(trial_id)
                else:
                    measured.append(trial_id)
        return _Holdings(measured, skipped, stale, first_change)

    def _reuse_of(self, held: _Holdings, own_id: str) -> _Finding | None:
        """None unless some measurement is final: made under the plan's limits, or one that they would not change."""
        rows, limits = self._stored.trials, self._plan.settings.limits
        final = [rows[one] for one in held.measured if one == own_id or not rows[one].may_get_further(limits)]
        if not final:
            return None
        if own_id not in held.measured:
            standing = _KNOWN
        elif held.change and not held.stale:  # by `reuse_stale`
            standing = ReuseStatus(State.REUSED, held.change)
        else:
            standing = REUSED
        has_finished = any(row.termination == Termination.FINISHED for row in final)
        return _Finding(standing, has_finished, retiring=(*held.stale, *held.skipped))

    def _why_wanted(self, held: _Holdings, instance_id: str, is_given_up: bool) -> ReuseStatus:
        if held.change and held.stale:
            return ReuseStatus(State.STALE, held.change)
        if is_given_up:
            return _HOPELESS
        if held.measured:
            return RAISED
        if held.skipped:
            return _HOPEFUL
        return _NEW_TRIAL if instance_id in self._stored.instances else _NEW_INSTANCE
