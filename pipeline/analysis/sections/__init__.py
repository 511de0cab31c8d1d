"""The sections of the report, and the topics under which the page groups them.

A section is a function that returns a `Table` or a `Plot`, or None if the rows cannot fill it. To add one, write the
function in the module for its topic, and yield its result from that topic's function here. Its files, and the
definitions of the terms that it uses, follow from that.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from pipeline.analysis.checks import CheckedResults
from pipeline.analysis.render.figures import Plot, RenderedPlot, SetupStyles
from pipeline.analysis.render.tables import Table
from pipeline.analysis.sections import games, instances, outcomes, phase, ranking, scaling, sizes
from pipeline.core.errors import Outputs

Section = Table | RenderedPlot


class Topic(StrEnum):
    """The page's headings, in order. That of the main finding is moved to the front."""

    FAILURES = "Failures"
    GAMES = "Games"
    GROWTH = "Growth with size"
    OPTIONS = "Swept options"
    SETUPS = "Solver comparison"
    SIZES = "Board sizes"
    CHECKS = "Checks and evidence"
    TRIALS = "Instances and trials"


class Placed(NamedTuple):
    """A section under its topic. One that says little about these rows is not shown, and only its files are listed."""

    topic: Topic
    section: Section
    is_shown: bool


class ReportContent:
    """The checked results, and the intermediate values that both the findings and the sections use."""

    def __init__(self, results: CheckedResults) -> None:
        self.results = results
        self.data = data = results.data.current
        self.failures = outcomes.failures_table(results.data, results.checks)
        self.failure_groups = outcomes.group_failures(self.failures)
        self.matrix = instances.result_matrix(data)
        self.rankings = ranking.rank_setups(data)
        self.pairs = ranking.compare_setups(data, self.rankings)
        self.common_boards = sizes.common_boards(data)
        self.game_results = games.pool_batches(data)
        self.sweeps = list(phase.option_sweeps(data))
        measures = scaling.plotted_measures(data)
        self.series = [list(scaling.size_series(data.without_games, measure)) for measure in measures]
        self.fits = [fit for series in self.series for fit in scaling.fit_growth(series)]


_Candidates = Iterator[tuple[Topic, Table | Plot | None, bool]]


def report_sections(content: ReportContent, figures: bool) -> Iterator[Placed]:
    """Yield the sections, with each topic's figures first. Each is rendered at once, so only one is in memory."""
    for candidates in (_figures(content) if figures else (), _tables(content)):
        for topic, section, is_shown in candidates:
            if section is not None:
                yield Placed(topic, section.render(content.data) if isinstance(section, Plot) else section, is_shown)


def _tables(content: ReportContent) -> _Candidates:
    results, data = content.results, content.data
    is_size_study, is_all_solved = not len(data.trials), bool(data.is_solved.all())
    if results.reproductions:
        yield Topic.FAILURES, outcomes.reproductions_table(results.reproductions), True
    yield Topic.FAILURES, content.failures, True
    yield from ((Topic.GAMES, table, True) for table in games.tables(content.game_results))
    yield Topic.GROWTH, scaling.growth_table(content.fits), True
    yield Topic.GROWTH, scaling.frontier_table(data.without_games), not is_all_solved
    yield Topic.OPTIONS, phase.consistency_table(data), True
    yield Topic.SETUPS, ranking.comparison_table(data, content.pairs), True
    yield Topic.SETUPS, ranking.par2_table(data, content.rankings), _compares_backends(content)
    yield (
        Topic.SIZES,
        sizes.formulas_table(data),
        is_size_study or data.instances["outputs"].isin([Outputs.INFERENCE]).any(),
    )
    yield Topic.SIZES, sizes.sample_sizes_table(data), is_size_study
    yield Topic.SIZES, sizes.layouts_table(content.common_boards), True
    yield Topic.SIZES, sizes.layout_times_table(data), True
    yield Topic.SIZES, sizes.folded_table(data), False
    yield Topic.CHECKS, outcomes.checks_table(results.checks), True
    yield Topic.CHECKS, outcomes.coverage_table(results.coverage), True
    yield Topic.CHECKS, outcomes.evidence_table(data), True
    yield Topic.CHECKS, outcomes.proofs_table(data), True
    yield Topic.TRIALS, outcomes.outcomes_table(data), not is_all_solved
    yield Topic.TRIALS, outcomes.stages_table(data.without_games), True
    yield Topic.TRIALS, content.matrix.table(), True
    yield Topic.TRIALS, outcomes.timeouts_table(data), False  # the table of instances has a filter for each of these
    yield Topic.TRIALS, outcomes.outliers_table(data), False


def _figures(content: ReportContent) -> _Candidates:
    data = content.data
    setups = data.trials[["task", "presolve", "setup"]].drop_duplicates().astype({"setup": str})
    styles = SetupStyles(setups.sort_values(["task", "presolve", "setup"], ascending=[False, False, True])["setup"])
    yield from ((Topic.GAMES, plot, True) for plot in games.density_plots(content.game_results))
    for name, series in zip(("scaling", "scaling_solve"), content.series, strict=False):
        yield Topic.GROWTH, scaling.scaling_plot(name, series, styles), True
    yield Topic.GROWTH, scaling.width_plot(data), True
    yield from ((Topic.OPTIONS, phase.sweep_plot(sweep), True) for sweep in content.sweeps)
    yield Topic.SETUPS, ranking.cactus_plot(data, content.rankings, styles), _compares_backends(content)
    yield Topic.SETUPS, ranking.pairwise_plot(data, content.pairs), True
    yield Topic.SIZES, sizes.formulas_plot(data), not len(data.trials)
    yield Topic.SIZES, sizes.layout_areas_plot(content.common_boards), True


def _compares_backends(content: ReportContent) -> bool:
    return any(len(one.scores.par2.columns) > 1 for one in content.rankings)
