"""The sections that follow the checks and the size tables, in the order of the page."""

from collections.abc import Iterator

from pipeline.analysis.data import Data
from pipeline.analysis.render.figures import Plot, Rendered, SetupLooks
from pipeline.analysis.render.tables import Absent, Table
from pipeline.analysis.sections import ranking, scaling, sizes
from pipeline.analysis.sections.outcomes import outcomes_table
from pipeline.analysis.sections.ranking import Contest


def sections(data: Data, contests: list[Contest]) -> Iterator[Table | Rendered | Absent]:
    """Each figure is rendered before the next is begun, so that only one is in memory."""
    return (item.rendered() if isinstance(item, Plot) else item for item in _items(data, contests))


def _items(data: Data, contests: list[Contest]) -> Iterator[Table | Plot | Absent]:
    setups = data.trials[["task", "presolve", "setup"]].drop_duplicates().astype({"setup": str})
    look_of = SetupLooks(setups.sort_values(["task", "presolve", "setup"], ascending=[False, False, True])["setup"])
    boards = sizes.common_boards(data)
    yield sizes.layout_sizes_table(boards)
    yield sizes.layout_times_table(data)
    yield sizes.measured_against_predicted(data)
    yield sizes.layout_areas_plot(boards)
    yield outcomes_table(data)
    yield ranking.par2_table(contests, data.trials["timeout_s"].max())
    yield ranking.cactus_plot(data, contests, look_of)
    yield ranking.pairwise_plot(data, contests)
    fits = []
    for span in scaling.Span:
        series = list(scaling.all_series(data, span))
        yield scaling.scaling_plot(series, span, look_of)
        fits += scaling.rows_of(series)
    yield scaling.growth_table(fits)
    yield scaling.width_plot(data)
    yield (means := scaling.stages_table(data))
    yield scaling.stages_plot(means)
    yield scaling.phase_plot(data, "ratio")
    yield scaling.phase_plot(data, "density")
