"""Any number of layouts on the same circuits: their sizes, how those grow, and their times."""

from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy import special

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table

NEEDS_TWO = "no circuit was built, unfolded, in each of several layouts; try experiment=layouts"
_COLUMNS = ["subject", "is_listed", "family", "is_related", "generator", "layout", "area", "num_unrevealed"]
_MIN_SIZES = 3
_SAME = "The same circuits in every layout, less those that one of them folded or could not build."


def base_layout(boards: pd.DataFrame) -> str:
    """The one that the others are measured by."""
    names = sorted(boards["layout"].unique())
    return "paper" if "paper" in names else str(names[0])


def common_boards(data: Data) -> pd.DataFrame:
    """Those of the circuits that every layout of their family built and none folded, if there are several layouts.

    They have the sizes of the `base_layout` too, marked `_base`.
    """
    instances = data.instances
    if instances["layout"].nunique() <= 1:
        return instances.loc[[], _COLUMNS]
    layouts = instances.groupby("family", observed=True)["layout"].transform("nunique")
    is_fit = instances["layout"].notna() & instances["rows"].notna() & instances["folded"].isna()
    is_common = is_fit & (is_fit.groupby(instances["subject"]).transform("sum") == layouts) & (layouts > 1)
    boards = instances.loc[is_common, [*_COLUMNS, "circuit_size"]]
    if not len(boards):
        return boards
    base = boards[boards["layout"] == base_layout(boards)].drop_duplicates("subject").set_index("subject")
    return boards.assign(**{f"{name}_base": boards["subject"].map(base[name]) for name in ("area", "num_unrevealed")})


def sizes(boards: pd.DataFrame) -> Table | Absent:
    title = "Layouts side by side"
    if not len(boards):
        return Absent(title, NEEDS_TWO)
    base, rows = base_layout(boards), []
    for (family, layout), part in boards.groupby(["family", "layout"], observed=True):
        row = {"family": family, "layout": layout, "circuits": len(part)}
        for name, column in (("cells", "area"), ("covered", "num_unrevealed")):
            row[f"median {name}"] = part[column].median()
            row[f"{name} over {base}"] = _mean_ratio(part[column], part[f"{column}_base"])
            row[f"{name} exponent"], row[f"{name} +-"] = _exponent(part, column)
        rows.append(row)
    caption = (
        f"{_SAME} A ratio is a geometric mean. An exponent is b in a size^b, by least squares on logarithms against the"
        " circuit's size, with half its 95% interval. Unrelated files have none."
    )
    terms = "family", "layout", "folded", "circuit size", "num_unrevealed"
    return Table("layout_sizes", title, caption, pd.DataFrame(rows), terms, keys=2)


def _mean_ratio(values: pd.Series, base: pd.Series) -> float:
    is_known = ((values > 0) & (base > 0)).fillna(False)
    return geometric_mean((values / base)[is_known].astype(float)) if is_known.any() else np.nan


def _exponent(boards: pd.DataFrame, column: str) -> tuple[float, float]:
    boards = boards[boards["is_related"] & (boards[column] > 0)]
    if boards["circuit_size"].nunique() < _MIN_SIZES:
        return np.nan, np.nan
    x, y = (np.log(boards[name].to_numpy(float)) for name in ("circuit_size", column))
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    return slope, special.stdtrit(len(x) - 2, 0.975) * np.sqrt(covariance[0, 0])


def times(data: Data) -> Table | Absent:
    """A trial that is not solved stays in the count whatever stopped it, or a layout would gain by failing."""
    title, instances, trials = "Times by layout", data.instances, data.trials
    is_folded = instances["folded"].notna().groupby(instances["subject"]).transform("any")
    boards = instances.loc[instances["layout"].notna() & ~is_folded, ["subject", "family", "layout", "area"]]
    boards = boards[boards.groupby("family", observed=True)["layout"].transform("nunique") > 1]
    chosen = trials["instance"].isin(boards.index) & ~trials["other_board"]
    if not chosen.any():
        return Absent(title, NEEDS_TWO if not len(boards) else "none of those circuits has a trial")
    runs = trials.loc[chosen, ["instance", "setup"]]
    runs["seconds"] = trials["wall_s"].astype(float).where(data.is_solved, np.inf)
    each = runs.groupby(["setup", "instance"], observed=True)["seconds"].quantile(interpolation="lower").reset_index()
    each = each.join(boards, on="instance")
    of_setup, of_circuit = (
        each.groupby(["family", "setup", *more], observed=True)["layout"].transform("nunique")
        for more in ([], ["subject"])
    )
    each = each[of_circuit == of_setup].copy()
    if not len(each):
        return Absent(title, "no circuit has a trial in each of its layouts")
    each["solved"] = np.isfinite(each["seconds"])
    each["pace"] = (1e6 * each["seconds"] / each["area"].astype(float)).where(each["solved"])
    figures = {
        "circuits": ("solved", "size"),
        "solved": ("solved", "sum"),
        "median seconds": ("seconds", "median"),
        "microseconds per cell": ("pace", "median"),
    }
    frame = each.groupby(["family", "setup", "layout"], observed=True).agg(**figures).replace(np.inf, np.nan)
    caption = (
        "The same circuits in every layout, less those that one of them folded. A circuit that was not solved counts"
        " as longer than any other, whether it met a limit, was skipped, crashed, got a wrong answer or could not be"
        " built. So the median is empty unless more than half were solved. The time per cell is the median of those"
        " that were."
    )
    return Table("layout_times", title, caption, frame.reset_index(), ("family", "setup", "layout"), keys=3)
