"""How config values are written: ranges, clock times, text, and overrides on the command line.

YAML and Hydra guess a value's type from its spelling, so the account `0123` would become 83 and `1:30:00` would become
5400. Here the key decides how a value is read.

Hydra's sweeps launch a job for each value, while ours are lists within one run. `normalize_override` rewrites each
override into a form that Hydra reads as the user meant it:

    backend=cadical,highs        backend=[cadical,highs]         an axis takes a list
    cluster.partition=a,b        cluster.partition='a,b'         this key takes text
    backends.x.argv=[a,{cnf}]    backends.x.argv=['a','{cnf}']   one value, whose words are text
    samples=1,5                  two runs, with --multirun       this key is not an axis

Hydra is imported on first use, because commands that compose no config also use this module.
"""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from typing import TYPE_CHECKING, Any

from pipeline.core.errors import InputError
from pipeline.core.text import LIST_ITEM

if TYPE_CHECKING:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Override

GROUPS = ("experiment", "cluster")  # the keys whose value selects a file
SECTIONS = {"generators": "generator", "backends": "backend"}  # each with the axis that selects among its entries
MAX_VALUES = 10**6  # in one sweep
_MAX_RUNS = 1000


# Kinds of key

_AXIS = re.compile(
    r"seed|generator|layout|outputs|task|backend|presolve|arithmetic|thresholds|player"
    r"|(generator|backend)s\.[^.]+\.[^.]+"
)
_PATH = re.compile(r"output|generators\.[^.]+\.glob")
_TEXT = re.compile(
    r"name|generators\.[^.]+\.click"
    r"|cluster\.(partition|account|address|host|dashboard_address|interface|python|log_folder|tls_\w+)"
)
_SCRIPT_LINES = re.compile(r"cluster\.(directives|prologue)")
_ARGV = re.compile(r"backends\.[^.]+\.argv")
_DURATION = re.compile(r"budget_s|(limits|cluster)\.\w+_(s|minutes)")
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$\{(?=[#!]?[A-Z_][A-Z0-9_]*\b)")


def _is_axis(key: str) -> bool:
    """Return whether a list under this key is a sweep within one run."""
    return bool(_AXIS.fullmatch(key))


def takes_text(key: str) -> bool:
    """Return whether the key holds a name or a path."""
    return bool(_PATH.fullmatch(key) or _TEXT.fullmatch(key))


def takes_script_lines(key: str) -> bool:
    """Return whether the key holds lines of a job script."""
    return bool(_SCRIPT_LINES.fullmatch(key))


def takes_argv(key: str) -> bool:
    """Return whether the key holds the words of a solver's command line."""
    return bool(_ARGV.fullmatch(key))


def _takes_ranges(key: str) -> bool:
    return _is_axis(key) and not takes_text(key) and not takes_argv(key)


def escape_shell_variables(line: str) -> str:
    r"""Protect variables in capitals from interpolation, so that the job's shell fills them in. No key has capitals.

    >>> print(escape_shell_variables("cd ${SLURM_TMPDIR}/${name}"))
    cd \${SLURM_TMPDIR}/${name}
    """
    return _SHELL_VARIABLE.sub(r"\\${", line)


# Ranges and clock times

_RANGE = re.compile(r"(?:log)?range\([^()]*\)")
_UNCLOSED_RANGE = re.compile(r"(log)?range\([^()]*")
_SIGNIFICANT_DIGITS = 6  # so that a value, and the id that hashes it, is the same on every machine
_CLOCK = re.compile(r"(?:(?P<days>\d{1,4})-)?(?P<fields>\d{1,6}(?::\d{1,6}){0,2}(?:\.\d+)?)")
_FIELD_PAST_59 = re.compile(r":([6-9]\d|\d{3})")  # SLURM carries it over, but in a config it is more likely a typo


def expand_values(value: Any, key: str = "") -> Any:
    """Return a resolved config with its ranges expanded to lists, and its clock times in the units of their keys.

    >>> expand_values({"seed": [7, "range(2)"], "budget_s": "1:30:00", "cluster": {"walltime_minutes": "1:30:00"}})
    {'seed': [7, 0, 1], 'budget_s': 5400, 'cluster': {'walltime_minutes': 90}}
    """
    if isinstance(value, Mapping):
        _check_for_split_range(value.values(), key)
        return {name: expand_values(item, f"{key}.{name}" if key else str(name)) for name, item in value.items()}
    if is_range(value, key):
        return _expand_range(value, key)
    if isinstance(value, list) and _takes_ranges(key):
        _check_for_split_range(value, key)
        return [one for item in value for one in (_expand_range(item, key) if is_range(item, key) else [item])]
    if isinstance(value, str) and _DURATION.fullmatch(key) and not _FIELD_PAST_59.search(value):
        duration = parse_duration(value, in_minutes=key.endswith("_minutes"))
        return value if duration is None else duration
    return value


def is_range(value: Any, key: str) -> bool:
    """Return whether a value is `range(...)` or `logrange(...)`, under a key that takes ranges."""
    return isinstance(value, str) and bool(_RANGE.fullmatch(value)) and _takes_ranges(key)


def _check_for_split_range(values: Iterable[Any], key: str) -> None:
    for value in values:
        if isinstance(value, str) and _UNCLOSED_RANGE.fullmatch(value):
            raise InputError(f'{key}: inside {{ }} or [ ], YAML splits "{value},...)" at its commas; put it in quotes')


def _expand_range(call: str, key: str) -> list[float]:
    """Return the values of a `range(...)` or `logrange(...)`.

    >>> [_expand_range(call, "n") for call in ("range(10,50,10)", "logrange(10,1000,5)", "logrange(0.1,10,3)")]
    [[10, 20, 30, 40], [10, 32, 100, 316, 1000], [0.1, 1.0, 10.0]]
    """
    values = _log_range(call, key) if call.startswith("log") else _linear_range(call, key)
    if not values:
        raise InputError(f"{key}: {call} has no values, which leaves nothing to run")
    if len(values) > MAX_VALUES:
        raise InputError(f"{key}: {call} has more than {MAX_VALUES:,} values")
    return values


def _linear_range(call: str, key: str) -> list[float]:
    if parsed := _parse(call):
        with suppress(ValueError, TypeError, ArithmeticError):
            return list(islice(parsed.sweep_iterator(), MAX_VALUES + 1))  # type: ignore[arg-type]
    raise InputError(f"{key}: cannot read {call}; write range(START,STOP,STEP), which leaves out STOP")


def _log_range(call: str, key: str) -> list[float]:
    """Return distinct values at a constant ratio. They are whole numbers if both ends are written as such."""
    arguments = [text.strip() for text in call.removeprefix("logrange(").removesuffix(")").split(",")]
    try:
        first, last, count = map(float, arguments)
        if not (0 < first < 1e100 and 0 < last < 1e100 and 2 <= count <= MAX_VALUES and count.is_integer()):
            raise ValueError
    except ValueError:
        form = "write logrange(FIRST,LAST,COUNT), with both ends above 0 and a count of at least 2"
        raise InputError(f"{key}: cannot read {call}; {form}") from None
    between = [first * (last / first) ** (step / (count - 1)) for step in range(1, int(count) - 1)]
    between = [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in between]
    is_whole = first.is_integer() and last.is_integer() and "." not in arguments[0] + arguments[1]
    return list(dict.fromkeys(round(value) if is_whole else value for value in (first, *between, last)))


def parse_duration(text: str, in_minutes: bool) -> float | None:
    """Convert a time in one of SLURM's forms to seconds, or to minutes rounded up. Return None for any other text.

    >>> [parse_duration(text, True) for text in ("30:00", "1:30:00", "1-12", "1-12:30", "1-0:00:01", "soon")]
    [30, 90, 2160, 2190, 1441, None]
    """
    if not (clock := _CLOCK.fullmatch(text)) or not (clock["days"] or ":" in text):
        return None
    fields = [float(field) if "." in field else int(field) for field in clock["fields"].split(":")]
    padding = [0] * (3 - len(fields))
    hours, minutes, seconds = fields + padding if clock["days"] else padding + fields
    seconds += 60 * (minutes + 60 * (hours + 24 * int(clock["days"] or 0)))
    return math.ceil(seconds / 60) if in_minutes else seconds


# Overrides

_RANGE_AS_ITEM = re.compile(rf"(^|[\[,:]) *({_RANGE.pattern})")
_ARGV_IN_ENTRY = re.compile(r"""[{,] *argv *: *(\[(?:"[^"]*"|'[^']*'|\[[^\[\]]*\]|[^\[\]"'])*\])""")


@cache
def override_parser() -> "OverridesParser":
    from hydra.core.override_parser.overrides_parser import OverridesParser

    return OverridesParser.create()


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def split_into_runs(overrides: Sequence[str]) -> list[list[str]]:
    """Return the overrides of each run of a multirun: one run per combination of the sweeps that are not axes."""
    choices = [_split_override(override) or [override] for override in overrides]
    runs = [list(run) for run in islice(product(*choices), _MAX_RUNS + 1)]
    if len(runs) > _MAX_RUNS:
        raise InputError(f"--multirun would make more than {_MAX_RUNS:,} runs")
    return runs


def normalize_override(override: str) -> str:
    """Rewrite an override so that Hydra reads it as one value, of the kind that its key takes."""
    _check_form(override)
    if override.startswith("~"):
        return override
    target, _, value = override.partition("=")
    key = key_of(override)
    if _split_override(override):
        raise InputError(
            f"{override}: {key} can have only one value in a run; `sweeplab run -m` makes a separate run for each value"
        )
    if not target.startswith("+") and key.partition(".")[0] in SECTIONS and "." in key:
        target = f"++{key}"  # no file lists `zip` or the tuning options, and the settings check every name anyway
    if key in GROUPS and not value.startswith("{"):
        target = key  # many Hydra applications add an experiment with +, so that is accepted too
    if takes_script_lines(key):
        lines = map(escape_shell_variables, _parse_script_lines(key, value))
        return f"{target}=[{','.join(map(_quote, lines))}]"
    if takes_argv(key):
        return f"{target}={_normalize_argv(key, value)}"
    if key.partition(".")[0] == "backends":
        value = _ARGV_IN_ENTRY.sub(lambda argv: argv[0].removesuffix(argv[1]) + _normalize_argv(key, argv[1]), value)
    return f"{target}={_normalize_text(key, value) if takes_text(key) else _normalize_value(key, value)}"


def override_of_words(key: str, words: Sequence[str]) -> str:
    """Return an override that sets the key to exactly these words, with nothing read as an interpolation."""
    return f"{key}=[{','.join(_quote(escape_interpolations(word)) for word in words)}]"


def escape_interpolations(text: str) -> str:
    """Return what a config must hold in order to resolve to this text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _check_form(override: str) -> None:
    if "=" not in override and not override.startswith("~"):
        raise InputError(f"{override!r} is not an override; write key=value, such as experiment=overhead")
    if override.endswith(",") and override.count("[") > override.count("]"):
        raise InputError(f"{override!r} ends inside a list; remove the space after the comma, or quote the whole list")
    if selection := re.fullmatch(r"(generator|backend)s=([^{]*)", override):
        raise InputError(
            f"the key {selection[1]}s holds only options; to select a {selection[1]}, write"
            f" {selection[1]}={selection[2]}"
        )
    if key_of(override).startswith("hydra"):
        raise InputError(f"{override!r}: Hydra's own settings have no effect; use output= or --config-dir")


def _parse(value: str) -> "Override | None":
    """Parse a value with Hydra's grammar. Return None if the grammar does not allow it."""
    from hydra.errors import HydraException

    try:
        return override_parser().parse_override(f"key={value}")
    except HydraException:
        return None


def _quote(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()


def _sweep_items(sweep: "Override", key: str) -> list[str]:
    if not sweep.is_discrete_sweep() or sweep.value_type.name.startswith("GLOB"):  # type: ignore[union-attr]
        raise InputError(f"{key}: list the values, or write range(START,STOP,STEP) or logrange(FIRST,LAST,COUNT)")
    return list(islice(sweep.sweep_string_iterator(), MAX_VALUES + 1))


def _split_override(override: str) -> list[str]:
    """Return one override for each value of a sweep that needs separate runs, and nothing for any other override."""
    target, _, value = override.partition("=")
    key = key_of(override)
    if _is_axis(key) or takes_text(key) or takes_script_lines(key) or not re.search("[,(]", value):
        return []
    if _RANGE.fullmatch(value):
        return [f"{target}={one}" for one in _expand_range(value, key)]
    parsed = _parse(value)
    return [f"{target}={one}" for one in _sweep_items(parsed, key)] if parsed and parsed.is_sweep_override() else []


def _normalize_text(key: str, value: str) -> str:
    """Quote text, unless it is already in quotes, a list or null."""
    parsed = _parse(value)
    is_single = parsed is not None and not parsed.is_sweep_override()
    if value[:1] in ("'", '"', "[") and is_single:
        return value
    if value.startswith("[") and value.endswith("]") and _is_axis(key):
        raise _quoting_error(key, value)
    if parsed and is_single and not _PATH.fullmatch(key) and isinstance(parsed.value(), str | None):
        return value  # null, or text that may have Hydra's escapes
    return _quote(value)


def _normalize_argv(key: str, value: str) -> str:
    """Quote each word of a list. Any other value is a whole command line, and is quoted as one text."""
    if not value.startswith("["):
        parsed = _parse(value) if value.startswith(("'", '"')) or value == "null" else None
        return value if parsed and not parsed.is_sweep_override() else _quote(value)
    quoted = LIST_ITEM.sub(lambda item: item["quoted"] or _quote(item["bare"]), value)
    if not (parsed := _parse(quoted)):
        example = """[solver,"--list=a,b",{cnf}]"""
        advice = "check its brackets, and put quotes around any word that contains a comma, bracket or quote"
        raise InputError(f"{key}: cannot read {value}: {advice}, as in {example}")
    return f"[{quoted}]" if parsed.is_sweep_override() else quoted


def _normalize_value(key: str, value: str) -> str:
    """Turn a sweep into a list, and quote each range so that `expand_values` finds it later."""
    if not value.startswith(("'", '"')) or not _parse(value):
        value = _RANGE_AS_ITEM.sub(lambda match: match[1] + _quote(match[2]), value)
    if parsed := _parse(value):
        return f"[{','.join(_sweep_items(parsed, key))}]" if parsed.is_sweep_override() else value
    if re.search(r"[\[{,(]", value):
        raise _quoting_error(key, value)
    return _quote(value)


def _parse_script_lines(key: str, value: str) -> list[str]:
    parsed = _parse(value)
    content = parsed.value() if parsed and not parsed.is_sweep_override() else value
    if isinstance(content, list):
        return [str(line) for line in content]
    if not (value.startswith("[") and value.endswith("]")):
        return [content if isinstance(content, str) else value] if value and content is not None else []
    inside = value[1:-1].strip()
    if inside.startswith("-") and not re.search("['\"]", inside):
        return re.split(r", *(?=-)", inside)  # a comma before anything but a dash is part of the option's value
    if "," in inside:
        raise _quoting_error(key, value)
    return [inside]


def _quoting_error(key: str, value: str) -> InputError:
    """Return an error that shows how to quote the user's own list, or else an example."""
    items = re.fullmatch(r"\[([^\[\]{}()'\"]+)\]|([^\[\]{}()'\"]+)", value)
    texts = (items[1] or items[2]).split(",") if items else ["a=1", "b#2"]
    example = shlex.quote(f"{key}=[" + ",".join(f'"{text.strip()}"' for text in texts) + "]")
    cause = "check its brackets, and put quotes around text that has characters such as = # ~ , ( or ["
    return InputError(f"cannot read {key}={value}: {cause}, as in {example}")
