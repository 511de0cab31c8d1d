"""The column of `trials` that a report's rankings and plots compare, such as `wall_s` or `conflicts`."""

from dataclasses import dataclass, fields

import pandas as pd

from pipeline.core.errors import unknown
from pipeline.records.rows import TrialRow

_COLUMNS = ["wall_s", "cpu_s", "peak_rss_bytes", *(one.name for one in fields(TrialRow) if "metered" in one.metadata)]
_NOUNS = {
    "wall_s": "wall time",
    "cpu_s": "CPU time",
    "solve_wall_s": "search time",
    "solve_cpu_s": "search CPU time",
    "peak_rss_bytes": "peak memory",
}
_TIME_RESOLUTION_S = 1e-5


@dataclass(frozen=True)
class Measure:
    """A cost of a trial, so less is better."""

    column: str

    def __post_init__(self) -> None:
        if self.column not in _COLUMNS:
            raise unknown("measure", self.column, _COLUMNS)

    @property
    def is_time(self) -> bool:
        return self.column.endswith("_s")

    @property
    def noun(self) -> str:
        """Its name in a sentence.

        >>> [Measure(column).noun for column in ("solve_wall_s", "presolve_cpu_s", "encoded_variables")]
        ['search time', 'presolve CPU time', 'number of encoded variables']
        """
        words = self.column.replace("_wall_s", " time").replace("_cpu_s", " CPU time").replace("_", " ")
        return _NOUNS.get(self.column, f"number of {words}" if words.endswith("s") and not self.unit else words)

    @property
    def unit(self) -> str:
        return "s" if self.is_time else "bytes" if self.column.endswith("_bytes") else ""

    def with_unit(self, heading: str) -> str:
        return f"{heading} ({self.unit})" if self.unit else heading

    @property
    def resolution(self) -> float:
        """What a smaller value counts as in a ratio, which 0 would make infinite."""
        return _TIME_RESOLUTION_S if self.is_time else 1

    @property
    def resolution_rule(self) -> str:
        return f"rounding shorter times up to {_TIME_RESOLUTION_S:.5f} s" if self.is_time else "counting 0 as 1"

    def of(self, trials: pd.DataFrame) -> pd.Series:
        """Return each trial's value. It is 0 if the stage did not run, or the solver was not called."""
        return trials[self.column].astype(float).fillna(0)

    def ceiling(self, trials: pd.DataFrame) -> float:
        """Return a value that no solved trial exceeds: the highest time limit, or else the greatest value measured."""
        return float(trials["timeout_s"].max() if self.is_time else max(1, self.of(trials).max()))

    @property
    def ceiling_noun(self) -> str:
        return "the time limit" if self.is_time else "the greatest value that was measured"


WALL_TIME, SEARCH_TIME = Measure("wall_s"), Measure("solve_wall_s")
