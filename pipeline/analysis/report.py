"""Writes the report of one or more results folders: a summary, tables, figures and one page with them all."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.analysis import (
    checks,
    coverage,
    failures,
    formulas,
    instances,
    layouts,
    notable,
    proofs,
    ranking,
    timings,
)
from pipeline.analysis.data import Data, load_data
from pipeline.analysis.findings import findings
from pipeline.analysis.frontier import frontier
from pipeline.analysis.gaps import Gap, gaps_in, is_incomplete
from pipeline.analysis.junit import junit
from pipeline.analysis.outcomes import evidence
from pipeline.analysis.tables import Absent, Table
from pipeline.analysis.verdict import PAGE, SUMMARY, Verdict, state_of
from pipeline.core.errors import InputError
from pipeline.core.files import PathLike, atomic, write_text
from pipeline.core.outcomes import Answer, Termination
from pipeline.core.text import printable
from pipeline.process import limits
from pipeline.records.completion import completion_of
from pipeline.records.store import Store

_MAX_LISTED = 50  # failures of each check, in the summary
_Files = dict[str, Iterable[bytes]]  # by path; a large table is made a piece at a time, as it is written


class Judged:
    """Stored results with their checks, which is all that a verdict takes."""

    def __init__(self, folders: Sequence[PathLike], digests: bool = False) -> None:
        self.stores = [Store.existing(folder) for folder in folders]
        audits = [store.audit() for store in self.stores]
        # Before the rows: if a run is still writing, they then hold at least what is called done.
        completions = {printable(str(store.folder)): completion_of(store) for store in self.stores}
        self.data = data = load_data(folders, digests)
        self.reproductions = [one for audit in audits for one in audit["reproductions"]]
        self.not_checked = sorted({one for audit in audits for one in audit.get("not_checked", ())})
        self.checks = [*checks.folder_checks(audits, completions), *checks.run_checks(data)]
        self.covered = [part for one in completions.values() for part in coverage.covered(data.current, one.run)]
        self.gaps: list[Gap] = gaps_in(data, completions, self.covered)

    @property
    def verdict(self) -> Verdict:
        return Verdict.of(any(len(check.failures) for check in self.checks), is_incomplete(self.gaps))


def write_report(folders: Sequence[PathLike], target: Path, figures: bool = True) -> dict[str, Any]:
    """Returns the summary. Without `figures`, only the checks and the tables that need no ranking are written."""
    state = state_of([Store.existing(folder) for folder in folders], figures)
    judged = Judged(folders)
    data = judged.data.current
    failed = failures.table(judged.data, judged.checks)
    kinds, contests, matrix = failures.kinds(failed), ranking.contests(data), instances.matrix(data)
    summary = _summary(judged, kinds) | {"ranking_warnings": ranking.warnings_of(contests)}
    summary["timing_warnings"] = timings.warnings_of(data)
    summary["findings"] = findings(data, summary, contests)

    items: list[Any] = [table for table in (checks.reproductions(judged.reproductions), failed) if len(table.frame)]
    items += [checks.overview(data, judged.checks), coverage.table(judged.covered), evidence(data)]
    items += [proofs.table(data), matrix.table()]
    items += [frontier(data), notable.timeouts(data), notable.outliers(data)]
    items += [formulas.verdicts(data), formulas.sizes(data), layouts.compact_against_paper(data), layouts.folded(data)]
    files: _Files = {"junit.xml": [junit(summary)]}
    if figures:
        limits.trimmed_bytes()  # the figures' memory would otherwise come on top of what the tables have freed
        from pipeline.analysis.page import page  # with Matplotlib, which is slow to import
        from pipeline.analysis.sections import sections

        items += sections(data, contests)
        files[PAGE] = _encoded([page(data, summary, items, kinds, matrix)])
    for item in items:
        files |= files_of(item)
    summary |= {"files": list(files), "state": state}
    replace_files(target, files, SUMMARY)
    write_text(target / SUMMARY, json.dumps(summary, indent=1) + "\n")
    return summary


def _encoded(texts: Iterable[str]) -> Iterator[bytes]:
    return (printable(text).encode() for text in texts)


def files_of(item: Any) -> _Files:
    if isinstance(item, Absent):
        return {}
    if isinstance(item, Table):
        forms = {"md": [item.markdown()], "csv": item.csv_pieces(), "tex": [item.latex()]}
        return {f"tables/{item.name}.{kind}": _encoded(texts) for kind, texts in forms.items()}
    return {f"figures/{item.name}.png": [item.png], f"figures/{item.name}.pdf": [item.pdf]}


def _summary(judged: Judged, kinds: list[failures.Kind]) -> dict[str, Any]:
    data: Data = judged.data
    rows, trials = data.instances, data.current.trials
    ended = trials["termination"].value_counts()
    listed = json.loads(failures.of_every_kind(kinds, _MAX_LISTED).to_json(orient="records")) if kinds else []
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
        "proofs": proofs.summary(data.current),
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
        with atomic(target / name) as stream:
            stream.writelines(pieces)
