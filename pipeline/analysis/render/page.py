"""Renders the HTML pages of a report and of a trend, from the templates in this folder.

A page is one file that needs no network. However large the run, it shows a bounded number of rows, and says which file
has the rest.
"""

import base64
import hashlib
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

from pipeline.analysis.data import Data
from pipeline.analysis.findings import Finding
from pipeline.analysis.measures import SEARCH_TIME, WALL_TIME
from pipeline.analysis.render.glossary import definitions
from pipeline.analysis.render.tables import Table, format_value
from pipeline.analysis.sections import Placed, ReportContent, Section, Topic
from pipeline.analysis.sections.instances import UNSOLVED, ResultMatrix, short_results
from pipeline.analysis.sections.outcomes import FailureGroup, replay_options
from pipeline.analysis.verdict import PAGE, Findings, cautions, counting_notes
from pipeline.core.errors import Termination
from pipeline.records.rows import parse_options

_MAX_ROWS = 200  # of any table except that of the instances
_MAX_FAILURE_GROUPS, _MAX_FAILURES_PER_GROUP = 40, 10
_MAX_RUNS = 10
_MAX_RESULT_COLUMNS, _MAX_LINKED_TRIALS = 100, 15_000
_MAX_TEXT_LENGTH = 600
_LONG_WORD = 24  # a cell with a word of more characters than this may be broken anywhere


class Shown(NamedTuple):
    """A section on a page, with the definitions that go below it."""

    section: Section
    terms: dict[str, str]


class _Chapter(NamedTuple):
    """One topic of the report. `unshown` has the sections that are only in files."""

    topic: Topic
    findings: list[str]
    shown: list[Shown]
    unshown: list[Section]


class _SubjectRow(NamedTuple):
    """A row of the table of instances. `marks` names the other tables that mention it, for the page's filter."""

    subject: int
    marks: str
    description: list[str]
    results: list[tuple[str, str] | None]  # each setup's answer and seconds


def render_template(name: str, /, **values: Any) -> str:
    import jinja2  # a run without figures needs no page, and should not pay for this import

    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {"base64": _base64, "shorten": _shorten, "format_value": format_value}
    templates.tests["long"] = lambda text: any(len(word) > _LONG_WORD for word in text.split())
    script, style = (resources.files(__package__).joinpath(file).read_text() for file in ("page.js", "page.css"))
    script_hash = _base64(hashlib.sha256(script.encode()).digest())  # the page allows no other script to run
    templates.globals |= {"script": script, "script_hash": script_hash, "style": style, "max_rows": _MAX_ROWS}
    return templates.get_template(name).render(**values)


def with_definitions(
    sections: Iterable[Section], texts: Sequence[str] = (), names: Collection[str] = (), known: Collection[str] = ()
) -> list[Shown]:
    """Define each term that is not `known` below the first section that uses it. `texts` stand before the sections."""
    shown, defined = [], set(known)
    for section in sections:
        used = definitions([*texts, *_texts_of(section)], names)
        shown.append(Shown(section, {term: meaning for term, meaning in used.items() if term not in defined}))
        defined.update(used)
    return shown


def _texts_of(section: Section) -> list[str]:
    if not isinstance(section, Table):
        return [section.title, section.caption, *section.labels]
    columns, groups, _ = section.view(_MAX_ROWS)
    cells = {cell for column in columns if not column.is_numeric for cell in column.cells}
    return [section.title, section.caption, *(column.heading for column in columns), *groups, *cells]


def render_report(
    content: ReportContent, summary: Mapping[str, Any], findings: list[Finding], sections: list[Placed]
) -> str:
    data, matrix, opening = content.data, content.matrix, Findings.of(summary)
    columns = data.instances["generator"], data.instances["layout"], data.trials["solver"]
    names = {name for column in columns for name in column.dropna().unique()}
    lead = [one.section for one in sections if one.section.name == findings[0].section]
    terms = definitions([opening.scope, opening.main, *(text for one in lead for text in _texts_of(one))], names)
    shown_groups = _limit_failure_groups(content.failure_groups)
    linked = [one for _, one, _ in sections if isinstance(one, Table) and one.subjects is not None]
    description = matrix.subjects[[name for name in matrix.subjects if not name.endswith("instance_id")]]
    listed = ResultMatrix(description, matrix.columns[:_MAX_RESULT_COLUMNS])
    subjects = _listed_subjects(data, shown_groups, linked)
    return render_template(
        PAGE,
        name=", ".join(dict.fromkeys(str(run["config"]["name"]) for run in data.runs)),
        headline=summary["verdict"].upper(),
        opening=opening,
        lead=lead,
        opening_terms=terms,
        cautions=cautions(summary),
        notes=counting_notes(summary),
        chapters=list(_chapters(findings, sections, names, terms)),
        failure_groups=shown_groups,
        group_sizes={(group.check, group.message): len(group.rows) for group in content.failure_groups},
        header=[*description.columns, *(column.label for column in listed.columns)],
        numeric=[*map(pd.api.types.is_numeric_dtype, description.dtypes), *[True] * len(listed.columns)],
        subject_rows=_subject_rows(listed, subjects, linked),
        trials=_trial_details(data, listed, subjects),
        unsolved=UNSOLVED,
        columns_left_out=len(matrix.columns) - len(listed.columns),
        listed=set(subjects.tolist()),
        folders=data.folders,
        solvers=set(data.trials["backend"].unique()),
        reproduce_commands=[shlex.join(["sweeplab", "reproduce", one, "-o", f"{one}-again"]) for one in data.folders],
        runs=[run | {"config": yaml.safe_dump(run["config"], sort_keys=False)} for run in data.runs[-_MAX_RUNS:]],
        earlier_runs=len(data.runs[:-_MAX_RUNS]),
    )


def _chapters(
    findings: list[Finding], sections: list[Placed], names: Collection[str], known: Collection[str]
) -> Iterator[_Chapter]:
    """Group the sections by topic, without the one in the opening. The topic of the main finding comes first.

    If a topic shows nothing, its files are listed under the last topic, which always has the table of instances.
    """
    main, *others = findings
    sections = [one for one in sections if one.section.name != main.section]
    topics = [topic for topic in Topic if any(one.topic == topic and one.is_shown for one in sections)]
    for topic in sorted(topics, key=lambda one: one != main.topic):
        own = [one for one in sections if (one.topic if one.topic in topics else Topic.TRIALS) == topic]
        texts = [one.text for one in others if one.topic == topic]
        shown = with_definitions((one.section for one in own if one.is_shown), texts, names, known)
        yield _Chapter(topic, texts, shown, [one.section for one in own if not one.is_shown])


def _limit_failure_groups(groups: list[FailureGroup]) -> list[FailureGroup]:
    """Keep the first few failures of the largest groups of every check."""
    by_check: dict[str, list[FailureGroup]] = {}
    for group in groups:
        by_check.setdefault(group.check, []).append(group._replace(rows=group.rows.head(_MAX_FAILURES_PER_GROUP)))
    share = max(1, _MAX_FAILURE_GROUPS // max(1, len(by_check)))
    return [group for own_groups in by_check.values() for group in own_groups[:share]]


def _listed_subjects(data: Data, groups: list[FailureGroup], tables: Iterable[Table]) -> np.typing.NDArray[np.int_]:
    """Return the sampled subjects, and as many as fit of those that the failures and then the other tables mention."""
    mentions = [*(group.rows["subject"] for group in groups), *(table.subjects.head(_MAX_ROWS) for table in tables)]
    mentioned = list(dict.fromkeys(int(subject) for part in mentions for subject in part.dropna()))
    sampled = data.instances.loc[data.instances["is_listed"], "subject"]
    room = _MAX_LINKED_TRIALS * data.instances["subject"].nunique() // max(1, len(data.trials))
    return np.union1d(sampled, np.array(mentioned[:room], int))


def _subject_rows(matrix: ResultMatrix, subjects: np.typing.NDArray[np.int_], tables: list[Table]) -> list[_SubjectRow]:
    mentions = {table.name: np.isin(subjects, table.subjects.dropna().to_numpy(int)) for table in tables}
    columns = [list(map(_result_cell, one.answers[subjects], one.seconds[subjects])) for one in matrix.columns]
    descriptions = matrix.subjects.iloc[subjects].itertuples(index=False)
    return [
        _SubjectRow(
            subject=int(subject),
            marks=" ".join(name for name, is_mentioned in mentions.items() if is_mentioned[index]),
            description=list(map(format_value, description)),
            results=[column[index] for column in columns],
        )
        for index, (subject, description) in enumerate(zip(subjects, descriptions, strict=True))
    ]


def _result_cell(answer: Any, seconds: float) -> tuple[str, str] | None:
    return None if pd.isna(answer) else (answer, "" if answer == Termination.SKIPPED else format_value(seconds))


def _trial_details(data: Data, matrix: ResultMatrix, subjects: np.typing.NDArray[np.int_]) -> dict[str, Any]:
    """Describe the trials behind the table's cells, for the page's script. A text that repeats is stored once.

    Each of `rows` has a trial's position, subject, column, id, wall time and `measure`, and the numbers of five
    `texts`.
    """
    cells = pd.Series(np.nan, data.trials.index)
    for number, column in enumerate(matrix.columns, len(matrix.subjects.columns)):
        cells[column.trials] = number
    chosen = cells.notna() & data.is_listed & data.of_instance("subject").isin(subjects)
    trials, measure = data.trials[chosen], data.measure
    seeds = trials["options"].map({text: parse_options(text).get("seed") for text in trials["options"].unique()})
    is_repeated = trials["repetition"].max() > 0 if len(trials) else False
    variants = [
        ", ".join([*[f"solver seed {seed:.0f}"] * pd.notna(seed), *[f"repetition {repetition}"] * bool(is_repeated)])
        for seed, repetition in zip(
            pd.to_numeric(seeds, errors="coerce").astype(float), trials["repetition"], strict=True
        )
    ]
    seconds = map(format_value, trials["wall_s"])
    other = SEARCH_TIME if measure == WALL_TIME else measure
    values = [format_value(value) for value in trials[other.column]]
    texts = {
        "variant": variants,
        "result": short_results(trials),
        "reason": trials["error"].str.split("\n").str[0].str.slice(0, _MAX_TEXT_LENGTH),
        "command": np.array(data.replay_commands, object)[trials["folder"].to_numpy(int)],
        "needs": replay_options(trials),
    }
    codes, distinct = pd.factorize(pd.DataFrame(texts, trials.index).astype(object).fillna("").to_numpy().ravel())
    ids = map(shlex.quote, trials["trial_id"])  # a tampered id could hold anything
    own = trials.index, data.of_instance("subject")[chosen], cells[chosen].astype(int), ids, seconds, values
    rows = [[*row, *numbers] for *row, numbers in zip(*own, codes.reshape(-1, len(texts)).tolist(), strict=True)]
    rows = [[*map(int, row[:3]), *row[3:]] for row in rows]
    return {"measure": other.noun, "unit": other.unit, "texts": distinct.tolist(), "rows": rows}


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "..."


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
