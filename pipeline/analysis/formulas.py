"""The size formulas, as data, against the sizes counted on finished boards."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.render.tables import Absent, Table
from pipeline.core.expressions import evaluate_formula, names_in
from pipeline.records.provenance import declared_in
from pipeline.records.rows import LAYOUTS_WITH_COLUMNS
from pipeline.reduction.layouts import MEASURED, FormulaKind
from pipeline.reduction.paper import ASSERTING_OUTPUTS, E

_OWN_SHAPE = ("n", "l", "h", "steps", "live")  # what describes a board of a layout with columns


@dataclass(frozen=True)
class Prediction:
    """A `SizeFormula` of one layout, which has these `quantities`."""

    layout: str
    quantities: Mapping[str, str]
    quantity: str
    expression: str
    text: str
    source: str
    kind: FormulaKind

    @property
    def name(self) -> str:
        return f"{self.layout} {self.quantity} {'<=' if self.kind == 'upper bound' else '='} {self.text}"

    def column(self, boards: pd.DataFrame, name: str) -> pd.Series:
        if name in MEASURED or self.layout in LAYOUTS_WITH_COLUMNS:
            return boards[name]
        given = [sizes.get(name) if isinstance(sizes, dict) else None for sizes in boards["sizes"]]
        return pd.Series(given, boards.index, dtype="Int64")

    def predict(self, boards: pd.DataFrame) -> pd.Series:
        columns = {name: self.column(boards, name) for name in names_in(self.expression)}
        return pd.Series(evaluate_formula(self.expression, columns), boards.index, dtype="Int64")

    def residuals(self, boards: pd.DataFrame) -> pd.Series:
        return boards[self.quantity] - self.predict(boards)

    def holds(self, boards: pd.DataFrame) -> pd.Series:
        return self.admits(self.residuals(boards))

    def admits(self, residuals: pd.Series) -> pd.Series:
        return (residuals <= 0 if self.kind == "upper bound" else residuals == 0).fillna(False).astype(bool)


class FormulaFit(NamedTuple):
    """A formula against the boards that it speaks of. Both series are indexed as the instances are."""

    formula: Prediction
    residuals: pd.Series
    holds: pd.Series

    def counterexamples(self, data: Data) -> pd.Index:
        """Smallest first."""
        wrong = data.instances.loc[self.holds.index[~self.holds], ["area", "instance_id"]]
        return wrong.sort_values(["area", "instance_id"]).index


_fits: WeakKeyDictionary[Data, list[FormulaFit]] = WeakKeyDictionary()


_SYMBOLS = (
    *("n, l, h", "rows, cols, area", "num_unrevealed", "hidden_mines", "E", "displacement_mines", "[n = num_inputs]"),
    *("bands, tracks", "steps, live"),
)


def applicable(data: Data) -> list[tuple[Prediction, pd.DataFrame]]:
    """Each formula that has boards to be held against, with those boards."""
    found = []
    for layout, (quantities, formulas) in declared_in(data.runs, data.instances["layout"].dropna().unique()).items():
        boards = data.built(layout)
        for one in formulas:
            text = one.text or one.expression
            prediction = Prediction(layout, quantities, one.quantity, one.expression, text, one.source, one.kind)
            if len(chosen := _with_outputs(boards, one.outputs)):
                found.append((prediction, chosen))
    return found


def fits(data: Data) -> list[FormulaFit]:
    """Of each applicable formula. Several parts of a report ask, so they are kept for as long as the data is."""
    if data not in _fits:
        found = [(formula, formula.residuals(boards)) for formula, boards in applicable(data)]
        _fits[data] = [FormulaFit(formula, residuals, formula.admits(residuals)) for formula, residuals in found]
    return _fits[data]


def _with_outputs(boards: pd.DataFrame, outputs: Collection[str]) -> pd.DataFrame:
    """Not a copy if it is all of them, as it usually is."""
    chosen = boards["outputs"].isin(outputs)
    return boards if chosen.all() else boards[chosen]


def terms_of(formulas: Iterable[Prediction]) -> list[str]:
    """Those that these formulas use."""
    texts = (f"{one.quantity} {one.text * (one.layout in LAYOUTS_WITH_COLUMNS)}" for one in formulas)
    words = {word for text in texts for word in re.findall(r"[A-Za-z_]+", text)}
    if "E" in words:
        words |= {"l", "num_unrevealed"}
    if "num_inputs" in words:
        words.add("[n = num_inputs]")
    return ["layout", *(term for term in _SYMBOLS if words & set(term.split(", ")))]


def verdicts(data: Data) -> Table | Absent:
    rows = []
    for fit in fits(data):
        formula, residuals, holds = fit
        wrong = holds.index[:0] if holds.all() else fit.counterexamples(data)
        if len(wrong):
            verdict = "differs" if formula.kind == "compared" else "FAILS"
        else:
            verdict = "holds" if formula.kind == "upper bound" else "exact"
        rows.append(
            {
                "layout": formula.layout,
                "quantity": formula.quantity,
                "formula": "at most " * (formula.kind == "upper bound") + formula.text,
                "source": formula.source,
                "verdict": verdict,
                "boards": len(holds),
                "matching": None if formula.kind == "upper bound" else len(holds) - len(wrong),
                "within the bound": len(holds) - len(wrong) if formula.kind == "upper bound" else None,
                "least residual": residuals.min(),
                "mean residual": residuals.mean(),
                "greatest residual": residuals.max(),
                "smallest counterexample": _described(formula, data.instances.loc[wrong[:1]]) if len(wrong) else "",
            }
        )
    caption = "Each formula against the sizes that were counted on the finished boards."
    if len(data.paper):
        caption += (
            " E's coefficients are the tiles' mine counts, so it is also compared with the mines under covered cells."
            " It has no term for the displacement pieces of our reconstruction; that residual is ours, and no"
            " evidence against the paper. So a verdict of 'differs' fails no check."
        )
    others = {fit.formula.layout: fit.formula.quantities for fit in fits(data)}
    for layout, quantities in others.items():
        if quantities and layout not in LAYOUTS_WITH_COLUMNS:
            meanings = "; ".join(f"{name}: {meaning}" for name, meaning in quantities.items())
            caption += f" The {layout} layout gives its own quantities ({meanings})."
    frame = pd.DataFrame(rows)
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(["matching", "within the bound"]), "Int64"))
    terms = [*terms_of(fit.formula for fit in fits(data)), "residual"]
    if len(data.paper):
        terms.append("published")
    return Table("overhead", "Size formulas", caption, frame, terms, keys=3).or_absent("no circuit was built")


def _described(formula: Prediction, board: pd.DataFrame) -> str:
    first = board.iloc[0]
    names = _OWN_SHAPE if formula.layout in LAYOUTS_WITH_COLUMNS else names_in(formula.expression)
    values = {name: formula.column(board, name).iloc[0] for name in names}
    shape = " ".join(f"{name}={value}" for name, value in values.items() if pd.notna(value))
    predicted = formula.predict(board).iloc[0]
    return f"{shape} ({first['instance_id']}): {first[formula.quantity]}, not {predicted}".strip()


def sizes(data: Data) -> Table | Absent:
    """One board for each doubling of l: the one of median area."""
    title, boards = "Sample sizes", _with_outputs(data.paper, ASSERTING_OUTPUTS)
    if not len(boards):
        return Absent(title, "no circuit was built with layout=paper and an asserted output")
    boards = boards.sort_values(["area", "instance_id"])
    doubling = boards["l"].map(lambda l: int(l).bit_length())
    ranks = boards.groupby(doubling).cumcount()
    chosen = boards[ranks == ranks.groupby(doubling).transform("max") // 2].sort_values("l")
    frame = chosen[["generator", "n", "l", "h", "rows", "cols", "area", "num_unrevealed", "hidden_mines"]]
    expression = evaluate_formula(E, chosen)
    frame = frame.assign(E=expression, residual=chosen["hidden_mines"] - expression)
    caption = "For each doubling of l, the paper board of median area. The residual is hidden_mines minus E."
    return Table("sizes", title, caption, frame, _SYMBOLS[:5], keys=3)
