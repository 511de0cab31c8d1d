"""The report's opening: what the rows show, in a few sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.analysis import formulas, ranking
from pipeline.analysis.data import Data
from pipeline.analysis.gaps import Gap, is_incomplete
from pipeline.analysis.ranking import Contest
from pipeline.analysis.tables import shown
from pipeline.analysis.verdict import proof_sentence
from pipeline.reduction.paper.declaration import RULE

_MIN_RANKED = 5  # instances, below which a bootstrap says nothing


def findings(data: Data, summary: Mapping[str, Any], contests: list[Contest]) -> list[str]:
    return [*_run(summary), *_formulas(data), *filter(None, map(_winner, contests))]


def _run(summary: Mapping[str, Any]) -> Iterator[str]:
    gaps = "; ".join(gap["detail"] for gap in summary["gaps"])
    endings = ", ".join(f"{count:,} {name}" for name, count in summary["terminations"].items() if count)
    unbuilt = f" ({summary['unbuilt_instances']:,} not built)" if summary["unbuilt_instances"] else ""
    extent = f"{summary['instances']:,} instances{unbuilt} and {summary['trials']:,} trials{endings and ': '}{endings}"
    state = "is incomplete" if is_incomplete(Gap(**gap) for gap in summary["gaps"]) else "ended as planned"
    yield f"The run {state}: {gaps}. It has {extent}." if gaps else f"The run is complete, with {extent}."
    failed = [f"{check['name']} ({check['failed']:,})" for check in summary["checks"] if check["failed"]]
    verified = f" {summary['verified']:,} answers are verified by independent evidence." if summary["trials"] else ""
    yield (f"These checks failed: {'; '.join(failed)}." if failed else "No check failed.") + verified
    if proved := proof_sentence(summary):
        yield proved


def _formulas(data: Data) -> Iterator[str]:
    published = [fit for fit in formulas.fits(data) if (fit.formula.layout, fit.formula.source) == ("paper", RULE)]
    held = [fit.formula.quantity for fit in published if fit.holds.all()]
    if held:
        names = " and ".join(filter(None, [", ".join(held[:-1]), held[-1]]))
        yield f"The published formula for each of {names} holds on every paper board."
    for one, _, holds in published:
        if one.quantity not in held:
            share = f"{holds.sum():,} of {len(holds):,} boards"
            text = f"The published formula for {one.quantity} holds on {share}."
            yield f"{text} {_NO_FAILURE}" if one.kind == "compared" else f"{text} That is a failed check."


_NO_FAILURE = (
    "That is no failed check: its coefficients are the tiles' mines and not their covered cells, and our tiles are a"
    " reconstruction, so it is only compared."
)


def _winner(contest: Contest) -> str | None:
    par2, settled = contest.scores.par2, len(contest.settled)
    alone = f" Presolve alone settled {settled:,}{' more' if len(par2) else ''}." if settled else ""
    if not len(par2):
        return f"On {contest.boards}, no backend can be ranked.{alone}"
    best, *others = par2.columns
    solved = f"{contest.scores.solved[best].sum():,} of {len(par2):,}"
    if not others:
        return f"On {contest.boards}, {best} ran alone, and solved {solved}.{alone}"
    if not contest.scores.solved.to_numpy().any():
        return f"On {contest.boards}, no setup solved any of {len(par2):,}.{alone}"
    lead = (contest.scores.at_best[others[0]] - par2[best]).to_numpy()
    is_clear = len(lead) >= _MIN_RANKED and ranking.bootstrap(lead)[0] > 0
    times = f"a PAR-2 of {shown(par2[best].mean())} s against {shown(par2[others[0]].mean())} s for {others[0]}"
    doubt = "" if is_clear else ", but these rows cannot tell the two apart"
    return (
        f"On {contest.boards}, {best} {'won' if is_clear else 'leads'}: it solved {solved}, with {times}{doubt}.{alone}"
    )
