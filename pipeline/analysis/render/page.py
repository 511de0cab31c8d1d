"""Renders the HTML pages of a report and of a trend, from the templates in this folder.

A page is one file that needs no network. However large the run, it shows a bounded number of rows, and says which file
has the rest.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import yaml

from pipeline.analysis.data import Data
from pipeline.analysis.render.glossary import TERMS
from pipeline.analysis.render.tables import Absent, Table, format_value
from pipeline.analysis.sections import Section
from pipeline.analysis.sections.instances import ResultMatrix
from pipeline.analysis.sections.outcomes import FailureGroup
from pipeline.analysis.verdict import PAGE, cautions, counting_notes
from pipeline.core.errors import Termination

_MAX_ROWS = 200  # of any table except that of the instances
_MAX_FAILURE_GROUPS, _MAX_FAILURES_PER_GROUP = 40, 10
_MAX_RUNS = 10
_MAX_RESULT_COLUMNS, _MAX_LINKED_RESULTS = 100, 15_000
_MAX_TEXT_LENGTH = 600
# Widths in characters. A cell longer than `_LONG_TEXT` may be broken anywhere, and then needs `_LONG_TEXT_WIDTH`.
_LONG_TEXT, _LONG_TEXT_WIDTH, _A4_WIDTH, _COLUMN_GAP = 40, 14, 112, 1.5


class _ResultCell(NamedTuple):
    """One setup's result. `trial` is the trial's id, and `folder` is the index of the folder that holds it."""

    answer: str
    seconds: str
    trial: str
    folder: int


class _SubjectRow(NamedTuple):
    """A row of the table of instances. `marks` names the other tables that mention it, for the page's filter."""

    subject: int
    marks: str
    description: list[str]
    results: list[_ResultCell | None]


def render_template(name: str, /, **values: Any) -> str:
    import jinja2  # a run without figures needs no page, and should not pay for this import

    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {"base64": _base64, "shorten": _shorten, "format_value": format_value}
    script, style = (resources.files(__package__).joinpath(file).read_text() for file in ("page.js", "page.css"))
    script_hash = _base64(hashlib.sha256(script.encode()).digest())  # the page allows no other script to run
    templates.globals |= {"script": script, "script_hash": script_hash, "style": style, "terms": TERMS}
    templates.globals |= {"max_rows": _MAX_ROWS, "long_text": _LONG_TEXT, "is_too_wide_for_a4": _is_too_wide_for_a4}
    return templates.get_template(name).render(**values)


def render_report(
    data: Data,
    summary: Mapping[str, Any],
    sections: Sequence[Section],
    failure_groups: list[FailureGroup],
    matrix: ResultMatrix,
) -> str:
    shown_groups = _limit_failure_groups(failure_groups)
    linked_tables = [one for one in sections if isinstance(one, Table) and one.subjects is not None]
    description = matrix.subjects[[name for name in matrix.subjects if not name.endswith("instance_id")]]
    columns = matrix.columns[:_MAX_RESULT_COLUMNS]
    subjects = _listed_subjects(data, shown_groups, linked_tables, len(columns))
    rows = _subject_rows(data, ResultMatrix(description, columns), subjects, linked_tables)
    header = [*description.columns, *(column.label for column in columns)]
    texts = [[*row.description, *(cell.answer if cell else "" for cell in row.results)] for row in rows]
    return render_template(
        PAGE,
        name=", ".join(dict.fromkeys(str(run["config"]["name"]) for run in data.runs)),
        summary=summary,
        headline=summary["verdict"].upper(),
        has_only_games=data.has_only_games,
        notes=[*cautions(summary), *counting_notes(summary)],
        sections=[section for section in sections if not isinstance(section, Absent)],
        absent=[section for section in sections if isinstance(section, Absent)],
        failure_groups=shown_groups,
        group_sizes={(group.check, group.message): len(group.rows) for group in failure_groups},
        header=header,
        numeric=[*map(pd.api.types.is_numeric_dtype, description.dtypes), *[True] * len(columns)],
        subject_rows=rows,
        are_rows_too_wide=_is_too_wide_for_a4([header, *texts]),
        columns_left_out=len(matrix.columns) - len(columns),
        listed=set(subjects.tolist()),
        folders=data.replay_commands,
        runs=[run | {"config": yaml.safe_dump(run["config"], sort_keys=False)} for run in data.runs[-_MAX_RUNS:]],
        earlier_runs=len(data.runs[:-_MAX_RUNS]),
    )


def _limit_failure_groups(groups: list[FailureGroup]) -> list[FailureGroup]:
    """Keep the first few failures of the largest groups of every check."""
    by_check: dict[str, list[FailureGroup]] = {}
    for group in groups:
        by_check.setdefault(group.check, []).append(group._replace(rows=group.rows.head(_MAX_FAILURES_PER_GROUP)))
    share = max(1, _MAX_FAILURE_GROUPS // max(1, len(by_check)))
    return [group for own_groups in by_check.values() for group in own_groups[:share]]


def _listed_subjects(
    data: Data, groups: list[FailureGroup], tables: Iterable[Table], num_columns: int
) -> np.typing.NDArray[np.int_]:
    """Return the sampled subjects, and as many as fit of those that the failures and then the other tables mention."""
    mentions = [*(group.rows["subject"] for group in groups), *(table.subjects.head(_MAX_ROWS) for table in tables)]
    mentioned = list(dict.fromkeys(int(subject) for part in mentions for subject in part.dropna()))
    sampled = data.instances.loc[data.instances["is_listed"], "subject"]
    return np.union1d(sampled, np.array(mentioned[: _MAX_LINKED_RESULTS // max(1, num_columns)], int))


def _subject_rows(
    data: Data, matrix: ResultMatrix, subjects: np.typing.NDArray[np.int_], tables: Iterable[Table]
) -> list[_SubjectRow]:
    mentions = {table.name: np.isin(subjects, table.subjects.dropna().to_numpy(int)) for table in tables}
    columns = []
    for column in matrix.columns:
        trials = data.trials[["trial_id", "folder"]].reindex(column.trials[subjects])
        values = column.answers[subjects], column.seconds[subjects], trials["trial_id"], trials["folder"]
        columns.append(list(map(_result_cell, *values)))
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


def _result_cell(answer: Any, seconds: float, trial_id: str, folder: float) -> _ResultCell | None:
    if pd.isna(answer):
        return None
    return _ResultCell(answer, "" if answer == Termination.SKIPPED else format_value(seconds), trial_id, int(folder))


def _is_too_wide_for_a4(rows: list[list[str]]) -> bool:
    """Return whether a table overflows the paper even when each column is as narrow as its longest word."""

    def min_width(text: str) -> int:
        return _LONG_TEXT_WIDTH if len(text) > _LONG_TEXT else max(map(len, text.split()), default=0)

    return sum(max(map(min_width, column)) + _COLUMN_GAP for column in zip(*rows, strict=True)) > _A4_WIDTH


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "..."


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
