"""A run from its plan to its verdict."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow.compute as pc

from pipeline.analysis import checks
from pipeline.analysis.data import prepare_data
from pipeline.analysis.verdict import Verdict, current_summary
from pipeline.core.errors import InputError, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.outcomes import Answer
from pipeline.core.progress import announce
from pipeline.core.text import parse_words
from pipeline.experiment import driver
from pipeline.experiment.config.compose import Overrides, compose
from pipeline.experiment.config.settings import Settings, settings_of
from pipeline.experiment.job import AUTO, FILES, Job, Recipe, RowBatch, Trial
from pipeline.experiment.plan import Plan
from pipeline.experiment.replay import (
    add_proof,
    limits_of,
    proof_limits_of,
    recipe_of,
    run_to_end,
    stored_argv,
    trial_of,
)
from pipeline.experiment.resume import PendingWork
from pipeline.experiment.sandbox import Sandbox, program_files
from pipeline.experiment.worker import environment
from pipeline.records import provenance
from pipeline.records.folder import (
    FACTS,
    KEYS,
    Completion,
    Store,
    TableName,
    count_proof_outcomes,
    is_locked,
    read_completion,
)
from pipeline.records.reader import results_from_rows
from pipeline.records.rows import Row
from pipeline.records.writer import Writer, open_writer
from pipeline.solving.backends.command_line import Command, NamedFile
from pipeline.verification.references import Basis

if TYPE_CHECKING:
    from pipeline.records.reader import Results


def run(overrides: Overrides = (), *, config_dir: PathLike | None = None) -> "Results":
    """Do what `sweeplab run` does, and load the folder that it wrote.

    `overrides` are the command's `KEY=VALUE` strings, or a mapping of the same keys to Python values. If a check
    fails, this raises `VerificationError`; the rows and the report are stored all the same. A run whose verdict is
    `incomplete` gives a warning.
    """
    from pipeline.records.reader import load_results

    settings = settings_of(compose(overrides, config_dir))
    summary = run_and_report(Plan(settings), on_start=lambda _: None)
    if failed := [check["name"] for check in summary["checks"] if check["failed"]]:
        raise VerificationError(f"these checks failed: {'; '.join(failed)}. See {report_folder(settings)}")
    if summary["verdict"] == Verdict.INCOMPLETE:
        warnings.warn(f"the run is incomplete: {'; '.join(gap['detail'] for gap in summary['gaps'])}", stacklevel=2)
    return load_results(settings.output)


def report_folder(settings: Settings) -> Path:
    return settings.output / "report"


def run_and_report(plan: Plan, on_start: Callable[[PendingWork], None]) -> dict[str, Any]:
    """Do what is missing, and return the report's summary. `on_start` is told beforehand what that is."""
    settings = plan.settings
    with open_writer(Store(settings.output)) as writer:
        backlog = driver.prepare(plan, writer)
        on_start(backlog)
        driver.execute(plan, backlog, writer)
        del backlog  # its index would add to the report's memory
        announce("checking the results")
        summary = None if settings.audit else current_summary(writer.store, report_folder(settings), settings.report)
        return summary or _report(settings, writer)


def _report(settings: Settings, writer: Writer) -> dict[str, Any]:
    from pipeline.analysis.report import write_report  # pandas is slow to import, and a repeated run does not need it

    folders, target = [settings.output], report_folder(settings)
    if settings.audit:
        from pipeline.workflows.audit import audit, reproductions

        announce("checking the tiles, an export and the results")
        found = audit(settings, writer.store)
        writer.record_audit(found | {"reproductions": []})
        # The verdict is on disk before anything is shrunk, in case that goes wrong.
        if write_report(folders, target, figures=False)["verdict"] == Verdict.FAIL:
            announce("shrinking the failures")
            writer.record_audit(found | {"reproductions": reproductions(writer.store, settings.backends)})
    announce("checking the results and writing the report")
    return write_report(folders, target, settings.report)


# How far the latest run in a folder has got, and how long it has to go.


@dataclass(frozen=True)
class Status:
    state: Literal["running", "finished", "interrupted"]
    planned_trials: int
    done_trials: int
    remaining_s: float | None
    terminations: dict[str, int]
    failed_verification: int
    damaged_shards: int
    proofs: dict[str, int]


def status_of(store: Store) -> Status:
    running, completion = is_locked(store.folder), read_completion(store)
    trials = completion.held["trials"]
    return Status(
        state="running" if running else "finished" if completion.is_finished else "interrupted",
        planned_trials=completion.planned("trials"),
        done_trials=completion.done("trials"),
        remaining_s=_remaining_s(completion) if running else None,
        terminations=dict(trials.terminations),
        failed_verification=trials.failed_checks,
        damaged_shards=sum(held.damaged_shards for held in completion.held.values()),
        proofs=dict(count_proof_outcomes(store)),
    )


def _remaining_s(completion: Completion) -> float | None:
    """At the pace so far, or until the budget ends."""
    fresh = completion.held["trials"].latest.total()
    if not fresh or completion.is_finished:
        return None
    elapsed = (datetime.now(UTC) - datetime.fromisoformat(completion.run["started"])).total_seconds()
    remaining = elapsed / fresh * (completion.planned("trials") - completion.done("trials"))
    budget_s = completion.run["config"]["budget_s"]
    return min(remaining, max(0, budget_s - elapsed)) if budget_s else remaining


# Stored trials or instances, run again on this machine and set beside what was stored.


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
    wanted, each, rows = [_stored_row(store, start, "trials", "instances") for start in ids], [], RowBatch()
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
    command = Command.of({"argv": parse_words(line, "--command")})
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


def _replay(store: Store, sandbox: Sandbox, stored: dict[str, Any], trial: Trial | None) -> tuple[Replay, RowBatch]:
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
    programs = program_files(trial.backend, trial.options) if trial else []
    now = {**environment(generators, backends, programs, layouts), **driver["versions"], **driver["driver"]}
    now["commit"] = driver["commit"]
    if argv := stored_argv(stored):  # the user may keep the program in another place
        then[programs[0].label] = then.get(NamedFile(argv[0], is_program=True).label)
    for file in programs:
        if then.get(file.label) != now[file.label]:
            warnings.warn(f"the {file.label} is not the one that was stored: its digest differs", stacklevel=1)
    return {name: ThenAndNow(then.get(name), value) for name, value in now.items() if then.get(name) != value}
