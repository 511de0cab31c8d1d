"""Writes the report of one or more results folders: a summary, tables, figures and one page with them all."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import yaml

from pipeline.analysis import checks, formulas, layouts
from pipeline.analysis.data import Data, load_data
from pipeline.analysis.frontier import frontier
from pipeline.analysis.gaps import Gap, gaps_in
from pipeline.analysis.junit import junit
from pipeline.analysis.outcomes import evidence
from pipeline.analysis.tables import Table
from pipeline.analysis.verdict import PAGE, SUMMARY, Verdict, headline, notes, state_of
from pipeline.base.errors import InputError
from pipeline.base.files import PathLike, atomic, write_text
from pipeline.base.outcomes import Answer, Termination
from pipeline.base.text import printable
from pipeline.records.completion import completion_of
from pipeline.records.store import Store

_MAX_LISTED = 50


def write_report(folders: Sequence[PathLike], target: Path, figures: bool = True) -> dict[str, Any]:
    """Returns the summary. Without `figures`, only the checks and their tables are written."""
    stores = [Store.existing(folder) for folder in folders]
    state, audits = state_of(stores, figures), [store.audit() for store in stores]
    # Before the rows: if a run is still writing, they then hold at least what is called done.
    completions = {printable(str(store.folder)): completion_of(store) for store in stores}
    data = load_data(folders)
    saved = [one for audit in audits for one in audit["reproductions"]]
    results = [*checks.folder_checks(audits, completions.values()), *checks.run_checks(data)]
    failures = checks.failures(results)
    summary = _summary(data, results, failures, gaps_in(data, completions)) | {"reproductions": saved}
    files = {"junit.xml": junit(summary)}
    items: list[Any] = [checks.reproductions(saved), failures, checks.overview(results), evidence(data.current)]
    items += [formulas.verdicts(data), formulas.sizes(data), layouts.side_by_side(data), layouts.folded(data)]
    items.append(frontier(data.current))
    if figures:
        from pipeline.analysis.sections import sections

        items += sections(data.current)
    items = [item for item in items if not isinstance(item, Table) or len(item.frame)]
    for item in items:
        if isinstance(item, Table):
            forms = {"md": item.markdown(), "csv": item.csv(), "tex": item.latex()}
            files |= {f"tables/{item.name}.{kind}": printable(text).encode() for kind, text in forms.items()}
        else:
            files |= {f"figures/{item.name}.{kind}": item.rendered(kind) for kind in ("png", "pdf")}
    if figures:
        files[PAGE] = printable(_page(data, summary, items, files)).encode()
    summary |= {"files": list(files), "state": state}
    _replace(target, files)
    write_text(target / SUMMARY, json.dumps(summary, indent=1) + "\n")
    return summary


def _summary(data: Data, results: list[checks.Check], failures: Table, gaps: list[Gap]) -> dict[str, Any]:
    instances, trials = data.instances, data.current.trials
    ended = trials["termination"].value_counts()
    listed = failures.frame.groupby("check", sort=False).head(_MAX_LISTED)
    return {
        "verdict": Verdict.FAIL if len(failures.frame) else Verdict.PASS,
        "complete": not gaps,
        "gaps": [gap._asdict() for gap in gaps],
        "instances": len(instances),
        "unbuilt_instances": int((instances["termination"] != Termination.FINISHED).sum()),
        "folded_instances": int(instances["folded"].notna().sum()),
        "trials": len(trials),
        "superseded": len(data.trials) - len(trials),
        "not_yet_known": int(data.current.is_not_yet_known.sum()),
        "verified": int(trials["verified"].sum()),
        "unverified": int((trials["verified"].isna() & ~trials["answer"].isin([Answer.UNKNOWN])).sum()),
        "terminations": {str(name): int(ended.get(name, 0)) for name in (*Termination, *ended.index)},
        "seeds": sorted({seed for run in data.runs for seed in _seeds(run["config"]["seed"])}),
        "checks": [{"name": c.name, "checked": c.checked, "failed": len(c.failures)} for c in results],
        "failures": json.loads(listed.to_json(orient="records")),
    }


def _seeds(seed: int | list[int]) -> list[int]:
    return seed if isinstance(seed, list) else [seed]


def _page(data: Data, summary: dict[str, Any], items: list[Any], files: dict[str, bytes]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return environment.get_template(PAGE).render(
        name=", ".join(dict.fromkeys(str(run["config"]["name"]) for run in data.runs)),
        summary=summary,
        headline=headline(summary),
        notes=notes(summary),
        items=items,
        images={name: base64.b64encode(image).decode() for name, image in files.items() if name.endswith(".png")},
        runs=[run | {"config": yaml.safe_dump(run["config"], sort_keys=False)} for run in data.runs],
        max_rows=_MAX_LISTED,
    )


def _replace(target: Path, files: dict[str, bytes]) -> None:
    """Write the files, and remove those of the previous report that would now be out of date."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        previous = set(json.loads((target / SUMMARY).read_bytes())["files"]) - files.keys()
        for path in (target / PAGE, *target.glob("tables/*"), *target.glob("figures/*")):
            if path.relative_to(target).as_posix() in previous:
                path.unlink(missing_ok=True)
    for name in (SUMMARY, *files):
        try:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to {target}: {error.strerror}") from None
    for name, content in files.items():
        with atomic(target / name) as stream:
            stream.write(content)
