"""Finding generators and backends by name, and checking their options against their signatures."""

import importlib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from numbers import Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, TypeVar, Union, get_args, get_origin, get_type_hints

from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.text import parse_words

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
_KINDS = {bool: "true or false", str: "text", dict: "a set of keys and values"}


@dataclass(frozen=True)
class Range:
    """Bounds for a numeric option, both inclusive: `size: Annotated[int, Range(1, 64)]`."""

    low: float = -math.inf
    high: float = math.inf


class Size:
    """Marks the option that says how large a generator's instance is: `inputs: Annotated[int, Size]`.

    If there are several, the size is their product. One that may be None takes the place of the rest when it is given.
    """


Count = Annotated[int, Range(1)]
Extent = Annotated[Count, Size]
Seed = Annotated[int, Range(0)]
Share = Annotated[float, Range(0, 1)]
Words = NewType("Words", list[str])  # an option whose list is one value, and no sweep


@dataclass(frozen=True, eq=False)
class Registry:
    """The built-in functions of one kind, plus those that other packages list as entry points.

    `to_set_up` are ours too. Unlike the `built_in` ones, they can do nothing until the user has given them options.
    """

    kind: str
    built_in: Mapping[str, str]
    function_of: Callable[[Any], Function] = lambda entry: entry  # for a kind whose entries can be records
    to_set_up: Mapping[str, str] = field(default_factory=dict)

    @property
    def ours(self) -> Mapping[str, str]:
        return {**self.built_in, **self.to_set_up}

    @property
    def group(self) -> str:
        return f"sweeplab.{self.kind}s"

    def external(self) -> Mapping[str, str]:
        return {name: target for name, target in _entry_points(self.group).items() if name not in self.ours}

    def names(self) -> list[str]:
        return [*self.ours, *self.external()]

    def load(self, name: str) -> Function:
        return self.function_of(self.entry(name))

    def module_of(self, name: str) -> str:
        return self._target(name).partition(":")[0]

    def _target(self, name: str) -> str:
        target = self.ours.get(name) or self.external().get(name)
        if target is None:
            raise unknown(self.kind, name, self.names())
        return target

    def entry(self, name: str) -> Any:
        target = self._target(name)
        module, _, attribute = target.partition(":")
        try:
            return getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot load {self.kind} {name!r} from {target}: {error}") from None


@cache
def _entry_points(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=group)}


def installed_version(distribution: str) -> str:
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def requires(holds: Callable[..., bool], message: str) -> Callable[[F], F]:
    """Declare a condition that ties options together. `holds` takes those options by name."""

    def attach(function: F) -> F:
        vars(function).setdefault("conditions", []).append((holds, message))
        return function

    return attach


def tunable(hints: Mapping[str, Any]) -> Callable[[F], F]:
    """Declare further options with their types, which reach the function's `**` parameter only if they are set.

    Ids hash the options. So these can be added to a released backend, and leave the ids of its trials as they are.
    """

    def attach(function: F) -> F:
        vars(function)["tuning"] = hints
        return function

    return attach


@cache
def declared_options(function: Function) -> dict[str, tuple[Any, Any]]:
    """The type and default of each keyword-only parameter."""
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    return {p.name: (hints.get(p.name, Any), p.default) for p in parameters if p.kind is p.KEYWORD_ONLY}


def takes_words(function: Function, option: str) -> bool:
    hint, _ = declared_options(function).get(option, (Any, None))
    return Words in (hint, *get_args(hint))


def size_options(function: Function, options: Mapping[str, Any]) -> list[str]:
    """The options whose product is the size, in a call with these values."""
    marked = {name: hint for name, (hint, _) in declared_options(function).items() if _is_size(hint)}
    given = [name for name in marked if isinstance(options.get(name), int | float)]
    return [name for name in given if _may_be_none(marked[name])] or given


def _is_size(hint: Any) -> bool:
    return hint is Size or isinstance(hint, Size) or any(map(_is_size, get_args(hint)))


def _may_be_none(hint: Any) -> bool:
    return hint is NoneType or any(map(_may_be_none, get_args(hint)))


def check_names(function: Function, given: Mapping[str, Any], where: str) -> None:
    known, prefix = [*declared_options(function), *getattr(function, "tuning", ())], where and f"{where}."
    for name in validate_value(given, dict, where):
        if name not in known:
            raise unknown("option", f"{prefix}{name}", [prefix + option for option in known])


def validate_options(function: Function, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """`given`, completed with defaults. Messages name a wrong option as `where.option`."""
    check_names(function, given, where)
    options, prefix = {}, where and f"{where}."
    for name, (hint, default) in declared_options(function).items():
        value = given.get(name, default)
        if value is inspect.Parameter.empty or (value is None and hint in (int, float, str, Words)):
            raise InputError(f"{prefix}{name} needs a value")
        options[name] = validate_value(value, hint, prefix + name)
    for name, hint in getattr(function, "tuning", {}).items():
        if given.get(name) is not None:
            options[name] = validate_value(given[name], hint, prefix + name)
    for holds, message in getattr(function, "conditions", ()):
        used = {name: options[name] for name in inspect.signature(holds).parameters}
        if not holds(**used):
            raise InputError(f"{where}: {message} ({', '.join(f'{k}={v}' for k, v in used.items())})")
    return options


def validate_value(value: Any, hint: Any, where: str) -> Any:
    """`value` if it fits the annotation `hint`; a whole number becomes the kind of number asked for."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and len(args) == 2 and args[1] is NoneType:
        return None if value is None else validate_value(value, args[0], where)
    if origin is Annotated:
        value = validate_value(value, args[0], where)
        for bounds in args[1:]:
            if isinstance(bounds, Range) and not bounds.low <= value <= bounds.high:
                side = f"at least {bounds.low:g}" if value < bounds.low else f"at most {bounds.high:g}"
                raise InputError(f"{where} must be {side}, not {value}")
    elif origin is Literal:
        if value not in args:
            raise InputError(f"{where}: {unknown('value', value, map(str, args))}")
    elif hint is Words:
        return parse_words(value, where)
    elif hint in (int, float):
        if not _is_number(value) or not abs(value) < 1e300 or (hint is int and value % 1):
            raise InputError(f"{where} must be a {'whole ' * (hint is int)}number, not {value!r}")
        return hint(value)
    elif hint in _KINDS and not isinstance(value, Mapping if hint is dict else hint):
        raise InputError(f"{where} must be {_KINDS[hint]}, not {value!r}")
    return value


def _is_number(value: Any) -> bool:
    """NumPy's count too, and true and false do not."""
    return type(value) in (int, float) or (isinstance(value, Real) and not isinstance(value, bool))


# Ganak, the one solver that an installation may lack: pyganak has no wheel for an older Linux, and no source.


def require_ganak() -> None:
    """Loads it. Raises `LimitError` if it is missing, or was installed from a newer machine than this one."""
    try:
        import_module("pyganak")
    except ImportError as error:
        cause = "is not installed" if isinstance(error, ModuleNotFoundError) else f"does not load here ({error})"
        raise LimitError(
            f"a part is too wide to count without Ganak, and pyganak {cause}; `pip install pyganak` needs Linux with"
            " glibc 2.34 or later, or macOS on arm64; solving, and inferring the certain cells, need no count"
        ) from None


def has_ganak() -> bool:
    """Loads it if it can be loaded."""
    try:
        require_ganak()
    except LimitError:
        return False
    return True
