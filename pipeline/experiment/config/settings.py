"""The settings of a run, checked in full before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pipeline.base.errors import InputError, unknown
from pipeline.base.plugins import Count, Range, Registry, check_names, checked_options, checked_value
from pipeline.experiment.clusters.kinds import cluster_settings
from pipeline.experiment.clusters.pool import ClusterSettings
from pipeline.experiment.file_finder import FileOptions
from pipeline.experiment.trial.job import FILES, Limits, Seconds
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.generators.registry import GENERATORS
from pipeline.reduction.reducer import LAYOUTS
from pipeline.solving.registry import BACKENDS

_MAX_COMBINATIONS = 10**6


class Choice(NamedTuple):
    """A generator or backend with one value for each of its options."""

    name: str
    options: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _Keys:
    name: str
    output: str
    seed: Annotated[int, Range(0)]
    samples: Count
    repetitions: Count
    generator: Any
    layout: Any
    task: Any
    backend: Any
    presolve: Any
    generators: Any
    backends: Any
    limits: Any
    cluster: Any
    budget_s: Seconds | None
    audit: bool
    reuse_stale: bool
    report: bool


@dataclass(frozen=True)
class Settings:
    """`config` is the resolved config that all the rest was read from."""

    config: Mapping[str, Any]
    name: str
    output: Path
    seed: int
    samples: int
    repetitions: int
    generators: list[Choice]
    layouts: list[str]
    tasks: list[str]
    backends: list[Choice]
    presolve: list[bool]
    limits: Limits
    cluster: ClusterSettings
    budget_s: float | None
    audit: bool
    reuse_stale: bool
    report: bool


def settings_of(config: Mapping[str, Any]) -> Settings:
    keys = _Keys(**checked_options(_Keys.__init__, config, ""))
    if not keys.output:
        raise InputError("output needs the name of a folder")
    return Settings(
        config=config,
        name=keys.name,
        output=Path(keys.output).expanduser(),
        seed=keys.seed,
        samples=keys.samples,
        repetitions=keys.repetitions,
        generators=_choices(GENERATORS, _axis(keys.generator, str, "generator"), keys.generators),
        layouts=_names(keys.layout, list(LAYOUTS), "layout"),
        tasks=_names(keys.task, list(TASKS), "task"),
        backends=_choices(BACKENDS, _axis(keys.backend, str, "backend") if keys.backend != [] else [], keys.backends),
        presolve=_axis(keys.presolve, bool, "presolve"),
        limits=Limits(**checked_options(Limits.__init__, keys.limits, "limits")),
        cluster=cluster_settings(keys.cluster),
        budget_s=keys.budget_s,
        audit=keys.audit,
        reuse_stale=keys.reuse_stale,
        report=keys.report,
    )


def _swept(value: Any, where: str) -> list[Any]:
    """A list is a sweep over its items; anything else is a single value."""
    if value == []:
        raise InputError(f"{where} is an empty list, which leaves nothing to run")
    return value if isinstance(value, list) else [value]


def _axis(value: Any, hint: Any, where: str) -> list[Any]:
    return list(dict.fromkeys(checked_value(item, hint, where) for item in _swept(value, where)))


def _names(value: Any, known: Any, what: str) -> list[Any]:
    names = _axis(value, str, what)
    for name in names:
        if name not in known:
            raise unknown(what, name, known)
    return names


def _choices(registry: Registry, selected: list[str], entries: Any) -> list[Choice]:
    """Every combination of the options of the selected entries. An entry's `use` names another's function."""
    section = registry.kind + "s"
    checked_value(entries, dict, section)
    choices = {}
    for label in [*selected, *(label for label in entries if label not in selected)]:
        if label not in entries:
            raise unknown(registry.kind, label, entries)
        where = f"{section}.{label}"
        given = dict(checked_value(entries[label] or {}, dict, where))
        name = checked_value(given.pop("use", label), str, f"{where}.use")
        is_files = (registry, name) == (GENERATORS, FILES)
        if label not in selected:
            # Only the names are checked, and without importing a solver or a package that the run does not use.
            if not is_files and name not in registry.names():
                raise unknown(registry.kind, name, registry.names())
            if registry is GENERATORS and name not in registry.external():
                check_names(FileOptions.__init__ if is_files else registry.load(name), given, where)
            continue
        function = FileOptions.__init__ if is_files else registry.load(name)
        axes = [_swept(value, f"{where}.{option}") for option, value in given.items()]
        if prod(map(len, axes)) > _MAX_COMBINATIONS:
            raise InputError(f"{where} has more than {_MAX_COMBINATIONS:,} combinations of options")
        for values in product(*axes):
            options = checked_options(function, dict(zip(given, values, strict=True)), where)
            choices[name, repr(options)] = Choice(name, options)
    return list(choices.values())
