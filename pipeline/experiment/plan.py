"""Expand a run's settings into its instances and trials, with their ids, seeds and fingerprints.

A plan is the product of two lists:

- A `Family` is one generator with its options, layout, `outputs` and run seed. Each of its samples is an instance.
- A `Variant` is one task with its backend, options, presolve and repetition. It is a trial of every instance.

Instances are numbered family by family, and that number is called their *index*. Ids are hashed from an index only when
they are needed, so a plan of millions of instances is cheap to make.
"""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, Outputs
from pipeline.core.plugins import Registry, declared_options, size_options
from pipeline.experiment.config.settings import Choice, Settings, entry_function, is_excluded
from pipeline.experiment.files import FileFinder, FileOptions, Subject
from pipeline.experiment.job import AUTO, FILES, PLAY, AutoOptions, Labels, Limits, Recipe, Trial
from pipeline.experiment.sandbox import program_files
from pipeline.experiment.tasks import TASKS
from pipeline.experiment.worker import WorkerConfig, environment
from pipeline.formats import io
from pipeline.generators import GAMES, GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.records.parts import with_used
from pipeline.records.provenance import (
    Dependencies,
    core_environment,
    part_dependencies,
    parts_used_by,
    plugin_dependencies,
)
from pipeline.records.rows import canonical_json, digest, join_names, make_hasher, seed_from_digest
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import BACKENDS, COMMAND, DEFAULT_BACKEND, load_backend, version_of
from pipeline.solving.play import PLAYERS
from pipeline.solving.solve import effective_backend

_MAX_INSTANCES = 10**8
_AUDITED_GRIDS = 16  # of each generator in a round


class Origin(NamedTuple):
    """The code that makes an instance. `readers` names the modules that read it, if it comes from a file."""

    generator: str
    readers: tuple[str, ...]
    layout: str | None


class Family(NamedTuple):
    """Instances that differ only in their sample number.

    `seed_hash` maps a sample to the hash behind its seed, and is None if nothing is random. `instance_id` maps a seed
    to an id. Families with the same `series` differ only in their size, `labels.size_value`, and in the run's seed.
    The `samples` are numbered from `first_sample`, which is 0 unless the plan is for a later or a chosen part of them.
    """

    origin: Origin
    parameters: str
    outputs: Outputs | None
    labels: Labels
    series: Hashable
    samples: int
    seed_hash: Callable[[int], str] | None
    instance_id: Callable[[int], str]
    first_sample: int = 0

    def seed_of(self, sample: int) -> int:
        return seed_from_digest(self.seed_hash(sample)) if self.seed_hash else 0


class PlannedIds(NamedTuple):
    """The ids and fingerprints of an instance and, by variant, of its trials. `excluded` variants are not run."""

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
        """Return its value on each axis that `exclude` can name."""
        options = AutoOptions.of(json.loads(self.options) if self.backend == AUTO else {})
        return self._asdict() | vars(options)


class Variant(NamedTuple):
    """A trial that every instance gets. Other modules refer to one by its position in `Plan.variants`."""

    setup: Setup
    repetition: int

    @classmethod
    def of(cls, trial: Trial) -> "Variant":
        return cls(Setup(trial.task, trial.backend, trial.options, trial.presolve), trial.repetition)


class Plan:
    """Everything that a run is to measure. Making one validates the backends and reads the user's files.

    `reproduces` identifies the stored study that the run repeats, if any, for the run's record.
    """

    def __init__(self, settings: Settings, files: FileFinder | None = None, reproduces: object = None) -> None:
        self.settings, self.reproduces = settings, reproduces
        generators = sorted({choice.name for choice in settings.generators} - {FILES})
        backends = sorted({choice.name for choice in settings.backends})
        for choice in settings.backends:
            if choice.name != AUTO and (check := load_backend(choice.name).check):
                check(choice.options)

        self._hashed_contents = dict(self._expand_variants())
        self.variants = list(self._hashed_contents)

        self._programs = {setup: program_files(setup.backend, setup.options) for setup, _ in self.variants}
        programs = tuple(dict.fromkeys(file for files in self._programs.values() for file in files))
        players = settings.players if PLAY in settings.tasks else []
        self.environment = environment(generators, backends, programs, settings.layouts, players)
        self.backend_versions = {name: version_of(name) for name in backends}
        if programs:
            self.backend_versions[COMMAND] = ", ".join(f"{one.name} {self.environment[one.label]}" for one in programs)
        self.worker_config = WorkerConfig(
            settings.limits,
            generators,
            backends,
            self.environment,
            settings.proofs,
            settings.pin_cores,
            programs,
            settings.layouts,
            players,
        )

        self.files = files or FileFinder()
        self._excluded: dict[tuple[Origin, str | None], frozenset[int]] = {}
        self._set_families(_expand_families(settings, self.files))
        self._trial_ids = self.trial_ids_under(settings.limits)

        fingerprints = _Fingerprints()
        origins = dict.fromkeys(family.origin for family in self.families)
        self._fingerprints = {origin: self._fingerprints_of(origin, fingerprints) for origin in origins}
        self.proof_settings = settings.proofs and settings.proofs._replace(fingerprint=fingerprints.of_proof())
        self.dependencies = fingerprints.dependencies

    def _set_families(self, families: list[Family]) -> None:
        self.families, self._ends = families, list(accumulate(family.samples for family in families))
        self.num_instances = self._ends[-1] if families else 0
        if self.num_instances > _MAX_INSTANCES:
            raise InputError(f"the plan has {self.num_instances:,} instances, past the limit of {_MAX_INSTANCES:,}")
        self.num_trials = sum(one.samples * (len(self.variants) - len(self.excluded(one))) for one in families)

    def with_families(self, families: list[Family]) -> "Plan":
        """Return a plan for other samples of some of this plan's families."""
        plan = copy(self)
        plan._set_families(families)
        return plan

    def order(self) -> Ints:
        """Return the indices in a seeded random order, so a partial run is a fair sample and drift favours no size."""
        order = np.random.default_rng(self.settings.seeds[0]).permutation(self.num_instances)
        return order if self.settings.budget_s is None else self._sort_into_rounds(order)

    def _sort_into_rounds(self, order: Ints) -> Ints:
        """Reorder the instances so that a run with a budget soon has a trial of every generator and layout.

        Instances are grouped by generator, by layout, and by whether they are fresh or in the fixed set. Round k has
        the k-th instance of each group, those of the fixed set first. Within a round, each generator has one *turn*
        before any has its second, and each generator starts from another layout:

            turn 0               turn 1
            kcnf with paper      kcnf with compact
            tree with compact    tree with paper

        Inference boards come from another reduction, so they form groups of their own, whose turn is before turn 0.
        An audited run looks for faults, so each of its rounds has many fresh grids, which are far cheaper.
        """
        keys = [
            (not one.labels.fixed, one.origin.generator, one.origin.layout, one.outputs == Outputs.INFERENCE)
            for one in self.families
        ]
        groups = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        samples = [family.samples for family in self.families]
        is_fresh = np.repeat([not family.labels.fixed for family in self.families], samples)[order]
        order[~is_fresh] = np.sort(order[~is_fresh])  # a generator's first options tend to be its cheapest
        group_at = np.repeat([groups[key] for key in keys], samples)[order]
        layouts, generators = self.settings.layouts, list(dict.fromkeys(generator for _, generator, *_ in keys))
        rounds, turns = np.empty_like(order), np.empty_like(order)
        for (fresh, generator, layout, inference), number in groups.items():
            members = np.flatnonzero(group_at == number)
            ranks = np.arange(len(members))
            if layout is not None:
                turn = (layouts.index(layout) - generators.index(generator)) % len(layouts)
                rounds[members], turns[members] = ranks, -1 if inference else turn
            else:
                per_round = _AUDITED_GRIDS if fresh and self.settings.audit else 1
                rounds[members], turns[members] = np.divmod(ranks, per_round)
        return order[np.lexsort((turns, is_fresh, rounds))]  # the last key is compared first

    def excluded(self, family: Family) -> frozenset[int]:
        """Return the variants that the config's `exclude` leaves out for a family, or whose task does not suit it."""
        if (key := (family.origin, family.outputs)) not in self._excluded:
            axes = {"generator": family.origin.generator, "layout": family.origin.layout, "outputs": family.outputs}
            self._excluded[key] = frozenset(
                number
                for number, (setup, _) in enumerate(self.variants)
                if (setup.task == PLAY) != (family.origin.generator == GAMES)
                or is_excluded(self.settings.exclusions, axes | setup.axes())
            )
        return self._excluded[key]

    def coverage(self) -> dict[str, Counter[str]]:
        """Count the planned trials of each generator, layout, task and backend."""
        counts: dict[str, Counter[str]] = {axis: Counter() for axis in ("generator", "layout", "task", "backend")}
        instances: Counter[tuple[Origin, frozenset[int]]] = Counter()
        for family in self.families:
            instances[family.origin, self.excluded(family)] += family.samples
        for ((generator, _, layout), excluded), number in instances.items():
            for task, backend, *_ in (one.setup for n, one in enumerate(self.variants) if n not in excluded):
                chosen = backend if TASKS[task].takes_backend else None
                values = {"generator": generator, "layout": layout, "task": task, "backend": chosen}
                for axis, value in values.items():
                    if value is not None:
                        counts[axis][value] += number
        return counts

    def family(self, index: int) -> Family:
        return self.families[bisect_right(self._ends, index)]

    def family_ranges(self) -> Iterator[tuple[Family, range]]:
        """Yield each family with the indices of its samples."""
        for family, end in zip(self.families, self._ends, strict=True):
            yield family, range(end - family.samples, end)

    def trial_ids_under(self, limits: Limits) -> list[Callable[[str], str]]:
        """Return, for each variant, a function from an instance's id to that of its trial under these limits."""
        return [
            make_hasher({**content, "limits": vars(limits)}, "instance_id")
            for content in self._hashed_contents.values()
        ]

    def instance_id(self, index: int) -> str:
        family, _, seed = self._locate(index)
        return family.instance_id(seed)

    def ids(self, index: int) -> PlannedIds:
        family, sample, seed = self._locate(index)
        instance_id = family.instance_id(seed)
        fingerprint, trial_fingerprints = self._fingerprints[family.origin]
        trial_ids = [id_of(instance_id) for id_of in self._trial_ids]
        excluded = self.excluded(family)
        return PlannedIds(family, sample, seed, instance_id, fingerprint, trial_ids, trial_fingerprints, excluded)

    def item(self, index: int, omitted: Collection[int] = ()) -> tuple[Recipe, list[Trial]]:
        """Return an instance's recipe and its trials, without those of the `omitted` variants."""
        planned = self.ids(index)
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
        trials = [
            Trial(planned.trial_ids[number], *setup, repetition, planned.trial_fingerprints[number])
            for number, (setup, repetition) in enumerate(self.variants)
            if number not in planned.excluded and number not in omitted
        ]
        return recipe, sorted(trials)  # by id, which shuffles the backends differently for each instance

    def _locate(self, index: int) -> tuple[Family, int, int]:
        """Return an instance's family, sample and seed."""
        number = bisect_right(self._ends, index)
        family = self.families[number]
        sample = family.first_sample + index - self._ends[number] + family.samples
        return family, sample, family.seed_of(sample)

    def _expand_variants(self) -> Iterator[tuple[Variant, dict[str, Any]]]:
        """Yield each variant with what its trials' ids hash, apart from the instance and the limits."""
        settings = self.settings
        asked = [(task, backend) for task in settings.tasks for backend in self._backends_for(task)]
        for (task, (backend, options, _)), use_presolve, repetition in product(
            asked, settings.presolve, range(settings.repetitions)
        ):
            presolve = use_presolve or task == PLAY  # players have no such setting, so they get its default
            content = {"task": task, "backend": backend, "options": options, "presolve": presolve}
            variant = Variant(Setup(task, backend, canonical_json(options), presolve), repetition)
            yield variant, content | {"repetition": repetition}

    def _backends_for(self, task: str) -> Iterator[Choice]:
        """Yield a task's backends. `auto` comes once for each combination of the options that apply to the task."""
        settings = self.settings
        for choice in settings.backends if TASKS[task].takes_backend else [Choice(AUTO, {})]:
            if choice.name != AUTO:
                yield choice
                continue
            arithmetics = settings.arithmetic if TASKS[task].takes_arithmetic else [AutoOptions.arithmetic]
            players: Sequence[str | None] = settings.players if task == PLAY else [None]
            for arithmetic, thresholds, player in product(arithmetics, settings.thresholds, players):
                yield Choice(AUTO, AutoOptions(arithmetic=arithmetic, thresholds=thresholds, player=player).changed())

    def _fingerprints_of(self, origin: Origin, fingerprints: "_Fingerprints") -> tuple[str, list[str]]:
        """Return the fingerprint of an instance with this origin, and those of its trials by variant."""
        of_kind, of_setup = {}, {}
        for setup, files in self._programs.items():
            # A backend's options do not change the code that runs, so a sweep over them needs only one fingerprint.
            kind = setup if setup.task == PLAY else setup._replace(options=""), tuple(files)
            if kind not in of_kind:
                digests = {file.label: self.environment[file.label] for file in files}
                of_kind[kind] = fingerprints.of_trial(origin, setup, digests)
            of_setup[setup] = of_kind[kind]
        return fingerprints.of_instance(origin), [of_setup[setup] for setup, _ in self.variants]


# Families


def _expand_families(settings: Settings, files: FileFinder) -> list[Family]:
    """Return the config's families without duplicates, followed by those of the fixed set."""
    found: dict[Hashable, Family] = {}
    for choice in settings.generators:
        for subject in _subjects(choice, files):
            for (layout, outputs), run_seed in product(_reductions(settings, subject.is_circuit), settings.seeds):
                family = _make_family(choice, subject, layout, outputs, run_seed, settings.samples)
                found[choice.name, family.parameters, layout, outputs, family.labels.run_seed] = family
    return [*found.values(), *_fixed_families(settings)]


def _fixed_families(settings: Settings) -> Iterator[Family]:
    """Yield the fixed set, whose options are spread evenly from each generator's first combination to its last."""
    for generator in dict.fromkeys(choice.name for choice in settings.generators if choice.name != FILES):
        choices = [choice for choice in settings.generators if choice.name == generator]
        is_circuit = _makes_circuits(generator)
        picks = np.linspace(0, len(choices) - 1, settings.fixed_samples).round().astype(int)
        for pick, samples in Counter(picks.tolist()).items():
            subject = Subject(choices[pick].options, is_circuit)
            for layout, outputs in _reductions(settings, is_circuit):
                family = _make_family(choices[pick], subject, layout, outputs, None, samples)
                labels = family.labels._replace(name=f"{family.labels.name} (fixed)", fixed=True)
                own_series = family.series, family.parameters  # so that it is never skipped
                yield family._replace(labels=labels, series=own_series)


def _reductions(settings: Settings, is_circuit: bool) -> list[tuple[str | None, Outputs | None]]:
    """Return each pair of a layout and `outputs`. A board has neither."""
    pairs = product(settings.layouts, settings.outputs)
    left_out = [(layout, Outputs.INFERENCE) for layout in settings.layouts_without_inference]
    return [pair for pair in pairs if pair not in left_out] if is_circuit else [(None, None)]


def _subjects(choice: Choice, files: FileFinder) -> list[Subject]:
    if choice.name != FILES:
        return [Subject(choice.options, _makes_circuits(choice.name))]
    return files.find(FileOptions(**choice.options))


def _makes_circuits(generator: str) -> bool:
    if generator == GAMES:
        return False
    made = get_args(get_type_hints(GENERATORS.load(generator)).get("return"))
    if len(made) != 1 or not isinstance(made[0], type) or not issubclass(made[0], Circuit | Board):
        raise InputError(f"generator {generator!r} must be annotated as returning Instance[Circuit] or Instance[Board]")
    return made[0] is Circuit


def _make_family(
    choice: Choice, subject: Subject, layout: str | None, outputs: Outputs | None, run_seed: int | None, samples: int
) -> Family:
    generator, options = choice.name, subject.options
    if generator == FILES and outputs == Outputs.PLANTED:
        options = {name: value for name, value in options.items() if name != "required"}
    is_random = generator != FILES or outputs == Outputs.PLANTED
    sizes = size_options(entry_function(GENERATORS, generator), options)
    growing = {*sizes, *(option for group in choice.zipped if set(group) & set(sizes) for option in group)}
    size = float(prod(options[name] for name in sizes)) if sizes else None

    # The seed leaves out `layout` and `outputs`, so that those are compared on the same circuits. The id leaves out
    # `outputs` at its default, as it does for every axis that was added after the first release.
    content = {"generator": generator, "parameters": options}
    asked = {"layout": layout} | ({} if outputs in (None, Outputs.ASSERTED) else {"outputs": outputs})
    return Family(
        origin=Origin(generator, subject.readers, layout),
        parameters=canonical_json(options),
        outputs=outputs,
        labels=Labels(instance_name(generator, options), run_seed if is_random else None, join_names(growing), size),
        series=(generator, canonical_json({k: v for k, v in options.items() if k not in growing}), layout, outputs),
        samples=samples if is_random else 1,
        seed_hash=make_hasher({**content, "run_seed": run_seed}, "sample") if is_random else None,
        instance_id=make_hasher(content | asked, "seed"),
    )


def instance_name(generator: str, options: Mapping[str, Any]) -> str:
    """Return a readable name, with the size and every other option that is not at its default.

    >>> instance_name("kcnf", {"variables": 20, "k": 3, "ratio": 5.0})
    'kcnf ratio=5.0 variables=20'
    >>> instance_name("files", {"file": "s27.bench.gz", "frames": 4})
    's27 frames=4'
    """
    if generator == FILES:
        head, shown = io.file_stem(options["file"]), {"top", "frames", "game", "click", "mines", "required"}
    else:
        function = GENERATORS.load(generator)
        changed = {
            name for name, (_, default) in declared_options(function).items() if options.get(name, default) != default
        }
        head, shown = generator, changed | set(size_options(function, options))
    return " ".join([head, *(word for name in sorted(shown & options.keys()) for word in _words(name, options[name]))])


def _words(name: str, value: Any) -> Iterator[str]:
    pairs = sorted(value.items()) if isinstance(value, Mapping) else [(name, value)]
    return (f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in pairs)


# Fingerprints


class _Fingerprints:
    """Works out which parts of the code (see `records.parts`) each kind of row uses, and digests them.

    `dependencies` maps each fingerprint that has been returned to the modules and libraries behind it.
    """

    def __init__(self) -> None:
        self.dependencies: dict[str, Dependencies] = {}
        # Cached for one plan only, because a plugin may be edited between two runs of one process.
        self._of_part, self._of_plugin = cache(part_dependencies), cache(plugin_dependencies)

    def of_instance(self, origin: Origin) -> str:
        baseline = self._of_backend(DEFAULT_BACKEND) if origin.layout else {}
        return self._digest(self._of_origin(origin) | baseline)

    def of_trial(self, origin: Origin, setup: Setup, programs: Dependencies) -> str:
        """`programs` has the digests of the outside files that the backend runs."""
        task, backend, options, presolve = setup
        found = self._of_origin(origin) | self._of_parts([task]) | programs
        if task == PLAY:
            return self._digest(found | self._of_entry(PLAYERS, json.loads(options)["player"]))
        if TASKS[task].takes_backend:
            found |= self._of_backend(effective_backend(backend, None, presolve))
        if presolve:
            found |= self._of_parts(["presolve"])
        if origin.layout and TASKS[task].frees_output:  # the output cell is checked by counting the circuit's solutions
            found |= self._of_parts(["ganak"])
        return self._digest(found)

    def of_proof(self) -> str:
        """Return the fingerprint of every proof. It needs no origin, because the board's digest identifies that."""
        return self._digest(self._of_parts(["proofs"]))

    def _of_origin(self, origin: Origin) -> Dependencies:
        if origin.generator == FILES:
            found = self._of_parts(parts_used_by(origin.readers))
        else:
            found = self._of_entry(GENERATORS, origin.generator)
        if origin.layout is not None:
            found |= self._of_parts(["reduction"]) | self._of_entry(LAYOUTS, origin.layout)
        return found

    def _of_backend(self, name: str) -> Dependencies:
        if name == AUTO:
            return self._of_parts(["auto"])
        declared = {f"backend {name}": version_of(name)} if name not in BACKENDS.ours else {}
        return self._of_entry(BACKENDS, name) | declared

    def _of_entry(self, registry: Registry, name: str) -> Dependencies:
        if name in registry.ours:
            return self._of_parts(parts_used_by([registry.module_of(name)]))
        theirs, parts = self._of_plugin(registry, name)
        return theirs | self._of_parts(parts)

    def _of_parts(self, parts: Iterable[str]) -> Dependencies:
        return {name: value for part in sorted(with_used(parts)) for name, value in self._of_part(part).items()}

    def _digest(self, found: Dependencies) -> str:
        found = {"python": core_environment()["python"]} | found
        fingerprint = digest(canonical_json(found))
        self.dependencies[fingerprint] = found
        return fingerprint


# Series of growing instances, and the rule behind `stop_after`


class Frontier:
    """How far one setup gets in one series. A *level* is the position of a size in that series.

    A level has passed once any of its trials has finished, and has failed once all of them have ended in another way.
    The setup gives up after `patience` failed levels in a row. With `stop_after=2`:

        level      0        1        2        3        4        5
        so far     passed   failed   passed   failed   open     -        0 to 4 are needed; 5 depends on 4
        later      passed   failed   passed   failed   failed   -        5 and all above it are skipped

    The levels below `needed_below` are certain to be run, and those from `skipped_from` on are certain not to be.

    Invariant: what is skipped follows from the outcomes alone, and not from their order. So a run that was interrupted,
    or has more workers, gives up at the same size.
    """

    def __init__(self, trials_per_level: Sequence[int], patience: int) -> None:
        self._trials_left, self._passed = list(trials_per_level), [False] * len(trials_per_level)
        self._patience = patience
        self._update()

    def record(self, level: int, has_finished: bool) -> bool:
        """Take note that a trial has ended, and return whether that moves `needed_below` or `skipped_from`."""
        before = self.needed_below, self.skipped_from
        is_first_to_finish = has_finished and not self._passed[level]
        self._passed[level] |= has_finished
        self._trials_left[level] -= 1
        if is_first_to_finish or not self._trials_left[level]:
            self._update()
        return (self.needed_below, self.skipped_from) != before

    def _update(self) -> None:
        may_fail = [not passed for passed in self._passed]
        has_failed = [not (passed or left) for passed, left in zip(self._passed, self._trials_left, strict=True)]
        self.needed_below, self.skipped_from = self._end_of_streak(may_fail), self._end_of_streak(has_failed)

    def _end_of_streak(self, failures: list[bool]) -> int:
        """Return the level after the first `patience` failures in a row, or else the number of levels."""
        streak = 0
        for level, is_failure in enumerate(failures):
            streak = streak + 1 if is_failure else 0
            if streak == self._patience:
                return level + 1
        return len(failures)


class SizeSeries:
    """Families that differ only in size and seed. `frontiers` has one entry for each variant; repetitions share one."""

    def __init__(self, instances_of_size: Counter[float], plan: Plan, patience: int) -> None:
        self.sizes = sorted(instances_of_size)
        self._levels = {size: level for level, size in enumerate(self.sizes)}
        trials = [instances_of_size[size] * plan.settings.repetitions for size in self.sizes]
        of_setup = {setup: Frontier(trials, patience) for setup, repetition in plan.variants if not repetition}
        self.frontiers = [of_setup[variant.setup] for variant in plan.variants]

    def level_of(self, family: Family) -> int:
        return self._levels[family.labels.size_value or 0]


def series_of(plan: Plan, patience: int) -> dict[Hashable, SizeSeries]:
    """Group the families by `Family.series`. One without a size is a series of one level, and is never skipped."""
    sizes: dict[Hashable, Counter[float]] = defaultdict(Counter)
    for family in plan.families:
        sizes[family.series][family.labels.size_value or 0] += family.samples
    return {key: SizeSeries(counts, plan, patience) for key, counts in sizes.items()}
