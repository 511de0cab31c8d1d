"""The size formulas of other packages' layouts, in a run's record, so that a report needs none of those packages."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.reduction.declaration import SizeFormula
from pipeline.reduction.registry import LAYOUTS, layout_named


class Declared(NamedTuple):
    quantities: Mapping[str, str]
    formulas: Sequence[SizeFormula]


def record_of(layouts: Iterable[str]) -> dict[str, Any]:
    theirs = {name: layout_named(name) for name in layouts if name not in LAYOUTS.ours}
    return {
        name: {"quantities": dict(layout.quantities), "formulas": list(map(asdict, layout.formulas))}
        for name, layout in theirs.items()
    }


def declared_in(runs: Iterable[Mapping[str, Any]], layouts: Iterable[str]) -> dict[str, Declared]:
    """Ours as they are now, and any other as its latest run recorded it. No code of theirs is run."""
    latest = {name: record for run in runs for name, record in run.get("layouts", {}).items()}
    wanted = set(layouts)
    ours = {name: layout_named(name) for name in LAYOUTS.ours if name in wanted}
    found = {name: Declared(layout.quantities, layout.formulas) for name, layout in ours.items()}
    for name in sorted(wanted & latest.keys() - ours.keys()):
        try:
            formulas = [SizeFormula(**formula) for formula in latest[name]["formulas"]]
            found[name] = Declared(dict(latest[name]["quantities"]), formulas)
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            warnings.warn(f"the stored formulas of layout {name!r} are damaged, and left out: {error}", stacklevel=1)
    return found
