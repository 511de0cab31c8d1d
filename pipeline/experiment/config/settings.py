"""The settings of a run: the composed config, validated in full before any work starts.

`Settings` is a pydantic model with a field for each config key. The sections `generators` and `backends` hold entries
whose options may be lists. Each selected entry is expanded into one `Choice` for every combination of its options:

    generator: kcnf                                   Choice("kcnf", {"variables": 5, "ratio": 4.26, ...})
    generators: {kcnf: {variables: [5, 10]}}    ->    Choice("kcnf", {"variables": 10, "ratio": 4.26, ...})
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from pipeline.core.errors import InputError, Outputs, unknown
from pipeline.core.plugins import (
    Count,
    Function,
    InvalidValue,
    Range,
    Registry,
    Seed,
    check_option_names,
    declared_options,
    input_errors,
    option_names,
    takes_words,
    validate_options,
    validate_value,
)
from pipeline.experiment.clusters import ClusterSettings, cluster_settings
from pipeline.experiment.config.syntax import MAX_VALUES
from pipeline.experiment.files import FileOptions
from pipeline.experiment.job import FILES, PLAY, Limits, ProofSettings, Seconds
from pipeline.experiment.tasks import TASKS
from pipeline.generators import GAMES, GENERATORS
from pipeline.reduction.layouts import LAYOUTS, layout_named, require_inference
from pipeline.solving.backends import AUTO, BACKENDS, COMMAND
from pipeline.solving.backends.command import Command
from pipeline.solving.play import PLAYERS
from pipeline.solving.settings import Arithmetic, Thresholds

T = TypeVar("T")
Exclusion = Mapping[str, list[Any]]  # a trial is left out if, on every axis named, it has one of the listed values

_USE, _ZIP = "use", "zip"
_EMPTY_SWEEP = "is an empty list, which leaves nothing to run"


class Choice(NamedTuple):
    """A generator or backend with one value for each option. `zipped` has the groups of options that vary together."""

    name: str
    options: dict[str, Any]
    zipped: tuple[tuple[str, ...], ...] = ()


class AllLimits(NamedTuple):
    """The config's `limits`. A trial's id hashes `of_trials`, so the time limit of proofs is kept apart."""

    of_trials: Limits
    proof_timeout_s: float


# Axes


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _without_duplicates(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


def _require_values(values: list[T]) -> list[T]:
    if not values:
        raise InvalidValue(_EMPTY_SWEEP)
    return values


def _axis_values() -> dict[str, list[Any]]:
    """Return the possible values of each axis that `exclude` can name."""
    return {
        "generator": [*GENERATORS.names(), FILES],
        "layout": LAYOUTS.names(),
        "outputs": list(Outputs),
        "task": list(TASKS),
        "backend": [AUTO, *BACKENDS.names()],
        "presolve": [True, False],
        "arithmetic": list(get_args(Arithmetic)),
        "thresholds": list(get_args(Thresholds)),
        "player": PLAYERS.names(),
    }


def _value_of(axis: str) -> BeforeValidator:
    """Return a validator that looks a name up among the possible values of an axis."""

    def look_up(name: Any) -> Any:
        known = _axis_values()[axis]
        if name not in known:
            advice = "; a run needs your own player to be installed as a plugin" * (
                axis == "player" and ".py" in str(name)
            )
            raise InputError(f"{unknown(axis, name, map(str, known))}{advice}")
        return known[known.index(name)]

    return BeforeValidator(look_up)


# The config gives an axis as one value or as a list.
OptionalAxis = Annotated[list[T], BeforeValidator(_as_list), AfterValidator(_without_duplicates)]
Axis = Annotated[OptionalAxis[T], AfterValidator(_require_values)]


# Limits and exclusions


@dataclass(frozen=True, kw_only=True)
class _LimitKeys(Limits):
    proof_timeout_s: Seconds = 600.0


def parse_limits(section: Any) -> AllLimits:
    """Validate the `limits` section of a config."""
    values = validate_options(_LimitKeys.__init__, section, "limits")
    proof_timeout_s = values.pop("proof_timeout_s")
    return AllLimits(Limits(**values), proof_timeout_s)


def _parse_exclusions(rules: Any) -> list[Exclusion]:
    return [_parse_exclusion(rule) for rule in _as_list(rules)]


def _parse_exclusion(rule: Any) -> Exclusion:
    if not isinstance(rule, Mapping) or not rule:
        raise InputError(
            "exclude must be a list of mappings from axes to values, such as [{task:count,presolve:false}]"
        )
    exclusion = {axis: _sweep_values(values, f"exclude: {axis}") for axis, values in rule.items()}
    known = _axis_values()
    for axis, values in exclusion.items():
        if axis not in known:
            raise InputError(f"exclude: {unknown('axis', axis, known)}")
        if wrong := [value for value in values if value not in known[axis]]:
            raise InputError(f"exclude: {unknown(axis, wrong[0], map(str, known[axis]))}")
    return exclusion


def is_excluded(exclusions: list[Exclusion], trial: Mapping[str, object]) -> bool:
    """Return whether any exclusion matches a trial, which is given by its value on each axis."""
    return any(all(trial[axis] in values for axis, values in rule.items()) for rule in exclusions)


# The model


def _parse_output(name: Any) -> Path:
    if not validate_value(name, str, "output"):
        raise InputError("output needs the name of a folder")
    return Path(name).expanduser()


def _parsed_by(parse: Callable[[Any], Any]) -> GetPydanticSchema:
    """Mark a field whose value a function builds, so that pydantic does not look inside its type."""
    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(parse))


_AS_GIVEN = _parsed_by(lambda value: value)


class Settings(BaseModel, frozen=True, strict=True):
    """The validated settings of a run. `conf/config.yaml` has the default and the meaning of each key.

    A field's alias is its config key. `config` is no key: it holds the whole config that the others were read from.
    """

    config: Annotated[Mapping[str, Any], _AS_GIVEN]
    name: str
    output: Annotated[Path, _parsed_by(_parse_output)]
    samples: Count
    precision: Annotated[float, Range(0.00001, 0.5)] | None
    max_samples: Count
    fixed_samples: Annotated[int, Range(0, 10**6)]
    repetitions: Count

    seeds: Axis[Seed] = Field(alias="seed")
    generator_entries: Axis[str] = Field(alias="generator")
    layouts: Axis[Annotated[str, _value_of("layout")]] = Field(alias="layout")
    outputs: Axis[Annotated[Outputs, _value_of("outputs")]]
    tasks: Axis[Annotated[str, _value_of("task")]] = Field(alias="task")
    backend_entries: OptionalAxis[str] = Field(alias="backend")
    presolve: Axis[bool]
    arithmetic: Axis[Arithmetic]
    thresholds: Axis[Thresholds]
    players: Axis[Annotated[str, _value_of("player")]] = Field(alias="player")

    generators: Annotated[list[Choice], _AS_GIVEN]
    backends: Annotated[list[Choice], _AS_GIVEN]
    exclusions: Annotated[list[Exclusion], _parsed_by(_parse_exclusions)] = Field(alias="exclude")
    all_limits: Annotated[AllLimits, _parsed_by(parse_limits)] = Field(alias="limits")
    cluster: Annotated[ClusterSettings, _parsed_by(cluster_settings)]

    stop_after: Count | None
    budget_s: Seconds | None
    prove: bool
    keep_proofs: bool
    pin_cores: bool
    audit: bool
    reuse_stale: bool
    report: bool

    @property
    def limits(self) -> Limits:
        return self.all_limits.of_trials

    @property
    def proofs(self) -> ProofSettings | None:
        """None unless the run makes proofs."""
        return ProofSettings(self.all_limits.proof_timeout_s, self.keep_proofs) if self.prove else None

    @property
    def layouts_without_inference(self) -> list[str]:
        """The layouts that get no board for `outputs=inference`, although the run has that among other values."""
        if Outputs.INFERENCE not in self.outputs:
            return []
        return [name for name in self.layouts if layout_named(name).plan_inference is None]

    @field_validator("generators")
    @classmethod
    def _expand_generators(cls, entries: Any, info: ValidationInfo) -> list[Choice]:
        return _expand_entries(GENERATORS, info.data.get("generator_entries", []), entries)

    @field_validator("backends")
    @classmethod
    def _expand_backends(cls, entries: Any, info: ValidationInfo) -> list[Choice]:
        return _expand_entries(BACKENDS, info.data.get("backend_entries", []), entries)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        seed, output = self.config["seed"], self.config["output"]
        if isinstance(seed, list) and str(seed) in output:
            raise InputError(
                f"all the seeds belong to one run, but output={output} is named after seed; set output= to a fixed name"
            )
        if self.outputs == [Outputs.INFERENCE]:
            for layout in self.layouts:
                require_inference(layout)
        if self.keep_proofs and not self.prove:
            raise InputError("keep_proofs=true needs prove=true, which makes the proofs")
        if self.precision and self.stop_after:
            raise InputError("precision cannot be combined with stop_after, which would skip some of its samples")
        makes_games = {choice.name == GAMES for choice in self.generators}
        if makes_games.isdisjoint(task == PLAY for task in self.tasks):
            raise InputError("task=play and generator=games work only with each other; set both")
        return self


def settings_of(config: Mapping[str, Any]) -> Settings:
    """Validate a composed config. Raises `InputError` for the first problem."""
    keys = [field.alias or name for name, field in Settings.model_fields.items() if name != "config"]
    check_option_names(config, keys, "")
    with input_errors(""):
        return Settings.model_validate({**config, "config": config})


# The entries under `generators` and `backends`


def entry_function(registry: Registry, name: str) -> Function:
    """Return the function whose signature declares an entry's options. `auto` and `files` are in no registry."""
    if (registry, name) == (BACKENDS, AUTO):
        return _no_options
    return FileOptions.__init__ if (registry, name) == (GENERATORS, FILES) else registry.load(name)


def _no_options() -> None:
    """The signature of the backend `auto`."""


def _expand_entries(registry: Registry, selected: list[str], entries: Any) -> list[Choice]:
    """Return the distinct choices of the selected entries, and check the option names of the other entries.

    An entry's label is the name of its generator or backend, unless its `use` names another.
    """
    section = registry.kind + "s"
    validate_value(entries, dict, section)
    choices: dict[tuple[str, str], Choice] = {}
    for label in [*selected, *(label for label in entries if label not in selected)]:
        if label not in entries:
            error = unknown(registry.kind, label, entries)
            if "," in label:
                error = InputError(f"{registry.kind}: a list in a YAML file needs brackets, as in [{label}]")
            raise error
        where = f"{section}.{label}"
        given = dict(validate_value(entries[label] or {}, dict, where))
        name = validate_value(given.pop(_USE, label), str, f"{where}.{_USE}")
        if name == label and name not in (*registry.names(), FILES, AUTO):
            advice = f"an entry with a name of your own needs `{_USE}: NAME`"
            raise InputError(f"{where}: {unknown(registry.kind, name, registry.names())} ({advice})")
        if label in selected:
            found = _expand_options(registry, name, given, where)
            if (registry, name) == (BACKENDS, COMMAND):
                found = (_name_command(one, label, where) for one in found)
            choices |= {(name, repr(one.options)): one for one in found}
        else:
            _check_unselected(registry, name, given, where)
    return list(choices.values())


def _name_command(choice: Choice, label: str, where: str) -> Choice:
    """Check a command line, and make the entry's label its default `name`, since rows do not store labels."""
    Command.of(choice.options, where)
    name = choice.options["name"] or (None if label == COMMAND else label)
    return choice._replace(options=choice.options | {"name": name})


def _check_unselected(registry: Registry, name: str, given: dict[str, Any], where: str) -> None:
    """Check only names. Another package is never imported for this, and a solver only if its entry has options."""
    known = [*registry.names(), FILES if registry is GENERATORS else AUTO]
    if name not in known:
        raise unknown(registry.kind, name, known)
    given.pop(_ZIP, None)
    if given and name not in registry.external():
        check_option_names(given, option_names(entry_function(registry, name)), where)


def _expand_options(registry: Registry, name: str, given: dict[str, Any], where: str) -> Iterator[Choice]:
    """Yield a validated choice for each combination of an entry's option values."""
    function = entry_function(registry, name)
    zipped = () if _ZIP in declared_options(function) else parse_zip(given.pop(_ZIP, None), given, where)
    given = {option: sweep_of_words(v) if takes_words(function, option) else v for option, v in given.items()}
    alone = [(option,) for option in given if not any(option in group for group in zipped)]
    axes = [_zip_values(group, given, where) for group in (*zipped, *alone)]
    if prod(map(len, axes)) > MAX_VALUES:
        raise InputError(f"{where} has more than {MAX_VALUES:,} combinations of options")
    for parts in product(*axes):
        options = {option: value for part in parts for option, value in part.items()}
        yield Choice(name, validate_options(function, options, where), zipped)


def _sweep_values(value: Any, where: str) -> list[Any]:
    """Return the values of a sweep: the items of a list, or else the single value."""
    if value == []:
        raise InputError(f"{where} {_EMPTY_SWEEP}")
    return _as_list(value)


def sweep_of_words(value: Any) -> list[Any]:
    """Return the values of a `Words` option. A list of words is one value, and only a list of such lists is a sweep."""
    is_sweep = isinstance(value, list) and value and all(isinstance(item, list) for item in value)
    return value if is_sweep else [value]


def parse_zip(value: Any, given: dict[str, Any], where: str) -> tuple[tuple[str, ...], ...]:
    """Return the groups of options in an entry's `zip`, which is one list of names or several such lists."""
    if value is None or value == []:
        return ()
    groups = value if isinstance(value, list) and all(isinstance(item, list) for item in value) else [value]
    if not all(isinstance(group, list) and len(group) > 1 for group in groups):
        raise InputError(f"{where}.{_ZIP} must list two or more options that vary together, such as [rows,cols]")
    named = [option for group in groups for option in group]
    for option in named:
        if not isinstance(option, str) or option not in given:
            raise InputError(f"{where}.{_ZIP}: {unknown('option', option, given)}")
        if named.count(option) > 1:
            raise InputError(f"{where}.{_ZIP} names {option} twice")
    return tuple(map(tuple, groups))


def _zip_values(group: tuple[str, ...], given: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """Return the settings of a group of options that vary together: their first values, their second, and so on."""
    columns = [_sweep_values(given[option], f"{where}.{option}") for option in group]
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{option} has {len(column)}" for option, column in zip(group, columns, strict=True))
        raise InputError(f"{where}.{_ZIP}: options that vary together need equally many values, but {lengths}")
    return [dict(zip(group, values, strict=True)) for values in zip(*columns, strict=True)]
