"""The `#SBATCH` lines of a job script, read as `sbatch` reads them.

The user's directives may ask for what a config key asks for too. The worker's memory limit and the check of the wall
time must then go by the directive, so these few options are parsed here. All others are left to `sbatch`.
"""

import argparse
import math
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from pipeline.core.errors import InputError
from pipeline.experiment.config.overrides import duration_of

_PREFIX = "#SBATCH"
_SIZE = re.compile(r"(\d+)(?:([KMGT])B?)?", re.IGNORECASE)
_MB_PER_UNIT = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
_RESERVED_OPTIONS = {  # sbatch takes any prefix of a long option that is not ambiguous
    r"-a|--ar|(hetjob|packjob|:)$": "each submission must be one job; set cluster.jobs",
    r"-J|--job": "a run finds its jobs by the name that it gives them",
    r"-M|--clusters?(=|$)": "set SLURM_CLUSTERS in the environment, which squeue and scancel obey too",
    r"-W|--wait$": "sbatch must return at once",
    r"--wr": "the job's command is the worker; put shell lines in cluster.prologue",
    r"--mem-per-g": "the worker must know how much memory it has; set cluster.memory_mb",
}


class Resources(NamedTuple):
    """What some directives ask for, or None where they are silent. A memory of 0 is all that the node has."""

    partition: str | None = None
    account: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    memory_per_cpu_mb: int | None = None
    walltime_minutes: float | None = None
    least_walltime_minutes: float | None = None


def options_in(script: str) -> list[str]:
    """The words of the directives before the script's first command, which are all that `sbatch` reads.

    >>> options_in("#!/bin/sh\\n#SBATCH -n 1 --comment='a b'  # why\\nls\\n#SBATCH --hold")
    ['-n', '1', '--comment=a b']
    """
    words = []
    for line in script.splitlines():
        if line.startswith(_PREFIX):
            words += _words_of(line.removeprefix(_PREFIX).strip())
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return words


def _words_of(directive: str) -> list[str]:
    try:
        words = shlex.split(directive, comments=True)
    except ValueError as error:
        raise ValueError(f"{directive}: {str(error).lower()}") from None
    if words and not words[0].startswith("-"):
        raise ValueError(f"{directive}: a directive is an option of sbatch, and starts with a dash")
    return words


def resources_of(directives: Sequence[str], prologue: Sequence[str]) -> Resources:
    """Raises `InputError` for an option that a run cannot work with. Of a repeated option, the last one counts."""
    found = argparse.Namespace()
    for key, lines in (("directives", [f"{_PREFIX} {line}" for line in directives]), ("prologue", prologue)):
        try:
            words = options_in("\n".join(lines))
            _check_words(words)
            _parser().parse_known_args(words, found)
        except ValueError as error:
            raise InputError(f"cluster.{key} cannot have {error}") from None
    return Resources(*(getattr(found, name) for name in Resources._fields))


def _check_words(words: list[str]) -> None:
    for word in words:
        for pattern, reason in _RESERVED_OPTIONS.items():
            if re.match(pattern, word):
                raise ValueError(f"{word}: {reason}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message.removeprefix("argument "))


def _parser() -> _Parser:
    parser = _Parser(add_help=False)
    parser.add_argument("-p", "--partition")
    parser.add_argument("-A", "--account")
    parser.add_argument("-c", "--cpus-per-task", dest="cpus", type=int)
    parser.add_argument("--mem", dest="memory_mb", type=_megabytes)
    parser.add_argument("--mem-per-cpu", dest="memory_per_cpu_mb", type=_megabytes)
    parser.add_argument("-t", "--time", dest="walltime_minutes", type=_minutes)
    parser.add_argument("--time-min", dest="least_walltime_minutes", type=_minutes)
    parser.add_argument("-n", "--ntasks", type=_one)
    parser.add_argument("-N", "--nodes", type=_one)
    return parser


def _megabytes(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write a whole number and a unit, such as 1500M or 2G")
    return math.ceil(int(size[1]) * _MB_PER_UNIT[(size[2] or "M").upper()])


def _minutes(text: str) -> float:
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return math.inf
    if (minutes := int(text) if text.isdecimal() else duration_of(text, in_minutes=True)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is no time; write minutes, or a time such as 1:30:00 or 2-12")
    return minutes or math.inf


def _one(text: str) -> None:
    if text not in ("1", "1-1"):
        raise argparse.ArgumentTypeError(
            f"{text} is too many, as a job has one worker; set cluster.cores or cluster.jobs"
        )
