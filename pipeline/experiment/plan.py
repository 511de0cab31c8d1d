"""Settings expanded into instances and trials, lazily and in a seeded random order."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, product
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from pipeline.base.errors import InputError
from pipeline.boards.board import Board
from pipeline.circuits.circuit import Circuit
from pipeline.experiment.config.settings import Choice, Settings
from pipeline.experiment.file_finder import FileFinder, FileOptions
from pipeline.experiment.trial.job import AUTO, FILES, Recipe, Trial
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.experiment.worker import Terms, environment
from pipeline.generators.registry import GENERATORS
from pipeline.records.identity import canonical, digest, hasher, seed_of
from pipeline.records.provenance import core_environment
from pipeline.solving.registry import version_of

_MAX_INSTANCES = 10**8


class _Family(NamedTuple):
    """The instances that differ only in their sample number."""

    generator: str
    parameters: str
    layout: str | None
    samples: int
    seed_hash: Callable[[int], str] | None
    instance_id: Callable[[int], str]
    fingerprint: str
    trial_fingerprints: list[str]


class PlannedIds(NamedTuple):
    """An instance and its trials: all that is needed to tell whether they are stored."""

    instance_id: str
    fingerprint: str
    trial_ids: list[str]
    trial_fingerprints: list[str]


class _Variant(NamedTuple):
    """A trial of every instance. `trial_id` is a function of the instance's id."""

    trial_id: Callable[[str], str]
    task: str
    backend: str
    options: str
    presolve: bool
    repetition: int


class Plan:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        generators = sorted({choice.name for choice in settings.generators} - {FILES})
        backends = sorted({choice.name for choice in settings.backends})
        self.backend_versions = {name: version_of(name) for name in backends}
        self.environment = environment(generators, backends)
        self.terms = Terms(settings.limits, generators, backends, self.environment)
        self.files = FileFinder()
        self._variants = list(self._all_variants())
        self._fingerprints: dict[str, list[str]] = {}
        self._families = [family for choice in settings.generators for family in self._families_of(choice)]
        self._families = list({(f.generator, f.parameters, f.layout): f for f in self._families}.values())
        self._ends = list(accumulate(family.samples for family in self._families))
        self.num_instances = self._ends[-1]
        self.num_trials = self.num_instances * len(self._variants)
        if self.num_instances > _MAX_INSTANCES:
            raise InputError(f"the plan has {self.num_instances:,} instances, past the limit of {_MAX_INSTANCES:,}")

    def order(self) -> np.ndarray[Any, Any]:
        """Shuffled, so that a partial run is a fair sample and drift in the machine favours no size."""
        return np.random.default_rng(self.settings.seed).permutation(self.num_instances)

    def ids(self, index: int) -> PlannedIds:
        family, _, seed = self._locate(index)
        instance_id = family.instance_id(seed)
        trial_ids = [variant.trial_id(instance_id) for variant in self._variants]
        return PlannedIds(instance_id, family.fingerprint, trial_ids, family.trial_fingerprints)

    def item(self, index: int) -> tuple[Recipe, list[Trial]]:
        family, sample, seed = self._locate(index)
        instance_id = family.instance_id(seed)
        recipe = Recipe(
            instance_id, family.generator, family.parameters, family.layout, sample, seed, family.fingerprint
        )
        variants = zip(self._variants, family.trial_fingerprints, strict=True)
        trials = [
            Trial(v.trial_id(instance_id), v.task, v.backend, v.options, v.presolve, v.repetition, fingerprint)
            for v, fingerprint in variants
        ]
        return recipe, sorted(trials)  # by id, which shuffles the backends differently for each instance

    def _locate(self, index: int) -> tuple[_Family, int, int]:
        number = bisect_right(self._ends, index)
        family = self._families[number]
        sample = index - self._ends[number] + family.samples
        return family, sample, seed_of(family.seed_hash(sample)) if family.seed_hash else 0

    def _all_variants(self) -> Iterator[_Variant]:
        settings = self.settings
        asked = [
            (task, backend)
            for task in settings.tasks
            for backend in (settings.backends if TASKS[task].takes_backend else [Choice(AUTO, {})])
        ]
        for (task, (backend, options)), presolve, repetition in product(
            asked, settings.presolve, range(settings.repetitions)
        ):
            content = {"task": task, "backend": backend, "options": options, "presolve": presolve}
            trial_id = hasher({**content, "repetition": repetition, "limits": vars(settings.limits)}, "instance_id")
            yield _Variant(trial_id, task, backend, canonical(options), presolve, repetition)

    def _fingerprint(self, *plugins: str) -> str:
        return digest(canonical(core_environment() | {k: v for k, v in self.environment.items() if k in plugins}))

    def _families_of(self, choice: Choice) -> Iterator[_Family]:
        settings, name = self.settings, choice.name
        if name not in self._fingerprints:
            own = f"generator {name}"
            trials = [self._fingerprint(own, f"backend {variant.backend}") for variant in self._variants]
            self._fingerprints[name] = [self._fingerprint(own), *trials]
        fingerprint, *trial_fingerprints = self._fingerprints[name]
        for options, is_circuit in self._sources(choice):
            content = {"generator": name, "parameters": options}
            seed_hash = None if name == FILES else hasher({**content, "run_seed": settings.seed}, "sample")
            for layout in settings.layouts if is_circuit else [None]:
                instance_id = hasher({**content, "layout": layout}, "seed")
                samples = settings.samples if seed_hash else 1
                yield _Family(
                    name, canonical(options), layout, samples, seed_hash, instance_id, fingerprint, trial_fingerprints
                )

    def _sources(self, choice: Choice) -> list[tuple[dict[str, Any], bool]]:
        """The parameters of each instance that a choice stands for, and whether it is a circuit."""
        if choice.name != FILES:
            return [(choice.options, _makes_circuits(choice.name))]
        return [(file.parameters(), is_circuit) for file, is_circuit in self.files.find(FileOptions(**choice.options))]


def _makes_circuits(generator: str) -> bool:
    made = get_args(get_type_hints(GENERATORS.load(generator)).get("return"))
    if len(made) != 1 or not isinstance(made[0], type) or not issubclass(made[0], Circuit | Board):
        raise InputError(f"generator {generator!r} must be annotated as returning Instance[Circuit] or Instance[Board]")
    return made[0] is Circuit
