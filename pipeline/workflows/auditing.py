"""What `audit=true` checks after the trials: the tiles, an export, and the public functions on the exported boards.

A trial calls the code just below `solve`, `count` and `infer`, and never writes or reads a board file. So a few of the
run's instances are exported, and each is then read and answered as a user's program would.
"""

import csv
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.core.errors import InputError, LimitError, SweeplabError, VerificationError
from pipeline.core.outcomes import EXPLAINED, Answer
from pipeline.core.plugins import has_ganak
from pipeline.core.workspace import temporary_folder
from pipeline.experiment.config.settings import Settings
from pipeline.formats.boards.files import read_board
from pipeline.formats.circuits.files import read_circuit
from pipeline.model.board import Board
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.records.folder import Store
from pipeline.records.reader import load_results
from pipeline.solving.count import Route, count
from pipeline.solving.infer import infer
from pipeline.solving.solve import solve
from pipeline.verification.exports import MAX_LISTED, check_line
from pipeline.verification.methods import Goal
from pipeline.verification.placements import verify
from pipeline.verification.references import MIN_SECONDS, Inferred, Reference, check_count, check_every_cell
from pipeline.workflows import inspecting
from pipeline.workflows.exporting import MANIFEST, PROBLEM_FORMATS, export

_MAX_COVERED = 2000  # cells of an exported board
_IDEAL_COVERED = 100  # which is enough for several gates or components, and quick to check
_SECONDS = 120.0

Faults = dict[str, str | None]  # for each case, what is wrong or None


def audit(settings: Settings, store: Store) -> dict[str, Any]:
    """The record for `audit.json`. `not_checked` says what the config asks for and no check has reached."""
    trials = load_results(store.folder).table
    verified = trials[trials["verified"].fillna(False)]
    not_checked = list(_unreached(settings, verified))
    exports: Faults = {}
    try:
        exports = isolated(_SECONDS, partial(_audit_export, store, _sample(verified)))
    except (Stopped, SweeplabError) as error:
        stop = stop_of_error(error)
        if stop.termination in EXPLAINED:
            not_checked.append(f"the export ({stop.message})")
        else:
            exports = {"the export": stop.message}
    return {"tiles": inspecting.audit(settings.layouts), "exports": exports, "not_checked": not_checked}


def _unreached(settings: Settings, verified: pd.DataFrame) -> Iterator[str]:
    """Of the methods that depend on the instance, those that the config allows and no verified trial has used."""
    routes = " ".join(verified["counting_route"].dropna().unique())
    if {"count", "probabilities"} & {*settings.tasks} and Route.GANAK not in routes:
        yield f"Ganak ({'no verified trial used it' if has_ganak() else 'pyganak is not installed'})"
    if "probabilities" in settings.tasks and "float" in settings.arithmetic and Route.FLOATING_POINT not in routes:
        yield "floating-point probabilities (no verified trial used them)"
    if "routed" in settings.layouts and not _is_routed(verified).any():
        yield "the router (no verified trial had a board that it made)"


def _is_routed(trials: pd.DataFrame) -> pd.Series:
    """The routed layout gives the compact layout's board wherever that is smaller."""
    return trials["sizes"].map(lambda sizes: bool(dict(sizes).get("routed")), na_action="ignore").eq(True)


def _sample(verified: pd.DataFrame) -> list[str]:
    """For each layout and each grid generator, the ids of a consistent and an inconsistent instance."""
    rows = verified[(verified["num_unrevealed"] <= _MAX_COVERED) & ~verified["free"].fillna(False)]
    if not len(rows):
        raise LimitError(f"no verified answer is about an instance of at most {_MAX_COVERED:,} covered cells")
    rows = rows.assign(
        kind=rows["layout"].fillna(rows["generator"]),
        is_routed=_is_routed(rows),
        distance=(rows["num_unrevealed"] - _IDEAL_COVERED).abs(),
    )
    best_first = rows.sort_values(["is_routed", "distance", "instance_id"], ascending=[False, True, True])
    return list(best_first.drop_duplicates(["kind", "answer"])["instance_id"].unique())


def _audit_export(store: Store, sample: list[str]) -> Faults:
    faults: Faults = {}
    answered: set[str] = set()  # every format is exported with the same boards
    for suffix in PROBLEM_FORMATS:
        with temporary_folder() as folder:
            left_out = export(store, sample, folder, suffix).left_out
            with (folder / MANIFEST).open(newline="") as stream:
                lines = {line["instance_id"]: line for line in csv.DictReader(stream)}
            for instance_id in sample:
                case = f"instance {instance_id} as {suffix}"
                try:
                    if instance_id not in lines:
                        raise VerificationError(left_out.get(instance_id, "it is missing from the manifest"))
                    board, solutions = _checked_files(lines[instance_id], folder)
                    if instance_id not in answered:
                        _check_functions(board, solutions)
                        answered.add(instance_id)
                    faults[case] = None
                except (VerificationError, InputError) as error:
                    faults[case] = str(error)
    return faults


def _checked_files(line: dict[str, str], folder: Path) -> tuple[Board, int]:
    """The line's board, and its count up to `MAX_LISTED`."""
    board, goal = read_board(folder / line["board"]), None
    if line["circuit"]:
        goal = Goal(read_circuit(folder / line["circuit"]), json.loads(line["required"]))
    return board, check_line(line, folder, board, goal)


def _check_functions(board: Board, solutions: int) -> None:
    """Each with its default arguments. `solutions` is the board's count, up to `MAX_LISTED`."""
    solution, counted, reference = solve(board), count(board), Reference(board, MIN_SECONDS)
    inferences = {
        "infer": infer(board),
        "infer with a certificate": infer(board, certificate=True),
        "infer with probabilities": infer(board, probabilities=True),
    }
    for name, answer in {"solve": solution.answer, **{name: one.answer for name, one in inferences.items()}}.items():
        if answer != Answer.of(solutions > 0):
            raise VerificationError(f"{name} says {answer}, but the board is {Answer.of(solutions > 0)}")
    if min(counted, MAX_LISTED) != solutions:
        raise VerificationError(f"count gives {counted}, but CP-SAT lists {solutions}")
    if solution.placement is not None:
        verify(board, solution.placement)
        check_count(counted, reference, ())
        for one in inferences.values():
            check_every_cell(Inferred(one.safe, one.mines, one.probabilities, one.error_bound), board, reference)
