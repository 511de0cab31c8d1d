"""Evaluates each layout's size formulas against the sizes that were counted on its finished boards."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pipeline.core.errors import InputError, Outputs
from pipeline.records.rows import LAYOUTS_WITH_COLUMNS
from pipeline.reduction.layouts import LAYOUTS, MEASURED, SizeFormula, evaluate_formula, layout_named, names_in

_Declaration = tuple[Mapping[str, str], Sequence[SizeFormula]]  # the meanings of a layout's quantities, its formulas


@dataclass(frozen=True, eq=False)
class FormulaFit:
    """One formula, evaluated on the boards that it applies to. The series have the index of the instances."""

    layout: str
    quantities: Mapping[str, str]  # the meaning of each of the layout's own quantities
    formula: SizeFormula
    measured: pd.Series
    predicted: pd.Series
    holds: pd.Series

    @property
    def text(self) -> str:
        return self.formula.text or self.formula.expression

    @property
    def is_bound(self) -> bool:
        return self.formula.kind == "upper bound"

    @property
    def name(self) -> str:
        kind = " inference" * (tuple(self.formula.outputs) == (Outputs.INFERENCE,))
        return f"{self.layout}{kind} {self.formula.quantity} {'<=' if self.is_bound else '='} {self.text}"

    def counterexamples(self, instances: pd.DataFrame) -> pd.Index:
        """Return the index of the boards on which the formula does not hold, smallest first."""
        if self.holds.all():
            return self.holds.index[:0]
        wrong = instances.loc[self.holds.index[~self.holds], ["area", "instance_id"]]
        return wrong.sort_values(["area", "instance_id"]).index


def layout_size(boards: pd.DataFrame, layout: str, name: str) -> pd.arrays.IntegerArray:
    """Return a quantity of one layout's boards, whether it is stored in a column or in the `sizes` map."""
    if name in MEASURED or layout in LAYOUTS_WITH_COLUMNS:
        return boards[name].array
    return pd.array([sizes.get(name) if isinstance(sizes, dict) else None for sizes in boards["sizes"]], "Int64")


def built_boards(instances: pd.DataFrame, layout: str, outputs: Collection[str]) -> pd.DataFrame:
    """Return the instances that were built in a layout, with any of these values of `outputs`."""
    is_chosen = instances["layout"].isin([layout]) & instances["outputs"].isin(outputs) & instances["rows"].notna()
    return instances if is_chosen.all() else instances[is_chosen]


def fit_formulas(instances: pd.DataFrame, runs: Iterable[Mapping[str, Any]]) -> list[FormulaFit]:
    """Evaluate every formula that applies to at least one board."""
    fits = []
    for layout, (quantities, formulas) in _declarations(instances["layout"].dropna().unique(), runs).items():
        boards_with = {outputs: built_boards(instances, layout, outputs) for outputs in set(map(_outputs, formulas))}
        for formula in formulas:
            if len(boards := boards_with[_outputs(formula)]):
                fits.append(FormulaFit(layout, quantities, formula, *_evaluate(formula, layout, boards)))
    return fits


def _outputs(formula: SizeFormula) -> tuple[str, ...]:
    return tuple(formula.outputs)  # a list, if the formula was read from a run record


def _evaluate(formula: SizeFormula, layout: str, boards: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Return the measured values, the predicted values, and whether they agree. A missing value never agrees."""
    values = {name: layout_size(boards, layout, name) for name in names_in(formula.expression)}
    measured = boards[formula.quantity]
    predicted = pd.Series(evaluate_formula(formula.expression, values), boards.index, dtype="Int64")
    holds = measured.array <= predicted.array if formula.kind == "upper bound" else measured.array == predicted.array
    return measured, predicted, pd.Series(holds.to_numpy(bool, na_value=False), boards.index)


def _declarations(layouts: Iterable[str], runs: Iterable[Mapping[str, Any]]) -> dict[str, _Declaration]:
    """Return what each layout declares. A plugin's declaration comes from the latest run record, not from its code."""
    recorded = {name: record for run in runs for name, record in run.get("layouts", {}).items()}
    wanted = set(layouts)
    ours = {name: layout_named(name) for name in LAYOUTS.ours if name in wanted}
    found: dict[str, _Declaration] = {name: (layout.quantities, layout.formulas) for name, layout in ours.items()}
    for name in sorted(wanted & recorded.keys() - ours.keys()):
        try:
            formulas = [SizeFormula(**formula) for formula in recorded[name]["formulas"]]
            found[name] = dict(recorded[name]["quantities"]), formulas
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            warnings.warn(
                f"the stored size formulas of layout {name!r} are damaged, so they are ignored: {error}", stacklevel=1
            )
    return found
