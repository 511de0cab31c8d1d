"""Writes the report of one or more results folders: a summary with findings, tables, figures, and a page of them all.

The sections and their order are in `sections`, and the opening sentences in `findings`.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.analysis.checks import CheckedResults
from pipeline.analysis.data import Data
from pipeline.analysis.findings import study_findings, write_findings
from pipeline.analysis.measures import WALL_TIME, Measure
from pipeline.analysis.render.page import render_report
from pipeline.analysis.render.tables import Files, encode_text
from pipeline.analysis.sections import ReportContent, report_sections
from pipeline.analysis.sections.games import pooling_warnings
from pipeline.analysis.sections.outcomes import sample_failures, summarise_proofs
from pipeline.analysis.sections.ranking import ranking_warnings
from pipeline.analysis.verdict import (
    PAGE,
    SUMMARY,
    Verdict,
    junit_xml,
    report_state,
)
from pipeline.core.errors import Answer, InputError, Termination
from pipeline.core.files import PathLike, atomic_write, write_text
from pipeline.core.text import first_few
from pipeline.process import limits
from pipeline.records.folder import Store

_MAX_LISTED_FAILURES = 50  # of each check, in the summary
# A trial counts as having waited for a core if it did so for longer than both of these.
_MAX_WAIT_SHARE = 0.1  # of its wall time
_MAX_WAIT_S = 0.01


def write_report(
    folders: Sequence[PathLike], target: Path, figures: bool = True, measure: Measure = WALL_TIME
) -> dict[str, Any]:
    """Write the report into `target`, and return its summary. Without `figures`, write neither those nor the page."""
    state = report_state([Store.existing(folder) for folder in folders], figures, measure.column)
    content = ReportContent(CheckedResults(folders, measure=measure))
    summary = _summarise(content)
    findings = study_findings(content, has_failed=summary["verdict"] == Verdict.FAIL)
    summary["findings"] = write_findings(summary, content, findings).as_list()
    files: Files = {"junit.xml": [junit_xml(summary)]}
    if figures:
        limits.trim_heap()  # return freed memory to the system, or the figures' memory would come on top of it
    sections = list(report_sections(content, figures))
    if figures:
        files[PAGE] = encode_text([render_report(content, summary, findings, sections)])
    for placed in sections:
        files |= placed.section.files()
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
    return {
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
        "ranking_warnings": ranking_warnings(data, content.rankings) + pooling_warnings(data),
        "timing_warnings": _timing_warnings(data),
        "imprecise_points": results.imprecise_points,
    }


def _seeds(runs: Iterable[Mapping[str, Any]]) -> list[int]:
    configured = [run["config"]["seed"] for run in runs]
    return sorted({seed for seeds in configured for seed in (seeds if isinstance(seeds, list) else [seeds])})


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
    processors = first_few(list(labels.values()), "; ")
    return f"the times come from different processors, and should not be compared: {processors}"


def _core_wait_warning(timed: pd.DataFrame) -> str | None:
    shares = timed["core_wait_s"] / timed["wall_s"]
    has_waited = (shares > _MAX_WAIT_SHARE) & (timed["core_wait_s"] > _MAX_WAIT_S)
    if not has_waited.any():
        return None
    return (
        f"{has_waited.sum():,} of {len(timed):,} timed trials waited for a core, typically for"
        f" {shares[has_waited].clip(upper=1).median():.0%} of their wall time; for accurate times, use fewer workers"
        " or pin_cores=true"
    )
