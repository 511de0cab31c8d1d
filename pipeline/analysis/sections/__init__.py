"""The sections of the report, in the order in which the page shows them.

A section is a function that returns a `Table`, a `Plot`, or an `Absent` that says why the rows cannot fill it. To add
one, write the function in the module for its topic, and yield its result from `main_tables` or `_detailed_sections`.
The page, the files and the list of missing sections follow from that. Terms are defined in `render.page.TERMS`.
"""

from collections.abc import Iterator

from pipeline.analysis.checks import CheckedResults
from pipeline.analysis.render.figures import Plot, RenderedPlot, SetupStyles
from pipeline.analysis.render.tables import Absent, Table
from pipeline.analysis.sections import games, instances, outcomes, phase, ranking, scaling, sizes

Section = Table | RenderedPlot | Absent


class ReportContent:
    """The checked results, and the intermediate values that several parts of a report use."""

    def __init__(self, results: CheckedResults) -> None:
        self.results = results
        self.data = results.data.current
        self.failures = outcomes.failures_table(results.data, results.checks)
        self.failure_groups = outcomes.group_failures(self.failures)
        self.matrix = instances.result_matrix(self.data)
        self.rankings = ranking.rank_setups(self.data)
        self.common_boards = sizes.common_boards(self.data)
        self.game_results = games.pool_batches(self.data)


def main_tables(content: ReportContent) -> Iterator[Section]:
    """Yield the sections that every run writes, even with `report=false`."""
    results, data = content.results, content.data
    if results.reproductions:
        yield outcomes.reproductions_table(results.reproductions)
    if content.failure_groups:
        yield content.failures
    yield outcomes.checks_table(results.checks, sizes.formula_terms(data.formula_fits))
    yield outcomes.coverage_table(results.coverage)
    yield from games.tables(content.game_results)
    yield from phase.consistency_table(data)
    yield outcomes.evidence_table(data)
    yield outcomes.proofs_table(data)
    yield content.matrix.table()
    yield scaling.frontier_table(data.without_games)
    yield outcomes.timeouts_table(data)
    yield outcomes.outliers_table(data)
    yield sizes.formulas_table(data)
    yield sizes.sample_sizes_table(data)
    yield sizes.layouts_table(content.common_boards)
    yield sizes.folded_table(data)


def leading_figures(content: ReportContent) -> Iterator[Section]:
    """Yield the figures that are the main result of their study, and so come before the tables."""
    return (plot.render() for plot in games.density_plots(content.game_results))


def figure_sections(content: ReportContent) -> Iterator[Section]:
    """Yield the sections that only a full report has. Each plot is rendered at once, so only one is in memory."""
    for section in _detailed_sections(content):
        yield section.render() if isinstance(section, Plot) else section


def _detailed_sections(content: ReportContent) -> Iterator[Table | Plot | Absent]:
    data, rankings = content.data, content.rankings
    setups = data.trials[["task", "presolve", "setup"]].drop_duplicates().astype({"setup": str})
    styles = SetupStyles(setups.sort_values(["task", "presolve", "setup"], ascending=[False, False, True])["setup"])
    yield sizes.layout_times_table(data)
    yield sizes.formulas_plot(data)
    yield sizes.layout_areas_plot(content.common_boards)
    yield outcomes.outcomes_table(data)
    yield ranking.par2_table(rankings, data.trials["timeout_s"].max())
    yield ranking.cactus_plot(data, rankings, styles)
    yield ranking.pairwise_plot(data, rankings)
    fits = []
    for span in scaling.Span:
        series = list(scaling.time_series(data.without_games, span))
        yield scaling.scaling_plot(series, span, styles)
        fits += scaling.fit_growth(series)
    yield scaling.growth_table(fits)
    yield scaling.width_plot(data)
    stages = scaling.stages_table(data.without_games)
    yield stages
    yield scaling.stages_plot(stages)
    yield phase.phase_plot(data, "ratio")
    yield phase.phase_plot(data, "density")
