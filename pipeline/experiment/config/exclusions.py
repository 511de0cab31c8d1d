"""`exclude`: the corners of a sweep that are not to be run."""

from collections.abc import Mapping
from typing import Any, get_args

from pipeline.core.errors import InputError, unknown
from pipeline.core.outcomes import Outputs
from pipeline.experiment.config.choices import swept
from pipeline.experiment.trial.job import FILES
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.generators.registry import GENERATORS
from pipeline.reduction.registry import LAYOUTS
from pipeline.solving.counting.chances import Arithmetic
from pipeline.solving.registry import AUTO, BACKENDS
from pipeline.solving.thresholds import Thresholds

Exclusion = Mapping[str, list[Any]]  # a trial is left out if it has one of the values of every axis named


def exclusions_of(config: Any) -> list[Exclusion]:
    known: dict[str, list[Any]] = {
        "generator": [*GENERATORS.names(), FILES],
        "layout": LAYOUTS.names(),
        "outputs": list(map(str, Outputs)),
        "task": list(TASKS),
        "backend": [AUTO, *BACKENDS.names()],
        "presolve": [True, False],
        "arithmetic": list(get_args(Arithmetic)),
        "thresholds": list(get_args(Thresholds)),
    }
    rules = config if isinstance(config, list) else [config]
    if not all(isinstance(rule, Mapping) and rule for rule in rules):
        raise InputError("exclude lists sets of axes and values, such as [{task:count,presolve:false}]")
    exclusions = [{axis: swept(values, f"exclude: {axis}") for axis, values in rule.items()} for rule in rules]
    for axis, values in (item for rule in exclusions for item in rule.items()):
        if axis not in known:
            raise InputError(f"exclude: {unknown('axis', axis, known)}")
        if wrong := [value for value in values if value not in known[axis]]:
            raise InputError(f"exclude: {unknown(axis, wrong[0], map(str, known[axis]))}")
    return list(exclusions)


def is_excluded(exclusions: list[Exclusion], trial: Mapping[str, object]) -> bool:
    return any(all(trial[axis] in values for axis, values in rule.items()) for rule in exclusions)
