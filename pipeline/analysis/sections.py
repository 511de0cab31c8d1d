"""The order of the report's page."""

from pipeline.analysis import growth, phase, ranking, scaling, size_plots, stages, width
from pipeline.analysis.data import Data
from pipeline.analysis.outcomes import outcomes
from pipeline.analysis.plotting import Plot
from pipeline.analysis.tables import Table


def sections(data: Data) -> list[Table | Plot]:
    """All that follows the checks and the size tables. A section with nothing to show is left out."""
    items: list[Table | Plot | None] = [size_plots.measured_against_predicted(data), size_plots.layouts(data)]
    if len(data.trials):
        scored, series, stage_means = ranking.scores(data), list(scaling.all_series(data)), stages.means(data)
        items += [outcomes(data), ranking.cactus(scored), ranking.pairwise(scored), ranking.par2(scored)]
        items += [scaling.plot(series), growth.fits(series), width.plot(data), stage_means, stages.plot(stage_means)]
    items += [phase.plot(data, "ratio"), phase.plot(data, "density")]
    return [item for item in items if item is not None]
