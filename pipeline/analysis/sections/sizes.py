"""Sections on board sizes: the size formulas, and the layouts compared on the same circuits."""

import re
import textwrap
from statistics import geometric_mean

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data, is_true
from pipeline.analysis.formulas import FormulaFit, built_boards, layout_size
from pipeline.analysis.render import figures
from pipeline.analysis.render.figures import Plot, sample_points, to_floats, wrap_label
from pipeline.analysis.render.tables import Absent, Table
from pipeline.records.rows import LAYOUTS_WITH_COLUMNS
from pipeline.reduction.layouts import evaluate_formula, names_in
from pipeline.reduction.paper import ASSERTING_OUTPUTS, E

# The entries of the page's glossary for the symbols of the paper and compact layouts. Other layouts define their own.
_PAPER_TERMS = ("n, l, h", "rows, cols, area", "num_unrevealed", "hidden_mines", "E")
_SYMBOL_TERMS = (*_PAPER_TERMS, "displacement_mines", "[n = num_inputs]", "bands, tracks", "steps, live")
_SHAPE_SYMBOLS = ("n", "l", "h", "steps", "live")
_BOARD_COLUMNS = [
    *("subject", "is_listed", "family", "is_related", "generator", "layout"),
    *("circuit_size", "area", "num_unrevealed"),
]
_NEEDS_TWO_LAYOUTS = "no circuit was built in several layouts without being folded away; try experiment=layouts"
_MIN_SIZES_FOR_EXPONENT = 3
_AXIS_LABEL_WIDTH = 40


# Size formulas


def _is_in_glossary(fit: FormulaFit) -> bool:
    return fit.layout in LAYOUTS_WITH_COLUMNS


def formula_terms(fits: list[FormulaFit]) -> list[str]:
    """Return the glossary entries that a section with these formulas needs."""
    texts = [fit.formula.quantity for fit in fits] + [fit.text for fit in fits if _is_in_glossary(fit)]
    words = set(re.findall(r"[A-Za-z_]+", " ".join(texts)))
    if "E" in words:
        words |= {"l", "num_unrevealed"}
    if "num_inputs" in words:
        words.add("[n = num_inputs]")
    return ["layout", *(term for term in _SYMBOL_TERMS if words & set(term.split(", ")))]


def formulas_table(data: Data) -> Table | Absent:
    title, fits = "Size formulas", data.formula_fits
    if not fits:
        return Absent(title, "no circuit was built")
    frame = pd.DataFrame([_formula_row(data, fit) for fit in fits])
    for name in ("matching", "within the bound"):
        frame[name] = frame[name].astype("Int64")
    caption = "Each formula against the sizes that were counted on the finished boards."
    terms = [*formula_terms(fits), "residual"]
    if any(fit.layout == "paper" for fit in fits):
        terms.append("published")
        caption += (
            " E's coefficients look like mine counts, so it is also compared with the mines under covered cells. It"
            " has no term for the displacement pieces of our reconstruction; that residual comes from our design, and"
            " is no evidence against the paper. So a verdict of 'differs' fails no check."
        )
    for layout, quantities in {fit.layout: fit.quantities for fit in fits if not _is_in_glossary(fit)}.items():
        if meanings := "; ".join(f"{name}: {meaning}" for name, meaning in quantities.items()):
            caption += f" The {layout} layout gives its own quantities ({meanings})."
    return Table("overhead", title, caption, frame, terms, keys=3)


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
    names = _SHAPE_SYMBOLS if _is_in_glossary(fit) else names_in(fit.formula.expression)
    values = {name: layout_size(board, fit.layout, name)[0] for name in names}
    shape = " ".join(f"{name}={value}" for name, value in values.items() if pd.notna(value))
    return f"{shape} ({board['instance_id'][index]}): {fit.measured[index]}, not {fit.predicted[index]}".strip()


def formulas_plot(data: Data) -> Plot | Absent:
    title, fits = "Measured against predicted", data.formula_fits
    if not fits:
        return Absent(title, "no circuit was built")
    caption = "Each point is a board. On the grey line, the measured value is the formula's."
    plot = Plot("measured_vs_predicted", title, caption, formula_terms(fits))
    for fit in fits:
        good, bad = ("within the bound", "above the bound") if fit.is_bound else ("match", "differ")
        panel = plot.add_panel(f"{fit.layout}: {fit.holds.sum():,} of {len(fit.holds):,} {good}")
        points = data.instances.loc[fit.holds.index, ["subject", "is_listed"]].assign(x=fit.predicted, y=fit.measured)
        for is_chosen, style, label in ((fit.holds, figures.PLAIN, good), (~fit.holds, figures.HIGHLIGHTED, bad)):
            if len(part := sample_points(points[is_chosen], 2)):
                panel.scatter(to_floats(part["x"]), to_floats(part["y"]), part["subject"], label=label, **style)
        panel.draw_diagonal(to_floats(points["x"]), to_floats(points["y"]))
        x_label = textwrap.fill(_formula_text(fit), _AXIS_LABEL_WIDTH, max_lines=3)
        panel.label_axes(x_label, f"measured {fit.formula.quantity}", log="xy")
    return plot


def sample_sizes_table(data: Data) -> Table | Absent:
    title, boards = "Sample sizes", built_boards(data.instances, "paper", ASSERTING_OUTPUTS)
    if not len(boards):
        return Absent(title, "no circuit was built with layout=paper and an asserted output")
    by_doubling: dict[int, list[int]] = {}
    for index, l in boards[["l", "area", "instance_id"]].sort_values(["area", "instance_id"])["l"].items():
        by_doubling.setdefault(int(l).bit_length(), []).append(index)
    chosen = boards.loc[[group[(len(group) - 1) // 2] for _, group in sorted(by_doubling.items())]]
    expression = evaluate_formula(E, {name: chosen[name].array for name in names_in(E)})
    frame = chosen[["generator", "n", "l", "h", "rows", "cols", "area", "num_unrevealed", "hidden_mines"]]
    frame = frame.assign(E=expression, residual=chosen["hidden_mines"] - expression)
    caption = "For each doubling of l, the paper board of median area. The residual is hidden_mines minus E."
    return Table("sizes", title, caption, frame, _PAPER_TERMS, keys=3)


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


def layouts_table(boards: pd.DataFrame) -> Table | Absent:
    """Compare the sizes of the `common_boards`, and how fast they grow."""
    title = "Layouts side by side"
    if not len(boards):
        return Absent(title, _NEEDS_TWO_LAYOUTS)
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
        " exponent is b in cells = a * size^b, by least squares on logarithms against the circuit's size, with half"
        " its 95% interval. Unrelated files have none."
    )
    terms = "family", "layout", "folded", "circuit size", "num_unrevealed"
    return Table("layouts", title, caption, pd.DataFrame(rows), terms, keys=2)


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


def layout_areas_plot(boards: pd.DataFrame) -> Plot | Absent:
    """Plot the area of each of the `common_boards` against its area in the base layout."""
    title = "Areas of the layouts"
    if not len(boards):
        return Absent(title, _NEEDS_TWO_LAYOUTS)
    base = base_layout(boards)
    others = boards[(boards["layout"] != base) & boards["area_base"].notna() & ~boards["is_folded"]]
    points = {str(layout): sample_points(part) for layout, part in others.groupby("layout")}
    panels = [
        (layout, generators)
        for layout in points
        for generators in figures.split_into_panels(list(points[layout].groupby("generator")))
    ]
    if not panels:
        return Absent(title, _NEEDS_TWO_LAYOUTS)
    caption = "Each point is one circuit in two layouts. Folded circuits are left out."
    plot = Plot("layout_areas", title, caption, ("layout", "folded"))
    for layout, generators in plot.limit_panels(panels):
        panel = plot.add_panel("")
        for number, (generator, part) in enumerate(generators):
            x, y = to_floats(part["area_base"]), to_floats(part["area"])
            panel.scatter(x, y, part["subject"], label=wrap_label(generator), **figures.series_style(number))
        panel.draw_diagonal(to_floats(points[layout]["area_base"]), to_floats(points[layout]["area"]))
        panel.label_axes(f"cells of the {base} board", f"cells of the {layout} board", log="xy")
    return plot


def layout_times_table(data: Data) -> Table | Absent:
    """Compare times. An unsolved trial counts as infinitely long, or a layout would gain by failing on hard cases."""
    title, instances, trials = "Times by layout", data.instances, data.trials
    is_unfolded_circuit = instances["layout"].notna() & ~_is_subject_folded(instances)
    boards = instances.loc[is_unfolded_circuit, ["subject", "family", "layout", "area"]]
    boards = boards[boards.groupby("family", observed=True)["layout"].transform("nunique") > 1]
    chosen = trials["instance"].isin(boards.index) & ~trials["other_board"]
    if not chosen.any():
        return Absent(title, "none of those circuits has a trial" if len(boards) else _NEEDS_TWO_LAYOUTS)
    repetitions = trials.loc[chosen, ["instance", "setup"]]
    repetitions["seconds"] = trials["wall_s"].astype(float).where(data.is_solved, np.inf)
    times = repetitions.groupby(["setup", "instance"], observed=True)["seconds"].quantile(interpolation="lower")
    times = times.reset_index().join(boards, on="instance")
    layouts_of_setup = times.groupby(["family", "setup"], observed=True)["layout"].transform("nunique")
    layouts_of_circuit = times.groupby(["family", "setup", "subject"], observed=True)["layout"].transform("nunique")
    times = times[layouts_of_circuit == layouts_of_setup].copy()
    if not len(times):
        return Absent(title, "no circuit has a trial in each of its layouts")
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
    return Table("layout_times", title, caption, frame.reset_index(), ("family", "setup", "layout"), keys=3)
