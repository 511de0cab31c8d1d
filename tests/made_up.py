"""Rows with chosen times and answers, for testing the analysis."""

from pipeline.analysis.data import prepare_data
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.records.reader import results_from_rows

SOLVED = {"answer": "consistent", "solve_wall_s": 0.001}


def rows_of(*instances, timeout_s=10.0):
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
    return prepare_data(results_from_rows(instance_rows, trial_rows))


def data(times, timeout_s=10.0):
    """Return analysis data. `times` maps a backend to the seconds of its repetitions on each instance; None times out."""
    timeout = {"termination": "timeout", "answer": "unknown", "wall_s": timeout_s}
    instances = [({}, []) for _ in range(max(map(len, times.values())))]
    for backend, rows in times.items():
        for (_, trials), repetitions in zip(instances, rows, strict=False):
            trials += [{"backend": backend} | ({"wall_s": seconds} if seconds else timeout) for seconds in repetitions]
    return rows_of(*instances, timeout_s=timeout_s)
