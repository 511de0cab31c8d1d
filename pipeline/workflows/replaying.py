"""Stored trials or instances, run again on this machine and set beside what was stored."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from pipeline.analysis import checks
from pipeline.analysis.data import prepare_data
from pipeline.core.errors import InputError
from pipeline.core.outcomes import Answer
from pipeline.core.progress import announce
from pipeline.core.text import words_of
from pipeline.experiment.programs import files_behind
from pipeline.experiment.replay import (
    add_proof,
    limits_of,
    proof_limits_of,
    recipe_of,
    run_to_end,
    stored_argv,
    trial_of,
)
from pipeline.experiment.sandbox import Sandbox
from pipeline.experiment.trial.job import AUTO, FILES, Delivery, Job, Recipe, Trial
from pipeline.experiment.worker import environment
from pipeline.records import provenance
from pipeline.records.folder import FACTS, KEYS, Store, TableName
from pipeline.records.reader import results_from_rows
from pipeline.records.rows import Row
from pipeline.solving.backends.command_line import Command, NamedFile
from pipeline.verification.references import Basis

_SHOWN: dict[TableName, tuple[str, ...]] = {
    "trials": ("answer", "count", "termination", "verified", "verified_by", "wall_s", "error"),
    "instances": ("rows", "cols", "expected", "termination", "source_termination", "verified", "error"),
}
_SHOWN_OF_PROOF = ("proof_termination", "proof_verified", "proof_bytes", "proof_error")
_SAME_TIME_FACTOR, _SAME_TIME_S = 2, 0.1  # one timing on another machine, or at another hour, says no more than this


class ThenAndNow(NamedTuple):
    stored: Any
    now: Any


@dataclass(frozen=True)
class Replay:
    """`changed` has the answers and sizes that conflict, and `environment` whatever differs between the machines.

    `trial` is None if only the instance was asked for.
    """

    recipe: Recipe
    trial: Trial | None
    result: dict[str, ThenAndNow]
    changed: dict[str, ThenAndNow]
    environment: dict[str, ThenAndNow]

    @property
    def has_same_time(self) -> bool | None:
        """None unless it is a trial with a time both then and now."""
        times = self.result.get("wall_s")
        if times is None or None in times:
            return None
        shorter, longer = sorted(times)
        return longer <= max(_SAME_TIME_FACTOR * shorter, shorter + _SAME_TIME_S)


class Replays(NamedTuple):
    """`failures` are those of a run's checks on the new rows together, such as a disagreement between two."""

    each: list[Replay]
    failures: list[str]

    @property
    def have_failed(self) -> bool:
        return bool(self.failures) or any(one.changed for one in self.each)


def replay(store: Store, ids: Sequence[str], commands: Sequence[str] = ()) -> Replays:
    """Each of `ids` is that of a trial or of an instance, or only its start.

    `commands` are the user's own command lines, for the trials that ran an outside solver.
    """
    announce("looking up what is stored")
    wanted, each, rows = [_stored_row(store, start, "trials", "instances") for start in ids], [], Delivery()
    trials = _trials(wanted, list(map(_command, commands)))
    with closing(Sandbox()) as sandbox:
        for number, (stored, trial) in enumerate(zip(wanted, trials, strict=True), 1):
            announce(f"replaying {number} of {len(wanted)}")
            found, new_rows = _replay(store, sandbox, stored, trial)
            each.append(found)
            rows.extend(new_rows)
    announce("checking the new rows")
    checked = checks.run_checks(prepare_data(results_from_rows(rows.instances, rows.trials)))
    return Replays(each, [f"{check.name}: {detail}" for check in checked for detail in check.failures["detail"]])


def _command(line: str) -> Command:
    command = Command.of({"argv": words_of(line, "--command")})
    command.files()  # so that a missing program stops the replay before any work
    return command


def _trials(rows: list[dict[str, Any]], commands: list[Command]) -> list[Trial | None]:
    """None for an instance. A command stands for the stored one that it equals; one that is left, for the one left."""
    stored = set(filter(None, map(stored_argv, rows)))
    if commands and not stored:
        raise InputError("--command is for trials of backend=command, and none of these is one")
    given: dict[tuple[str, ...] | None, Command] = {command.argv: command for command in commands}
    unmatched, spare = stored - given.keys(), [command for command in commands if command.argv not in stored]
    if len(unmatched) == len(spare) == 1:
        given[unmatched.pop()] = spare[0]
    return [trial_of(row, given.get(stored_argv(row))) if "trial_id" in row else None for row in rows]


def _replay(store: Store, sandbox: Sandbox, stored: dict[str, Any], trial: Trial | None) -> tuple[Replay, Delivery]:
    stored_instance = _stored_row(store, stored["instance_id"], "instances")
    recipe = recipe_of(store, stored_instance)
    rows = run_to_end(sandbox, Job(recipe, [trial] if trial else []), limits_of(stored))
    has_proof = stored_instance["proof_termination"] and (trial is None or stored["verified_by"] == Basis.PROOF)
    if has_proof:
        add_proof(sandbox, recipe, rows, proof_limits_of(stored_instance))
    changed = _conflicts("instances", stored_instance, rows.instances[0])
    if trial:
        changed |= _conflicts("trials", stored, rows.trials[0])
    now: Row = rows.trials[0] if trial else rows.instances[0]
    result = {name: ThenAndNow(stored[name], getattr(now, name)) for name in _SHOWN["trials" if trial else "instances"]}
    if has_proof:
        result |= {
            name: ThenAndNow(stored_instance[name], getattr(rows.instances[0], name)) for name in _SHOWN_OF_PROOF
        }
    return Replay(recipe, trial, result, changed, _environment_changes(store, stored, recipe, trial)), rows


def _stored_row(store: Store, start: str, *tables: TableName) -> dict[str, Any]:
    """From the first of the tables that has such an id."""
    for table in tables:
        found = store.scan(table, partial(_rows_starting, store, table, start)) if start.isascii() else []
        if len(found) > 1:
            raise InputError(f"{store.folder} has more than one {KEYS[table]} that starts {start!r}")
        if found:
            return found[0]
    raise InputError(f"{store.folder} has no {' or '.join(map(KEYS.__getitem__, tables))} that starts {start!r}")


def _rows_starting(store: Store, table: TableName, start: str, shards: list[Path]) -> list[dict[str, Any]]:
    found, key = [], KEYS[table]
    for path in shards:
        if pc.any(pc.starts_with(store.read_shard(path, table, [key])[key], start)).as_py():
            rows = store.read_shard(path, table)  # which may have grown since
            found += rows.filter(pc.starts_with(rows[key], start)).slice(0, 2).to_pylist()
    return found


def _conflicts(table: TableName, stored: dict[str, Any], now: Row) -> dict[str, ThenAndNow]:
    facts = {name: ThenAndNow(stored[name], getattr(now, name)) for name in FACTS[table]}
    return {
        name: both for name, both in facts.items() if both.stored != both.now and not {None, Answer.UNKNOWN} & {*both}
    }


def _environment_changes(
    store: Store, stored: dict[str, Any], recipe: Recipe, trial: Trial | None
) -> dict[str, ThenAndNow]:
    run: dict[str, Any] = next((run for run in store.runs() if run["run_id"] == stored["run_id"]), {})
    host: dict[str, Any] = next((host for host in run.get("hosts", ()) if host["host"] == stored["host"]), {})
    then = {**run.get("environment", {}), **run.get("versions", {}), **host, "commit": run.get("commit")}
    generators = [] if recipe.generator == FILES else [recipe.generator]
    backends = [] if trial is None or trial.backend == AUTO else [trial.backend]
    layouts = [recipe.layout] if recipe.layout else []
    driver = provenance.describe_driver()
    programs = files_behind(trial.backend, trial.options) if trial else []
    now = {**environment(generators, backends, programs, layouts), **driver["versions"], **driver["driver"]}
    now["commit"] = driver["commit"]
    if argv := stored_argv(stored):  # the user may keep the program in another place
        then[programs[0].label] = then.get(NamedFile(argv[0], is_program=True).label)
    for file in programs:
        if then.get(file.label) != now[file.label]:
            warnings.warn(f"the {file.label} is not the one that was stored: its digest differs", stacklevel=1)
    return {name: ThenAndNow(then.get(name), value) for name, value in now.items() if then.get(name) != value}
