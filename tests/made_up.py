"""Helpers for testing the analysis: rows with chosen times and answers, and a quick report."""

from unittest.mock import patch

from pipeline.analysis import sections
from pipeline.analysis.data import prepare_data
from pipeline.analysis.measures import Measure
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.records.reader import results_from_rows

SOLVED = {"answer": "consistent", "solve_wall_s": 0.001}


def rows_of(*instances, timeout_s=10.0, measure="wall_s"):
    """Return analysis data. Each instance is a pair: columns of its own row, and a list of columns for its trials."""
    limits, instance_rows, trial_rows = Limits(timeout_s=timeout_s), [], []
    for number, (columns, trials) in enumerate(instances):
        recipe = Recipe(str(number), "g", "{}", None, number, number, "")
        instance_rows.append(recipe.blank_row(limits))
        instance_rows[-1].take({"rows": 1, "cols": 1} | columns)
        for trial in trials:
            trial_rows.append(Trial(f"t{len(trial_rows)}", "solve", "a", "{}", True, 0, "").blank_row(recipe, limits))
            for name, value in (SOLVED | trial).items():
                setattr(trial_rows[-1], name, value)
    return prepare_data(results_from_rows(instance_rows, trial_rows), measure=Measure(measure))


def data(times, timeout_s=10.0):
    """Return analysis data. `times` has each backend's seconds by instance and repetition. None is a timeout."""
    timeout = {"termination": "timeout", "answer": "unknown", "wall_s": timeout_s}
    instances = [({}, []) for _ in range(max(map(len, times.values())))]
    for backend, rows in times.items():
        for (_, trials), repetitions in zip(instances, rows, strict=False):
            trials += [{"backend": backend} | ({"wall_s": seconds} if seconds else timeout) for seconds in repetitions]
    return rows_of(*instances, timeout_s=timeout_s)


def report_without_figures(sweeplab, *arguments, status=0):
    """Run `sweeplab report` in this process, without the figures, which take most of its time."""
    with patch.object(sections, "_figures", lambda _: []):
        return sweeplab.in_process("report", *arguments, status=status).out
