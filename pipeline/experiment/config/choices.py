"""The entries under `generators` and `backends`, swept into one choice for each combination of their options."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pipeline.core.errors import InputError, unknown
from pipeline.core.plugins import (
    Function,
    Registry,
    check_names,
    checked_options,
    checked_value,
    options_of,
    takes_words,
)
from pipeline.experiment.config.ranges import MAX_VALUES
from pipeline.experiment.file_finder import FileOptions
from pipeline.experiment.trial.job import FILES
from pipeline.generators.registry import GENERATORS
from pipeline.solving.backends.command.line import Command
from pipeline.solving.registry import AUTO, BACKENDS, COMMAND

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


def function_of(registry: Registry, name: str) -> Function:
    """Whose keyword-only parameters are the entry's options."""
    if (registry, name) == (BACKENDS, AUTO):
        return _no_options
    return FileOptions.__init__ if (registry, name) == (GENERATORS, FILES) else registry.load(name)


def _no_options() -> None:
    """The signature of the entry `auto`."""


def choices_of(registry: Registry, selected: list[str], entries: Any) -> list[Choice]:
    """An entry's `use` names another's function."""
    section = registry.kind + "s"
    checked_value(entries, dict, section)
    choices: dict[tuple[str, str], Choice] = {}
    for label in [*selected, *(label for label in entries if label not in selected)]:
        if label not in entries:
            raise unknown(registry.kind, label, entries)
        where = f"{section}.{label}"
        given = dict(checked_value(entries[label] or {}, dict, where))
        name = checked_value(given.pop(_USE, label), str, f"{where}.{_USE}")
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
        check_names(function_of(registry, name), given, where)


def _combinations(registry: Registry, name: str, given: dict[str, Any], where: str) -> Iterator[Choice]:
    function = function_of(registry, name)
    zipped = () if _ZIP in options_of(function) else _zipped(given.pop(_ZIP, None), given, where)
    given = {option: _sweep_of_words(v) if takes_words(function, option) else v for option, v in given.items()}
    alone = [(option,) for option in given if not any(option in group for group in zipped)]
    axes = [_together(group, given, where) for group in (*zipped, *alone)]
    if prod(map(len, axes)) > MAX_VALUES:
        raise InputError(f"{where} has more than {MAX_VALUES:,} combinations of options")
    for parts in product(*axes):
        options = {option: value for part in parts for option, value in part.items()}
        yield Choice(name, checked_options(function, options, where), zipped)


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
