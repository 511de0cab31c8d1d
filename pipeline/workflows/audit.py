"""What `audit=true` adds to a run: checks of the code that trials do not reach, and a reproduction of each failure.

A trial calls the code just below `solve`, `count` and `infer`, and never writes or reads a board file. So `audit`
exports a few of the run's instances, and then reads and answers each as a user's program would. It also checks the
tiles of the run's layouts.

If the run fails a check, `save_reproductions` shrinks the failing instance and saves it with a command that shows the
failure. That needs both `experiment`, which runs each candidate, and `analysis`, which says whether it still fails.
"""

import csv
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
import yaml

from pipeline.analysis import checks
from pipeline.analysis.data import is_false, prepare_data
from pipeline.core.errors import (
    EXPLAINED,
    FREE_OUTPUTS,
    Answer,
    InputError,
    LimitError,
    Outputs,
    SweeplabError,
    Termination,
    VerificationError,
)
from pipeline.core.files import atomic_write, temporary_folder, write_text
from pipeline.core.plugins import has_ganak
from pipeline.experiment.config.settings import AllLimits, Choice, Settings
from pipeline.experiment.config.syntax import override_of_words
from pipeline.experiment.files import UserFile, sha256_of
from pipeline.experiment.instance import games_of, generate, requirement_of
from pipeline.experiment.job import AUTO, FILES, PLAY, AutoOptions, Job, Limits, Recipe, Trial
from pipeline.experiment.replay import (
    add_proof,
    calls_for_proof,
    limits_of,
    proof_limits_of,
    recipe_of,
    run_to_end,
    stored_argv,
    trial_of,
)
from pipeline.experiment.sandbox import Sandbox
from pipeline.experiment.shrinking import shrink
from pipeline.experiment.tasks import TASKS
from pipeline.formats.boards.files import WRITERS, read_board
from pipeline.formats.circuits import bench
from pipeline.formats.circuits.files import read_circuit
from pipeline.generators import GAMES
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import to_all_true_circuit
from pipeline.model.tiling import HyperbolicBoard
from pipeline.process.child import isolated
from pipeline.process.limits import Stopped, stop_of_error
from pipeline.records.folder import FACTS, Store
from pipeline.records.reader import load_for_analysis, load_results, results_from_rows
from pipeline.records.rows import Proof, canonical_json
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command import Command
from pipeline.solving.count import Route, count
from pipeline.solving.infer import infer, infer_position
from pipeline.solving.solve import solve
from pipeline.verification.exports import MAX_LISTED, check_manifest_row
from pipeline.verification.methods import Goal
from pipeline.verification.placements import verify
from pipeline.verification.references import MIN_SECONDS, InferredCells, Reference, check_count, check_every_cell
from pipeline.workflows import tiles
from pipeline.workflows.export import MANIFEST, PROBLEM_FORMATS, Contents, export

_MAX_COVERED = 2000  # cells of an exported board
_IDEAL_COVERED = 100  # enough for several gates or components, and quick to check
_EXPORT_S = 120.0
Faults = dict[str, str | None]  # for each case, a message that says what is wrong, or None
_MAX_SHRUNK = 3  # instances
_SECONDS_EACH = 120.0  # for shrinking one instance


def audit(settings: Settings, store: Store) -> dict[str, Any]:
    """Return the record for `audit.json`. Its `not_checked` lists what the config asks for and no check has reached.

    An entry in `not_checked` becomes a note in the report, and does not change the verdict.
    """
    trials = load_results(store.folder).table
    verified = trials[trials["verified"].fillna(False)]
    not_checked = list(_unused_methods(settings, verified))
    exports: Faults = {}
    try:
        exports = isolated(_EXPORT_S, partial(_audit_export, store, _choose_sample(verified), PLAY in settings.tasks))
    except (Stopped, SweeplabError) as error:
        stop = stop_of_error(error)
        if stop.termination in EXPLAINED:
            not_checked.append(f"the export ({stop.message})")
        else:
            exports = {"the export": stop.message}
    return {"tiles": tiles.audit_tiles(settings.layouts), "exports": exports, "not_checked": not_checked}


def _unused_methods(settings: Settings, verified: pd.DataFrame) -> Iterator[str]:
    """Yield the methods that the config allows and no verified trial has used. Their use depends on the instance."""
    routes = " ".join(verified["counting_route"].dropna().unique())
    if {"count", "probabilities"} & {*settings.tasks} and Route.GANAK not in routes:
        yield f"Ganak ({'no verified trial used it' if has_ganak() else 'pyganak is not installed'})"
    if "probabilities" in settings.tasks and "float" in settings.arithmetic and Route.FLOATING_POINT not in routes:
        yield "floating-point probabilities (no verified trial used them)"
    if "routed" in settings.layouts and not _is_routed(verified).any():
        yield "the router (no verified trial ran on a routed board)"
    has_layout = len(settings.layouts) > len(settings.layouts_without_inference)
    if Outputs.INFERENCE in settings.outputs and has_layout:
        answers = set(verified["inferable"][verified["outputs"] == Outputs.INFERENCE].dropna())
        for inferable, circuit in ((False, "a satisfiable"), (True, "an unsatisfiable")):
            if inferable not in answers:
                yield f"the reduction to inference (no verified inference had {circuit} circuit)"


def _is_routed(trials: pd.DataFrame) -> pd.Series:
    """Return which trials had a board from the router. The routed layout uses the compact board if that is smaller."""
    return trials["sizes"].map(lambda sizes: bool(dict(sizes).get("routed")), na_action="ignore").eq(True)


def _choose_sample(verified: pd.DataFrame) -> list[str]:
    """Return the ids of a consistent and an inconsistent instance, for each layout and each grid generator."""
    is_small = verified["num_unrevealed"] <= _MAX_COVERED
    rows = verified[is_small & ~verified["free"].fillna(False) & (verified["task"] != PLAY)]
    if not len(rows):
        raise LimitError(f"every board with a verified answer is free or has more than {_MAX_COVERED:,} covered cells")
    rows = rows.assign(
        kind=rows["layout"].fillna(rows["generator"]),
        is_routed=_is_routed(rows),
        distance=(rows["num_unrevealed"] - _IDEAL_COVERED).abs(),
    )
    best_first = rows.sort_values(["is_routed", "distance", "instance_id"], ascending=[False, True, True])
    return list(best_first.drop_duplicates(["kind", "answer"])["instance_id"].unique())


def _audit_export(store: Store, sample: list[str], has_players: bool) -> Faults:
    """Export the sample in every format, and check its files and the public functions on its boards."""
    faults: Faults = {}
    answered: set[str] = set()  # every format is exported with the same boards
    for suffix in PROBLEM_FORMATS:
        with temporary_folder() as folder:
            left_out = export(store, sample, folder, Contents(suffix)).left_out
            with (folder / MANIFEST).open(newline="") as stream:
                lines = {line["instance_id"]: line for line in csv.DictReader(stream)}
            for instance_id in sample:
                case = f"instance {instance_id} as {suffix}"
                try:
                    if instance_id not in lines:
                        raise VerificationError(left_out.get(instance_id, "it is missing from the manifest"))
                    board, solutions = _check_files(lines[instance_id], folder)
                    if instance_id not in answered:
                        _check_functions(board, solutions, has_players)
                        answered.add(instance_id)
                    faults[case] = None
                except (VerificationError, InputError) as error:
                    faults[case] = str(error)
    return faults


def _check_files(line: dict[str, str], folder: Path) -> tuple[Board, int]:
    """Check the files of one row of the manifest. Return its board, and its count capped at `MAX_LISTED`."""
    board, goal = read_board(folder / line["board"]), None
    if line["circuit"]:
        goal = Goal(read_circuit(folder / line["circuit"]), json.loads(line["required"]))
    return board, check_manifest_row(line, folder, board, goal)


def _check_functions(board: Board, solutions: int, has_players: bool) -> None:
    """Check `solve`, `count` and `infer` on a board. `solutions` is its count, capped at `MAX_LISTED`.

    `infer` can share the players' compiled code. That is slow to load, so it is checked only if the run `has_players`.
    """
    solution, counted, reference = solve(board), count(board), Reference(board, MIN_SECONDS)
    inferences = {
        "infer": infer(board),
        "infer with a certificate": infer(board, certificate=True),
        "infer with probabilities": infer(board, probabilities=True),
    }
    if has_players and type(board) is Board and (compiled := infer_position(board, probabilities=True)):
        inferences["the compiled infer"] = compiled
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


# Shrinking and saving failures.


def save_reproductions(store: Store, backends: Sequence[Choice]) -> list[dict[str, Any]]:
    """Shrink and save the smallest failing instance of each of the first few failed checks. Return their records.

    `backends` are those of the user's config. Stored trials of any other external command are not run.
    """
    commands = [Command.of(choice.options) for choice in backends if choice.name == COMMAND]
    allowed: dict[tuple[str, ...] | None, Command | None] = {None: None, **{one.argv: one for one in commands}}
    data = prepare_data(load_for_analysis([store.folder]))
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
            folder = store.folder / "failures" / instance_id
            if instance["generator"] == GAMES:
                saved += [{"check": check_name, **one} for one in _save_game(recipe_of(store, instance), own, folder)]
                continue
            witnesses = _choose_witnesses(own.loc[[stored_argv(row) in allowed for row in _records(own)]])
            proof = Proof.of(SimpleNamespace(**instance))
            proof_limits = proof_limits_of(instance) if proof and proof.is_faulty else None
            trials = [trial_of(row, allowed[stored_argv(row)]) for row in witnesses]
            case = _FailingCase(sandbox, recipe_of(store, instance), trials, limits_of(instance), proof_limits)
            saved.append({"check": check_name, **case.save(folder)})
    return saved


def _save_game(recipe: Recipe, trials: pd.DataFrame, folder: Path) -> Iterator[dict[str, Any]]:
    """Play a batch again, and if a player makes a false claim, save its shrunk position and yield its record."""
    from pipeline.verification.referee import FalseClaim
    from pipeline.workflows.play import play_series, prepare_player

    def find_claim(player: str) -> tuple[int, Board] | None:
        try:
            play_series(games, prepare_player(player))
        except FalseClaim as claim:
            return claim.game, claim.board
        return None

    games, rules = games_of(recipe), games_of(recipe).rules
    for player in trials["player"][is_false(trials["verified"])].head(1):
        with suppress(Stopped, SweeplabError):  # the trial's own message then has to do
            if found := isolated(_SECONDS_EACH, partial(find_claim, player)):
                (number, board), (name, content) = found, _to_file(found[1])
                folder.mkdir(parents=True, exist_ok=True)
                write_text(folder / name, content.decode())
                options = {**vars(rules), "click": "{},{}".format(*rules.click), "seed": games.seed, "game": number}
                words = [f"--{option}={value}" for option, value in (options | {"player": player}).items()]
                yield {
                    "instance_id": recipe.instance_id,
                    "file": str(folder / name),
                    "size": repr(board).strip("<>"),
                    "state": "the position of a false claim",
                    "command": shlex.join(["sweeplab", "play", *words]),
                }


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _choose_witnesses(trials: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the quickest trial of each distinct outcome. Those are enough to show a failure, and cheap to repeat."""
    ended = trials[trials["termination"].isin([Termination.FINISHED, Termination.CRASH])].sort_values("wall_s")
    return _records(ended.drop_duplicates(["free", "termination", "verified", *FACTS["trials"]]))


def _to_file(subject: Circuit | Board) -> tuple[str, bytes]:
    """Return the name and the content of the file that holds a circuit or a board."""
    if isinstance(subject, Circuit):
        return "minimal.bench", b"".join(bench.write(subject))
    if isinstance(subject, HyperbolicBoard):
        return "minimal.hyp", b"".join(WRITERS["hyperbolic"](subject))
    return "minimal.mine", b"".join(WRITERS["mine"](subject))


class _FailingCase:
    """A failing instance, with the trials that show the failure.

    With `proof_limits`, each candidate that is found inconsistent is also proved.
    """

    def __init__(
        self, sandbox: Sandbox, recipe: Recipe, trials: list[Trial], limits: Limits, proof_limits: AllLimits | None
    ) -> None:
        self._proof_limits = proof_limits
        self._sandbox, self._recipe, self._trials, self._limits = sandbox, recipe, trials, limits
        self._outputs = recipe.outputs and (recipe.outputs if recipe.outputs in FREE_OUTPUTS else Outputs.ASSERTED)

    def _fails(self, subject: Circuit | Board) -> bool:
        """Return whether a candidate fails a check. It is run from its file, just as the saved command will run it."""
        name, content = _to_file(subject)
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

    def _initial_subject(self) -> Circuit | Board:
        """Return the instance. A circuit is rewritten to need all its outputs true, so its file states the goal."""
        subject = generate(self._recipe).subject
        return (
            subject
            if isinstance(subject, Board)
            else to_all_true_circuit(*requirement_of(self._recipe, subject, None).goal)
        )

    def save(self, folder: Path) -> dict[str, Any]:
        """Shrink the instance, write it into `folder` with a config and a script, and return its record."""
        subject, state = self._initial_subject(), "not shrunk, because the failure did not recur"
        if self._fails(subject):
            subject, is_minimal = shrink(subject, self._fails, _SECONDS_EACH)
            state = "minimal" if is_minimal else "partly shrunk, because the time ran out"
        name, content = _to_file(subject)
        (folder / "experiment").mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / name) as stream:
            stream.write(content)
        backends, commands = self._backend_config()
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

    def _backend_config(self) -> tuple[dict[str, dict[str, Any]], list[str]]:
        """Return the config's `backends`, and an override for each command, since no saved file may name a program."""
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
