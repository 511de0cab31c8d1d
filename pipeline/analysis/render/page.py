"""The report as one page. However many rows there are, it holds a bounded number, and says where the rest are."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
import yaml

from pipeline.analysis.data import Data
from pipeline.analysis.render.tables import Absent, Table, shown
from pipeline.analysis.sections.outcomes import Kind, Matrix
from pipeline.analysis.verdict import PAGE, notes
from pipeline.core.outcomes import Termination

# The symbols and terms of the report. Each section names those that it uses, and the page defines them there.


SOURCE_TEXT = (
    'The "CircuitSAT to Minesweeper" rule of the problem-reductions project'
    ' (github.com/CodingThrust/problem-reductions), which follows A. Thieme and T. Basten, "Minesweeper is Difficult'
    ' Indeed!" (LNCS 13560, 2022). We have seen the rule, and not the paper.'
)

TERMS = {
    "published": f"Stated in our source. {SOURCE_TEXT}",
    "instance": "One circuit in one layout, or one grid.",
    "trial": "One task on one instance, with one setup.",
    "setup": "A backend with the options that tell it apart, or a task that picks its own methods. Raw: no presolve.",
    "task": "What is asked: solve (is there a placement?), count, infer (which cells are certain?) or probabilities.",
    "presolve": "Our simplification of a board's constraints, before any backend sees them.",
    "layout": (
        "How a circuit becomes a board: paper is the published floor plan, compact and routed are ours, and kaye has"
        " Kaye's gadgets on a floor plan of ours. A grid has none."
    ),
    "outputs": "What is required of a circuit: all true (asserted), nothing (free), or a random input's (planted).",
    "family": "The instances of one generator that differ only in size and seed. The user's own files are one family.",
    "consistent": "Some placement of mines fits the board. For a circuit's board: some input gives the outputs.",
    "verified": "Confirmed by evidence that shares no encoder and no solver library with the trial.",
    "proof": (
        "A DRAT refutation of the board's plain clauses, accepted by a checker that others wrote. It covers presolve"
        " and the search. An instance has one, for all of its trials."
    ),
    "lemmas": "The clauses that a proof adds.",
    "wrong": "The answer failed a check, or differs from the source circuit's, the generator's or a verified one.",
    "refused": "The work would have passed a limit on its size, so it was not tried.",
    "skipped": "Never run, because its setup had given up at a smaller size (stop_after).",
    "source circuit": "The circuit itself, solved by CaDiCaL with no board: the baseline.",
    "circuit size": "Its number of two-input gates, plus one.",
    "folded": "Folding constants and repeats settled the circuit, or left under half its gates (mostly).",
    "kept_share": "The share of the circuit's gates that are on the board.",
    "n, l, h": "The variables, literal occurrences and gate layers of the formula that the paper layout lays out.",
    "rows, cols, area": "The board's height, width and number of cells.",
    "num_unrevealed": "Its covered cells, flags aside.",
    "hidden_mines": "The mines under those.",
    "E": (
        "2l + 3 g_or + 2 g_wire + 2 w_norm + 2 w_inv + 3c + s_covered, the published expression for num_unrevealed. It"
        " counts OR gates (g_or), wire gates (g_wire), wires (w_norm), inverters (w_inv), crossings (c) and the mines"
        " of splits (s_covered)."
    ),
    "displacement_mines": "The mines in the pieces that shift a wire to another row, which are our reconstruction.",
    "[n = num_inputs]": "1 if no shared gate became a variable beside the circuit's inputs, and otherwise 0.",
    "bands, tracks": "The compact layout's rows and columns of tiles.",
    "steps, live": "Its ORs, and the most signals that are needed at one time.",
    "residual": "Measured minus predicted.",
    "PAR-2": "The mean time, with each instance that was not solved counted as twice the time limit.",
    "virtual best": "The quickest setup on each instance.",
    "95% low, 95% high": "An interval for PAR-2, by bootstrap over the instances.",
    "presolve alone": "Presolve settled the board, so no backend was called.",
    "stages": (
        "extract (board to constraints), presolve, encode (for the solver), load (into it), solve (its search), expand"
        " (back to cells) and verify (the placement checker)."
    ),
    "b": "The exponent in time = a size^b, with its 95% interval.",
    "r": "The rate in time = a exp(r size), with its 95% interval.",
    "AIC gap": "How much better one model fits, by Akaike's criterion. Under 4 decides nothing.",
    "width": "The size of the largest bag in the tree decomposition, less one.",
}


MAX_ROWS = 200  # of any table but that of the instances
_MAX_KINDS, _MAX_OF_A_KIND = 40, 10
_MAX_RUNS = 10
_MAX_RESULT_COLUMNS, _MAX_NAMED_RESULTS = 100, 15_000
_MAX_TEXT_LENGTH = 600
# In characters: a cell that may break anywhere, the least that it then takes, and a printed line less its gaps.
_LONG_TEXT, _LEAST_OF_LONG, _PRINTED_LINE, _GAP = 40, 14, 112, 1.5


class _ResultCell(NamedTuple):
    """One setup's result. `trial` is its id, and `folder` the number of the folder that holds it."""

    answer: str
    seconds: str
    trial: str
    folder: int


class _SubjectLine(NamedTuple):
    """`marks` are the filters that it passes."""

    subject: int
    marks: str
    heads: list[str]
    cells: list[_ResultCell | None]


def environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.filters["clipped"] = lambda text: (
        text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "..."
    )
    templates.filters["shown"] = shown
    script, style = (resources.files(__package__).joinpath(name).read_text() for name in ("page.js", "page.css"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {"script": script, "script_hash": script_hash, "style": style}
    templates.globals |= {"terms": TERMS, "max_rows": MAX_ROWS, "long_text": _LONG_TEXT, "is_crowded": _is_crowded}
    return templates


def _is_crowded(rows: list[list[str]]) -> bool:
    """Whether a table's columns, each as narrow as its words allow, are too wide for A4."""

    def least(text: str) -> int:
        return _LEAST_OF_LONG if len(text) > _LONG_TEXT else max(map(len, text.split()), default=0)

    return sum(max(map(least, column)) + _GAP for column in zip(*rows, strict=True)) > _PRINTED_LINE


def render_report(
    data: Data, summary: Mapping[str, Any], items: Sequence[Any], kinds: list[Kind], matrix: Matrix
) -> str:
    kinds_shown = _some_of_each_check(kinds)
    marked = {item.name: item for item in items if isinstance(item, Table) and item.subjects is not None}
    subjects = _listed(data, kinds_shown, marked.values(), len(matrix.columns[:_MAX_RESULT_COLUMNS]))
    heads = [name for name in matrix.heads if not name.endswith("instance_id")]
    columns = matrix.columns[:_MAX_RESULT_COLUMNS]
    header = heads + [column.label for column in columns]
    lines = _lines(data, Matrix(matrix.heads[heads], columns), subjects, marked)
    texts = [[*line.heads, *(cell.answer if cell else "" for cell in line.cells)] for line in lines]
    return (
        environment()
        .get_template(PAGE)
        .render(
            name=", ".join(dict.fromkeys(str(run["config"]["name"]) for run in data.runs)),
            summary=summary,
            headline=summary["verdict"].upper(),
            notes=notes(summary),
            items=[item for item in items if not isinstance(item, Absent)],
            absent=[item for item in items if isinstance(item, Absent)],
            kinds=kinds_shown,
            kind_sizes={(kind.check, kind.message): len(kind.rows) for kind in kinds},
            header=header,
            are_lines_crowded=_is_crowded([header, *texts]),
            numeric=[pd.api.types.is_numeric_dtype(matrix.heads[name]) for name in heads] + [True] * len(columns),
            columns_left_out=len(matrix.columns) - len(columns),
            lines=lines,
            listed=set(subjects.tolist()),
            folders=data.replay_commands,
            runs=[run | {"config": yaml.safe_dump(run["config"], sort_keys=False)} for run in data.runs[-_MAX_RUNS:]],
            earlier_runs=len(data.runs[:-_MAX_RUNS]),
        )
    )


def _listed(data: Data, kinds: list[Kind], tables: Iterable[Table], results: int) -> np.typing.NDArray[np.int_]:
    """The sample, and as many as there is room for of the subjects that failures and then other tables name."""
    named = [*(kind.rows["subject"] for kind in kinds), *(table.subjects.head(MAX_ROWS) for table in tables)]
    in_order = dict.fromkeys(int(subject) for part in named for subject in part.dropna())
    sampled = data.instances.loc[data.instances["is_listed"], "subject"]
    return np.union1d(sampled, np.array(list(in_order)[: _MAX_NAMED_RESULTS // max(1, results)], int))


def _some_of_each_check(kinds: list[Kind]) -> list[Kind]:
    """The first few failures of the commonest kinds of every check."""
    share = max(1, _MAX_KINDS // max(1, len({kind.check for kind in kinds})))
    chosen: dict[str, list[Kind]] = {}
    for kind in kinds:
        chosen.setdefault(kind.check, []).append(kind._replace(rows=kind.rows.head(_MAX_OF_A_KIND)))
    return [kind for of_check in chosen.values() for kind in of_check[:share]]


def _lines(
    data: Data, matrix: Matrix, subjects: np.typing.NDArray[np.int_], marked: Mapping[str, Table]
) -> list[_SubjectLine]:
    marks = {name: np.isin(subjects, table.subjects.dropna().to_numpy(int)) for name, table in marked.items()}
    cells = []
    for column in matrix.columns:
        trials = data.trials[["trial_id", "folder"]].reindex(column.trials[subjects])
        results = zip(
            column.answers[subjects], column.seconds[subjects], trials["trial_id"], trials["folder"], strict=True
        )
        cells.append(
            [None if pd.isna(a) else _ResultCell(a, _seconds(a, s), trial, int(n)) for a, s, trial, n in results]
        )
    heads = matrix.heads.iloc[subjects].itertuples(index=False)
    return [
        _SubjectLine(
            subject=int(subject),
            marks=" ".join(name for name, is_marked in marks.items() if is_marked[place]),
            heads=list(map(shown, head)),
            cells=[column[place] for column in cells],
        )
        for place, (subject, head) in enumerate(zip(subjects, heads, strict=True))
    ]


def _seconds(answer: str, seconds: float) -> str:
    return "" if answer == Termination.SKIPPED else shown(seconds)
