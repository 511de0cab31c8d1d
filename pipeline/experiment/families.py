"""The instances of a plan, as families whose members differ only in their sample number."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from pipeline.core.errors import InputError
from pipeline.core.outcomes import Outputs
from pipeline.core.plugins import options_of, size_options
from pipeline.experiment.config.settings import Choice, Settings, function_of
from pipeline.experiment.file_finder import FileFinder, FileOptions
from pipeline.experiment.fingerprints import Origin
from pipeline.experiment.trial.job import FILES, Labels
from pipeline.formats import io
from pipeline.generators import GENERATORS
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.records.rows import canonical_json, join_names, make_hasher


class Family(NamedTuple):
    """`seed_hash` is a function of the sample, and None where nothing is random. `instance_id` is one of the seed.

    The families of one `series` differ only in their size, `labels.size_value`, and in the run's seed.
    """

    origin: Origin
    parameters: str
    outputs: Outputs | None
    labels: Labels
    series: Hashable
    samples: int
    seed_hash: Callable[[int], str] | None
    instance_id: Callable[[int], str]


class _Subject(NamedTuple):
    """One circuit or board, but for its seed."""

    options: dict[str, Any]
    is_circuit: bool
    readers: tuple[str, ...] = ()


def families_of(settings: Settings, files: FileFinder) -> list[Family]:
    found: dict[Hashable, Family] = {}
    for choice in settings.generators:
        for subject in _subjects(choice, files):
            for (layout, outputs), run_seed in product(_ways(settings, subject.is_circuit), settings.seeds):
                family = _family(choice, subject, layout, outputs, run_seed, settings.samples)
                found[choice.name, family.parameters, layout, outputs, family.labels.run_seed] = family
    return [*found.values(), *_fixed_families(settings)]


def _fixed_families(settings: Settings) -> Iterator[Family]:
    """For each generator and layout, instances whose options are spread from its first combination to its last."""
    for generator in dict.fromkeys(choice.name for choice in settings.generators if choice.name != FILES):
        choices = [choice for choice in settings.generators if choice.name == generator]
        is_circuit = _makes_circuits(generator)
        places = np.linspace(0, len(choices) - 1, settings.fixed_samples).round().astype(int)
        for (place, samples), (layout, outputs) in product(
            Counter(places.tolist()).items(), _ways(settings, is_circuit)
        ):
            subject = _Subject(choices[place].options, is_circuit)
            family = _family(choices[place], subject, layout, outputs, None, samples)
            labels = family.labels._replace(name=f"{family.labels.name} (fixed)", fixed=True)
            yield family._replace(labels=labels, series=(family.series, family.parameters))  # never given up


def _ways(settings: Settings, is_circuit: bool) -> list[tuple[str | None, Outputs | None]]:
    return list(product(settings.layouts, settings.outputs)) if is_circuit else [(None, None)]


def _subjects(choice: Choice, files: FileFinder) -> list[_Subject]:
    if choice.name != FILES:
        return [_Subject(choice.options, _makes_circuits(choice.name))]
    found = files.find(FileOptions(**choice.options))
    return [_Subject(file.parameters(), is_circuit, readers) for file, is_circuit, readers in found]


def _makes_circuits(generator: str) -> bool:
    made = get_args(get_type_hints(GENERATORS.load(generator)).get("return"))
    if len(made) != 1 or not isinstance(made[0], type) or not issubclass(made[0], Circuit | Board):
        raise InputError(f"generator {generator!r} must be annotated as returning Instance[Circuit] or Instance[Board]")
    return made[0] is Circuit


def _family(
    choice: Choice, subject: _Subject, layout: str | None, outputs: Outputs | None, run_seed: int | None, samples: int
) -> Family:
    generator, options = choice.name, subject.options
    if generator == FILES and outputs == Outputs.PLANTED:
        options = {name: value for name, value in options.items() if name != "required"}
    is_random = generator != FILES or outputs == Outputs.PLANTED
    sizes = size_options(function_of(GENERATORS, generator), options)
    growing = {*sizes, *(option for group in choice.zipped if set(group) & set(sizes) for option in group)}
    size = float(prod(options[name] for name in sizes)) if sizes else None

    # The seed leaves out `layout` and `outputs`, so that those compare like with like. An id from before the
    # `outputs` axis is that of its default.
    content = {"generator": generator, "parameters": options}
    asked = {"layout": layout} | ({} if outputs in (None, Outputs.ASSERTED) else {"outputs": outputs})
    return Family(
        origin=Origin(generator, subject.readers, layout),
        parameters=canonical_json(options),
        outputs=outputs,
        labels=Labels(name_of(generator, options), run_seed if is_random else None, join_names(growing), size),
        series=(generator, canonical_json({k: v for k, v in options.items() if k not in growing}), layout, outputs),
        samples=samples if is_random else 1,
        seed_hash=make_hasher({**content, "run_seed": run_seed}, "sample") if is_random else None,
        instance_id=make_hasher(content | asked, "seed"),
    )


def name_of(generator: str, options: Mapping[str, Any]) -> str:
    """The size, and whatever else is not at its default.

    >>> name_of("kcnf", {"variables": 20, "k": 3, "ratio": 5.0})
    'kcnf ratio=5.0 variables=20'
    >>> name_of("files", {"file": "s27.bench.gz", "frames": 4})
    's27 frames=4'
    """
    if generator == FILES:
        head, shown = _stem(options["file"]), {"top", "frames", "game", "click", "mines", "required"}
    else:
        function = GENERATORS.load(generator)
        changed = {name for name, (_, default) in options_of(function).items() if options.get(name, default) != default}
        head, shown = generator, changed | set(size_options(function, options))
    return " ".join([head, *(word for name in sorted(shown & options.keys()) for word in _words(name, options[name]))])


def _words(name: str, value: Any) -> Iterator[str]:
    pairs = sorted(value.items()) if isinstance(value, Mapping) else [(name, value)]
    return (f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in pairs)


def _stem(file: str) -> str:
    stem, suffix = os.path.splitext(file)
    return os.path.splitext(stem)[0] if suffix.lower() in io.COMPRESSORS else stem
