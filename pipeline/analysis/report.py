"""Writes the report of one or more results folders: a summary with findings, tables, figures, and a page of them all.

The sections and their order are in `sections`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.analysis.checks import CheckedResults
from pipeline.analysis.data import Data
from pipeline.analysis.render.page import render_report
from pipeline.analysis.render.tables import Files, encode_text, format_value
from pipeline.analysis.sections import ReportContent, figure_sections, main_tables
from pipeline.analysis.sections.outcomes import sample_failures, summarise_proofs
from pipeline.analysis.sections.ranking import Ranking, bootstrap_interval, ranking_warnings
from pipeline.analysis.verdict import (
    PAGE,
    SUMMARY,
    Gap,
    describe_counts,
    is_incomplete,
    junit_xml,
    proof_sentence,
    report_state,
)
from pipeline.core.errors import Answer, InputError, Termination
from pipeline.core.files import PathLike, atomic_write, write_text
from pipeline.core.text import first_few
from pipeline.process import limits
from pipeline.records.folder import Store
from pipeline.reduction.paper import PUBLISHED_SOURCE

_MAX_LISTED_FAILURES = 50  # of each check, in the summary
_MIN_INSTANCES_TO_WIN = 5  # with fewer, a bootstrap interval means nothing
# A trial counts as having waited for a core if it did so for longer than both of these.
_MAX_WAIT_SHARE = 0.1  # of its wall time
_MAX_WAIT_S = 0.01
_ONLY_COMPARED = (
    "That is no failed check: its coefficients are the tiles' mines and not their covered cells, and our tiles are a"
    " reconstruction, so it is only compared."
)


def write_report(folders: Sequence[PathLike], target: Path, figures: bool = True) -> dict[str, Any]:
    """Write the report into `target`, and return its summary. Without `figures`, write only the main tables."""
    state = report_state([Store.existing(folder) for folder in folders], figures)
    content = ReportContent(CheckedResults(folders))
    summary = _summarise(content)
    sections = list(main_tables(content))
    files: Files = {"junit.xml": [junit_xml(summary)]}
    if figures:
        limits.trim_heap()  # return freed memory to the system, or the figures' memory would come on top of it
        sections += figure_sections(content)
        page = render_report(content.data, summary, sections, content.failure_groups, content.matrix)
        files[PAGE] = encode_text([page])
    for section in sections:
        files |= section.files()
    summary |= {"files": list(files), "state": state}
    write_files(target, files, SUMMARY, summary)
    return summary


def write_files(target: Path, files: Files, summary_name: str, summary: Mapping[str, Any]) -> None:
    """Write the files and then the summary. Delete the files that the previous summary lists and this one does not."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        obsolete = set(json.loads((target / summary_name).read_bytes())["files"]) - files.keys()
        for path in (target / PAGE, *target.glob("tables/*"), *target.glob("figures/*")):
            if path.relative_to(target).as_posix() in obsolete:
                path.unlink(missing_ok=True)
    try:
        for folder in {target, *((target / name).parent for name in files)}:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror}") from None
    for name, pieces in files.items():
        with atomic_write(target / name) as stream:
            stream.writelines(pieces)
    write_text(target / summary_name, json.dumps(summary, indent=1) + "\n")


def _summarise(content: ReportContent) -> dict[str, Any]:
    results, data = content.results, content.data
    instances, trials = data.instances, data.trials
    endings = trials["termination"].value_counts().to_dict()
    summary = {
        "verdict": results.verdict,
        "complete": not results.gaps,
        "gaps": [gap._asdict() for gap in results.gaps],
        "instances": len(instances),
        "unbuilt_instances": int((instances["termination"] != Termination.FINISHED).sum()),
        "folded_instances": int(instances["folded"].count()),
        "trials": len(trials),
        "superseded": len(results.data.trials) - len(trials),
        "in_several_folders": int(trials["trial_id"].duplicated().sum()) if len(data.folders) > 1 else 0,
        "not_yet_known": int(data.is_not_yet_known.sum()),
        "verified": int(trials["verified"].sum()),
        "unverified": int((trials["verified"].isna() & ~trials["answer"].isin([Answer.UNKNOWN])).sum()),
        "proofs": summarise_proofs(data),
        "terminations": {str(name): endings.get(name, 0) for name in (*Termination, *endings)},
        "seeds": _seeds(data.runs),
        "checks": [{"name": one.name, "checked": one.checked, "failed": len(one.failures)} for one in results.checks],
        "not_checked": results.not_checked,
        "failures": sample_failures(content.failure_groups, _MAX_LISTED_FAILURES),
        "reproductions": results.reproductions,
        "ranking_warnings": ranking_warnings(content.rankings),
        "timing_warnings": _timing_warnings(data),
    }
    findings = [
        *_run_findings(summary, results.gaps),
        *_formula_findings(data),
        *map(describe_winner, content.rankings),
    ]
    return summary | {"findings": findings}


def _seeds(runs: Iterable[Mapping[str, Any]]) -> list[int]:
    configured = [run["config"]["seed"] for run in runs]
    return sorted({seed for seeds in configured for seed in (seeds if isinstance(seeds, list) else [seeds])})


# Findings: the sentences that open the report


def _run_findings(summary: Mapping[str, Any], gaps: list[Gap]) -> Iterator[str]:
    counts = describe_counts(summary, separator=" and ")
    if gaps:
        state = "is incomplete" if is_incomplete(gaps) else "ended as planned"
        yield f"The run {state}: {'; '.join(gap.detail for gap in gaps)}. It has {counts}."
    else:
        yield f"The run is complete, with {counts}."
    failed = [f"{check['name']} ({check['failed']:,})" for check in summary["checks"] if check["failed"]]
    verified = f" {summary['verified']:,} answers are verified by independent evidence." if summary["trials"] else ""
    yield (f"These checks failed: {'; '.join(failed)}." if failed else "No check failed.") + verified
    if proved := proof_sentence(summary):
        yield proved


def _formula_findings(data: Data) -> Iterator[str]:
    published = [fit for fit in data.formula_fits if (fit.layout, fit.formula.source) == ("paper", PUBLISHED_SOURCE)]
    exact = [fit.formula.quantity for fit in published if fit.holds.all()]
    if exact:
        names = " and ".join(filter(None, [", ".join(exact[:-1]), exact[-1]]))
        yield f"The published formula for each of {names} holds on every paper board."
    for fit in published:
        if fit.formula.quantity not in exact:
            share = f"{fit.holds.sum():,} of {len(fit.holds):,} boards"
            meaning = _ONLY_COMPARED if fit.formula.kind == "compared" else "That is a failed check."
            yield f"The published formula for {fit.formula.quantity} holds on {share}. {meaning}"


def describe_winner(ranking: Ranking) -> str:
    """Name the leading setup. It has "won" only if the bootstrap interval of its lead over the next is above zero."""
    scores, boards, num_settled = ranking.scores, ranking.boards, len(ranking.settled)
    par2 = scores.par2
    settled = f" Presolve alone settled {num_settled:,}{' more' if len(par2) else ''}." if num_settled else ""
    if not len(par2):
        return f"On {boards}, no backend can be ranked.{settled}"
    best, *others = par2.columns
    solved = f"{scores.solved[best].sum():,} of {len(par2):,}"
    if not others:
        return f"On {boards}, {best} ran alone, and solved {solved}.{settled}"
    if not scores.solved.to_numpy().any():
        return f"On {boards}, no setup solved any of {len(par2):,}.{settled}"
    second = others[0]
    times = f"a PAR-2 of {format_value(par2[best].mean())} s against {format_value(par2[second].mean())} s for {second}"
    lead = (scores.at_best[second] - par2[best]).to_numpy()
    if len(lead) >= _MIN_INSTANCES_TO_WIN and bootstrap_interval(lead)[0] > 0:
        return f"On {boards}, {best} won: it solved {solved}, with {times}.{settled}"
    doubt = "but these rows cannot tell the two apart"
    return f"On {boards}, {best} leads: it solved {solved}, with {times}, {doubt}.{settled}"


# Reasons to doubt that the stored times are comparable


def _timing_warnings(data: Data) -> list[str]:
    timed = data.trials.loc[data.trials["wall_s"].notna(), ["wall_s", "core_wait_s", "cpu_model"]]
    return list(filter(None, [_different_machines_warning(data, timed["cpu_model"]), _core_wait_warning(timed)]))


def _different_machines_warning(data: Data, models: pd.Series) -> str | None:
    counts = models.value_counts()
    labels = {model: f"{model} ({count:,} trials)" for model, count in counts.items()}
    if counts.sum() < len(models):  # some rows name no processor, so any in the run records may have been used
        labels = {host["cpu"]: host["cpu"] for run in data.runs for host in run.get("hosts", ())} | labels
    if len(labels) < 2:
        return None
    return f"times come from unlike machines, and should not be compared: {first_few(list(labels.values()), '; ')}"


def _core_wait_warning(timed: pd.DataFrame) -> str | None:
    shares = timed["core_wait_s"] / timed["wall_s"]
    has_waited = (shares > _MAX_WAIT_SHARE) & (timed["core_wait_s"] > _MAX_WAIT_S)
    if not has_waited.any():
        return None
    return (
        f"{has_waited.sum():,} of {len(timed):,} timed trials waited for a core, for a median"
        f" {shares[has_waited].clip(upper=1).median():.0%} of their wall times; use fewer workers, or pin_cores=true"
    )
