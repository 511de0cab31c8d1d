"""`range(...)` and `logrange(...)`: lists of numbers, written the same way in a file and on the command line."""

import re
from itertools import islice

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from pipeline.core.errors import InputError

CALL = re.compile(r"(?:log)?range\([^()]*\)")
MAX_VALUES = 10**6
_SIGNIFICANT_DIGITS = 6  # so that a value, and the id that hashes it, is the same on every machine


def values_of(call: str, key: str) -> list[float]:
    """
    >>> values_of("range(10,50,10)", "n"), values_of("logrange(10,1000,5)", "n"), values_of("logrange(0.1,10,3)", "n")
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
