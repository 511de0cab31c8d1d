"""The sentences that open a report, and that a run prints when it ends.

They say what was run, what was found and what was checked. The main finding depends on the kind of study, which is
recognised from the rows: `_study_findings` yields the findings that apply, the most specific first.
"""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analysis.data import Data
from pipeline.analysis.render.tables import format_value
from pipeline.analysis.sections import ReportContent, games
from pipeline.analysis.sections.ranking import Ranking
from pipeline.analysis.sections.sizes import base_layout, ratios_to_base
from pipeline.analysis.stats import bootstrap_interval
from pipeline.analysis.verdict import Findings, Gap, Verdict, describe_counts, is_incomplete
from pipeline.core.errors import Outputs, Termination
from pipeline.core.proportions import Proportion, describe_share
from pipeline.core.text import counted, first_few, join_with_and
from pipeline.generators import GAMES
from pipeline.reduction.paper import PUBLISHED_SOURCE

_MIN_INSTANCES_FOR_TEST = 5  # with fewer, a bootstrap interval means nothing
_MIN_SWEPT_VALUES = 3
_MAX_SETUPS_IN_SENTENCE = 4
_MAX_NAMES = 15
_NO_CONCLUSION = "No conclusion is drawn, because a check failed."
_ONLY_COMPARED = (
    "This fails no check, because the formula appears to count mines instead of covered cells, and our tiles are a"
    " reconstruction."
)


def write_findings(summary: Mapping[str, Any], content: ReportContent) -> Findings:
    has_failed = summary["verdict"] == Verdict.FAIL
    main, *others = [_NO_CONCLUSION] if has_failed else dict.fromkeys(_study_findings(content))
    state = _describe_state(summary, content.results.gaps)
    return Findings(state, _describe_scope(content.data), main, _describe_checks(summary), others)


# What was run and checked


def _describe_state(summary: Mapping[str, Any], gaps: list[Gap]) -> str:
    counts = describe_counts(summary, separator=" and ")
    if not gaps:
        return f"The run is complete, with {counts}."
    state = "is incomplete" if is_incomplete(gaps) else "ended as planned"
    return f"The run {state}: {'; '.join(gap.detail for gap in gaps)}. It has {counts}."


def _describe_scope(data: Data) -> str:
    trials = data.trials
    axes = {
        "Generator": data.instances["generator"],
        "Layout": data.instances["layout"],
        "Task": trials["task"],
        "Backend": trials["solver"][trials["task"].isin(["solve"])],
        "Player": trials["player"],
        "Presolve": trials["presolve"][trials["player"].isna()].drop_duplicates().map({True: "on", False: "off"}),
    }
    sentences = []
    for axis, column in axes.items():
        if names := sorted(map(str, column.dropna().unique())):
            plural = "s" if len(names) > 1 and axis != "Presolve" else ""
            sentences.append(f"{axis}{plural}: {first_few(names, ', ', _MAX_NAMES)}.")
    if (outputs := sorted(data.instances["outputs"].dropna().unique())) not in ([], [Outputs.ASSERTED]):
        sentences.append(f"Outputs: {', '.join(outputs)}.")
    return " ".join(sentences) or "There are no rows."


def _describe_checks(summary: Mapping[str, Any]) -> str:
    made = [check for check in summary["checks"] if check["checked"]]
    if failed := [check["name"] for check in made if check["failed"]]:
        sentences = [f"{len(failed)} of {counted(len(made), 'check')} failed: {'; '.join(failed)}."]
    else:
        sentences = [f"{len(made)} of {counted(len(made), 'check')} passed."]
    if answers := summary["verified"] + summary["unverified"]:
        share = f"{summary['verified']:,} of " if summary["unverified"] else ""
        sentences.append(f"Independent evidence confirms {share}{counted(answers, 'answer')}.")
    if summary["proofs"]["asked"]:
        sentences.append(_describe_proofs(summary["proofs"]))
    return " ".join(sentences)


def _describe_proofs(proofs: Mapping[str, Any]) -> str:
    if not proofs["answers"]:
        return 'No trial answered "inconsistent", so there was nothing to prove.'
    text = f'{proofs["proved"]:,} of {proofs["answers"]:,} "inconsistent" answers rest on a checked proof'
    text += f" (on {counted(proofs['instances'], 'board')})." if proofs["proved"] else "."
    unproved = ", ".join(f"{count:,} {reason}" for reason, count in proofs["unproved"].items())
    return f"{text} Unproved: {unproved}." if unproved else text


# What was found


def _study_findings(content: ReportContent) -> Iterator[str]:
    """Yield at least one finding. A finding that is yielded twice counts at its first place."""
    data = content.data
    comparisons = [ranking for ranking in content.rankings if len(ranking.scores.par2.columns) > 1]
    comparisons.sort(key=lambda ranking: (not ranking.presolve, -len(ranking.scores.par2)))
    if not len(data.trials):
        yield from _formula_findings(data)
    elif all(run["config"].get("audit") for run in data.runs):  # a validation sweep, whose times matter little
        yield _describe_answers(data)
    yield from _game_findings(content.game_results)
    if data.has_only_games:
        yield f"In all, the players finished {counted(sum(one.flagged.size for one in content.game_results), 'game')}."
        return
    yield from _phase_findings(data)
    reach = _largest_solved_sizes(data)
    if len(reach) and (reach["size"].nunique(dropna=False) > 1 or not comparisons):
        settled = sum(len(ranking.settled) for ranking in content.rankings)
        yield _describe_reach(reach) + (f" Presolve alone solved {counted(settled, 'instance')}." if settled else "")
    yield from map(describe_winner, comparisons)
    yield from _layout_findings(content.common_boards)
    yield _describe_answers(data)
    yield from _formula_findings(data)
    yield from map(describe_winner, content.rankings)


def _describe_answers(data: Data) -> str:
    trials = data.trials
    if len(answers := data.board_answers):
        consistent, unknown = int(answers.sum()), int((data.instances["generator"] != GAMES).sum()) - len(answers)
        found = f"{counted(consistent, 'consistent board')} and {len(answers) - consistent:,} inconsistent"
        return f"The trials found {found}" + (f"; they gave no answer for {unknown:,} more." if unknown else ".")
    if len(inferred := (trials["certain_safe"] + trials["certain_mines"]).groupby(trials["instance"]).max().dropna()):
        return f"The trials found certain cells on {(inferred > 0).sum():,} of {counted(len(inferred), 'free board')}."
    built = f"The run built {data.instances['rows'].count():,} of {counted(len(data.instances), 'board')}"
    return f"{built}, and no trial gave an answer." if len(trials) else f"{built}."


def _game_findings(results: list[games.GameResult]) -> Iterator[str]:
    """Give the midpoints of a density study, or else the best player's result on the hardest board."""
    falls = [
        f"{found.density:.3f} ({games.describe_bounds(found)}) for {curve.label}"
        for curve in games.density_curves(results)
        if not np.isnan((found := games.midpoint(curve, "flagged")).density)
    ]
    if falls:
        yield f"The share of mines flagged falls to a half at density {first_few(falls, '; at ', _MAX_NAMES)}."
    elif finished := [one for one in results if one.flagged.size]:
        hardest = min(games.by_board(finished), key=lambda board: board[0].won.mean)
        leader, agreement = hardest[0], games.describe_agreement(results)
        too_hard = f", with {leader.too_hard:,} that were too hard counted as lost" * bool(leader.too_hard)
        won = f"{describe_share(leader.won.mean, leader.won.interval)} of {counted(leader.won.size, 'game')}{too_hard}"
        yield f"On {leader.rules}, the player {leader.player} wins {won}.{agreement}"


def _phase_findings(data: Data) -> Iterator[str]:
    """Compare the share of consistent boards at the two ends of a sweep over the clause ratio or the mine density."""
    instances = data.instances
    for option in ("ratio", "density"):
        if (column := f"param_{option}") not in instances:
            continue
        values = pd.to_numeric(instances[column], errors="coerce")
        values = values.mask(instances["outputs"].isin([Outputs.FREE, Outputs.PLANTED]))  # those are always consistent
        if values.nunique() < _MIN_SWEPT_VALUES:
            continue
        points = instances[["generator", "subject"]].assign(value=values, consistent=data.board_answers).dropna()
        points = points.drop_duplicates("subject")  # a circuit is one observation, however many layouts it has
        for generator, own in points.groupby("generator"):
            groups = own["consistent"].astype(float).groupby(own["value"])
            shares = groups.mean()
            if len(shares) >= _MIN_SWEPT_VALUES and shares.nunique() > 1:
                ends = {x: Proportion.of_successes(groups.sum()[x], groups.size()[x]) for x in shares.index[[0, -1]]}
                first, last = (
                    f"{describe_share(one.mean, one.interval, 0)} at {option}={x:g}" for x, one in ends.items()
                )
                yield f"Over all {generator} boards with an answer, the consistent share goes from {first} to {last}."


def _largest_solved_sizes(data: Data) -> pd.DataFrame:
    """For a scaling study, return how far each setup got, furthest first. For any other study, return no rows.

    A scaling study has one family in one layout at several sizes, and gives every setup the same instances and limits.
    `size` is the largest size up to which the setup solved every trial, or NaN, and `is_last` says that no larger one
    was tried. `seconds` is the setup's median time at that size, and `option` names the size.
    """
    instances, trials = data.instances, data.trials
    is_scaling_study = (
        instances["size_value"].notna().all()
        and instances["size_value"].nunique() >= _MIN_SWEPT_VALUES
        and instances["family"].nunique() == instances["layout"].nunique(dropna=False) == 1
        and 1 <= trials["setup"].nunique() <= _MAX_SETUPS_IN_SENTENCE
        and (trials.groupby("setup", observed=True)["instance"].nunique() == len(instances)).all()
        and not data.is_not_yet_known.any()
    )
    if not is_scaling_study:
        return pd.DataFrame()
    frame = trials[["setup", "wall_s"]].assign(size=data.of_instance("size_value"), solved=data.is_solved)
    frame = frame[data.of_instance("termination").isin([Termination.FINISHED, Termination.SKIPPED])]
    option, rows = str(instances["size_options"].iloc[0]), []
    for setup, own in frame.groupby("setup", observed=True):
        sizes = own.groupby("size").agg(solved=("solved", "all"), seconds=("wall_s", "median"))
        reached = sizes[sizes["solved"].cummin()]
        size, seconds = (reached.index[-1], reached["seconds"].iloc[-1]) if len(reached) else (np.nan, np.nan)
        rows.append((setup, option, size, len(reached) == len(sizes), seconds))
    reach = pd.DataFrame(rows, columns=["setup", "option", "size", "is_last", "seconds"])
    return reach.sort_values(["size", "seconds"], ascending=[False, True])


def _describe_reach(reach: pd.DataFrame) -> str:
    sentences = []
    for setup, option, size, is_last, seconds in reach.itertuples(index=False):
        if pd.isna(size):
            sentences.append(f"{setup} left trials unfinished even at the smallest size.")
        else:
            largest = f"{'size' if '+' in option else option}={size:.12g}" + " (the largest tried)" * is_last
            median = f"where its median time is {format_value(seconds)} s"
            sentences.append(f"{setup} finished all its trials up to {largest}, {median}.")
    return " ".join(sentences)


def describe_winner(ranking: Ranking) -> str:
    """Name the leading setup. It is "the fastest" only if the bootstrap interval of its lead is above zero."""
    scores, boards, num_settled = ranking.scores, ranking.boards, len(ranking.settled)
    par2 = scores.par2
    if not len(par2):
        cause = (
            f"presolve alone solved {counted(num_settled, 'instance')}"
            if num_settled
            else "no instance was given to every setup"
        )
        return f"On {boards}, no backend can be ranked: {cause}."
    settled = f" Presolve alone solved {num_settled:,} more." if num_settled else ""
    best, *others = par2.columns
    solved = f"solved {scores.solved[best].sum():,} of {counted(len(par2), 'instance')}"
    if not others:
        return f"On {boards}, {best} {solved}.{settled}"
    if not scores.solved.to_numpy().any():
        return f"On {boards}, no setup solved any of {counted(len(par2), 'instance')}.{settled}"
    second = others[0]
    if len(par2) < _MIN_INSTANCES_FOR_TEST:
        rank = "leads, but there are too few instances for a test"
    elif all(bootstrap_interval((scores.at_best[other] - par2[best]).to_numpy())[0] > 0 for other in others):
        rank = "is the fastest"
    else:
        rank = "leads, but not significantly"
    own, other = (
        "at most " * bool(scores.is_undecided[setup].any()) + format_value(par2[setup].mean())
        for setup in (best, second)
    )
    times = f"{own} s, against {other} s for {second}"
    return f"On {boards}, {best} {rank}. It {solved} with a PAR-2 time of {times}.{settled}"


def _layout_findings(boards: pd.DataFrame) -> Iterator[str]:
    """Compare each layout's cells with those of the base layout, over the circuits that both built."""
    if not len(boards):
        return
    base, kept = base_layout(boards), boards[~boards["is_folded"]]
    sentences = [
        f"Over {counted(len(ratios), 'circuit')}, a {layout} board has {format_value(geometric_mean(ratios))} times the"
        f" area of the {base} board (geometric mean)."
        for layout, own in kept[kept["layout"] != base].groupby("layout")
        if len(ratios := ratios_to_base(own, "area"))
    ]
    if sentences:
        by_family = " The report gives the ratio for each family." * (kept["family"].nunique() > 1)
        yield " ".join(sentences) + by_family


def _formula_findings(data: Data) -> Iterator[str]:
    published = [fit for fit in data.formula_fits if (fit.layout, fit.formula.source) == ("paper", PUBLISHED_SOURCE)]
    if exact := [fit for fit in published if fit.holds.all()]:
        names = join_with_and([fit.formula.quantity for fit in exact])
        boards = counted(min(len(fit.holds) for fit in exact), "board")
        yield f"The published formulas for {names} are exact on every paper board ({boards})."
    for fit in published:
        if not fit.holds.all():
            share = f"{fit.holds.sum():,} of {counted(len(fit.holds), 'board')}"
            meaning = _ONLY_COMPARED if fit.formula.kind == "compared" else "This is a failed check."
            yield f"The published formula for {fit.formula.quantity} holds on {share}. {meaning}"
