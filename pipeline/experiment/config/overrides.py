"""Command-line overrides, respelt so that Hydra reads each as the user meant it.

Hydra's sweeps launch a job for each value. Ours are lists within one run, so a sweep over an axis becomes a list:

    backend=cadical,highs        backend=[cadical,highs]
    cluster.partition=a,b        cluster.partition='a,b'       its key takes text
    samples=1,5                  two runs, with --multirun     its key is no axis
    backends.x.argv=[a,{cnf}]    backends.x.argv=['a','{cnf}'] one value, whose words are text
"""

import re
import shlex
from collections.abc import Sequence
from itertools import islice, product

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from pipeline.core.errors import InputError
from pipeline.core.text import LIST_ITEM
from pipeline.experiment.config import keys, ranges

_ITEM_THAT_IS_A_RANGE = re.compile(rf"(^|[\[,:]) *({ranges.CALL.pattern})")
_ARGV_IN_ENTRY = re.compile(r"""[{,] *argv *: *(\[(?:"[^"]*"|'[^']*'|\[[^\[\]]*\]|[^\[\]"'])*\])""")
_MAX_RUNS = 1000


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def runs_of(overrides: Sequence[str]) -> list[list[str]]:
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
    if not target.startswith("+") and key.partition(".")[0] in keys.SECTIONS and "." in key:
        target = f"++{key}"  # no file lists `zip` or a solver's own options, and the settings check every name
    if key in keys.GROUPS and not value.startswith("{"):
        target = key  # in many Hydra apps, an experiment is added with +
    if keys.is_lines(key):
        return f"{target}=[{','.join(_quoted(keys.for_the_shell(line)) for line in _lines(key, value))}]"
    if keys.is_argv(key):
        return f"{target}={_argv(key, value)}"
    if key.partition(".")[0] == "backends":
        value = _ARGV_IN_ENTRY.sub(lambda found: found[0].removesuffix(found[1]) + _argv(key, found[1]), value)
    return f"{target}={_text(key, value) if keys.is_text(key) else _value(key, value)}"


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
    return list(islice(parsed.sweep_string_iterator(), ranges.MAX_VALUES + 1))


def _values_for_separate_runs(override: str) -> list[str]:
    """An override for each value, or none if it is no sweep or one run can hold it."""
    target, _, value = override.partition("=")
    key = key_of(override)
    if keys.is_axis(key) or keys.is_text(key) or keys.is_lines(key) or not re.search("[,(]", value):
        return []
    if ranges.CALL.fullmatch(value):
        return [f"{target}={one}" for one in ranges.values_of(value, key)]
    parsed = _parsed(value)
    return [f"{target}={one}" for one in _swept(parsed, key)] if parsed and parsed.is_sweep_override() else []


def _text(key: str, value: str) -> str:
    """Text means itself, unless it is in quotes, a list or null."""
    parsed = _parsed(value)
    is_single = parsed is not None and not parsed.is_sweep_override()
    if value[:1] in ("'", '"', "[") and is_single:
        return value
    if value.startswith("[") and value.endswith("]") and keys.is_axis(key):
        raise _needs_quotes(key, value)
    if parsed and is_single and not keys.is_path(key) and isinstance(parsed.value(), str | None):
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
