"""Sections on board sizes: the size formulas, and the layouts compared on the same circuits."""

import re
from statistics import geometric_mean

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data, is_true
from pipeline.analysis.formulas import FormulaFit, built_boards, layout_size
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot, sample_points, to_floats
from pipeline.analysis.render.tables import Table
from pipeline.core.text import counted, join_with_and
from pipeline.records.rows import LAYOUTS_WITH_COLUMNS
from pipeline.reduction.layouts import evaluate_formula, names_in
from pipeline.reduction.paper import ASSERTING_OUTPUTS, E

# What the report calls the measured quantities and a few symbols. A layout gives the meanings of its own quantities.
_QUANTITIES = {
    "cols": "columns",
    "area": "cells",
    "num_unrevealed": "covered cells",
    "hidden_mines": "hidden mines",
    "num_flags": "flags",
    "num_inputs": "inputs",
    "circuit_size": "circuit size",
}
_SOURCES = {
    "ours, for inference": "for inference",
    "ours": "sweeplab's",
    "our reading": "published, read as mines",
    "restates our code": "by construction",
}
_E_DEFINED = (
    "`E = 2l + 3 g_or + 2 g_wire + 2 w_norm + 2 w_inv + 3c + s_covered` is the published expression for the covered"
    " cells. It counts OR gates, wire gates, wires, inverters, crossings and the mines of splits."
)
_SHAPE_SYMBOLS = ("n", "l", "h", "steps", "live")
_BOARD_COLUMNS = [
    *("subject", "is_listed", "family", "is_related", "generator", "layout"),
    *("circuit_size", "area", "num_unrevealed"),
]
_MIN_SIZES_FOR_EXPONENT = 3


# Size formulas


def formulas_table(data: Data) -> Table | None:
    if not (fits := data.formula_fits):
        return None
    frame = pd.DataFrame([_formula_row(data, fit) for fit in fits])
    for name in ("matching", "within the bound"):
        frame[name] = frame[name].astype("Int64")
    symbols, counts = _define_symbols(fits), "The last column counts the boards on which each formula holds."
    caption = f"Each formula against the sizes that were counted on the finished boards.{symbols}"
    paper = Table(
        "overhead", "Size formulas", counts + symbols, _formulas_for_paper(fits), group="{group}", formulas=["formula"]
    )
    if any(fit.text == "E" for fit in fits):
        caption += (
            " E's coefficients look like mine counts, so it is also compared with the mines under covered cells. It"
            " has no term for the displacement pieces of our reconstruction; that residual comes from our design, and"
            " is no evidence against the paper. So a verdict of 'differs' fails no check."
        )
    return Table(
        "overhead",
        "Size formulas",
        caption,
        frame,
        group="{layout} layout",
        row_name="{quantity}: {formula}",
        paper=paper,
    )


def _formulas_for_paper(fits: list[FormulaFit]) -> pd.DataFrame:
    """Give each formula the number of boards on which it holds, under a subheading that says how many there were."""
    rows = []
    for fit in fits:
        source = _SOURCES.get(fit.formula.source, fit.formula.source)
        group = f"{fit.layout} layout, {source} ({counted(len(fit.holds), 'board')})"
        quantity = _QUANTITIES.get(fit.formula.quantity, fit.formula.quantity)
        rows.append((group, quantity, f"<= {fit.text}" if fit.is_bound else fit.text, int(fit.holds.sum())))
    return pd.DataFrame(rows, columns=["group", "quantity", "formula", "holds on"])


def _define_symbols(fits: list[FormulaFit]) -> str:
    """Return sentences that define the symbols in these formulas."""
    text = ""
    for layout in dict.fromkeys(fit.layout for fit in fits):
        own = [fit for fit in fits if fit.layout == layout]
        used = set(re.findall(r"[A-Za-z_]\w*", " ".join(fit.text for fit in own)))
        meanings = {**own[0].quantities, "num_inputs": "the circuit's inputs", "circuit_size": "its gates, plus one"}
        if symbols := join_with_and([f"`{name}` ({meaning})" for name, meaning in meanings.items() if name in used]):
            text += f" The symbols of the {layout} layout are {symbols}."
        if layout == "paper" and "E" in used:
            text += f" {_E_DEFINED}"
    return text


def _formula_row(data: Data, fit: FormulaFit) -> dict[str, object]:
    wrong, residuals = fit.counterexamples(data.instances), fit.measured.array - fit.predicted.array
    if len(wrong):
        verdict = "differs" if fit.formula.kind == "compared" else "FAILS"
    else:
        verdict = "holds" if fit.is_bound else "exact"
    num_right = len(fit.holds) - len(wrong)
    return {
        "layout": fit.layout,
        "quantity": fit.formula.quantity,
        "formula": _formula_text(fit),
        "source": fit.formula.source,
        "verdict": verdict,
        "boards": len(fit.holds),
        "matching": None if fit.is_bound else num_right,
        "within the bound": num_right if fit.is_bound else None,
        "least residual": residuals.min(),
        "mean residual": residuals.mean(),
        "greatest residual": residuals.max(),
        "smallest counterexample": _describe_counterexample(data, fit, wrong[0]) if len(wrong) else "",
    }


def _formula_text(fit: FormulaFit) -> str:
    return f"at most {fit.text}" if fit.is_bound else fit.text


def _describe_counterexample(data: Data, fit: FormulaFit, index: int) -> str:
    board = data.instances.iloc[index : index + 1]
    names = _SHAPE_SYMBOLS if fit.layout in LAYOUTS_WITH_COLUMNS else names_in(fit.formula.expression)
    values = {name: layout_size(board, fit.layout, name)[0] for name in names}
    shape = " ".join(f"{name}={value}" for name, value in values.items() if pd.notna(value))
    return f"{shape} ({board['instance_id'][index]}): {fit.measured[index]}, not {fit.predicted[index]}".strip()


def formulas_plot(data: Data) -> Plot | None:
    if not (fits := data.formula_fits):
        return None
    caption = "Each point is a board. On the grey line, the measured value is the formula's."
    plot = Plot("measured_vs_predicted", "Measured against predicted sizes", caption + _define_symbols(fits))
    for fit in fits:
        good, bad = ("within the bound", "above the bound") if fit.is_bound else ("match", "differ")
        panel = plot.add_panel(f"{fit.layout}: {fit.holds.sum():,} of {len(fit.holds):,} {good}")
        points = data.instances.loc[fit.holds.index, ["subject", "is_listed"]].assign(x=fit.predicted, y=fit.measured)
        for is_chosen, style, label in ((fit.holds, figures.PLAIN, good), (~fit.holds, figures.HIGHLIGHTED, bad)):
            panel.scatter(sample_points(points[is_chosen].dropna(), 2), label, style, in_legend=not fit.holds.all())
        panel.draw_diagonal(to_floats(points["x"]), to_floats(points["y"]))
        quantity = _QUANTITIES.get(fit.formula.quantity, fit.formula.quantity)
        panel.label_axes(_formula_text(fit), f"measured {quantity}", log="xy")
    return plot


def sample_sizes_table(data: Data) -> Table | None:
    boards = built_boards(data.instances, "paper", ASSERTING_OUTPUTS)
    if not len(boards):
        return None
    by_doubling: dict[int, list[int]] = {}
    for index, l in boards[["l", "area", "instance_id"]].sort_values(["area", "instance_id"])["l"].items():
        by_doubling.setdefault(int(l).bit_length(), []).append(index)
    chosen = boards.loc[[group[(len(group) - 1) // 2] for _, group in sorted(by_doubling.items())]]
    expression = evaluate_formula(E, {name: chosen[name].array for name in names_in(E)})
    frame = chosen[["generator", "n", "l", "h", "rows", "cols", "area", "num_unrevealed", "hidden_mines"]]
    frame = frame.assign(E=expression, residual=chosen["hidden_mines"] - expression)
    caption = (
        "For each doubling of `l`, the board of median area in the paper layout. `n` counts the variables, `l` the"
        " literal occurrences and `h` the gate layers. `E` is the published expression for the covered cells."
    )
    table = Table("sizes", "Sample sizes", f"{caption} The residual is the hidden mines minus `E`.", frame)
    columns = frame.columns.drop(["generator", "area", "residual"])
    return table.with_paper_columns({name: _QUANTITIES.get(name, name) for name in columns}, caption)


def folded_table(data: Data) -> Table | None:
    is_folded = data.instances["folded"].notna()
    if not is_folded.any():
        return None
    rows = data.instances[is_folded].sort_values(["circuit_size", "instance_id"], ascending=[False, True])
    columns = ["name", "outputs", "layout", "folded", "circuit_size", "kept_share", "area", "instance_id"]
    caption = (
        "Folding constants and repeated gates settled these circuits, or left under half of their gates. The size or"
        " the answer of such a board says little about its circuit, so no size ratio includes it. outputs=planted"
        " may keep more."
    )
    return Table("folded", "Folded circuits", caption, rows[columns], subjects=rows["subject"])


# Layouts compared on the same circuits


def common_boards(data: Data) -> pd.DataFrame:
    """Return the boards of the circuits that were built in every layout of their family, if it has several.

    `is_folded` says whether any layout folded the circuit. `area_base` and `num_unrevealed_base` are the circuit's
    sizes in the base layout.
    """
    instances = data.instances
    if instances["layout"].nunique() <= 1:
        return pd.DataFrame()
    num_layouts = instances.groupby("family", observed=True)["layout"].transform("nunique")
    is_built = instances["layout"].notna() & instances["rows"].notna()
    is_common = is_built & (is_built.groupby(instances["subject"]).transform("sum") == num_layouts) & (num_layouts > 1)
    if not is_common.any():
        return pd.DataFrame()
    boards = instances.loc[is_common, _BOARD_COLUMNS].assign(is_folded=_is_subject_folded(instances)[is_common])
    base = boards[boards["layout"] == base_layout(boards)].drop_duplicates("subject").set_index("subject")
    return boards.assign(**{f"{name}_base": boards["subject"].map(base[name]) for name in ("area", "num_unrevealed")})


def _is_subject_folded(instances: pd.DataFrame) -> pd.Series:
    return instances["folded"].notna().groupby(instances["subject"]).transform("any")


def base_layout(boards: pd.DataFrame) -> str:
    """Return the layout that the others are compared with: `paper` if it is present, and otherwise the first."""
    names = sorted(boards["layout"].unique())
    return "paper" if "paper" in names else str(names[0])


def layouts_table(boards: pd.DataFrame) -> Table | None:
    """Compare the sizes of the `common_boards`, and how fast they grow."""
    if not len(boards):
        return None
    base, rows = base_layout(boards), []
    for (family, layout), group in boards.groupby(["family", "layout"], observed=True):
        kept = group[~group["is_folded"]]
        cells, covered = (ratios_to_base(kept, column) for column in ("area", "num_unrevealed"))
        row = {"family": family, "layout": layout, "circuits": len(kept), "folded, left out": len(group) - len(kept)}
        row["median cells"] = kept["area"].astype(float).median()
        row[f"geometric mean ratio to {base}"] = geometric_mean(cells) if len(cells) else np.nan
        row[f"least ratio to {base}"], row[f"greatest ratio to {base}"] = cells.min(), cells.max()
        row["cells exponent"], row["cells +-"] = _fit_exponent(kept, "area")
        row["median covered"] = kept["num_unrevealed"].astype(float).median()
        row[f"covered over {base}"] = geometric_mean(covered) if len(covered) else np.nan
        row["covered exponent"], row["covered +-"] = _fit_exponent(kept, "num_unrevealed")
        rows.append(row)
    caption = (
        "The same circuits in every layout, except those that one of them folded or could not build. A ratio is a"
        f" board's cells over those of the {base} board; for covered cells, only the geometric mean is given. An"
        " exponent is `b` in `cells = a * size^b`, by least squares on logarithms against the circuit's size, with half"
        " its 95% interval. Unrelated files have none."
    )
    table = Table(
        "layouts", "Layouts side by side", caption, pd.DataFrame(rows), group="{family}", optional=["folded, left out"]
    )
    columns = {"layout": "layout", "circuits": "circuits", "median cells": "median cells"}
    columns |= {f"geometric mean ratio to {base}": f"ratio to {base}", "cells exponent": "b", "cells +-": "margin"}
    caption = (
        "The same circuits in every layout, except those that one of them simplified away by constant folding or could"
        f" not build. The ratio is the geometric mean of a board's cells over those of the {base} board. `b` is fitted"
        " in `cells = a * gates^b` by least squares on logarithms, and the margin is half its 95% interval."
    )
    return table.with_paper_columns(columns, caption)


def ratios_to_base(boards: pd.DataFrame, column: str) -> pd.Series:
    values, base = boards[column], boards[f"{column}_base"]
    return (values / base)[is_true((values > 0) & (base > 0))].astype(float)


def _fit_exponent(boards: pd.DataFrame, column: str) -> tuple[float, float]:
    """Return the log-log slope of a column against the circuit's size, and half the width of its 95% interval."""
    boards = boards[boards["is_related"] & (boards[column] > 0)]
    if boards["circuit_size"].nunique() < _MIN_SIZES_FOR_EXPONENT:
        return np.nan, np.nan
    from scipy import special  # slow to import, and most small runs never get here

    x, y = (np.log(boards[name].to_numpy(float)) for name in ("circuit_size", column))
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    return slope, special.stdtrit(len(x) - 2, 0.975) * np.sqrt(covariance[0, 0])


def layout_areas_plot(boards: pd.DataFrame) -> Plot | None:
    """Plot the area of each of the `common_boards` against its area in the base layout."""
    if not len(boards):
        return None
    base = base_layout(boards)
    others = boards[(boards["layout"] != base) & boards["area_base"].notna() & ~boards["is_folded"]]
    points = {str(layout): sample_points(part) for layout, part in others.groupby("layout")}
    panels = [
        (layout, generators)
        for layout in points
        for generators in figures.split_into_panels(list(points[layout].groupby("generator")))
    ]
    if not panels:
        return None
    caption = "Each point is one circuit in two layouts. Folded circuits are left out."
    plot = Plot("layout_areas", "Areas of the layouts", caption)
    for layout, generators in plot.limit_panels(panels):
        panel = plot.add_panel("")
        for number, (generator, part) in enumerate(generators):
            drawn = part[["subject"]].assign(x=part["area_base"], y=part["area"])
            panel.scatter(drawn, generator, figures.series_style(number))
        panel.draw_diagonal(to_floats(points[layout]["area_base"]), to_floats(points[layout]["area"]))
        panel.label_axes(f"cells of the {base} board", f"cells of the {layout} board", log="xy")
    return plot


def layout_times_table(data: Data) -> Table | None:
    """Compare times. An unsolved trial counts as infinitely long, or a layout would gain by failing on hard cases."""
    instances, trials = data.instances, data.trials
    is_unfolded_circuit = instances["layout"].notna() & ~_is_subject_folded(instances)
    boards = instances.loc[is_unfolded_circuit, ["subject", "family", "layout", "area"]]
    boards = boards[boards.groupby("family", observed=True)["layout"].transform("nunique") > 1]
    chosen = trials["instance"].isin(boards.index) & ~trials["other_board"]
    if not chosen.any():
        return None
    repetitions = trials.loc[chosen, ["instance", "setup"]]
    repetitions["seconds"] = trials["wall_s"].astype(float).where(data.is_solved, np.inf)
    times = repetitions.groupby(["setup", "instance"], observed=True)["seconds"].quantile(interpolation="lower")
    times = times.reset_index().join(boards, on="instance")
    layouts_of_setup = times.groupby(["family", "setup"], observed=True)["layout"].transform("nunique")
    layouts_of_circuit = times.groupby(["family", "setup", "subject"], observed=True)["layout"].transform("nunique")
    times = times[layouts_of_circuit == layouts_of_setup].copy()
    if not len(times):
        return None
    times["solved"] = np.isfinite(times["seconds"])
    times["us_per_cell"] = (1e6 * times["seconds"] / times["area"].astype(float)).where(times["solved"])
    columns = {
        "circuits": ("solved", "size"),
        "solved": ("solved", "sum"),
        "median seconds": ("seconds", "median"),
        "microseconds per cell": ("us_per_cell", "median"),
    }
    frame = times.groupby(["family", "setup", "layout"], observed=True).agg(**columns).replace(np.inf, np.nan)
    caption = (
        "The same circuits in every layout, except those that one of them folded. A circuit that was not solved"
        " counts as longer than any other, whether it met a limit, was skipped, crashed, got a wrong answer or could"
        " not be built. So the median is empty unless more than half were solved. The time per cell is the median"
        " over the solved circuits."
    )
    return Table("layout_times", "Times by layout", caption, frame.reset_index(), group="{family}, with {setup}")
