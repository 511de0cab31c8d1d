"""The order of the report's page."""

from pipeline.analysis import scaling, size_plots, width
from pipeline.analysis.data import Data
from pipeline.analysis.plotting import Plot
from pipeline.analysis.tables import Table


def sections(data: Data, tables: list[Table]) -> list[Table | Plot]:
    *first, outcomes = tables
    items = [
        *first,
        size_plots.measured_against_predicted(data),
        size_plots.layouts(data),
        outcomes,
        scaling.plot(list(scaling.all_series(data))),
        width.plot(data),
    ]
    return [item for item in items if item is not None]
