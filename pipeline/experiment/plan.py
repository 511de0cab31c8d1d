"""Settings expanded into instances and trials, lazily and in a seeded random order."""

import json
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from pipeline.core.arrays import groups
from pipeline.core.errors import InputError
from pipeline.core.outcomes import Outputs
from pipeline.core.plugins import Registry, declared_options, size_options
from pipeline.experiment.config.settings import Choice, Settings, entry_function, is_excluded
from pipeline.experiment.files import FileFinder, FileOptions
from pipeline.experiment.job import AUTO, FILES, AutoOptions, Labels, Limits, Recipe, Trial
from pipeline.experiment.sandbox import program_files
from pipeline.experiment.tasks import TASKS
from pipeline.experiment.worker import WorkerConfig, environment
from pipeline.formats import io
from pipeline.generators import GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.records.parts import with_used
from pipeline.records.provenance import (
    Dependencies,
    core_environment,
    describe_layouts,
    part_dependencies,
    parts_used_by,
    plugin_dependencies,
)
from pipeline.records.rows import canonical_json, digest, join_names, make_hasher, seed_from_digest
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import BACKENDS, COMMAND, DEFAULT_BACKEND, load_backend, version_of
from pipeline.solving.solve import effective_backend

# Which parts each planned row uses, and the digest of their code and libraries that is stored with it.


class Origin(NamedTuple):
    """How an instance is made. `readers` are the modules that read it, if it comes from a file."""

    generator: str
    readers: tuple[str, ...]
    layout: str | None


class Fingerprints:
    """`dependencies` has what stands behind each fingerprint that has been given out."""

    def __init__(self) -> None:
        self.dependencies: dict[str, Dependencies] = {}
        # Remembered for one plan only: a plugin may be edited between two runs of one process.
        self._of_part, self._of_plugin = cache(part_dependencies), cache(plugin_dependencies)

    def of_instance(self, origin: Origin) -> str:
        baseline = self._of_parts(["tseitin"]) | self._of_backend(DEFAULT_BACKEND) if origin.layout else {}
        return self._digest(self._of_origin(origin) | baseline)

    def of_trial(self, origin: Origin, task: str, backend: str, presolve: bool, programs: Dependencies) -> str:
        """`programs` has the digests of the outside files that the backend runs."""
        found = self._of_origin(origin) | self._of_parts([task]) | programs
        if TASKS[task].takes_backend:
            found |= self._of_backend(effective_backend(backend, None, presolve))
        if presolve:
            found |= self._of_parts(["presolve"])
        if origin.layout and TASKS[task].frees_output:  # the output cell is checked by counting the circuit's solutions
            found |= self._of_parts(["ganak"])
        return self._digest(found)

    def of_proof(self) -> str:
        """The same for every instance: a proof is tied to its board by the board's digest."""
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


# The instances of a plan, as families whose members differ only in their sample number.


class Family(NamedTuple):
    """`seed_hash` is a function of the sample, and None where nothing is random. `instance_id` is one of the seed.

    The families of one `series` differ only in their size, `labels.size_value`, and in the run's seed.
    """

    origin: Origin
    parameters: str
    outputs: Outputs | None
    labels: Labels
    series: Hashable
    samples: int
    seed_hash: Callable[[int], str] | None
    instance_id: Callable[[int], str]


class _Subject(NamedTuple):
    """One circuit or board, but for its seed."""

    options: dict[str, Any]
    is_circuit: bool
    readers: tuple[str, ...] = ()


def families_of(settings: Settings, files: FileFinder) -> list[Family]:
    found: dict[Hashable, Family] = {}
    for choice in settings.generators:
        for subject in _subjects(choice, files):
            for (layout, outputs), run_seed in product(_ways(settings, subject.is_circuit), settings.seeds):
                family = _family(choice, subject, layout, outputs, run_seed, settings.samples)
                found[choice.name, family.parameters, layout, outputs, family.labels.run_seed] = family
    return [*found.values(), *_fixed_families(settings)]


def _fixed_families(settings: Settings) -> Iterator[Family]:
    """For each generator and layout, instances whose options are spread from its first combination to its last."""
    for generator in dict.fromkeys(choice.name for choice in settings.generators if choice.name != FILES):
        choices = [choice for choice in settings.generators if choice.name == generator]
        is_circuit = _makes_circuits(generator)
        places = np.linspace(0, len(choices) - 1, settings.fixed_samples).round().astype(int)
        for (place, samples), (layout, outputs) in product(
            Counter(places.tolist()).items(), _ways(settings, is_circuit)
        ):
            subject = _Subject(choices[place].options, is_circuit)
            family = _family(choices[place], subject, layout, outputs, None, samples)
            labels = family.labels._replace(name=f"{family.labels.name} (fixed)", fixed=True)
            yield family._replace(labels=labels, series=(family.series, family.parameters))  # never given up


def _ways(settings: Settings, is_circuit: bool) -> list[tuple[str | None, Outputs | None]]:
    return list(product(settings.layouts, settings.outputs)) if is_circuit else [(None, None)]


def _subjects(choice: Choice, files: FileFinder) -> list[_Subject]:
    if choice.name != FILES:
        return [_Subject(choice.options, _makes_circuits(choice.name))]
    found = files.find(FileOptions(**choice.options))
    return [_Subject(file.parameters(), is_circuit, readers) for file, is_circuit, readers in found]


def _makes_circuits(generator: str) -> bool:
    made = get_args(get_type_hints(GENERATORS.load(generator)).get("return"))
    if len(made) != 1 or not isinstance(made[0], type) or not issubclass(made[0], Circuit | Board):
        raise InputError(f"generator {generator!r} must be annotated as returning Instance[Circuit] or Instance[Board]")
    return made[0] is Circuit


def _family(
    choice: Choice, subject: _Subject, layout: str | None, outputs: Outputs | None, run_seed: int | None, samples: int
) -> Family:
    generator, options = choice.name, subject.options
    if generator == FILES and outputs == Outputs.PLANTED:
        options = {name: value for name, value in options.items() if name != "required"}
    is_random = generator != FILES or outputs == Outputs.PLANTED
    sizes = size_options(entry_function(GENERATORS, generator), options)
    growing = {*sizes, *(option for group in choice.zipped if set(group) & set(sizes) for option in group)}
    size = float(prod(options[name] for name in sizes)) if sizes else None

    # The seed leaves out `layout` and `outputs`, so that those compare like with like. An id from before the
    # `outputs` axis is that of its default.
    content = {"generator": generator, "parameters": options}
    asked = {"layout": layout} | ({} if outputs in (None, Outputs.ASSERTED) else {"outputs": outputs})
    return Family(
        origin=Origin(generator, subject.readers, layout),
        parameters=canonical_json(options),
        outputs=outputs,
        labels=Labels(name_of(generator, options), run_seed if is_random else None, join_names(growing), size),
        series=(generator, canonical_json({k: v for k, v in options.items() if k not in growing}), layout, outputs),
        samples=samples if is_random else 1,
        seed_hash=make_hasher({**content, "run_seed": run_seed}, "sample") if is_random else None,
        instance_id=make_hasher(content | asked, "seed"),
    )


def name_of(generator: str, options: Mapping[str, Any]) -> str:
    """The size, and whatever else is not at its default.

    >>> name_of("kcnf", {"variables": 20, "k": 3, "ratio": 5.0})
    'kcnf ratio=5.0 variables=20'
    >>> name_of("files", {"file": "s27.bench.gz", "frames": 4})
    's27 frames=4'
    """
    if generator == FILES:
        head, shown = _stem(options["file"]), {"top", "frames", "game", "click", "mines", "required"}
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


def _stem(file: str) -> str:
    stem, suffix = os.path.splitext(file)
    return os.path.splitext(stem)[0] if suffix.lower() in io.COMPRESSORS else stem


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
            if choice.name != AUTO and (check := load_backend(choice.name).check):
                check(choice.options)
        self._contents = dict(self._all_variants())
        self.variants = list(self._contents)
        self._programs = {setup: program_files(setup.backend, setup.options) for setup, _ in self.variants}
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
