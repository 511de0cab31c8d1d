"""Plugins: finding generators, backends and layouts by name, and validating their options.

A plugin is a function, and its signature is the only declaration of its options:

    def cadical(constraints, meter, *, encoding: Encoding = "direct", **tuning: Unpack[CadicalTuning]): ...

Each keyword-only parameter is an option that always has a value. Each key of the `TypedDict` behind `**` is a tuning
option, which is absent unless the user sets it. Ids hash the options, so a tuning option can be added to a released
backend without changing any id. The fields of a keyword-only dataclass are validated in the same way, through its
`__init__`.

`validate_options` builds a pydantic schema from such a signature. Importing pydantic takes a tenth of a second, so
this module imports it only when there is something to validate.
"""

import importlib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from numbers import Real
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NewType,
    NotRequired,
    TypeVar,
    Union,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
)

from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.text import parse_words

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter, ValidationInfo
    from pydantic_core import CoreSchema, ErrorDetails

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_MAX_MAGNITUDE = 1e300  # of any number, so that it converts to a float
_EXPECTED_BY_ERROR_TYPE = {
    "bool_type": "true or false",
    "string_type": "text",
    "is_instance_of": "a set of keys and values",  # `Mapping` is the only class that is tested for
}


# Finding plugins and libraries


@dataclass(frozen=True, eq=False)
class Registry:
    """The plugins of one kind: those that ship with sweeplab, and those that other packages list as entry points.

    `built_in` and `needs_options` map names to targets of the form "module:attribute". Plugins in `needs_options` ship
    with sweeplab too, but cannot run on their defaults alone. `function_of` gets the function from a target that is a
    record, such as a `Backend`.
    """

    kind: str
    built_in: Mapping[str, str]
    function_of: Callable[[Any], Function] = lambda entry: entry
    needs_options: Mapping[str, str] = field(default_factory=dict)

    @property
    def ours(self) -> Mapping[str, str]:
        """The targets of all plugins that ship with sweeplab, by name."""
        return {**self.built_in, **self.needs_options}

    @property
    def group(self) -> str:
        """The name of the entry-point group."""
        return f"sweeplab.{self.kind}s"

    def external(self) -> Mapping[str, str]:
        """Return the targets that other packages provide, by name. They cannot replace one of ours."""
        return {name: target for name, target in _entry_points(self.group).items() if name not in self.ours}

    def names(self) -> list[str]:
        return [*self.ours, *self.external()]

    def load(self, name: str) -> Function:
        """Import a plugin and return its function."""
        return self.function_of(self.entry(name))

    def entry(self, name: str) -> Any:
        """Import a plugin and return the object that its target names."""
        target = self._target(name)
        module, _, attribute = target.partition(":")
        try:
            return getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot load {self.kind} {name!r} from {target}: {error}") from None

    def validate(self, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for calling a plugin with a user's options."""
        if not options and name in self.built_in:
            return {}  # our own defaults are valid, and this spares the import of pydantic
        return validate_options(self.load(name), options, name)

    def module_of(self, name: str) -> str:
        """Return the name of a plugin's module, without importing it."""
        return self._target(name).partition(":")[0]

    def _target(self, name: str) -> str:
        target = self.ours.get(name) or self.external().get(name)
        if target is None:
            raise unknown(self.kind, name, self.names())
        return target


@cache
def _all_entry_points() -> Any:
    """Scan the installed distributions once. A scan for a single group would take just as long."""
    from importlib.metadata import entry_points

    return entry_points()


@cache
def _entry_points(group: str) -> dict[str, str]:
    return {point.name: point.value for point in _all_entry_points().select(group=group)}


def installed_version(distribution: str) -> str:
    """Return the version of a distribution, or "not installed"."""
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def require_ganak() -> None:
    """Import Ganak, or raise `LimitError` if it is missing or was built for a newer system.

    It is the one solver that an installation may lack: pyganak has no wheel for older Linux, and no source release.
    """
    try:
        importlib.import_module("pyganak")
    except ImportError as error:
        cause = (
            "is not installed"
            if isinstance(error, ModuleNotFoundError)
            else f"cannot be loaded on this machine ({error})"
        )
        raise LimitError(
            f"a component of the board is too wide to count without Ganak, and pyganak {cause}. `pip install pyganak`"
            " needs Linux with glibc 2.34 or later, or macOS on arm64. Solving the board and finding its certain"
            " cells work without it"
        ) from None


def has_ganak() -> bool:
    """Try to import Ganak, and return whether that worked."""
    try:
        require_ganak()
    except LimitError:
        return False
    return True


# Declaring options


class InvalidValue(ValueError):
    """Raised by a validator that does not know its key. The message continues a sentence that starts with the key."""


@dataclass(frozen=True)
class Range:
    """Bounds for a numeric option, both inclusive: `size: Annotated[int, Range(1, 64)]`."""

    low: float = -math.inf
    high: float = math.inf

    def __get_pydantic_core_schema__(self, number_type: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        schema = handler(number_type)
        if number_type in (int, float):
            schema = core_schema.no_info_before_validator_function(partial(_convert_number, number_type), schema)
        return core_schema.no_info_after_validator_function(self._check_bounds, schema)

    def _check_bounds(self, value: float | None) -> float | None:
        if value is not None and not self.low <= value <= self.high:
            bound = f"at least {self.low:g}" if value < self.low else f"at most {self.high:g}"
            raise InvalidValue(f"must be {bound}, not {value}")
        return value


def _convert_number(number_type: Callable[[Any], float], value: Any) -> float:
    """Convert any real number to the declared type, so that `4` and `4.0` give the same id.

    Neither of pydantic's modes fits. The lax one accepts "4" and `True`, and the strict one refuses `1e9` and NumPy's
    integers.
    """
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and abs(value) < _MAX_MAGNITUDE and (number_type is float or value % 1 == 0):
        return number_type(value)
    raise InvalidValue(f"must be a {'whole number' if number_type is int else 'number'}, not {value!r}")


class Size:
    """Marks the option that is a generator's size, as in `inputs: Annotated[int, Size]`.

    If several options are marked, the size is their product. If a marked option may be None, like the `number` of
    `factoring`, then it alone is the size whenever it is given.
    """


Count = Annotated[int, Range(1)]
Extent = Annotated[Count, Size]
Seed = Annotated[int, Range(0)]
Share = Annotated[float, Range(0, 1)]
Words = NewType("Words", list[str])  # the words of a command line: this list is one value, not a sweep


def requires(condition: Callable[..., object], message: str) -> Callable[[F], F]:
    """Declare a condition that involves several options. The parameters of `condition` name those options."""

    def attach(function: F) -> F:
        vars(function).setdefault("conditions", []).append((condition, message))
        return function

    return attach


# Reading signatures


@cache
def declared_options(function: Function) -> dict[str, tuple[Any, Any]]:
    """Return the annotation and the default of each keyword-only parameter."""
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    return {p.name: (hints.get(p.name, Any), p.default) for p in parameters if p.kind is p.KEYWORD_ONLY}


@cache
def tuning_options(function: Function) -> dict[str, Any]:
    """Return the annotation of each key in the function's `**tuning: Unpack[...]`, if it has such a parameter."""
    for hint in get_type_hints(function).values():
        if get_origin(hint) is Unpack:
            return get_type_hints(get_args(hint)[0], include_extras=True)
    return {}


def option_names(function: Function) -> list[str]:
    return [*declared_options(function), *tuning_options(function)]


def takes_words(function: Function, option: str) -> bool:
    """Return whether an option is annotated with `Words`."""
    hint, _ = declared_options(function).get(option, (Any, None))
    return Words in (hint, *get_args(hint))


def size_options(function: Function, options: Mapping[str, Any]) -> list[str]:
    """Return the names of the options whose product is the instance's size, in a call with these values."""
    marked = {name: hint for name, (hint, _) in declared_options(function).items() if _is_size(hint)}
    given = [name for name in marked if isinstance(options.get(name), int | float)]
    return [name for name in given if _may_be_none(marked[name])] or given


def _is_size(hint: Any) -> bool:
    return hint is Size or isinstance(hint, Size) or any(map(_is_size, get_args(hint)))


def _may_be_none(hint: Any) -> bool:
    return hint is NoneType or any(map(_may_be_none, get_args(hint)))


# Validating options


def validate_options(function: Function, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Return the given options, converted to their declared types and completed with the defaults.

    A tuning option that is None counts as unset. Raises `InputError`, which names a bad option as `where.option`.

    >>> def grid(seed, *, rows: Count = 9, density: Share = 0.2): ...
    >>> validate_options(grid, {"density": 1}, "grid")
    {'rows': 9, 'density': 1.0}
    >>> validate_options(grid, {"rows": 0}, "grid")
    Traceback (most recent call last):
    pipeline.core.errors.InputError: grid.rows must be at least 1, not 0
    """
    check_option_names(given, option_names(function), where)
    declared = declared_options(function)
    values = {name: default for name, (_, default) in declared.items() if default is not inspect.Parameter.empty}
    values |= {name: value for name, value in given.items() if name in declared or value is not None}
    with input_errors(where):
        options: dict[str, Any] = _options_adapter(function).validate_python(values, context=where)
    for condition, message in getattr(function, "conditions", ()):
        used = {name: options[name] for name in inspect.signature(condition).parameters}
        if not condition(**used):
            shown = ", ".join(f"{name}={value}" for name, value in used.items())
            raise InputError(f"{where}: {message} ({shown})")
    return options


def validate_value(value: Any, hint: Any, where: str) -> Any:
    """Return one value, converted to the type `hint`. Raises `InputError`, which names the value as `where`."""
    if type(value) is int and {Seed: 0, Count: 1}.get(hint, math.inf) <= value < _MAX_MAGNITUDE:
        return value  # so that `count` and `reduce`, which have no other options, need not import pydantic
    with input_errors(where):
        return _value_adapter(hint).validate_python(value)


def check_option_names(given: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    """Raise `InputError`, with the closest known name, if `given` has a key that is not known."""
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a set of keys and values, not {given!r}")
    names = list(known)
    for name in given:
        if name not in names:
            raise unknown("option", _dotted(where, name), [_dotted(where, one) for one in names])


@contextmanager
def input_errors(where: str) -> Iterator[None]:
    """Turn a pydantic `ValidationError` into an `InputError` that explains its first problem in plain words."""
    from pydantic_core import ValidationError

    try:
        yield
    except ValidationError as error:
        raise _translate_error(error.errors(include_url=False)[0], where) from None


def _translate_error(problem: "ErrorDetails", where: str) -> Exception:
    key = _dotted(where, *problem["loc"][:1])  # the rest of the location is a position in a sweep
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, Exception) and not isinstance(cause, InvalidValue):
        return cause  # a validator has raised it with a complete message
    if kind == "missing" or value is None:
        return InputError(f"{key} needs a value")
    if cause:
        return InputError(f"{key} {cause}")
    if kind == "literal_error":
        choices = [choice.strip("'") for choice in re.split(", | or ", context["expected"])]
        return InputError(f"{key}: {unknown('value', value, choices)}")
    return InputError(f"{key} must be {_EXPECTED_BY_ERROR_TYPE.get(kind, 'another kind of value')}, not {value!r}")


def _dotted(where: str, *names: object) -> str:
    return ".".join(map(str, (where, *names) if where else names))


@cache
def _options_adapter(function: Function) -> "TypeAdapter[Any]":
    """Build the schema for a function's options.

    It is a `TypedDict` and not a `BaseModel`, because an option may have any name, such as `copy` or `model_size`.
    """
    from pydantic import TypeAdapter
    from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

    fields = {name: _strict_type(hint) for name, (hint, _) in declared_options(function).items()}
    fields |= {name: NotRequired[_strict_type(hint)] for name, hint in tuning_options(function).items()}
    return TypeAdapter(TypedDict("Options", fields))  # type: ignore[operator]


@cache
def _value_adapter(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(_strict_type(hint))


def _strict_type(hint: Any) -> Any:
    """Return the pydantic type for an annotation. One that is not handled here accepts any value, unchanged."""
    from pydantic import InstanceOf, PlainValidator, Strict, WrapValidator

    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and args[1:] == (NoneType,):
        return _strict_type(args[0]) | None
    if origin is Annotated:
        inner, ranges = _strict_type(args[0]), [one for one in args[1:] if isinstance(one, Range)]
        return Annotated[inner, *ranges] if ranges else inner
    if hint in (int, float):
        return Annotated[hint, Range()]
    if hint in (bool, str):
        return Annotated[hint, Strict()]
    if hint is dict:
        return InstanceOf[Mapping]  # type: ignore[type-arg]
    if hint is Words:
        return Annotated[Any, PlainValidator(_convert_words)]
    return Annotated[hint, WrapValidator(_keep_as_given)] if origin is Literal else Any


def _keep_as_given(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a choice without converting it. pydantic would turn `1` into a listed `1.0`, which gives another id."""
    validate(value)
    return value


def _convert_words(value: Any, info: "ValidationInfo") -> list[str]:
    if value is None:
        raise InvalidValue("needs a value")
    return parse_words(value, _dotted(str(info.context), info.field_name))
