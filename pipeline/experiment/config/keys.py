"""What kind of value each config key takes, where that decides how the user's spelling is read.

Left alone, YAML and Hydra guess from the spelling: the account `0123` would be 83, and `1:30:00` minutes 5400.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from pipeline.core.errors import InputError
from pipeline.experiment.config import ranges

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
            return ranges.values_of(value, key)
        if isinstance(value, list):
            _check_for_split_range(dict(enumerate(value)), key)
            return [one for item in value for one in (ranges.values_of(item, key) if _is_range(item) else [item])]
    if isinstance(value, str) and _DURATION.fullmatch(key) and not _FIELD_PAST_59.search(value):
        duration = duration_of(value, in_minutes=key.endswith("_minutes"))
        return value if duration is None else duration
    return value


def is_range(value: Any, key: str) -> bool:
    return _takes_ranges(key) and _is_range(value)


def _takes_ranges(key: str) -> bool:
    return is_axis(key) and not is_text(key) and not is_argv(key)


def _is_range(value: Any) -> bool:
    return isinstance(value, str) and bool(ranges.CALL.fullmatch(value))


def _check_for_split_range(values: Mapping[Any, Any], key: str) -> None:
    for value in values.values():
        if isinstance(value, str) and re.fullmatch(r"(log)?range\([^()]*", value):
            raise InputError(f'{key}: inside {{ }} or [ ], YAML cuts "{value},...)" at its commas; put it in quotes')


def duration_of(text: str, in_minutes: bool) -> float | None:
    """A time in one of SLURM's forms, in seconds or in minutes that are rounded up. None for any other text.

    >>> [duration_of(text, in_minutes=True) for text in ("30:00", "1:30:00", "1-12", "1-12:30", "1-0:00:01", "soon")]
    [30, 90, 2160, 2190, 1441, None]
    """
    if not (clock := _CLOCK.fullmatch(text)) or not (clock["days"] or ":" in text):
        return None
    fields = [float(field) if "." in field else int(field) for field in clock["fields"].split(":")]
    padding = [0] * (3 - len(fields))
    hours, minutes, seconds = fields + padding if clock["days"] else padding + fields
    seconds += 60 * (minutes + 60 * (hours + 24 * int(clock["days"] or 0)))
    return math.ceil(seconds / 60) if in_minutes else seconds
