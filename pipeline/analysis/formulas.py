"""The size formulas, as data, against the sizes counted on finished boards."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.tables import Absent, Table
from pipeline.base.outcomes import Outputs

Column = Callable[[pd.DataFrame], pd.Series]
RULE = "published"  # the CircuitSAT to Minesweeper rule of problem-reductions, after Thieme and Basten

PITCH = "restates our code"  # the layout reports the quantity and sizes the board by it, so a match is no finding


@dataclass(frozen=True)
class SizeFormula:
    """A formula of kind `exact` or `upper bound` must hold. One of kind `compared` is only reported.

    It speaks of the boards with one of these `outputs`.
    """

    layout: str
    quantity: str
    text: str
    source: str
    kind: Literal["exact", "upper bound", "compared"]
    predict: Column
    outputs: Collection[Outputs] = tuple(Outputs)

    @property
    def name(self) -> str:
        return f"{self.layout} {self.quantity} {'<=' if self.kind == 'upper bound' else '='} {self.text}"

    def residuals(self, boards: pd.DataFrame) -> pd.Series:
        return boards[self.quantity] - self.predict(boards)

    def holds(self, boards: pd.DataFrame) -> pd.Series:
        return self.admits(self.residuals(boards))

    def admits(self, residuals: pd.Series) -> pd.Series:
        return (residuals <= 0 if self.kind == "upper bound" else residuals == 0).fillna(False).astype(bool)


class FormulaFit(NamedTuple):
    """A formula against the boards that it speaks of. Both series are indexed as the instances are."""

    formula: SizeFormula
    residuals: pd.Series
    holds: pd.Series

    def counterexamples(self, data: Data) -> pd.Index:
        """Smallest first."""
        wrong = data.instances.loc[self.holds.index[~self.holds], ["area", "instance_id"]]
        return wrong.sort_values(["area", "instance_id"]).index


_fits: WeakKeyDictionary[Data, list[FormulaFit]] = WeakKeyDictionary()


def _rows(b: pd.DataFrame) -> pd.Series:
    return 3 + 6 * b["l"]


def _cols(b: pd.DataFrame) -> pd.Series:
    return 11 + 6 * b["n"] + 17 * b["h"]


def _expression(b: pd.DataFrame) -> pd.Series:
    s_covered = 5 * b["splits"] // 2  # splits come in pairs that hold five mines
    wires = b["g_wire"] + b["w_norm"] + b["w_inv"]
    return 2 * b["l"] + 3 * b["g_or"] + 2 * wires + 3 * b["crossings"] + s_covered


_SYMBOLS = (
    *("n, l, h", "rows, cols, area", "num_unrevealed", "hidden_mines", "E", "displacement_mines", "[n = num_inputs]"),
    *("bands, tracks", "steps, live"),
)
_FLAGGED = Outputs.ASSERTED, Outputs.PLANTED
FORMULAS = (
    SizeFormula("paper", "rows", "3 + 6l", RULE, "exact", _rows),
    SizeFormula("paper", "cols", "11 + 6n + 17h", RULE, "exact", _cols),
    SizeFormula("paper", "area", "(3 + 6l)(11 + 6n + 17h)", RULE, "exact", lambda b: _rows(b) * _cols(b)),
    SizeFormula("paper", "num_unrevealed", "E", RULE, "compared", _expression, _FLAGGED),
    SizeFormula("paper", "hidden_mines", "E", "our reading", "compared", _expression, _FLAGGED),
    SizeFormula(
        "paper",
        "hidden_mines",
        "E + displacement_mines",
        "ours",
        "exact",
        lambda b: _expression(b) + b["displacement_mines"],
        _FLAGGED,
    ),
    SizeFormula(
        "paper",
        "hidden_mines",
        "E + displacement_mines + [n = num_inputs], if free",
        "ours",
        "exact",
        # A free board lacks the output's flag. If gates became variables, it has one for their definitions instead.
        lambda b: _expression(b) + b["displacement_mines"] + (b["n"] == b["num_inputs"]).astype("Int64"),
        [Outputs.FREE],
    ),
    SizeFormula("compact", "rows", "1 + 4 bands", PITCH, "exact", lambda b: 1 + 4 * b["bands"]),
    SizeFormula("compact", "cols", "6 tracks - 2", PITCH, "exact", lambda b: 6 * b["tracks"] - 2),
    SizeFormula(
        "compact",
        "area",
        "(1 + 8 steps)(4 + 9 live)",
        "ours",
        "upper bound",
        lambda b: (1 + 8 * b["steps"]) * (4 + 9 * b["live"]),
    ),
)


def applicable(data: Data) -> list[tuple[SizeFormula, pd.DataFrame]]:
    """Each formula that has boards to be held against, with those boards."""
    boards = {layout: data.built(layout) for layout in {formula.layout for formula in FORMULAS}}
    chosen = [
        (formula, _with_outputs(boards[formula.layout], formula.outputs))
        for formula in FORMULAS
        if len(boards[formula.layout])
    ]
    return [(formula, rows) for formula, rows in chosen if len(rows)]


def fits(data: Data) -> list[FormulaFit]:
    """Of each applicable formula. Several parts of a report ask, so they are kept for as long as the data is."""
    if data not in _fits:
        found = [(formula, formula.residuals(boards)) for formula, boards in applicable(data)]
        _fits[data] = [FormulaFit(formula, residuals, formula.admits(residuals)) for formula, residuals in found]
    return _fits[data]


def _with_outputs(boards: pd.DataFrame, outputs: Collection[Outputs]) -> pd.DataFrame:
    """Not a copy if it is all of them, as it usually is."""
    chosen = boards["outputs"].isin(outputs)
    return boards if chosen.all() else boards[chosen]


def terms_of(formulas: Iterable[SizeFormula]) -> list[str]:
    """Those that these formulas use."""
    words = {word for formula in formulas for word in re.findall(r"[A-Za-z_]+", f"{formula.quantity} {formula.text}")}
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
    frame = pd.DataFrame(rows)
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(["matching", "within the bound"]), "Int64"))
    terms = [*terms_of(fit.formula for fit in fits(data)), "residual"]
    if len(data.paper):
        terms.append("published")
    return Table("overhead", "Size formulas", caption, frame, terms, keys=3).or_absent("no circuit was built")


def _described(formula: SizeFormula, board: pd.DataFrame) -> str:
    first = board.iloc[0]
    shape = " ".join(f"{name}={first[name]}" for name in ("n", "l", "h", "steps", "live") if pd.notna(first[name]))
    predicted = formula.predict(board).iloc[0]
    return f"{shape} ({first['instance_id']}): {first[formula.quantity]}, not {predicted}".strip()


def sizes(data: Data) -> Table | Absent:
    """One board for each doubling of l: the one of median area."""
    title, boards = "Sample sizes", _with_outputs(data.paper, _FLAGGED)
    if not len(boards):
        return Absent(title, "no circuit was built with layout=paper and an asserted output")
    boards = boards.sort_values(["area", "instance_id"])
    doubling = boards["l"].map(lambda l: int(l).bit_length())
    ranks = boards.groupby(doubling).cumcount()
    chosen = boards[ranks == ranks.groupby(doubling).transform("max") // 2].sort_values("l")
    frame = chosen[["generator", "n", "l", "h", "rows", "cols", "area", "num_unrevealed", "hidden_mines"]]
    expression = _expression(chosen)
    frame = frame.assign(E=expression, residual=chosen["hidden_mines"] - expression)
    caption = "For each doubling of l, the paper board of median area. The residual is hidden_mines minus E."
    return Table("sizes", title, caption, frame, _SYMBOLS[:5], keys=3)
