"""Any number of layouts on the same circuits: their sizes, how those grow, and their times."""

import textwrap
from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy import special

from pipeline.analysis.data import Data
from pipeline.analysis.formulas import applicable, terms_of
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot, floats, thinned, wrapped
from pipeline.analysis.render.tables import Absent, Table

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


def layout_sizes_table(boards: pd.DataFrame) -> Table | Absent:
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


def layout_times_table(data: Data) -> Table | Absent:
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


# The same circuits in the paper and compact layouts, and the circuits that folding makes unfit for that comparison.


NEEDS_BOTH = "no circuit was built, unfolded, in both of those layouts; set layout=[paper,compact]"
_PAIR_COLUMNS = ["subject", "generator", "outputs", "area", "folded"]


def _both(data: Data) -> pd.DataFrame:
    """With the compact board's columns marked `_compact`."""
    both = data.built("paper", _PAIR_COLUMNS).merge(
        data.built("compact", _PAIR_COLUMNS), on="subject", suffixes=("", "_compact")
    )
    both["is_folded"] = both["folded"].notna() | both["folded_compact"].notna()
    return both


def compact_against_paper(data: Data) -> Table | Absent:
    title = "Compact against paper"
    if data.instances["layout"].nunique() <= 1:
        return Absent(title, NEEDS_BOTH)
    both = _both(data)
    both["ratio"] = (both["area"] / both["area_compact"]).astype(float)
    keys = ["generator", "outputs"] if both["outputs"].nunique() > 1 else ["generator"]
    figures = {
        "circuits": ("ratio", "size"),
        "median paper area": ("area", "median"),
        "median compact area": ("area_compact", "median"),
        "least ratio": ("ratio", "min"),
        "geometric mean ratio": ("ratio", geometric_mean),
        "greatest ratio": ("ratio", "max"),
    }
    folded = both.groupby(keys)["is_folded"].sum().rename("folded, left out")
    frame = both[~both["is_folded"]].groupby(keys).agg(**figures).reindex(folded.index).join(folded)
    frame["circuits"] = frame["circuits"].fillna(0).astype(int)
    caption = "The same circuits in both layouts. The ratio is the paper board's area over the compact board's."
    return Table(
        "layouts",
        title,
        caption,
        frame.reset_index(),
        ("layout", "rows, cols, area", "folded"),
        len(keys),
    ).or_absent(NEEDS_BOTH)


def folded_table(data: Data) -> Table | Absent:
    title, is_folded = "Folded circuits", data.instances["folded"].notna()
    if not is_folded.any():
        return Absent(title, "no circuit was folded")
    rows = data.instances[is_folded].sort_values(["circuit_size", "instance_id"], ascending=[False, True])
    terms = "outputs", "layout", "folded", "circuit size", "kept_share"
    columns = ["name", "outputs", "layout", "folded", "circuit_size", "kept_share", "area", "instance_id"]
    caption = (
        "Folding constants and repeated gates settled these circuits, or left under half of their gates. The size or"
        " the answer of such a board says little about its circuit, so no size ratio includes it. outputs=planted"
        " may keep more."
    )
    return Table("folded", title, caption, rows[columns], terms, 3, rows["subject"])


# Figures of board sizes.


_LABEL_WIDTH = 40


def measured_against_predicted(data: Data) -> Plot | Absent:
    title, formulas = "Measured against predicted", applicable(data)
    if not formulas:
        return Absent(title, "no circuit was built")
    caption = "Each point is a board. On the grey line, the measured value is the formula's."
    plot = Plot("measured_vs_predicted", title, caption, terms_of(formula for formula, _ in formulas))
    for formula, boards in formulas:
        holds, is_bound = formula.holds(boards), formula.kind == "upper bound"
        good, bad = ("within the bound", "above the bound") if is_bound else ("match", "differ")
        panel = plot.panel(f"{formula.layout}: {holds.sum():,} of {len(boards):,} {good}")
        points = boards[["subject", "is_listed"]].assign(x=formula.predict(boards), y=boards[formula.quantity])
        for part, look, label in ((points[holds], figures.PLAIN, good), (points[~holds], figures.MARKED, bad)):
            if len(part := thinned(part, 2)):
                panel.dots(floats(part["x"]), floats(part["y"]), part["subject"], label=label, **look)
        panel.diagonal(floats(points["x"]), floats(points["y"]))
        predicted = textwrap.fill(f"at most {formula.text}" if is_bound else formula.text, _LABEL_WIDTH, max_lines=3)
        panel.label(predicted, f"measured {formula.quantity}", log="xy")
    return plot


def layout_areas_plot(boards: pd.DataFrame) -> Plot | Absent:
    """Of the `common_boards`."""
    title = "Areas of the layouts"
    if not len(boards):
        return Absent(title, NEEDS_TWO)
    base = base_layout(boards)
    others = boards[(boards["layout"] != base) & boards["area_base"].notna()]
    caption = "Each point is one circuit in two layouts. Folded circuits are left out."
    plot = Plot("layout_areas", title, caption, ("layout", "folded"))
    shown: dict[str, pd.DataFrame] = {str(layout): thinned(part) for layout, part in others.groupby("layout")}
    panels = [
        (layout, chosen) for layout in shown for chosen in figures.in_panels(list(shown[layout].groupby("generator")))
    ]
    for layout, chosen in plot.first(panels):
        panel = plot.panel("")
        for number, (generator, part) in enumerate(chosen):
            x, y = floats(part["area_base"]), floats(part["area"])
            panel.dots(x, y, part["subject"], label=wrapped(str(generator)), **figures.series_style(number))
        panel.diagonal(floats(shown[layout]["area_base"]), floats(shown[layout]["area"]))
        panel.label(f"cells of the {base} board", f"cells of the {layout} board", log="xy")
    return plot
