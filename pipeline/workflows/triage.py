"""After a nightly run: shrink its failures, and save each with the command that reproduces it.

It joins the two halves that do not know each other: `experiment` runs a candidate, and `analysis` judges it.
"""

import json
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
import yaml

from pipeline.analysis import checks
from pipeline.analysis.data import prepare_data
from pipeline.core.files import atomic, write_text
from pipeline.core.outcomes import Outputs, Termination
from pipeline.experiment.config.overrides import override_of_words
from pipeline.experiment.config.settings import AllLimits, Choice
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
from pipeline.experiment.shrink import shrink
from pipeline.experiment.trial.instance import generate, question
from pipeline.experiment.trial.job import AUTO, FILES, AutoOptions, Job, Limits, Recipe, Trial
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.experiment.trial.user_file import UserFile, sha256_of
from pipeline.formats.boards.files import WRITERS
from pipeline.formats.circuits import bench
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import all_true
from pipeline.model.tiling import HyperbolicBoard
from pipeline.records.folder import FACTS, Store
from pipeline.records.reader import load_results, results_from_rows
from pipeline.records.rows import Proof, canonical_json
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command_line import Command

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
        return subject if isinstance(subject, Board) else all_true(*question(self._recipe, subject, None).goal)

    def save(self, folder: Path) -> dict[str, Any]:
        subject, state = self._subject(), "did not fail again from its file"
        if self._fails(subject):
            subject, is_minimal = shrink(subject, self._fails, _SECONDS_EACH)
            state = "minimal" if is_minimal else "shrunk until time ran out"
        name, content = _file_of(subject)
        (folder / "experiment").mkdir(parents=True, exist_ok=True)
        with atomic(folder / name) as stream:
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
                overrides.append(override_of_words(f"backends.{label}.argv", Command.of(entry).anchored()))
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
