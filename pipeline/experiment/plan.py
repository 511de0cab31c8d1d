"""Settings expanded into instances and trials, lazily and in a seeded random order."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from pipeline.core.arrays import groups
from pipeline.core.errors import InputError
from pipeline.experiment.config.settings import Choice, Settings, is_excluded
from pipeline.experiment.families import Family, families_of
from pipeline.experiment.file_finder import FileFinder
from pipeline.experiment.fingerprints import Fingerprints, Origin
from pipeline.experiment.programs import files_behind
from pipeline.experiment.trial.job import AUTO, FILES, AutoOptions, Limits, Recipe, Trial
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.experiment.worker import WorkerConfig, environment
from pipeline.records.provenance import describe_layouts
from pipeline.records.rows import canonical_json, make_hasher, seed_from_digest
from pipeline.solving.backends import COMMAND, available, version_of

_MAX_INSTANCES = 10**8
_AUDITED_GRIDS = 16  # of each generator in a round


class PlannedIds(NamedTuple):
    """An instance and its trials, in the order of the variants: all that is needed to tell whether they are stored."""

    family: Family
    sample: int
    seed: int
    instance_id: str
    fingerprint: str
    trial_ids: list[str]
    trial_fingerprints: list[str]
    excluded: frozenset[int]


class Setup(NamedTuple):
    """What a trial runs. `options` is canonical JSON."""

    task: str
    backend: str
    options: str
    presolve: bool

    def axes(self) -> dict[str, Any]:
        """Its value on each axis that `exclude` can name."""
        options = AutoOptions.of(json.loads(self.options) if self.backend == AUTO else {})
        return self._asdict() | vars(options)


class Variant(NamedTuple):
    """A trial of every instance."""

    setup: Setup
    repetition: int

    @classmethod
    def of(cls, trial: Trial) -> "Variant":
        return cls(Setup(trial.task, trial.backend, trial.options, trial.presolve), trial.repetition)


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        generators = sorted({choice.name for choice in settings.generators} - {FILES})
        backends = sorted({choice.name for choice in settings.backends})
        for choice in settings.backends:
            if choice.name != AUTO and (check := available(choice.name).check):
                check(choice.options)
        self._contents = dict(self._all_variants())
        self.variants = list(self._contents)
        self._programs = {setup: files_behind(setup.backend, setup.options) for setup, _ in self.variants}
        programs = tuple(dict.fromkeys(file for files in self._programs.values() for file in files))
        self.declared = describe_layouts(settings.layouts)
        self.environment = environment(generators, backends, programs, settings.layouts)
        self.backend_versions = {name: version_of(name) for name in backends}
        if programs:
            self.backend_versions[COMMAND] = ", ".join(f"{one.name} {self.environment[one.label]}" for one in programs)
        self.terms = WorkerConfig(
            settings.limits,
            generators,
            backends,
            self.environment,
            settings.proofs,
            settings.pin_cores,
            programs,
            settings.layouts,
        )
        self.files = FileFinder()
        self.families = families_of(settings, self.files)
        self._ends = list(accumulate(family.samples for family in self.families))
        self.num_instances = self._ends[-1]
        if self.num_instances > _MAX_INSTANCES:
            raise InputError(f"the plan has {self.num_instances:,} instances, past the limit of {_MAX_INSTANCES:,}")
        self._excluded: dict[tuple[Origin, str | None], frozenset[int]] = {}
        self.num_trials = sum(one.samples * (len(self.variants) - len(self.excluded(one))) for one in self.families)
        self._trial_ids = self.trial_ids_under(settings.limits)
        fingerprints = Fingerprints()
        origins = dict.fromkeys(family.origin for family in self.families)
        self._fingerprints = {origin: self._fingerprints_of(origin, fingerprints) for origin in origins}
        self.proof_terms = settings.proofs and settings.proofs._replace(fingerprint=fingerprints.of_proof())
        self.dependencies = fingerprints.dependencies

    def order(self) -> np.ndarray[Any, Any]:
        """Shuffled, so that a partial run is a fair sample and drift in the machine favours no size.

        Under a budget it goes in rounds, each with one instance of every generator and layout, and the fixed set first.
        A round takes each generator once, with the layouts in turn, before it takes any again. So a short run soon has
        a trial of each. An audited run looks for faults, so its fresh rounds have many grids, which are far cheaper.
        """
        order = np.random.default_rng(self.settings.seeds[0]).permutation(self.num_instances)
        if self.settings.budget_s is None:
            return order
        kinds = [(not one.labels.fixed, one.origin.generator, one.origin.layout or "") for one in self.families]
        numbers = {kind: number for number, kind in enumerate(sorted(set(kinds)))}
        samples = [family.samples for family in self.families]
        is_fresh = np.repeat([one[0] for one in kinds], samples)[order]
        order[~is_fresh] = np.sort(order[~is_fresh])  # the first options tend to be the smallest, and cover soonest
        kind = np.repeat([numbers[one] for one in kinds], samples)[order]
        layouts, generators = self.settings.layouts, list(dict.fromkeys(generator for _, generator, _ in kinds))
        rounds, turns = np.empty_like(order), np.zeros_like(order)
        for number, places in groups(kind):
            fresh, generator, layout = list(numbers)[number]
            places, ranks = np.sort(places), np.arange(len(places))
            if layout:
                rounds[places] = ranks
                turns[places] = (layouts.index(layout) - generators.index(generator)) % len(layouts)
            else:
                rounds[places], turns[places] = np.divmod(ranks, _AUDITED_GRIDS if fresh and self.settings.audit else 1)
        return order[np.lexsort((turns, is_fresh, rounds))]

    def excluded(self, family: Family) -> frozenset[int]:
        """The places of the variants that are not run on a family."""
        if (key := (family.origin, family.outputs)) not in self._excluded:
            axes = {"generator": family.origin.generator, "layout": family.origin.layout, "outputs": family.outputs}
            trials = enumerate(axes | variant.setup.axes() for variant in self.variants)
            self._excluded[key] = frozenset(n for n, trial in trials if is_excluded(self.settings.exclusions, trial))
        return self._excluded[key]

    def coverage(self) -> dict[str, Counter[str]]:
        """How many trials each generator, layout, task and backend is to have."""
        counts: dict[str, Counter[str]] = {axis: Counter() for axis in ("generator", "layout", "task", "backend")}
        instances: Counter[tuple[Origin, frozenset[int]]] = Counter()
        for family in self.families:
            instances[family.origin, self.excluded(family)] += family.samples
        for ((generator, _, layout), excluded), number in instances.items():
            for task, backend, *_ in (one.setup for place, one in enumerate(self.variants) if place not in excluded):
                chosen = backend if TASKS[task].takes_backend else None
                values = {"generator": generator, "layout": layout, "task": task, "backend": chosen}
                for axis, value in values.items():
                    if value is not None:
                        counts[axis][value] += number
        return counts

    def family(self, index: int) -> Family:
        return self.families[bisect_right(self._ends, index)]

    def family_places(self) -> Iterator[tuple[Family, range]]:
        """Each family with the places of its samples."""
        for family, end in zip(self.families, self._ends, strict=True):
            yield family, range(end - family.samples, end)

    def trial_ids_under(self, limits: Limits) -> list[Callable[[str], str]]:
        """For each variant, its trial's id as a function of the instance's."""
        return [make_hasher({**content, "limits": vars(limits)}, "instance_id") for content in self._contents.values()]

    def ids(self, index: int) -> PlannedIds:
        family, sample, seed = self._locate(index)
        instance_id = family.instance_id(seed)
        fingerprint, trial_fingerprints = self._fingerprints[family.origin]
        trial_ids = [id_of(instance_id) for id_of in self._trial_ids]
        excluded = self.excluded(family)
        return PlannedIds(family, sample, seed, instance_id, fingerprint, trial_ids, trial_fingerprints, excluded)

    def item(self, index: int) -> tuple[Recipe, list[Trial]]:
        return self.item_of(self.ids(index))

    def item_of(self, planned: PlannedIds) -> tuple[Recipe, list[Trial]]:
        family = planned.family
        recipe = Recipe(
            planned.instance_id,
            family.origin.generator,
            family.parameters,
            family.origin.layout,
            planned.sample,
            planned.seed,
            planned.fingerprint,
            outputs=family.outputs,
            labels=family.labels,
        )
        variants = zip(self.variants, planned.trial_ids, planned.trial_fingerprints, strict=True)
        trials = [Trial(trial_id, *setup, repetition, own) for (setup, repetition), trial_id, own in variants]
        if planned.excluded:
            trials = [trial for place, trial in enumerate(trials) if place not in planned.excluded]
        return recipe, sorted(trials)  # by id, which shuffles the backends differently for each instance

    def _locate(self, index: int) -> tuple[Family, int, int]:
        number = bisect_right(self._ends, index)
        family = self.families[number]
        sample = index - self._ends[number] + family.samples
        return family, sample, seed_from_digest(family.seed_hash(sample)) if family.seed_hash else 0

    def _all_variants(self) -> Iterator[tuple[Variant, dict[str, Any]]]:
        """Each with what its ids hash, but for the instance and the limits."""
        settings = self.settings
        asked = [(task, backend) for task in settings.tasks for backend in self._backends_for(task)]
        for (task, (backend, options, _)), presolve, repetition in product(
            asked, settings.presolve, range(settings.repetitions)
        ):
            content = {"task": task, "backend": backend, "options": options, "presolve": presolve}
            variant = Variant(Setup(task, backend, canonical_json(options), presolve), repetition)
            yield variant, content | {"repetition": repetition}

    def _backends_for(self, task: str) -> Iterator[Choice]:
        """`auto` comes once for each combination of the axes that apply to it and to this task."""
        settings = self.settings
        for choice in settings.backends if TASKS[task].takes_backend else [Choice(AUTO, {})]:
            if choice.name != AUTO:
                yield choice
                continue
            arithmetics = settings.arithmetic if TASKS[task].takes_arithmetic else [AutoOptions.arithmetic]
            for arithmetic, thresholds in product(arithmetics, settings.thresholds):
                yield Choice(AUTO, AutoOptions(arithmetic=arithmetic, thresholds=thresholds).changed())

    def _fingerprints_of(self, origin: Origin, fingerprints: Fingerprints) -> tuple[str, list[str]]:
        """An instance's, and those of its trials."""
        kinds = [(one.task, one.backend, one.presolve, tuple(self._programs[one])) for one, _ in self.variants]
        of_kind = {}
        for task, backend, presolve, programs in set(kinds):
            digests = {file.label: self.environment[file.label] for file in programs}
            of_kind[task, backend, presolve, programs] = fingerprints.of_trial(origin, task, backend, presolve, digests)
        return fingerprints.of_instance(origin), [of_kind[kind] for kind in kinds]
