"""Writes the report of one or more results folders: a summary, tables, figures and one page with them all."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from pipeline.analysis import checks, formulas
from pipeline.analysis.checks import Gap, gaps_in, is_incomplete
from pipeline.analysis.data import Data, load_data
from pipeline.analysis.render.tables import Absent, Table, shown
from pipeline.analysis.sections import outcomes, ranking, sizes
from pipeline.analysis.sections.outcomes import evidence_table, frontier_table
from pipeline.analysis.sections.ranking import Contest
from pipeline.analysis.verdict import PAGE, SUMMARY, Verdict, proof_sentence, state_of
from pipeline.core.errors import InputError
from pipeline.core.files import PathLike, atomic_write, write_text
from pipeline.core.outcomes import Answer, Termination
from pipeline.core.text import escape_surrogates, first_few
from pipeline.process import limits
from pipeline.records.folder import Store, read_completion
from pipeline.reduction.paper import PUBLISHED_SOURCE

# The report's opening: what the rows show, in a few sentences.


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
    published = [
        fit for fit in formulas.fits(data) if (fit.formula.layout, fit.formula.source) == ("paper", PUBLISHED_SOURCE)
    ]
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


# Reasons to doubt that the stored times can be set against each other.


# A trial has waited if it was without a core for more than both of these.
_MAX_WAIT_SHARE = 0.1  # of its wall time
_MAX_WAIT_S = 0.01


def _timing_warnings(data: Data) -> list[str]:
    timed = data.trials.loc[data.trials["wall_s"].notna(), ["wall_s", "core_wait_s", "cpu_model"]]
    return list(filter(None, [_unlike_machines(data, timed["cpu_model"]), _waiting(timed)]))


def _unlike_machines(data: Data, models: pd.Series) -> str | None:
    counts = models.value_counts()
    described = {model: f"{model} ({count:,} trials)" for model, count in counts.items()}
    if counts.sum() < len(models):  # rows of an earlier release, whose processors only the records of their runs name
        described = {host["cpu"]: host["cpu"] for run in data.runs for host in run.get("hosts", ())} | described
    if len(described) < 2:
        return None
    return f"times come from unlike machines, and should not be compared: {first_few(list(described.values()), '; ')}"


def _waiting(timed: pd.DataFrame) -> str | None:
    shares = timed["core_wait_s"] / timed["wall_s"]
    has_waited = (shares > _MAX_WAIT_SHARE) & (timed["core_wait_s"] > _MAX_WAIT_S)
    if not has_waited.any():
        return None
    return (
        f"{has_waited.sum():,} of {len(timed):,} timed trials waited for a core, for a median"
        f" {shares[has_waited].clip(upper=1).median():.0%} of their wall times; use fewer workers, or pin_cores=true"
    )


# The checks as JUnit XML, for CI systems. A last case says whether the run is complete.


_NOT_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd]")
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}  # the suite's attribute for each element


def junit(summary: Mapping[str, Any]) -> bytes:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="sweeplab")
    for check in summary["checks"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=check["name"])
        if check["failed"]:
            failure = SubElement(case, "failure", message=f"{check['failed']} of {check['checked']} failed")
            failure.text = _NOT_XML.sub("?", _failures(summary, check["name"]))
        elif not check["checked"]:
            SubElement(case, "skipped", message="nothing to check")
    for what in summary["not_checked"]:
        case = SubElement(suite, "testcase", classname="sweeplab", name=_NOT_XML.sub("?", what))
        SubElement(case, "skipped", message="not checked")
    case = SubElement(suite, "testcase", classname="sweeplab", name="the run is complete")
    if gaps := summary["gaps"]:
        message = _NOT_XML.sub("?", "; ".join(gap["detail"] for gap in gaps))
        if is_incomplete(Gap(**gap) for gap in gaps):
            SubElement(case, "error", message=f"incomplete: {message}")
        else:
            SubElement(case, "skipped", message=message)
    suite.set("tests", str(len(suite)))
    for attribute, element in _COUNTED.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{element}"))))
    indent(suites)
    return tostring(suites, encoding="utf-8", xml_declaration=True)


def _failures(summary: Mapping[str, Any], check: str) -> str:
    lines = []
    for failure in summary["failures"]:
        if failure["check"] == check:
            ids = [f"{what} {failure[f'{what}_id']}" for what in ("instance", "trial") if failure[f"{what}_id"]]
            lines.append(f"{', '.join(ids)}: {failure['detail']}" if ids else failure["detail"])
            lines.append(f"  {failure['command']}")
    return "\n".join(lines + [f"reproduce with: {one['command']}" for one in summary["reproductions"]])


_MAX_LISTED = 50  # failures of each check, in the summary
_Files = dict[str, Iterable[bytes]]  # by path; a large table is made a piece at a time, as it is written


class CheckedResults:
    """Stored results with their checks, which is all that a verdict takes."""

    def __init__(self, folders: Sequence[PathLike], digests: bool = False) -> None:
        self.stores = [Store.existing(folder) for folder in folders]
        audits = [store.audit() for store in self.stores]
        # Before the rows: if a run is still writing, they then hold at least what is called done.
        completions = {escape_surrogates(str(store.folder)): read_completion(store) for store in self.stores}
        self.data = data = load_data(folders, digests)
        self.reproductions = [one for audit in audits for one in audit["reproductions"]]
        self.not_checked = sorted({one for audit in audits for one in audit.get("not_checked", ())})
        self.checks = [*checks.folder_checks(audits, completions), *checks.run_checks(data)]
        self.covered = [part for one in completions.values() for part in checks.count_coverage(data.current, one.run)]
        self.gaps: list[Gap] = gaps_in(data, completions, self.covered)

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(any(len(check.failures) for check in self.checks), is_incomplete(self.gaps))


def write_report(folders: Sequence[PathLike], target: Path, figures: bool = True) -> dict[str, Any]:
    """Returns the summary. Without `figures`, only the checks and the tables that need no ranking are written."""
    state = state_of([Store.existing(folder) for folder in folders], figures)
    judged = CheckedResults(folders)
    data = judged.data.current
    failed = outcomes.failures_table(judged.data, judged.checks)
    kinds, contests, matrix = outcomes.group_failures(failed), ranking.contests(data), outcomes.result_matrix(data)
    summary = _summary(judged, kinds) | {"ranking_warnings": ranking.warnings_of(contests)}
    summary["timing_warnings"] = _timing_warnings(data)
    summary["findings"] = findings(data, summary, contests)

    items: list[Any] = [table for table in (checks.reproductions(judged.reproductions), failed) if len(table.frame)]
    items += [checks.overview(data, judged.checks), checks.coverage_table(judged.covered), evidence_table(data)]
    items += [outcomes.proofs_table(data), matrix.table()]
    items += [frontier_table(data), outcomes.timeouts_table(data), outcomes.outliers_table(data)]
    items += [
        formulas.verdicts(data),
        formulas.sizes(data),
        sizes.compact_against_paper(data),
        sizes.folded_table(data),
    ]
    files: _Files = {"junit.xml": [junit(summary)]}
    if figures:
        limits.trimmed_bytes()  # the figures' memory would otherwise come on top of what the tables have freed
        from pipeline.analysis.render.page import render_report  # with Matplotlib, which is slow to import
        from pipeline.analysis.sections import sections

        items += sections(data, contests)
        files[PAGE] = _encoded([render_report(data, summary, items, kinds, matrix)])
    for item in items:
        files |= files_of(item)
    summary |= {"files": list(files), "state": state}
    replace_files(target, files, SUMMARY)
    write_text(target / SUMMARY, json.dumps(summary, indent=1) + "\n")
    return summary


def _encoded(texts: Iterable[str]) -> Iterator[bytes]:
    return (escape_surrogates(text).encode() for text in texts)


def files_of(item: Any) -> _Files:
    if isinstance(item, Absent):
        return {}
    if isinstance(item, Table):
        forms = {"md": [item.markdown()], "csv": item.csv_pieces(), "tex": [item.latex()]}
        return {f"tables/{item.name}.{kind}": _encoded(texts) for kind, texts in forms.items()}
    return {f"figures/{item.name}.png": [item.png], f"figures/{item.name}.pdf": [item.pdf]}


def _summary(judged: CheckedResults, kinds: list[outcomes.Kind]) -> dict[str, Any]:
    data: Data = judged.data
    rows, trials = data.instances, data.current.trials
    ended = trials["termination"].value_counts()
    listed = json.loads(outcomes.of_every_kind(kinds, _MAX_LISTED).to_json(orient="records")) if kinds else []
    return {
        "verdict": judged.verdict,
        "complete": not judged.gaps,
        "gaps": [gap._asdict() for gap in judged.gaps],
        "instances": len(rows),
        "unbuilt_instances": int((rows["termination"] != Termination.FINISHED).sum()),
        "folded_instances": int(rows["folded"].notna().sum()),
        "trials": len(trials),
        "superseded": len(data.trials) - len(trials),
        "in_several_folders": int(trials["trial_id"].duplicated().sum()) if len(data.folders) > 1 else 0,
        "not_yet_known": int(data.current.is_not_yet_known.sum()),
        "verified": int(trials["verified"].sum()),
        "unverified": int((trials["verified"].isna() & ~trials["answer"].isin([Answer.UNKNOWN])).sum()),
        "proofs": outcomes.summarise_proofs(data.current),
        "terminations": {str(name): int(ended.get(name, 0)) for name in (*Termination, *ended.index)},
        "seeds": sorted({seed for run in data.runs for seed in seeds_of(run)}),
        "checks": [{"name": c.name, "checked": c.checked, "failed": len(c.failures)} for c in judged.checks],
        "not_checked": judged.not_checked,
        "failures": listed,
        "reproductions": judged.reproductions,
    }


def seeds_of(run: dict[str, Any]) -> list[int]:
    seed = run["config"]["seed"]
    return seed if isinstance(seed, list) else [seed]


def replace_files(target: Path, files: _Files, index: str) -> None:
    """Write the files, and remove those that the previous `index` lists and that would now be out of date."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        previous = set(json.loads((target / index).read_bytes())["files"]) - files.keys()
        for path in (target / PAGE, *target.glob("tables/*"), *target.glob("figures/*")):
            if path.relative_to(target).as_posix() in previous:
                path.unlink(missing_ok=True)
    for name in (index, *files):
        try:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {target}: {error.strerror}") from None
    for name, pieces in files.items():
        with atomic_write(target / name) as stream:
            stream.writelines(pieces)
