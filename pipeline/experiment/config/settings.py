"""The settings of a run, checked in full before any work starts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

from pipeline.core.errors import InputError, unknown
from pipeline.core.outcomes import Outputs
from pipeline.core.plugins import (
    Count,
    Function,
    Range,
    Registry,
    Seed,
    check_names,
    declared_options,
    takes_words,
    validate_options,
    validate_value,
)
from pipeline.experiment.clusters import ClusterSettings, cluster_settings
from pipeline.experiment.config.syntax import MAX_VALUES
from pipeline.experiment.files import FileOptions
from pipeline.experiment.job import FILES, Limits, ProofSettings, Seconds
from pipeline.experiment.tasks import TASKS
from pipeline.generators import GENERATORS
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import AUTO, BACKENDS, COMMAND
from pipeline.solving.backends.command_line import Command
from pipeline.solving.settings import Arithmetic, Thresholds

# The entries under `generators` and `backends`, swept into one choice for each combination of their options.


_USE, _ZIP = "use", "zip"


class Choice(NamedTuple):
    """A generator or backend with one value for each of its options. Each of `zipped` is options that vary together."""

    name: str
    options: dict[str, Any]
    zipped: tuple[tuple[str, ...], ...] = ()


def swept(value: Any, where: str) -> list[Any]:
    """A list is a sweep over its items; anything else is a single value."""
    if value == []:
        raise InputError(f"{where} is an empty list, which leaves nothing to run")
    return value if isinstance(value, list) else [value]


def entry_function(registry: Registry, name: str) -> Function:
    """Whose keyword-only parameters are the entry's options."""
    if (registry, name) == (BACKENDS, AUTO):
        return _no_options
    return FileOptions.__init__ if (registry, name) == (GENERATORS, FILES) else registry.load(name)


def _no_options() -> None:
    """The signature of the entry `auto`."""


def choices_of(registry: Registry, selected: list[str], entries: Any) -> list[Choice]:
    """An entry's `use` names another's function."""
    section = registry.kind + "s"
    validate_value(entries, dict, section)
    choices: dict[tuple[str, str], Choice] = {}
    for label in [*selected, *(label for label in entries if label not in selected)]:
        if label not in entries:
            raise unknown(registry.kind, label, entries)
        where = f"{section}.{label}"
        given = dict(validate_value(entries[label] or {}, dict, where))
        name = validate_value(given.pop(_USE, label), str, f"{where}.{_USE}")
        if label in selected:
            found = _combinations(registry, name, given, where)
            if (registry, name) == (BACKENDS, COMMAND):
                found = (_as_command(one, label, where) for one in found)
            choices |= {(name, repr(one.options)): one for one in found}
        else:
            _check_unselected(registry, name, given, where)
    return list(choices.values())


def _as_command(choice: Choice, label: str, where: str) -> Choice:
    """With its command line checked. Rows know nothing of entries, so the entry's name becomes an option."""
    Command.of(choice.options, where)
    name = choice.options["name"] or (None if label == COMMAND else label)
    return choice._replace(options=choice.options | {"name": name})


def _check_unselected(registry: Registry, name: str, given: dict[str, Any], where: str) -> None:
    """Only the names, and without importing a package or, needlessly, a solver that the run does not use."""
    known = [*registry.names(), FILES if registry is GENERATORS else AUTO]
    if name not in known:
        raise unknown(registry.kind, name, known)
    given.pop(_ZIP, None)
    if given and name not in registry.external():
        check_names(entry_function(registry, name), given, where)


def _combinations(registry: Registry, name: str, given: dict[str, Any], where: str) -> Iterator[Choice]:
    function = entry_function(registry, name)
    zipped = () if _ZIP in declared_options(function) else _zipped(given.pop(_ZIP, None), given, where)
    given = {option: _sweep_of_words(v) if takes_words(function, option) else v for option, v in given.items()}
    alone = [(option,) for option in given if not any(option in group for group in zipped)]
    axes = [_together(group, given, where) for group in (*zipped, *alone)]
    if prod(map(len, axes)) > MAX_VALUES:
        raise InputError(f"{where} has more than {MAX_VALUES:,} combinations of options")
    for parts in product(*axes):
        options = {option: value for part in parts for option, value in part.items()}
        yield Choice(name, validate_options(function, options, where), zipped)


def _sweep_of_words(value: Any) -> list[Any]:
    """A list of words is one value. Only a list of such lists is a sweep."""
    is_sweep = isinstance(value, list) and value and all(isinstance(item, list) for item in value)
    return value if is_sweep else [value]


def _zipped(value: Any, given: dict[str, Any], where: str) -> tuple[tuple[str, ...], ...]:
    """`zip` is a list of options, or several such lists."""
    if value is None or value == []:
        return ()
    groups = value if isinstance(value, list) and all(isinstance(item, list) for item in value) else [value]
    if not all(isinstance(group, list) and len(group) > 1 for group in groups):
        raise InputError(f"{where}.{_ZIP} lists two or more options that vary together, such as [rows,cols]")
    named = [option for group in groups for option in group]
    for option in named:
        if not isinstance(option, str) or option not in given:
            raise InputError(f"{where}.{_ZIP}: {unknown('option', option, given)}")
        if named.count(option) > 1:
            raise InputError(f"{where}.{_ZIP} names {option} twice")
    return tuple(map(tuple, groups))


def _together(group: tuple[str, ...], given: dict[str, Any], where: str) -> list[dict[str, Any]]:
    columns = [swept(given[option], f"{where}.{option}") for option in group]
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{option} has {len(column)}" for option, column in zip(group, columns, strict=True))
        raise InputError(f"{where}.{_ZIP}: options that vary together need equally many values, but {lengths}")
    return [dict(zip(group, values, strict=True)) for values in zip(*columns, strict=True)]


# `exclude`: the corners of a sweep that are not to be run.


Exclusion = Mapping[str, list[Any]]  # a trial is left out if it has one of the values of every axis named


def exclusions_of(config: Any) -> list[Exclusion]:
    known: dict[str, list[Any]] = {
        "generator": [*GENERATORS.names(), FILES],
        "layout": LAYOUTS.names(),
        "outputs": list(map(str, Outputs)),
        "task": list(TASKS),
        "backend": [AUTO, *BACKENDS.names()],
        "presolve": [True, False],
        "arithmetic": list(get_args(Arithmetic)),
        "thresholds": list(get_args(Thresholds)),
    }
    rules = config if isinstance(config, list) else [config]
    if not all(isinstance(rule, Mapping) and rule for rule in rules):
        raise InputError("exclude lists sets of axes and values, such as [{task:count,presolve:false}]")
    exclusions = [{axis: swept(values, f"exclude: {axis}") for axis, values in rule.items()} for rule in rules]
    for axis, values in (item for rule in exclusions for item in rule.items()):
        if axis not in known:
            raise InputError(f"exclude: {unknown('axis', axis, known)}")
        if wrong := [value for value in values if value not in known[axis]]:
            raise InputError(f"exclude: {unknown(axis, wrong[0], map(str, known[axis]))}")
    return list(exclusions)


def is_excluded(exclusions: list[Exclusion], trial: Mapping[str, object]) -> bool:
    return any(all(trial[axis] in values for axis, values in rule.items()) for rule in exclusions)


# The config's `limits`. A trial's id hashes all but the proof's, which is therefore kept apart from them.


@dataclass(frozen=True, kw_only=True)
class _LimitKeys(Limits):
    proof_timeout_s: Seconds = 600.0


class AllLimits(NamedTuple):
    of_trials: Limits
    proof_timeout_s: float


def parse_limits(section: Any) -> AllLimits:
    keys = _LimitKeys(**validate_options(_LimitKeys.__init__, section, "limits"))
    return AllLimits(Limits(**{name: getattr(keys, name) for name in vars(Limits())}), keys.proof_timeout_s)


@dataclass(frozen=True, kw_only=True)
class _Keys:
    name: str
    output: str
    seed: Any
    samples: Count
    fixed_samples: Annotated[int, Range(0, 10**6)]
    repetitions: Count
    generator: Any
    layout: Any
    outputs: Any
    task: Any
    backend: Any
    presolve: Any
    arithmetic: Any
    thresholds: Any
    exclude: Any
    generators: Any
    backends: Any
    limits: Any
    cluster: Any
    stop_after: Count | None
    budget_s: Seconds | None
    prove: bool
    keep_proofs: bool
    pin_cores: bool
    audit: bool
    reuse_stale: bool
    report: bool


@dataclass(frozen=True)
class Settings:
    """`config` is the resolved config that all the rest was read from."""

    config: Mapping[str, Any]
    name: str
    output: Path
    seeds: list[int]
    samples: int
    fixed_samples: int
    repetitions: int
    generators: list[Choice]
    layouts: list[str]
    outputs: list[Outputs]
    tasks: list[str]
    backends: list[Choice]
    presolve: list[bool]
    arithmetic: list[Arithmetic]
    thresholds: list[Thresholds]
    exclusions: list[Exclusion]
    limits: Limits
    cluster: ClusterSettings
    stop_after: int | None
    budget_s: float | None
    proofs: ProofSettings | None
    pin_cores: bool
    audit: bool
    reuse_stale: bool
    report: bool


def settings_of(config: Mapping[str, Any]) -> Settings:
    keys = _Keys(**validate_options(_Keys.__init__, config, ""))
    if not keys.output:
        raise InputError("output needs the name of a folder")
    seeds = _axis(keys.seed, Seed, "seed")
    if isinstance(keys.seed, list) and str(keys.seed) in keys.output:
        raise InputError(f"a list of seeds is one run, but output={keys.output} is named after the seed; set output=")
    backends = _axis(keys.backend, str, "backend") if keys.backend != [] else []
    if keys.keep_proofs and not keys.prove:
        raise InputError("keep_proofs=true keeps the proofs that prove=true makes; add prove=true")
    limits = parse_limits(keys.limits)
    return Settings(
        config=config,
        name=keys.name,
        output=Path(keys.output).expanduser(),
        seeds=seeds,
        samples=keys.samples,
        fixed_samples=keys.fixed_samples,
        repetitions=keys.repetitions,
        generators=choices_of(GENERATORS, _axis(keys.generator, str, "generator"), keys.generators),
        layouts=_names(keys.layout, LAYOUTS.names(), "layout"),
        outputs=list(map(Outputs, _names(keys.outputs, list(map(str, Outputs)), "outputs"))),
        tasks=_names(keys.task, list(TASKS), "task"),
        backends=choices_of(BACKENDS, backends, keys.backends),
        presolve=_axis(keys.presolve, bool, "presolve"),
        arithmetic=_axis(keys.arithmetic, Arithmetic, "arithmetic"),
        thresholds=_axis(keys.thresholds, Thresholds, "thresholds"),
        exclusions=exclusions_of(keys.exclude),
        limits=limits.of_trials,
        cluster=cluster_settings(keys.cluster),
        stop_after=keys.stop_after,
        budget_s=keys.budget_s,
        proofs=ProofSettings(limits.proof_timeout_s, keys.keep_proofs) if keys.prove else None,
        pin_cores=keys.pin_cores,
        audit=keys.audit,
        reuse_stale=keys.reuse_stale,
        report=keys.report,
    )


def _axis(value: Any, hint: Any, where: str) -> list[Any]:
    return list(dict.fromkeys(validate_value(item, hint, where) for item in swept(value, where)))


def _names(value: Any, known: Any, what: str) -> list[Any]:
    names = _axis(value, str, what)
    for name in names:
        if name not in known:
            raise unknown(what, name, known)
    return names
