"""The sections that follow the checks and the size tables, in the order of the page."""

from collections.abc import Iterator

from pipeline.analysis import growth, phase, ranking, ranking_plots, scaling, side_by_side, size_plots, stages, width
from pipeline.analysis.data import Data
from pipeline.analysis.looks import SetupLooks
from pipeline.analysis.outcomes import outcomes
from pipeline.analysis.plotting import Plot, Rendered
from pipeline.analysis.ranking import Contest
from pipeline.analysis.tables import Absent, Table


def sections(data: Data, contests: list[Contest]) -> Iterator[Table | Rendered | Absent]:
    """Each figure is rendered before the next is begun, so that only one is in memory."""
    return (item.rendered() if isinstance(item, Plot) else item for item in _items(data, contests))


def _items(data: Data, contests: list[Contest]) -> Iterator[Table | Plot | Absent]:
    setups = data.trials[["task", "presolve", "setup"]].drop_duplicates().astype({"setup": str})
    look_of = SetupLooks(setups.sort_values(["task", "presolve", "setup"], ascending=[False, False, True])["setup"])
    boards = side_by_side.common_boards(data)
    yield side_by_side.sizes(boards)
    yield side_by_side.times(data)
    yield size_plots.measured_against_predicted(data)
    yield size_plots.layouts(boards)
    yield outcomes(data)
    yield ranking.par2(contests, data.trials["timeout_s"].max())
    yield ranking_plots.cactus(data, contests, look_of)
    yield ranking_plots.pairwise(data, contests)
    fits = []
    for span in scaling.Span:
        series = list(scaling.all_series(data, span))
        yield scaling.plot(series, span, look_of)
        fits += growth.rows_of(series)
    yield growth.table(fits)
    yield width.plot(data)
    yield (means := stages.means(data))
    yield stages.plot(means)
    yield phase.plot(data, "ratio")
    yield phase.plot(data, "density")
