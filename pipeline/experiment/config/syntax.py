"""Command-line overrides, respelt so that Hydra reads each as the user meant it.

Hydra's sweeps launch a job for each value. Ours are lists within one run, so a sweep over an axis becomes a list:

    backend=cadical,highs        backend=[cadical,highs]
    cluster.partition=a,b        cluster.partition='a,b'       its key takes text
    samples=1,5                  two runs, with --multirun     its key is no axis
    backends.x.argv=[a,{cnf}]    backends.x.argv=['a','{cnf}'] one value, whose words are text
"""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from pipeline.core.errors import InputError
from pipeline.core.text import LIST_ITEM

# `range(...)` and `logrange(...)`: lists of numbers, written the same way in a file and on the command line.


RANGE_CALL = re.compile(r"(?:log)?range\([^()]*\)")
MAX_VALUES = 10**6
_SIGNIFICANT_DIGITS = 6  # so that a value, and the id that hashes it, is the same on every machine


def expand_range(call: str, key: str) -> list[float]:
    """
    >>> expand_range("range(10,50,10)", "n"), expand_range("logrange(10,1000,5)", "n"), expand_range("logrange(0.1,10,3)", "n")
    ([10, 20, 30, 40], [10, 32, 100, 316, 1000], [0.1, 1.0, 10.0])
    """
    values = _log_spaced(call, key) if call.startswith("log") else _evenly_spaced(call, key)
    if not values:
        raise InputError(f"{key}: {call} has no values, which leaves nothing to run")
    if len(values) > MAX_VALUES:
        raise InputError(f"{key}: {call} has more than {MAX_VALUES:,} values")
    return values


def _evenly_spaced(call: str, key: str) -> list[float]:
    try:
        sweep = OverridesParser.create().parse_override(f"key={call}").sweep_iterator()
        return list(islice(sweep, MAX_VALUES + 1))  # type: ignore[arg-type]
    except (HydraException, ValueError, TypeError, ArithmeticError):
        raise InputError(f"{key}: cannot read {call}; write range(START,STOP,STEP), which leaves out STOP") from None


def _log_spaced(call: str, key: str) -> list[float]:
    """Whole numbers, each once, if both ends are written as such."""
    arguments = [text.strip() for text in call.removeprefix("logrange(").removesuffix(")").split(",")]
    try:
        first, last, count = map(float, arguments)
        if not (0 < first < 1e100 and 0 < last < 1e100 and 2 <= count <= MAX_VALUES and count.is_integer()):
            raise ValueError
    except ValueError:
        form = "write logrange(FIRST,LAST,COUNT), with both ends above 0 and a count from 2 up"
        raise InputError(f"{key}: cannot read {call}; {form}") from None
    between = [first * (last / first) ** (step / (count - 1)) for step in range(1, int(count) - 1)]
    between = [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in between]
    is_whole = first.is_integer() and last.is_integer() and "." not in arguments[0] + arguments[1]
    return list(dict.fromkeys(round(value) if is_whole else value for value in (first, *between, last)))


# What kind of value each config key takes, where that decides how the user's spelling is read.
#
# Left alone, YAML and Hydra guess from the spelling: the account `0123` would be 83, and `1:30:00` minutes 5400.


GROUPS = ("experiment", "cluster")
SECTIONS = {"generators": "generator", "backends": "backend"}  # each with the axis that selects among its entries

_AXIS = re.compile(
    r"seed|generator|layout|outputs|task|backend|presolve|arithmetic|thresholds|(generator|backend)s\.[^.]+\.[^.]+"
)
_PATH = re.compile(r"output|generators\.[^.]+\.glob")
_TEXT = re.compile(
    r"name|generators\.[^.]+\.click"
    r"|cluster\.(partition|account|address|host|dashboard_address|interface|python|log_folder|tls_\w+)"
)
_LINES = re.compile(r"cluster\.(directives|prologue)")
_ARGV = re.compile(r"backends\.[^.]+\.argv")
_DURATION = re.compile(r"budget_s|(limits|cluster)\.\w+_(s|minutes)")
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$\{(?=[#!]?[A-Z_][A-Z0-9_]*\b)")
_CLOCK = re.compile(r"(?:(?P<days>\d{1,4})-)?(?P<fields>\d{1,6}(?::\d{1,6}){0,2}(?:\.\d+)?)")
_FIELD_PAST_59 = re.compile(r":([6-9]\d|\d{3})")  # SLURM carries it over, but in a key it is more likely a slip


def is_axis(key: str) -> bool:
    """Whether a list is a sweep within one run."""
    return bool(_AXIS.fullmatch(key))


def is_path(key: str) -> bool:
    return bool(_PATH.fullmatch(key))


def is_text(key: str) -> bool:
    return is_path(key) or bool(_TEXT.fullmatch(key))


def is_lines(key: str) -> bool:
    """Whether it holds lines of a job script."""
    return bool(_LINES.fullmatch(key))


def is_argv(key: str) -> bool:
    """Whether it holds the words of a solver's command line."""
    return bool(_ARGV.fullmatch(key))


def for_the_shell(line: str) -> str:
    r"""With the variables in capitals, which no config key has, left for the job's shell to fill in.

    >>> print(for_the_shell("cd ${SLURM_TMPDIR}/${name}"))
    cd \${SLURM_TMPDIR}/${name}
    """
    return _SHELL_VARIABLE.sub(r"\\${", line)


def spelt_out(value: Any, key: str = "") -> Any:
    """A resolved config with its ranges as lists, and its clock times in their keys' units.

    >>> spelt_out({"seed": [7, "range(2)"], "budget_s": "1:30:00", "cluster": {"walltime_minutes": "1:30:00"}})
    {'seed': [7, 0, 1], 'budget_s': 5400, 'cluster': {'walltime_minutes': 90}}
    """
    if isinstance(value, Mapping):
        _check_for_split_range(value, key)
        return {name: spelt_out(item, f"{key}.{name}" if key else str(name)) for name, item in value.items()}
    if _takes_ranges(key):
        if _is_range(value):
            return expand_range(value, key)
        if isinstance(value, list):
            _check_for_split_range(dict(enumerate(value)), key)
            return [one for item in value for one in (expand_range(item, key) if _is_range(item) else [item])]
    if isinstance(value, str) and _DURATION.fullmatch(key) and not _FIELD_PAST_59.search(value):
        duration = parse_duration(value, in_minutes=key.endswith("_minutes"))
        return value if duration is None else duration
    return value


def is_range(value: Any, key: str) -> bool:
    return _takes_ranges(key) and _is_range(value)


def _takes_ranges(key: str) -> bool:
    return is_axis(key) and not is_text(key) and not is_argv(key)


def _is_range(value: Any) -> bool:
    return isinstance(value, str) and bool(RANGE_CALL.fullmatch(value))


def _check_for_split_range(values: Mapping[Any, Any], key: str) -> None:
    for value in values.values():
        if isinstance(value, str) and re.fullmatch(r"(log)?range\([^()]*", value):
            raise InputError(f'{key}: inside {{ }} or [ ], YAML cuts "{value},...)" at its commas; put it in quotes')


def parse_duration(text: str, in_minutes: bool) -> float | None:
    """A time in one of SLURM's forms, in seconds or in minutes that are rounded up. None for any other text.

    >>> [parse_duration(text, in_minutes=True) for text in ("30:00", "1:30:00", "1-12", "1-12:30", "1-0:00:01", "soon")]
    [30, 90, 2160, 2190, 1441, None]
    """
    if not (clock := _CLOCK.fullmatch(text)) or not (clock["days"] or ":" in text):
        return None
    fields = [float(field) if "." in field else int(field) for field in clock["fields"].split(":")]
    padding = [0] * (3 - len(fields))
    hours, minutes, seconds = fields + padding if clock["days"] else padding + fields
    seconds += 60 * (minutes + 60 * (hours + 24 * int(clock["days"] or 0)))
    return math.ceil(seconds / 60) if in_minutes else seconds


_ITEM_THAT_IS_A_RANGE = re.compile(rf"(^|[\[,:]) *({RANGE_CALL.pattern})")
_ARGV_IN_ENTRY = re.compile(r"""[{,] *argv *: *(\[(?:"[^"]*"|'[^']*'|\[[^\[\]]*\]|[^\[\]"'])*\])""")
_MAX_RUNS = 1000


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def split_into_runs(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each run, for every combination of the sweeps over keys that are no axes."""
    choices = [_values_for_separate_runs(override) or [override] for override in overrides]
    runs = [list(run) for run in islice(product(*choices), _MAX_RUNS + 1)]
    if len(runs) > _MAX_RUNS:
        raise InputError(f"the sweeps over keys that are no axes come to more than {_MAX_RUNS:,} runs")
    return runs


def respelt(override: str) -> str:
    _check_form(override)
    if override.startswith("~"):
        return override
    if _values_for_separate_runs(override):
        raise InputError(
            f"{override}: {key_of(override)} has one value in a run; `sweeplab run -m` makes a run for each"
        )
    target, _, value = override.partition("=")
    key = key_of(override)
    if not target.startswith("+") and key.partition(".")[0] in SECTIONS and "." in key:
        target = f"++{key}"  # no file lists `zip` or a solver's own options, and the settings check every name
    if key in GROUPS and not value.startswith("{"):
        target = key  # in many Hydra apps, an experiment is added with +
    if is_lines(key):
        return f"{target}=[{','.join(_quoted(for_the_shell(line)) for line in _lines(key, value))}]"
    if is_argv(key):
        return f"{target}={_argv(key, value)}"
    if key.partition(".")[0] == "backends":
        value = _ARGV_IN_ENTRY.sub(lambda found: found[0].removesuffix(found[1]) + _argv(key, found[1]), value)
    return f"{target}={_text(key, value) if is_text(key) else _value(key, value)}"


def override_of_words(key: str, words: Sequence[str]) -> str:
    """One that gives exactly these words, with nothing in them taken for an interpolation."""
    escaped = (re.sub(r"(\\*)\$\{", r"\1\1\\${", word) for word in words)
    return f"{key}=[{','.join(map(_quoted, escaped))}]"


def _check_form(override: str) -> None:
    if "=" not in override and not override.startswith("~"):
        raise InputError(f"{override!r} is not an override; write key=value, such as experiment=overhead")
    if selection := re.fullmatch(r"(generator|backend)s=([^{]*)", override):
        raise InputError(f"{selection[1]}s holds the options; to choose, write {selection[1]}={selection[2]}")
    if key_of(override).startswith("hydra"):
        raise InputError(f"{override!r}: Hydra's own settings have no effect; use output= or --config-dir")


def _parsed(value: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return None


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _swept(parsed: Override, key: str) -> list[str]:
    if not parsed.is_discrete_sweep() or parsed.value_type.name.startswith("GLOB"):  # type: ignore[union-attr]
        raise InputError(f"{key}: list the values, or write range(START,STOP,STEP) or logrange(FIRST,LAST,COUNT)")
    return list(islice(parsed.sweep_string_iterator(), MAX_VALUES + 1))


def _values_for_separate_runs(override: str) -> list[str]:
    """An override for each value, or none if it is no sweep or one run can hold it."""
    target, _, value = override.partition("=")
    key = key_of(override)
    if is_axis(key) or is_text(key) or is_lines(key) or not re.search("[,(]", value):
        return []
    if RANGE_CALL.fullmatch(value):
        return [f"{target}={one}" for one in expand_range(value, key)]
    parsed = _parsed(value)
    return [f"{target}={one}" for one in _swept(parsed, key)] if parsed and parsed.is_sweep_override() else []


def _text(key: str, value: str) -> str:
    """Text means itself, unless it is in quotes, a list or null."""
    parsed = _parsed(value)
    is_single = parsed is not None and not parsed.is_sweep_override()
    if value[:1] in ("'", '"', "[") and is_single:
        return value
    if value.startswith("[") and value.endswith("]") and is_axis(key):
        raise _needs_quotes(key, value)
    if parsed and is_single and not is_path(key) and isinstance(parsed.value(), str | None):
        return value  # null, or text that may have Hydra's escapes
    return _quoted(value)


def _argv(key: str, value: str) -> str:
    """A list has each of its words put in quotes. Anything else is a whole command line."""
    if not value.startswith("["):
        parsed = _parsed(value) if value.startswith(("'", '"')) or value == "null" else None
        return value if parsed and not parsed.is_sweep_override() else _quoted(value)
    quoted = LIST_ITEM.sub(lambda item: item["quoted"] or _quoted(item["bare"]), value)
    if not (parsed := _parsed(quoted)):
        example = """[solver,"--list=a,b",{cnf}]"""
        advice = "check its brackets, and put quotes around the whole of a word that has a comma, bracket or quote"
        raise InputError(f"{key}: cannot read {value}: {advice}, as in {example}")
    return f"[{quoted}]" if parsed.is_sweep_override() else quoted


def _value(key: str, value: str) -> str:
    if not _parsed(value) or not value.startswith(("'", '"')):
        value = _ITEM_THAT_IS_A_RANGE.sub(lambda match: match[1] + _quoted(match[2]), value)
    if parsed := _parsed(value):
        return f"[{','.join(_swept(parsed, key))}]" if parsed.is_sweep_override() else value
    if re.search(r"[\[{,(]", value):
        raise _needs_quotes(key, value)
    return _quoted(value)


def _lines(key: str, value: str) -> list[str]:
    parsed = _parsed(value)
    read = parsed.value() if parsed and not parsed.is_sweep_override() else value
    if isinstance(read, list):
        return [str(line) for line in read]
    if not (value.startswith("[") and value.endswith("]")):
        return [read if isinstance(read, str) else value] if value and read is not None else []
    inside = value[1:-1].strip()
    if inside.startswith("-") and not re.search("['\"]", inside):
        return re.split(r", *(?=-)", inside)  # a comma before anything else is part of the option's value
    if "," in inside:
        raise _needs_quotes(key, value)
    return [inside]


def _needs_quotes(key: str, value: str) -> InputError:
    items = re.fullmatch(r"\[([^\[\]{}()'\"]+)\]|([^\[\]{}()'\"]+)", value)
    texts = (items[1] or items[2]).split(",") if items else ["a=1", "b#2"]
    example = shlex.quote(f"{key}=[" + ",".join(f'"{text.strip()}"' for text in texts) + "]")
    cause = "check its brackets, and put quotes around text that has characters such as = # ~ , ( or ["
    return InputError(f"cannot read {key}={value}: {cause}, as in {example}")
