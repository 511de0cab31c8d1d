"""The sentences that open a report, and that a run prints when it ends.

They say what was studied, what was found and what was checked. The main finding depends on the kind of study, which is
recognised from the rows: `study_findings` orders the findings that apply, the most specific first.
"""

from collections.abc import Iterable, Iterator, Mapping
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.data import FILES, Data, is_true
from pipeline.analysis.measures import WALL_TIME
from pipeline.analysis.render.tables import format_count, format_p, format_value
from pipeline.analysis.sections import ReportContent, Topic, games, phase, scaling
from pipeline.analysis.sections.ranking import Pair, Ranking
from pipeline.analysis.sections.sizes import base_layout, ratios_to_base
from pipeline.analysis.verdict import Findings, Gap, describe_counts, is_incomplete
from pipeline.core.errors import Outputs, Termination
from pipeline.core.proportions import describe_share
from pipeline.core.text import counted, first_few, join_with_and
from pipeline.generators import GAMES
from pipeline.records.rows import canonical_json, parse_options, split_names
from pipeline.reduction.paper import PUBLISHED_SOURCE

_MAX_SERIES_IN_SENTENCE = 4
_NOTABLE_SHARE = 0.25  # of the wall time
_MAX_NAMES, _MAX_SWEPT_OPTIONS = 15, 4
_TASKS = {"count": "count their solutions", "infer": "find their certain cells"}
_TASKS |= {"probabilities": "compute their mine probabilities"}
_NO_CONCLUSION = "No conclusion is drawn, because a check failed."
_ONLY_COMPARED = (
    "This fails no check, because the formula appears to count mines instead of covered cells, and our tiles are a"
    " reconstruction."
)


class Finding(NamedTuple):
    """One to three sentences, their topic on the page, and the name of the figure or table that shows them."""

    text: str
    topic: Topic
    section: str


def study_findings(content: ReportContent, has_failed: bool) -> list[Finding]:
    """Return at least one finding, the main one first."""
    if has_failed:
        return [Finding(_NO_CONCLUSION, Topic.FAILURES, "")]
    main, *others = dict.fromkeys(_applicable_findings(content))
    return [main, *(one for one in others if one.text not in main.text)]


def write_findings(summary: Mapping[str, Any], content: ReportContent, found: list[Finding]) -> Findings:
    main, *others = (one.text for one in found)
    state = _describe_state(summary, content.results.gaps)
    return Findings(state, _describe_scope(content.data), main, _describe_checks(summary), others)


# What was studied and checked


def _describe_state(summary: Mapping[str, Any], gaps: list[Gap]) -> str:
    counts = describe_counts(summary, separator=" and ")
    if not gaps:
        return f"The run is complete, with {counts}."
    state = "is incomplete" if is_incomplete(gaps) else "ended as planned"
    return f"The run {state}: {'; '.join(gap.detail for gap in gaps)}. It has {counts}."


def _names(values: Iterable[object]) -> str:
    names = sorted({str(value) for value in values if pd.notna(value)})
    return join_with_and(names) if len(names) <= _MAX_NAMES else first_few(names, ", ", _MAX_NAMES)


def _describe_scope(data: Data) -> str:
    instances = data.instances[["generator", "layout", "outputs"]].drop_duplicates()
    instances["generator"] = instances["generator"].replace(FILES, "the input files'")
    circuits, kinds = instances[instances["layout"].notna()], []
    if len(circuits):
        layouts = f"the {_names(circuits['layout'])} layout{'s' * (circuits['layout'].nunique() > 1)}"
        outputs = f" (outputs: {_names(circuits['outputs'])})" * (set(circuits["outputs"]) != {Outputs.ASSERTED})
        kinds.append(f"Minesweeper boards made from {_names(circuits['generator'])} circuits{outputs} in {layouts}")
    if grids := _names(instances["generator"][instances["layout"].isna() & (instances["generator"] != GAMES)]):
        kinds.append(f"{grids} Minesweeper grids")
    if (instances["generator"] == GAMES).any():
        kinds.append("whole games of Minesweeper")
    if not kinds:
        return "There are no rows."
    ranges = [f"{option} from {values[0]:.12g} to {values[-1]:.12g}" for option, values in data.swept.items()]
    swept = join_with_and(ranges) if len(ranges) <= _MAX_SWEPT_OPTIONS else _names(data.swept)
    text = f"The study has {', and '.join(kinds)}{_describe_fixed_size(data)}."
    return f"{text}{f' It sweeps {swept}.' * bool(swept)} {_describe_trials(data)}"


def _describe_fixed_size(data: Data) -> str:
    """Give the size options that have one value, if the study has one generator."""
    instances = data.instances
    if instances["generator"].nunique() > 1 or not instances["is_related"].all():
        return ""
    names = {name for options in instances["size_options"].dropna().unique() for name in split_names(options)}
    distinct = [parse_options(text) for text in instances["parameters"].unique()]
    values = {name: {canonical_json(options.get(name)) for options in distinct} for name in sorted(names)}
    fixed = [f"{name}={min(own)}" for name, own in values.items() if len(own) == 1 and own != {"null"}]
    return f", with {join_with_and(fixed)}" if fixed else ""


def _describe_trials(data: Data) -> str:
    trials = data.trials
    if not len(trials):
        return "It only measures their sizes."
    setups = trials[["task", "solver", "presolve", "setup", "seeded_setup"]].drop_duplicates()
    solving, playing = (setups[setups["task"] == task] for task in ("solve", "play"))
    seeds = setups.groupby("setup", observed=True).size()
    with_seeds = f" ({'up to ' * (seeds.nunique() > 1)}{seeds.max()} solver seeds)" * int(seeds.max() > 1)
    actions = [f"solve them with {_names(solving['solver'])}{with_seeds}"] * bool(len(solving))
    actions += [action for task, action in _TASKS.items() if task in set(setups["task"])]
    actions += [f"play them with the player{'s' * (len(playing) > 1)} {_names(playing['solver'])}"] * bool(len(playing))
    presolve = {
        (False,): ", without presolve",
        (True,): ", after presolve",
        (False, True): ", with and without presolve",
    }
    how = presolve.get(tuple(sorted(set(setups["presolve"][setups["task"] != "play"]))), "")
    return f"Its trials {join_with_and(actions)}{how}, in at most {trials['timeout_s'].max():g} s each."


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


def _applicable_findings(content: ReportContent) -> Iterator[Finding]:
    """A finding that is yielded twice counts at its first place."""
    data = content.data
    answers = Finding(_describe_answers(data), Topic.CHECKS, "evidence")
    if not len(data.trials):
        yield from _formula_findings(data)
    elif all(run["config"].get("audit") for run in data.runs):  # a validation sweep, whose times matter little
        yield answers
    yield from _game_findings(content.game_results)
    yield from _inference_findings(data)
    if data.has_only_games:
        games_played = counted(sum(one.flagged.size for one in content.game_results), "game")
        yield Finding(f"In all, the players finished {games_played}.", Topic.GAMES, "win_rates")
        return
    sweeps = sorted(content.sweeps, key=lambda sweep: _interest(max(sweep.curves, key=_interest)), reverse=True)
    yield from (_sweep_finding(sweep) for sweep in sweeps if sweep.option in phase.PHASE_OPTIONS)
    yield from _scaling_findings(content)
    compared = [ranking for ranking in content.rankings if len(ranking.scores.par2.columns) > 1]
    decided = {pair.boards for pair in content.pairs if pair.log_ratio.is_significant}
    compared.sort(key=lambda one: (one.boards not in decided, not one.presolve, -len(one.scores.par2)))
    yield from (Finding(describe_winner(data, one, content.pairs), Topic.SETUPS, "cactus") for one in compared)
    yield from _shared_time_findings(data, compared)
    yield from _layout_findings(content.common_boards)
    yield from map(_sweep_finding, sweeps)
    yield from _presolve_findings(data, content.pairs)
    yield answers
    yield from _formula_findings(data)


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


def _inference_findings(data: Data) -> Iterator[Finding]:
    trials = data.trials
    chosen = data.of_instance("outputs").isin([Outputs.INFERENCE]) & trials["certain_safe"].notna()
    if not chosen.any():
        return
    facts = pd.DataFrame({"certain": trials["certain_safe"] > 0, "verified": is_true(trials["verified"])})
    boards = facts[chosen].groupby(trials["instance"]).any()
    text = (
        f"Of {counted(len(boards), 'inference board')} with an answer, {(~boards['certain']).sum():,} have no certain"
        f" cell, and {boards['certain'].sum():,} have a safe output cell. On {boards['verified'].sum():,} of them, an"
        " independent method confirms that this matches whether the source circuit is satisfiable."
    )
    yield Finding(text, Topic.CHECKS, "evidence")


def _game_findings(results: list[games.GameResult]) -> Iterator[Finding]:
    """Give the midpoints of a density study, or else the best player's result on the hardest board."""
    falls = [
        f"{found.density:.3f} ({games.describe_bounds(found)}) for {curve.label}"
        for curve in games.density_curves(results)
        if not np.isnan((found := games.midpoint(curve, "flagged")).density)
    ]
    if falls:
        text = f"The share of mines flagged falls to a half at density {first_few(falls, '; at ', _MAX_NAMES)}."
        yield Finding(text, Topic.GAMES, "play_density")
    elif finished := [one for one in results if one.flagged.size]:
        hardest = min(games.by_board(finished), key=lambda board: board[0].won.mean)
        leader, agreement = hardest[0], games.describe_agreement(results)
        too_hard = f", with {leader.too_hard:,} that were too hard counted as lost" * bool(leader.too_hard)
        won = f"{describe_share(leader.won.mean, leader.won.interval)} of {counted(leader.won.size, 'game')}{too_hard}"
        yield Finding(f"On {leader.rules}, the player {leader.player} wins {won}.{agreement}", Topic.GAMES, "win_rates")


def _with_unit(value: float, unit: str) -> str:
    return f"{format_value(value)} {unit}".strip()


def _with_interval(value: float, low: float, high: float, unit: str = "", more: str = "") -> str:
    interval = (
        "" if np.isnan([low, high]).any() else f" (95% interval {format_value(low)} to {format_value(high)}{more})"
    )
    return _with_unit(value, unit) + interval


def _interest(curve: phase.Curve) -> tuple[bool, float]:
    """Prefer a curve whose share changes, and then the hardest."""
    return len(curve.shares) > 0, curve.hardness["y"].max() if len(curve.hardness) else 0


def _describe_crossing(shares: pd.DataFrame) -> str:
    """Give the values before the first and after the last place where the share passes a half, if there is one."""
    off_half = shares[shares["y"] != 0.5]
    crossings = np.flatnonzero(np.diff(off_half["y"] > 0.5))
    if not len(crossings):
        return ""
    before, after = off_half["x"].iloc[[crossings[0], crossings[-1] + 1]]
    return f", and crosses 50% between {before:g} and {after:g}"


def _sweep_finding(sweep: phase.Sweep) -> Finding:
    curve, sentences = max(sweep.curves, key=_interest), []
    option = sweep.option
    if len(shares := curve.shares):
        ends = shares.iloc[[0, -1]].itertuples()
        first, last = (f"{describe_share(one.y, (one.low, one.high), 0)} at {option}={one.x:g}" for one in ends)
        sentences.append(f"the consistent share goes from {first} to {last}{_describe_crossing(shares)}.")
    if len(curve.hardness):
        sentences.append(f"{'The' if sentences else 'the'} {_describe_hardness(sweep, curve.hardness)}.")
    return Finding(f"For {curve.label}, {' '.join(sentences)}", Topic.OPTIONS, sweep.name)


def _describe_hardness(sweep: phase.Sweep, points: pd.DataFrame) -> str:
    """Compare the highest median with those at the ends. It peaks only if their intervals are below its own."""
    option, setup, measure, _ = sweep
    top, ends = points.loc[points["y"].idxmax()], points.iloc[[0, -1]]

    def value(point: Any) -> str:
        return "at least " * bool(point.is_lower_bound) + _with_unit(point.y, measure.unit)

    def at(chosen: pd.DataFrame) -> str:
        return join_with_and([f"{value(one)} at {option}={one.x:g}" for one in chosen.itertuples()])

    def places(values: pd.Series) -> str:
        return f"{option}={first_few([f'{x:g}' for x in values], ', ', _MAX_NAMES)}"

    subject, is_open = f"median {measure.noun} of {setup}", (points["most"] > top["y"]) | points["y"].isna()
    if set(points["x"][is_open]) - {top["x"]}:  # any of those may be the highest
        text = f"{subject} is not known at {places(points['x'][is_open])}, where too many trials met a limit"
        return f"{text}; it is {at(known)}" if len(known := ends[~is_open[ends.index]]) else text
    verb = "peaks" if (ends["high"] < top["low"]).all() else "is highest"
    median = value(top) if top["is_lower_bound"] else _with_interval(top["y"], top["low"], top["high"], measure.unit)
    text = f"{subject} {verb} at {option}={top['x']:g}, with {median}, against {at(ends[ends['x'] != top['x']])}"
    is_lower = points["high"] < top["low"]  # false where an interval has no upper end
    if pd.notna(top["low"]) and len(rivals := points["x"][~is_lower].drop(top.name)):
        text += f". The intervals do not show that it is lower at {places(rivals)}"
    return text


# Scaling studies


def _scaling_findings(content: ReportContent) -> Iterator[Finding]:
    """Say how far the setups got and how their cost grows, and add the main comparison between them."""
    data, reach = content.data, largest_solved_sizes(content.data)
    if not len(reach):
        return
    if len(reach) > _MAX_SERIES_IN_SENTENCE:
        reach = reach.iloc[[0, -1]]
    sentences = [describe_reach(reach)]
    fits = {(one.series.family, one.series.setup, one.series.measure): one for one in content.fits}
    leader, *others = reach.itertuples()
    described = [(leader, measure) for measure in scaling.plotted_measures(data)]
    described += [(row, data.measure) for row in others[-1:]]
    growths = [
        f"the {measure.noun} of {row.label} {growth}"
        for row, measure in described
        if (fit := fits.get((row.family, row.setup, measure))) and (growth := _describe_growth(fit))
    ]
    if growths:
        sentences.append(f"Over the sizes that were run, {'; '.join(growths)}.")
    elif pd.notna((best := reach.iloc[0])["size"]):
        median = f"a median {data.measure.noun} of {_with_unit(best['median'], data.measure.unit)}"
        sentences.append(f"At {best['option']}={best['size']:.12g}, {best['label']} has {median}.")
    if compared := [one for one in content.rankings if len(one.scores.par2.columns) > 1]:
        sentences.append(describe_winner(data, compared[0], content.pairs, briefly=True))
    elif differing := [pair for pair in content.pairs if pair.log_ratio.is_significant]:
        sentences.append(f"{_describe_presolve(data, differing[0])}.")
    yield Finding(" ".join(sentences), Topic.GROWTH, "scaling")


def largest_solved_sizes(data: Data) -> pd.DataFrame:
    """For a scaling study, return how far each setup got on each family, furthest first. Otherwise return no rows.

    A scaling study has one layout and several sizes, and gives every setup the same instances and limits. It has one
    family, or else few pairs of a family and a setup. `size` is the largest value of `option` up to which every trial
    was solved, or NaN. `median` is that of the measure at that size.
    """
    instances, trials = data.instances, data.trials
    num_families, num_setups = instances["family"].nunique(), trials["setup"].nunique()
    is_scaling_study = (
        num_setups > 0
        and instances["size_options"].notna().all()
        and instances["is_related"].all()
        and instances["layout"].nunique(dropna=False) == 1
        and (num_families == 1 or num_families * num_setups <= _MAX_SERIES_IN_SENTENCE)
        and data.sizes["size"].groupby(instances["family"], observed=True).nunique().min() >= scaling.MIN_SIZES
        and (trials.groupby("setup", observed=True)["instance"].nunique() == len(instances)).all()
        and not data.is_not_yet_known.any()
    )
    if not is_scaling_study:
        return pd.DataFrame()
    frame = trials[["instance", "setup"]].assign(solved=data.is_solved, value=data.measure.of(trials))
    is_counted = data.of_instance("termination").isin([Termination.FINISHED, Termination.SKIPPED]) & ~data.lacks_measure
    frame, rows = frame[is_counted].join(data.sizes.assign(family=instances["family"]), on="instance"), []
    for (family, option, setup), own in frame.groupby(["family", "option", "setup"], observed=True):
        sizes = own.groupby("size").agg(solved=("solved", "all"), median=("value", "median"))
        reached, shares = sizes[sizes["solved"].cummin()], own.groupby("instance")["solved"].mean()
        size, median = (reached.index[-1], reached["median"].iloc[-1]) if len(reached) else (np.nan, np.nan)
        label = f"{setup} on {family}" if num_families > 1 else setup
        unbuilt = (instances["family"] == family).sum() - len(shares)
        rows.append((family, setup, label, option, size, median, round(shares.sum(), 9), len(shares), unbuilt))
    columns = ["family", "setup", "label", "option", "size", "median", "solved", "instances", "unbuilt"]
    return pd.DataFrame(rows, columns=columns).sort_values(["size", "median"], ascending=[False, True])


def describe_reach(reach: pd.DataFrame) -> str:
    clauses = []
    for row in reach.itertuples():
        largest = f"up to {row.option}={row.size:.12g}"
        instances = counted(row.instances, "built instance" if row.unbuilt else "instance")
        if row.solved == row.instances:
            clauses.append(f"{row.label} solved all {instances}, {largest}")
        else:
            share = f"{row.label} solved {format_count(row.solved)} of {instances}{_on_average(row.solved)}"
            clauses.append(
                f"{share}, " + ("not even all the smallest" if pd.isna(row.size) else f"including all {largest}")
            )
    return "; ".join(clauses) + "."


def _on_average(*counts: float) -> str:
    return " (a mean over solver seeds and repetitions)" if any(count % 1 for count in counts) else ""


def _describe_growth(fit: scaling.Growth) -> str | None:
    """Describe the better model, if there is one and it rises."""
    option = fit.series.option
    if fit.better == scaling.POWER_LAW and fit.power.low > 0:
        return f"grows as {option} to the power {_with_interval(*fit.power[:3])}"
    if fit.better == scaling.EXPONENTIAL and fit.exponential.low > 0:
        step, longest, shortest = np.log(2) / np.array(fit.exponential[:3])
        return f"doubles each time {option} grows by {_with_interval(step, shortest, longest)}"
    return None


# Comparisons


def describe_winner(data: Data, ranking: Ranking, pairs: list[Pair], briefly: bool = False) -> str:
    """Name the leading setup. It is called the best only if it is significantly better than each of the others."""
    scores, boards = ranking.scores, ranking.boards
    instances = counted(len(scores.par2), "instance")
    own_pairs = [pair for pair in pairs if pair.ranking is ranking]
    if not own_pairs:
        return f"On {boards}, no setups can be compared, because too few of {instances} were solved."
    best = scores.log.mean().idxmin()
    rivals = [pair for pair in own_pairs if best in (pair.first, pair.second)] or own_pairs
    beaten = [pair for pair in rivals if pair.first == best and pair.is_won]
    closest = next((pair for pair in rivals if not any(pair is one for one in beaten)), rivals[0])
    if len(beaten) == len(scores.par2.columns) - 1:
        rank = f"{best} is the fastest" if data.measure == WALL_TIME else f"{best} is the best by {data.measure.noun}"
    elif np.isnan(closest.log_ratio.p):
        rank = f"{best} has the least {data.measure.noun} by geometric mean, but there are too few instances for a test"
    elif closest.first != best or closest.log_ratio.is_significant:  # the pair's test leaves out some instances
        rank = "no setup is the best throughout"
    else:
        rank = f"{best} leads, but not significantly"
    text = f"On {boards}, {rank}" + ("" if np.isnan(closest.log_ratio.p) else f": {_describe_ratio(data, closest)}")
    if briefly:
        return f"{text}."
    if 0 < len(beaten) < len(scores.par2.columns) - 1:
        text += f". {best} is significantly better than {_names(pair.second for pair in beaten)}"
    other = closest.second if closest.first == best else closest.first
    first, second = (round(scores.solved[setup].sum(), 9) for setup in (best, other))
    solved = f"{best} solved {format_count(first)} of {instances} and {other} solved {format_count(second)}"
    if first == second:
        solved = f"{best} and {other} each solved {format_count(first)} of {instances}"
    solved += _on_average(first, second)
    settled = f", and presolve alone solved {len(ranking.settled):,} more" * bool(len(ranking.settled))
    if (by_par2 := scores.par2.mean().idxmin()) != best:
        return f"{text}. {solved}{settled}. By PAR-2, which the hardest instances dominate, {by_par2} is first."
    return f"{text}. {solved}{settled}."


def _describe_ratio(data: Data, pair: Pair) -> str:
    (value, low, high), p = np.exp(pair.log_ratio[1:4]), pair.log_ratio.p
    shown_p = format_p(p).replace("<", "< ") if format_p(p).startswith("<") else f"= {format_p(p)}"
    ratio = _with_interval(value, low, high, f"times the {data.measure.noun} of {pair.first}", f", p {shown_p}")
    text = f"{pair.second} needs {ratio}"
    if unsolved := pair.with_unsolved:
        text += f", with unsolved trials counted as twice {data.measure.ceiling_noun} ({counted(unsolved, 'instance')})"
    if negligible := pair.with_negligible:
        text += f", {data.measure.resolution_rule} ({counted(negligible, 'instance')})"
    if pair.left_out:
        text += f", leaving out {counted(pair.left_out, 'instance')} on which one was skipped or had a lower limit"
    return text


def _describe_presolve(data: Data, pair: Pair) -> str:
    return f"On {pair.log_ratio.size:,} {pair.boards}, {_describe_ratio(data, pair)}"


def _shared_time_findings(data: Data, compared: list[Ranking]) -> Iterator[Finding]:
    """Say if presolve takes much of the time of the leading setup, on the first boards where it does."""
    for ranking in (one for one in compared if one.presolve and data.measure == WALL_TIME):
        leader = ranking.scores.par2.columns[0]
        chosen = ranking.is_ranked & data.is_solved & data.trials["setup"].isin([leader])
        shares = (data.trials["presolve_wall_s"] / data.trials["wall_s"])[chosen].astype(float)
        if shares.count() and (share := shares.median()) > _NOTABLE_SHARE:
            text = (
                f"On {ranking.boards}, presolve takes a median {share:.0%} of the wall time of {leader}'s solved"
                " trials. To compare the searches alone, use sweeplab report --measure solve_cpu_s."
            )
            yield Finding(text, Topic.SETUPS, "cactus")
            return


def _presolve_findings(data: Data, pairs: list[Pair]) -> Iterator[Finding]:
    """Give the effect of presolve on the backend for which it is the greatest."""
    if tested := [pair for pair in pairs if pair.ranking is None and not np.isnan(pair.log_ratio.p)]:
        pair = max(tested, key=lambda one: (one.log_ratio.is_significant, one.log_ratio.mean))
        opening = "The greatest effect of presolve is this. " * (len(tested) > 1)
        if not pair.log_ratio.is_significant:
            opening = "Presolve makes no significant difference. "
        yield Finding(f"{opening}{_describe_presolve(data, pair)}.", Topic.SETUPS, "pairwise")


# Sizes


def _layout_findings(boards: pd.DataFrame) -> Iterator[Finding]:
    """Compare each layout's cells with those of the base layout, over the circuits that both built."""
    if not len(boards):
        return
    base, kept = base_layout(boards), boards[~boards["is_folded"]]
    clauses = [
        f"{format_value(geometric_mean(ratios))} for {layout} ({counted(len(ratios), 'circuit')})"
        for layout, own in kept[kept["layout"] != base].groupby("layout")
        if len(ratios := ratios_to_base(own, "area"))
    ]
    if clauses:
        text = f"The area of a board over that of the same circuit's {base} board has a geometric mean of"
        yield Finding(f"{text} {join_with_and(clauses)}.", Topic.SIZES, "layout_areas")


def _formula_findings(data: Data) -> Iterator[Finding]:
    published = [fit for fit in data.formula_fits if (fit.layout, fit.formula.source) == ("paper", PUBLISHED_SOURCE)]
    sentences = []
    if exact := [fit for fit in published if fit.holds.all()]:
        names = join_with_and([fit.formula.quantity for fit in exact])
        boards = counted(min(len(fit.holds) for fit in exact), "board")
        sentences.append(f"The published formulas for {names} are exact on every paper board ({boards}).")
    for fit in (fit for fit in published if not fit.holds.all()):
        share = f"{fit.holds.sum():,} of {counted(len(fit.holds), 'board')}"
        sentences.append(f"The published formula for {fit.formula.quantity} holds on {share}. {_ONLY_COMPARED}")
    if sentences:
        yield Finding(" ".join(sentences), Topic.SIZES, "measured_vs_predicted")
