"""Write the generated parts of the reference from the code: python docs/generate.py

Each of these pages begins with text that is written by hand. Everything after `MARKER` is replaced.

    commands.md   from the argument parsers, as `--help` shows them
    config.md     from the files in conf/ and their comments
    columns.md    from the fields of the rows
    python.md     from the signatures and docstrings of the public names
"""

import argparse
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import yaml

import pipeline
from pipeline.cli import COMMANDS, load_command
from pipeline.core.plugins import size_options, tuning_options
from pipeline.experiment.config.settings import entry_function
from pipeline.generators import GENERATORS
from pipeline.records.folder import own_columns
from pipeline.records.rows import InstanceRow, Row, TrialRow
from pipeline.solving.backends import BACKENDS

REFERENCE = Path(__file__).parent / "reference"
CONF = Path(__file__).parents[1] / "conf"
MARKER = "<!-- docs/generate.py writes the rest of this page. -->\n"

API = {
    "Functions": "read_circuit write_circuit read_board write_board generate reduce solve infer count verify check"
    " render play run load_results",
    "Circuits and boards": "Circuit Board HyperbolicBoard",
    "Results": "Reduction Solution Inference Proved Picture Score PlayedGame Results",
    "Errors": "SweeplabError InputError LimitError VerificationError FormatWarning",
    "For players, backends and generators": "Move Backend Constraints Meter Instance Range Size",
    "For layouts": "Layout Tile Network FloorPlan Stamps SizeFormula",
}


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(wrap(f"- {item}", "  ") for item in items)


# Commands


def describe_argument(action: argparse.Action) -> str:
    value = action.metavar or ("|".join(action.choices) if action.choices else "")
    usage = " ".join(filter(None, [", ".join(action.option_strings), value]))
    meaning = action.help % {"default": action.default, "choices": ", ".join(action.choices or ())}
    meaning = re.sub(r" \(choices: .*\)", "", meaning)  # other pages explain them
    return f"`{usage}`{' (required)' * bool(action.option_strings and action.required)}: {meaning}."


def commands() -> Iterator[str]:
    """An option that several commands share is described once."""
    parsers = {name: load_command(name)[1] for name in COMMANDS}
    users = defaultdict(list)
    for name, parser in parsers.items():
        for action in parser._actions:
            if action.dest != "help" and action.help != argparse.SUPPRESS:
                is_shared = bool(action.option_strings) and action.dest != "output"
                users[describe_argument(action), None if is_shared else name].append(name)
    for name, parser in parsers.items():
        operands = [
            action.metavar + "..." * (action.nargs in ("*", "+"))
            for action in parser._actions
            if not action.option_strings
        ]
        yield f"## {name}"
        yield f"`sweeplab {name} {' '.join(operands)}`"
        yield parser.description
        yield bullets(text for (text, _), names in users.items() if names == [name])
    yield "## Shared options"
    shared = defaultdict(list)
    for (text, _), names in users.items():
        if len(names) > 1:
            shared[code(names)].append(text)
    for names, texts in shared.items():
        yield wrap(f"For {names}:")
        yield bullets(texts)


# Config keys


def comment_text(lines: str) -> str:
    return " ".join(line.strip().removeprefix("# ") for line in lines.splitlines())


def opening_comment(path: Path) -> str:
    return comment_text(re.match(r"(?:# @package.*\n)?((?:#.*\n)+)", path.read_text())[1])


def commented_keys(text: str, section: str = "") -> Iterator[str]:
    """Describe each group of adjacent keys by the comment above it. An indented key is in the latest section."""
    for comment, lines in re.findall(r"^((?: *# .+\n)+)((?: *\w+: .+\n)+)", text, re.M):
        keys = re.findall(r"^( *)(\w+): (.+)", lines, re.M)
        names = [(f"{section}.{key}" if indent else key, default) for indent, key, default in keys]
        defaults = code(key if default == "null" else f"{key}={default}" for key, default in names)
        yield f"{defaults}: {comment_text(comment)}"


def entries(registry) -> Iterator[str]:
    """Describe the generators or the backends, in the order in which they are registered."""
    paths = {path.stem: path for path in sorted((CONF / f"{registry.kind}s").glob("*.yaml"))}
    for name in dict.fromkeys([*registry.built_in, *paths]):
        function, defaults = entry_function(registry, name), yaml.safe_load(paths[name].read_text())[name]
        options = [key if value is None else f"{key}={str(value).lower()}" for key, value in defaults.items()]
        text = f"**`{name}`**: {opening_comment(paths[name])}"
        if options := [*options, *tuning_options(function)]:
            text += f" Options: {code(options)}."
        if sizes := size_options(function, dict.fromkeys(defaults, 1)):  # as if every option were given
            otherwise = [size for size in size_options(function, defaults) if size not in sizes]
            text += f" Size: {code(sizes).replace(',', ' times')}{f', or else {code(otherwise)}' if otherwise else ''}."
        yield text


def config() -> Iterator[str]:
    yield "## Experiments"
    yield "`experiment=NAME` selects one of these, or [a file of your own](config-syntax.md#your-own-files)."
    yield bullets(f"**`{path.stem}`**: {opening_comment(path)}" for path in sorted((CONF / "experiment").iterdir()))
    for heading, text in re.findall(r"^## (.+)\n((?:(?!## ).*\n)+)", (CONF / "config.yaml").read_text(), re.M):
        yield f"## {heading}"
        yield bullets(commented_keys(text, "limits"))
    yield "## Generators"
    yield wrap(
        "Set an option as `generators.NAME.OPTION`. Size names the option by which `stop_after` orders instances."
        " Options that would give more than 5 million signals, 50 million gate operands or 10^9 cells are refused."
    )
    yield bullets(entries(GENERATORS))
    yield "## Backends"
    yield wrap(
        "Set an option as `backends.NAME.OPTION`. `seed` is the solver seed, which for a SAT solver also shuffles the"
        " constraints and variables. In each list, the options after `seed` are passed to the solver under its own"
        " names. Unset options, including `seed`, keep the solver's defaults. Whatever the `encoding`, a constraint"
        " that would take over 2,000 direct clauses gets a totalizer, and one with over 1,000 literals gets adders."
    )
    yield bullets(entries(BACKENDS))
    yield "## Clusters"
    yield "Set a key as `cluster.KEY`. In a cluster file of your own, `kind` names one of these four."
    for path in sorted((CONF / "cluster").iterdir()):
        yield f"**`cluster={path.stem}`**: {opening_comment(path)}"
        yield bullets(commented_keys(path.read_text().partition("kind:")[2]))


# Columns


def columns() -> Iterator[str]:
    for heading, kind in {"Both tables": Row, "Instances": InstanceRow, "Trials": TrialRow}.items():
        groups = groupby(own_columns(kind), key=lambda column: column.metadata["meaning"])
        yield f"## {heading}"
        yield bullets(f"{code(column.name for column in group)}: {meaning}" for meaning, group in groups)


# The Python API


def call_signature(value: object) -> str:
    """Return a signature without its annotations. A default that is no plain value is shown as `...`."""
    signature = inspect.signature(value)
    parameters = [
        one.replace(annotation=one.empty, default=one.default if is_plain(one.default) else ...)
        for one in signature.parameters.values()
        if not one.name.startswith("_")
    ]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty)).replace("Ellipsis", "...")


def is_plain(default: object) -> bool:
    return default in (None, (), inspect.Parameter.empty) or isinstance(default, str | int | float)


def python() -> Iterator[str]:
    assert sorted(" ".join(API.values()).split()) == pipeline.__all__, "API must list each public name once"
    for heading, names in API.items():
        yield f"## {heading}"
        for name in names.split():
            value = getattr(pipeline, name)
            yield f"### {name}"
            if heading not in ("Results", "Errors"):  # users do not construct those
                yield wrap(f"`{name}{call_signature(value)}`")
            yield inspect.getdoc(value).partition(">>>")[0].strip()


def updated_pages() -> Iterator[tuple[Path, str]]:
    for write in (commands, config, columns, python):
        path = REFERENCE / f"{write.__name__}.md"
        introduction = path.read_text().partition(MARKER)[0]
        yield path, introduction + MARKER + "".join(f"\n{block}\n" for block in write() if block)


if __name__ == "__main__":
    for path, text in updated_pages():
        path.write_text(text)
