"""What `audit=true` checks after the trials: the tiles, an export, and the public functions on the exported boards.

A trial calls the code just below `solve`, `count` and `infer`, and never writes or reads a board file. So a few of the
run's instances are exported, and each is then read and answered as a user's program would.
"""

import csv
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
import yaml

from pipeline.analysis import checks
from pipeline.analysis.data import prepare_data
from pipeline.core.errors import InputError, LimitError, SweeplabError, VerificationError
from pipeline.core.files import atomic_write, write_text
from pipeline.core.outcomes import EXPLAINED, Answer, Outputs, Termination
from pipeline.core.plugins import has_ganak
from pipeline.core.workspace import temporary_folder
from pipeline.experiment.config.settings import AllLimits, Choice, Settings
from pipeline.experiment.config.syntax import override_of_words
from pipeline.experiment.files import UserFile, sha256_of
from pipeline.experiment.instance import generate, requirement_of
from pipeline.experiment.job import AUTO, FILES, AutoOptions, Job, Limits, Recipe, Trial
from pipeline.experiment.replay import (
    add_proof,
    calls_for_proof,
    limits_of,
    proof_limits_of,
    recipe_of,
    run_to_end,
    shrink,
    stored_argv,
    trial_of,
)
from pipeline.experiment.sandbox import Sandbox
from pipeline.experiment.tasks import TASKS
from pipeline.formats.boards.files import WRITERS, read_board
from pipeline.formats.circuits import bench
from pipeline.formats.circuits.files import read_circuit
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import to_all_true_circuit
from pipeline.model.tiling import HyperbolicBoard
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.records.folder import FACTS, Store
from pipeline.records.reader import load_results, results_from_rows
from pipeline.records.rows import Proof, canonical_json
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command_line import Command
from pipeline.solving.count import Route, count
from pipeline.solving.infer import infer
from pipeline.solving.solve import solve
from pipeline.verification.exports import MAX_LISTED, check_manifest_row
from pipeline.verification.methods import Goal
from pipeline.verification.placements import verify
from pipeline.verification.references import MIN_SECONDS, InferredCells, Reference, check_count, check_every_cell
from pipeline.workflows import tiles
from pipeline.workflows.export import MANIFEST, PROBLEM_FORMATS, export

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
    return {"tiles": tiles.audit_tiles(settings.layouts), "exports": exports, "not_checked": not_checked}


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
    return board, check_manifest_row(line, folder, board, goal)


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
            check_every_cell(InferredCells(one.safe, one.mines, one.probabilities, one.error_bound), board, reference)


# After a nightly run: shrink its failures, and save each with the command that reproduces it.
#
# It joins the two halves that do not know each other: `experiment` runs a candidate, and `analysis` judges it.


_MAX_SHRUNK = 3
_SECONDS_EACH = 120.0


def reproductions(store: Store, backends: Sequence[Choice]) -> list[dict[str, Any]]:
    """One for the smallest failing instance of each of the first few checks that failed.

    `backends` are those of the user's config. The folder may hold trials of other commands, which are left out.
    """
    commands = [Command.of(choice.options) for choice in backends if choice.name == COMMAND]
    allowed: dict[tuple[str, ...] | None, Command | None] = {None: None, **{one.argv: one for one in commands}}
    results = load_results(store.folder)
    data = prepare_data(results)
    instances = data.instances[data.instances["rows"].notna()].sort_values(["area", "instance_id"])
    chosen: dict[str, str] = {}
    for check in checks.run_checks(data):
        failing = instances["instance_id"][instances["instance_id"].isin(check.failures["instance_id"])]
        if len(failing):
            chosen.setdefault(failing.iloc[0], check.name)
    saved = []
    with closing(Sandbox()) as sandbox:
        for instance_id, check_name in list(chosen.items())[:_MAX_SHRUNK]:
            print(f"shrinking instance {instance_id} ({check_name})", file=sys.stderr)
            (instance,) = _records(instances[instances["instance_id"] == instance_id])
            own = data.trials[data.trials["instance_id"] == instance_id]
            witnesses = _witnesses(own.loc[[stored_argv(row) in allowed for row in _records(own)]])
            proof = Proof.of(SimpleNamespace(**instance))
            proof_limits = proof_limits_of(instance) if proof and proof.is_faulty else None
            trials = [trial_of(row, allowed[stored_argv(row)]) for row in witnesses]
            case = _Case(sandbox, recipe_of(store, instance), trials, limits_of(instance), proof_limits)
            saved.append({"check": check_name, **case.save(store.folder / "failures" / instance_id)})
    return saved


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _witnesses(trials: pd.DataFrame) -> list[dict[str, Any]]:
    """The quickest trial for each distinct outcome: enough to show a failure, and cheap to run again."""
    ended = trials[trials["termination"].isin([Termination.FINISHED, Termination.CRASH])].sort_values("wall_s")
    return _records(ended.drop_duplicates(["free", "termination", "verified", *FACTS["trials"]]))


def _file_of(subject: Circuit | Board) -> tuple[str, bytes]:
    if isinstance(subject, Circuit):
        return "minimal.bench", b"".join(bench.write(subject))
    if isinstance(subject, HyperbolicBoard):
        return "minimal.hyp", b"".join(WRITERS["hyperbolic"](subject))
    return "minimal.mine", b"".join(WRITERS["mine"](subject))


class _Case:
    """With `proof_limits`, each candidate that is found inconsistent is proved too."""

    def __init__(
        self, sandbox: Sandbox, recipe: Recipe, trials: list[Trial], limits: Limits, proof_limits: AllLimits | None
    ) -> None:
        self._proof_limits = proof_limits
        self._sandbox, self._recipe, self._trials, self._limits = sandbox, recipe, trials, limits
        self._outputs = recipe.outputs and (Outputs.FREE if recipe.outputs == Outputs.FREE else Outputs.ASSERTED)

    def _fails(self, subject: Circuit | Board) -> bool:
        """Runs it from its file, just as the saved command will."""
        name, content = _file_of(subject)
        file = UserFile(file=name, sha256=sha256_of(content))
        recipe = Recipe(file.sha256, FILES, canonical_json(file.parameters()), self._recipe.layout, 0, 0, "", content)
        recipe = recipe._replace(outputs=self._outputs)
        rows = run_to_end(self._sandbox, Job(recipe, self._trials), self._limits)
        if self._proof_limits and calls_for_proof(rows):
            add_proof(self._sandbox, recipe, rows, self._proof_limits)
        return any(
            len(check.failures)
            for check in checks.run_checks(prepare_data(results_from_rows(rows.instances, rows.trials)))
        )

    def _subject(self) -> Circuit | Board:
        """A circuit's outputs are all to be true, so that its file alone says what was required."""
        subject = generate(self._recipe).subject
        return (
            subject
            if isinstance(subject, Board)
            else to_all_true_circuit(*requirement_of(self._recipe, subject, None).goal)
        )

    def save(self, folder: Path) -> dict[str, Any]:
        subject, state = self._subject(), "did not fail again from its file"
        if self._fails(subject):
            subject, is_minimal = shrink(subject, self._fails, _SECONDS_EACH)
            state = "minimal" if is_minimal else "shrunk until time ran out"
        name, content = _file_of(subject)
        (folder / "experiment").mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / name) as stream:
            stream.write(content)
        backends, commands = self._backends()
        config = yaml.safe_dump(self._config(name, backends), sort_keys=False).replace("${", "\\${")
        write_text(folder / "experiment" / "reproduce.yaml", f"# @package _global_\n{config}")
        run = "sweeplab run --config-dir . experiment=reproduce cluster=serial"
        write_text(folder / "reproduce.sh", f'#!/bin/sh\ncd "$(dirname "$0")" && exec {run} "$@"\n')
        return {
            "instance_id": self._recipe.instance_id,
            "file": str(folder / name),
            "size": repr(subject).strip("<>"),
            "state": state,
            "command": shlex.join(["sh", str(folder / "reproduce.sh"), *commands]),
        }

    def _backends(self) -> tuple[dict[str, dict[str, Any]], list[str]]:
        """The config's entries, and an override for each command: no saved file may name a program to run."""
        solving = [trial for trial in self._trials if TASKS[trial.task].takes_backend]
        solvers = dict.fromkeys((one.backend, "{}" if one.backend == AUTO else one.options) for one in solving)
        entries = {f"witness{n}": {"use": use, **json.loads(options)} for n, (use, options) in enumerate(solvers)}
        overrides = []
        for label, entry in entries.items():
            if entry["use"] == COMMAND:
                overrides.append(override_of_words(f"backends.{label}.argv", Command.of(entry).absolute_argv()))
                entry |= {"argv": None, "depends_on": None}
        return entries, overrides

    def _config(self, name: str, backends: dict[str, dict[str, Any]]) -> dict[str, Any]:
        proving = {"proof_timeout_s": self._proof_limits.proof_timeout_s} if self._proof_limits else {}
        auto = [AutoOptions.of(json.loads(trial.options)) for trial in self._trials if trial.backend == AUTO]
        return {
            "generator": FILES,
            "generators": {FILES: {"glob": name}},
            "layout": self._recipe.layout or "paper",
            "outputs": str(self._outputs or Outputs.ASSERTED),
            "task": sorted({trial.task for trial in self._trials}) or "solve",
            "presolve": sorted({trial.presolve for trial in self._trials}) or True,
            "arithmetic": sorted({options.arithmetic for options in auto}) or AutoOptions.arithmetic,
            "thresholds": sorted({options.thresholds for options in auto}) or AutoOptions.thresholds,
            "backend": list(backends),
            "backends": backends,
            "limits": vars(self._limits) | proving,
            "prove": bool(proving),
            "report": False,
        }
