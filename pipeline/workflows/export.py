"""Exporting stored instances as a benchmark set that can be used without sweeplab.

A results folder stores recipes and not boards. So each instance is built again, and checked against its stored digest,
before its files are written. `benchmark_set.txt` describes the set, and is copied into it as its README.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from pipeline.analysis.data import DISPUTED, known_answers, load_data
from pipeline.analysis.render.tables import Table
from pipeline.core.errors import InputError, SweeplabError, Termination, VerificationError, unknown
from pipeline.core.files import write_text
from pipeline.core.progress import announce
from pipeline.core.text import escape_surrogates
from pipeline.experiment.instance import BuiltInstance, build
from pipeline.experiment.job import Labels, Limits, Recipe
from pipeline.experiment.plan import instance_name
from pipeline.experiment.replay import recipe_of
from pipeline.formats import circuit_file
from pipeline.formats.boards.exports import board_model
from pipeline.formats.boards.files import write_board
from pipeline.formats.circuits.files import write_circuit
from pipeline.formats.io import collect_notes
from pipeline.generators import GAMES
from pipeline.model.board import cells_sha256
from pipeline.model.goals import to_all_true_circuit
from pipeline.model.tiling import HyperbolicBoard
from pipeline.records.folder import Store
from pipeline.solving.meter import Meter
from pipeline.workflows.boards import presolved_model, write_model
from pipeline.workflows.circuits import write_reduction

MANIFEST = "manifest.csv"
PROBLEM_FORMATS = {"cnf": "dimacs", "opb": "opb"}  # by suffix
PARTS = ("board", "circuit", "source", "raw", "presolved")  # an instance's files, as the manifest's columns name them
COMPRESSION_RATIOS = {"gz": 4.4, "xz": 8.5, "bz2": 4.7}  # by suffix, as measured on raw constraints
_FOLDERS = dict(zip(PARTS, ("boards", "circuits", "source", "raw", "presolved"), strict=True))
_GUIDE = "README.txt"
_STORED = ("generator", "parameters", "seed", "layout", "outputs", "folded")
_COLUMNS = (
    *("instance_id", "name", "board", "expected", "evidence", "count", *PARTS[1:], "required"),
    *("parsimonious", *_STORED),
    *("rows", "cols", "mines", "board_sha256", "checked_by"),
)
_MAX_STEM = 60
# Typical sizes in bytes. In DIMACS, the adders that sum the covered cells to a mine total take far more than the clues.
_BYTES_PER_GATE, _BYTES_PER_COVERED_CELL, _BYTES_PER_ADDED_CELL = 30, 55, 390
_SHARE_LEFT_OF_GRID = 0.4  # by presolve, which leaves about as much of a circuit's board as the circuit has gates


class Contents(NamedTuple):
    """What to write for each instance. `suffix` is in `PROBLEM_FORMATS`, and `compression` in `COMPRESSION_RATIOS`."""

    suffix: str = "cnf"
    parts: Collection[str] = PARTS
    compression: str | None = None


@dataclass
class ExportResult:
    """What `export` did. `left_out` has the reason for each instance that is not in the set, by id.

    `unlisted_files` counts the files in the parts' folders that are not part of the set, as an earlier one leaves.
    """

    expected_bytes: dict[str, int]  # by part
    exported: int = 0
    unbuilt: int = 0
    disputed: int = 0
    unlisted_files: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    status: int = 0


class _CannotRebuild(Exception):
    """An instance must be left out of the set. `status` is the exit status that this calls for."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def export(
    store: Store,
    wanted: Sequence[str],
    target: Path,
    contents: Contents,
    should_write: Callable[[dict[str, int]], bool] = lambda _: True,
) -> ExportResult:
    """Write a benchmark set into `target`.

    `wanted` holds instances' names, files' paths or prefixes of ids. If it is empty, every instance is exported.
    `should_write` is first called with the expected bytes of each part.
    """
    announce("reading the results")
    stored, data = store.read("instances").to_pylist(), load_data([store.folder])
    labels = data.instances.set_index("instance_id").reindex(columns=["name", "path"]).dropna().to_dict("index")
    for row in stored:  # a file's instance is found by its stored name too
        row.update({"stored name": row["name"], "path": None} | labels.get(row["instance_id"], {}))
    rows, answers = _select_rows(stored, wanted), known_answers(data)
    boards = [row for row in rows if row["generator"] != GAMES]
    if len(boards) < len(rows) and (wanted or not boards):
        raise InputError("a batch of games is no benchmark problem; `sweeplab play --game` writes a single game")
    outcome, lines = ExportResult(_expected_bytes(boards, contents)), []
    if not should_write(outcome.expected_bytes):
        return outcome
    _prepare_folder(target)
    for row in tqdm(boards, unit="instance", disable=None, leave=False):
        if row["termination"] != Termination.FINISHED and not wanted:
            outcome.unbuilt += 1
            continue
        try:
            lines.append(_export_instance(store, row, target, contents) | answers.loc[row["instance_id"]].to_dict())
        except _CannotRebuild as cause:
            outcome.left_out[row["instance_id"]] = str(cause)
            outcome.status = min(outcome.status or cause.status, cause.status)
    # The manifest is written last, so that a set that has one is complete.
    announce("writing the manifest")
    frame = pd.DataFrame(lines, columns=_COLUMNS, dtype=object).sort_values(
        ["name", "outputs", "layout", "instance_id"]
    )
    write_text(target / MANIFEST, escape_surrogates(Table("manifest", "", "", frame).csv()))
    outcome.exported, outcome.disputed = len(lines), int(frame["evidence"].isin([DISPUTED]).sum())
    listed = {line[part] for line in lines for part in PARTS if part in line}
    present = (f"{folder}/{path.name}" for folder in _FOLDERS.values() for path in (target / folder).glob("*"))
    outcome.unlisted_files = sum(path.removesuffix(circuit_file.SUFFIX) not in listed for path in present)
    if outcome.disputed:
        outcome.status = VerificationError.exit_status
    return outcome


def _select_rows(rows: list[dict[str, Any]], wanted: Sequence[str]) -> list[dict[str, Any]]:
    chosen = {} if wanted else {row["instance_id"]: row for row in rows}
    for word in wanted:
        found = [row for row in rows if word in (row["name"], row["stored name"]) or _has_path(row, word)]
        if not found:
            found = [row for row in rows if row["instance_id"].startswith(word)]
            if len(found) > 1:
                raise InputError(f"more than one instance_id starts with {word!r}")
        if not found:
            raise unknown("instance", word, sorted({row["name"] or row["instance_id"] for row in rows}))
        chosen |= {row["instance_id"]: row for row in found}
    return list(chosen.values())


def _has_path(row: dict[str, Any], path: str) -> bool:
    """Identical files are one instance, whose `path` lists them all."""
    return row["path"] is not None and f", {path}, " in f", {row['path']}, "


def _expected_bytes(rows: list[dict[str, Any]], contents: Contents) -> dict[str, int]:
    """Estimate the size of each part from the stored rows. A large total is usually right within a factor of two."""
    totals: Counter[str] = Counter()
    for row in (row for row in rows if row["termination"] == Termination.FINISHED):
        has_adders = contents.suffix == "cnf" and row["hidden_mines"] is not None
        raw = row["num_unrevealed"] * (_BYTES_PER_COVERED_CELL + _BYTES_PER_ADDED_CELL * has_adders)
        circuit = _BYTES_PER_GATE * (row["circuit_size"] or 0)
        totals.update(board=row["rows"] * row["cols"], circuit=circuit, source=circuit, raw=raw)
        totals["presolved"] += circuit if row["layout"] else round(_SHARE_LEFT_OF_GRID * raw)
    ratio = COMPRESSION_RATIOS.get(contents.compression or "", 1)
    return {part: round(totals[part] / ratio) for part in PARTS if part in contents.parts}


def _prepare_folder(target: Path) -> None:
    """Create the folder and its README, and remove an earlier set's manifest. Refuse to overwrite anyone else's."""
    guide = resources.files(__package__).joinpath("benchmark_set.txt").read_text()
    try:
        target.mkdir(parents=True, exist_ok=True)
        is_ours = (target / _GUIDE).is_file() and (target / _GUIDE).read_bytes()[:40] == guide.encode()[:40]
        if not is_ours and (taken := [name for name in (_GUIDE, MANIFEST) if (target / name).exists()]):
            raise InputError(f"{target / taken[0]} was not written by `sweeplab export`; choose another folder")
        (target / MANIFEST).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror}") from None
    write_text(target / _GUIDE, guide)


def _export_instance(store: Store, row: dict[str, Any], target: Path, contents: Contents) -> dict[str, Any]:
    """Write an instance's files, and return its row of the manifest without the answer's columns."""
    recipe, built = _rebuild(store, row)
    checked_by, board = _check_same_board(built, row), built.board
    # A row of an old release has no name, and gets the one that a new run would give it.
    name = row["name"] or Labels(instance_name(recipe.generator, json.loads(recipe.parameters))).name_of(recipe.sample)
    words = (name, recipe.layout, recipe.outputs)
    stem = f"{_file_name(' '.join(filter(None, words)))[:_MAX_STEM]}-{_file_name(recipe.instance_id)[:_MAX_STEM]}"
    with collect_notes():  # the notes are about what a format drops, and the manifest holds all of that
        paths = _write_files(built, target, stem, contents)
    return {
        "instance_id": recipe.instance_id,
        "name": name,
        **paths,
        "required": None if built.goal is None else json.dumps({k: int(v) for k, v in built.asserted.required.items()}),
        "parsimonious": None if built.reduction is None else int(built.has_one_solution_each),
        **{column: row[column] for column in _STORED},
        "rows": board.rows,
        "cols": board.cols,
        "mines": board.mines,
        "board_sha256": cells_sha256(board),
        "checked_by": checked_by,
    }


def _rebuild(store: Store, row: dict[str, Any]) -> tuple[Recipe, BuiltInstance]:
    if row["termination"] != Termination.FINISHED:
        raise _CannotRebuild(f"it was never built: {row['error']}", InputError.exit_status)
    if row["verified"] is False:
        raise _CannotRebuild(f"it failed a check in its run: {row['error']}", VerificationError.exit_status)
    try:
        recipe = recipe_of(store, row)
        return recipe, build(recipe, Limits(max_cells=row["max_cells"]), Meter())
    except SweeplabError as error:
        raise _CannotRebuild(str(error), error.exit_status) from None
    except Exception as error:  # raised by a plugin's generator
        raise _CannotRebuild(f"building it failed with {error!r}", VerificationError.exit_status) from None


def _check_same_board(built: BuiltInstance, row: dict[str, Any]) -> str:
    """Check a rebuilt board against its row, and return what was compared. An old row has sizes but no digest."""
    board = built.board
    now = {
        "board_sha256": cells_sha256(board),
        **{name: getattr(board, name) for name in ("rows", "cols", "num_unrevealed", "num_flags")},
        "hidden_mines": None if board.mines is None else board.mines - board.num_flags,
    }
    for name, value in now.items():
        if row[name] not in (None, value):
            message = f"rebuilding it gives a different board: {name} is {value}, not {row[name]}"
            raise _CannotRebuild(message, VerificationError.exit_status)
    return "digest" if row["board_sha256"] else "sizes"


def _file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", text.replace("=", "")).strip("-.") or "instance"


def _write_files(built: BuiltInstance, target: Path, stem: str, contents: Contents) -> dict[str, str]:
    """Write an instance's files, and return the path of each within the set, by its column in the manifest."""
    board, reduction, (suffix, parts, compression), paths = built.board, built.reduction, contents, {}

    def path_for(part: str, extension: str) -> str:
        paths[part] = ".".join(filter(None, [f"{_FOLDERS[part]}/{stem}", extension, compression]))
        (target / _FOLDERS[part]).mkdir(exist_ok=True)
        return str(target / paths[part])

    if "board" in parts and reduction:
        write_reduction(reduction, path_for("board", "mine"), "mine")
    elif "board" in parts:
        write_board(board, path_for("board", "hyp" if isinstance(board, HyperbolicBoard) else "mine"))
    if "circuit" in parts and reduction:
        write_circuit(reduction.circuit, path_for("circuit", "bench"))
    if "source" in parts and reduction:
        write_circuit(to_all_true_circuit(*built.asserted), path_for("source", "cnf"))
    for part, model_of in (("raw", board_model), ("presolved", presolved_model)):
        if part in parts:
            write_model(model_of(board), path_for(part, suffix), PROBLEM_FORMATS[suffix])
    return paths
