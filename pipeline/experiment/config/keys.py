"""What kind of value each config key takes, where that decides how the user's spelling is read.

Left alone, YAML and Hydra guess from the spelling: the account `0123` would be 83, and `1:30:00` minutes 5400.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from pipeline.base.errors import InputError
from pipeline.experiment.config import ranges

GROUPS = ("experiment", "cluster")
SECTIONS = {"generators": "generator", "backends": "backend"}  # each with the axis that selects among its entries

_AXIS = re.compile(r"seed|generator|layout|outputs|task|backend|presolve|(generator|backend)s\.[^.]+\.[^.]+")
_PATH = re.compile(r"output|generators\.[^.]+\.glob")
_TEXT = re.compile(
    r"name|generators\.[^.]+\.click"
    r"|cluster\.(partition|account|address|host|dashboard_address|interface|python|log_folder|tls_\w+)"
)
_LINES = re.compile(r"cluster\.(directives|prologue)")
_ARGV = re.compile(r"backends\.[^.]+\.argv")
_DURATION = re.compile(r"budget_s|(limits|cluster)\.\w+_(s|minutes)")
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$\{(?=[#!]?[A-Z_][A-Z0-9_]*\b)")
CLOCK = re.compile(r"(?:(?P<days>\d{1,4})-(?=\d+:\d+:))?(?P<fields>\d{1,6}(?::[0-5]?\d){1,2})")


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
    if is_axis(key) and not is_text(key) and not is_argv(key):
        if _is_range(value):
            return ranges.values_of(value, key)
        if isinstance(value, list):
            _check_for_split_range(dict(enumerate(value)), key)
            return [one for item in value for one in (ranges.values_of(item, key) if _is_range(item) else [item])]
    if isinstance(value, str) and _DURATION.fullmatch(key) and (clock := CLOCK.fullmatch(value)):
        return _duration(clock, in_minutes=key.endswith("_minutes"))
    return value


def _is_range(value: Any) -> bool:
    return isinstance(value, str) and bool(ranges.CALL.fullmatch(value))


def _check_for_split_range(values: Mapping[Any, Any], key: str) -> None:
    for value in values.values():
        if isinstance(value, str) and re.fullmatch(r"(log)?range\([^()]*", value):
            raise InputError(f'{key}: inside {{ }} or [ ], YAML cuts "{value},...)" at its commas; put it in quotes')


def _duration(clock: re.Match[str], in_minutes: bool) -> int:
    """Three fields are hours, minutes and seconds. Of two, the last is in the key's own unit."""
    fields = [int(field) for field in clock["fields"].split(":")]
    if len(fields) == 2:
        return 60 * fields[0] + fields[1]
    hours, minutes, seconds = fields
    seconds += 60 * (minutes + 60 * (hours + 24 * int(clock["days"] or 0)))
    return math.ceil(seconds / 60) if in_minutes else seconds
