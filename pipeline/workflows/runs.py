"""Running an experiment from its plan to its report, and replaying trials that an earlier run stored."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow.compute as pc

from pipeline.analysis.verdict import Verdict, current_summary
from pipeline.core.errors import Answer, InputError, VerificationError
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.experiment import driver
from pipeline.experiment.config.compose import Overrides, compose
from pipeline.experiment.config.settings import Settings, settings_of
from pipeline.experiment.job import AUTO, FILES, Job, Recipe, RowBatch, Trial
from pipeline.experiment.plan import Plan
from pipeline.experiment.replay import (
    add_proof,
    limits_of,
    match_commands,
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
    Store,
    TableName,
)
from pipeline.records.rows import Row
from pipeline.records.writer import Writer, open_writer
from pipeline.solving.backends.command import NamedFile
from pipeline.verification.references import Basis

if TYPE_CHECKING:
    from pipeline.records.reader import Results

_SHOWN_COLUMNS: dict[TableName, tuple[str, ...]] = {
    "trials": ("answer", "count", "wins", "termination", "verified", "verified_by", "wall_s", "error"),
    "instances": ("rows", "cols", "expected", "termination", "source_termination", "verified", "error"),
}
_SHOWN_PROOF_COLUMNS = ("proof_termination", "proof_verified", "proof_bytes", "proof_error")
_SAME_TIME_FACTOR, _SAME_TIME_S = 2, 0.1  # a single timing on another machine, or at another hour, is no more exact


def run(overrides: Overrides = (), *, config_dir: PathLike | None = None) -> Results:
    """Run an experiment as `sweeplab run` does, and return its `Results`.

    `overrides` is a list of `KEY=VALUE` strings, or a mapping. A failed check raises `VerificationError` after the rows
    and the report are stored. An incomplete run gives a warning. Your script needs no `__main__` guard, and its own
    Hydra state is left alone.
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
    """Do the work that is missing, and return the report's summary. `on_start` is first called with that work."""
    settings = plan.settings
    with open_writer(Store(settings.output)) as writer:
        pending = driver.prepare(plan, writer)
        on_start(pending)
        driver.execute(plan, pending, writer)
        del pending  # its index would add to the report's memory
        announce("checking the results")
        summary = None if settings.audit else current_summary(writer.store, report_folder(settings), settings.report)
        return summary or _audit_and_report(settings, writer)


def _audit_and_report(settings: Settings, writer: Writer) -> dict[str, Any]:
    """Run the audit if the config asks for it, write the report, and return its summary."""
    from pipeline.analysis.report import write_report  # pandas is slow to import, and a repeated run does not need it

    folders, target = [settings.output], report_folder(settings)
    if settings.audit:
        from pipeline.workflows.audit import audit, save_reproductions

        announce("checking the tiles, an export and the results")
        found = audit(settings, writer.store)
        writer.record_audit(found | {"reproductions": []})
        # The verdict is on disk before anything is shrunk, in case that goes wrong.
        if write_report(folders, target, figures=False)["verdict"] == Verdict.FAIL:
            announce("shrinking the failures")
            writer.record_audit(found | {"reproductions": save_reproductions(writer.store, settings.backends)})
    announce("checking the results and writing the report")
    return write_report(folders, target, settings.report)


# Replaying stored rows.


class StoredAndNow(NamedTuple):
    stored: Any
    now: Any


@dataclass(frozen=True)
class Replay:
    """One stored trial, or one stored instance if `trial` is None, compared with its repetition on this machine.

    `result` has the columns to show, `changed` the answers and sizes that conflict, and `environment` whatever differs
    between the two machines.
    """

    recipe: Recipe
    trial: Trial | None
    result: dict[str, StoredAndNow]
    changed: dict[str, StoredAndNow]
    environment: dict[str, StoredAndNow]

    @property
    def has_same_time(self) -> bool | None:
        """Whether the two times roughly agree, or None unless this is a trial that has both."""
        times = self.result.get("wall_s")
        if times is None or None in times:
            return None
        shorter, longer = sorted(times)
        return longer <= max(_SAME_TIME_FACTOR * shorter, shorter + _SAME_TIME_S)


class Replays(NamedTuple):
    """The replays of several ids. `failures` come from a run's checks on all the new rows, such as a disagreement."""

    each: list[Replay]
    failures: list[str]

    @property
    def have_failed(self) -> bool:
        return bool(self.failures) or any(one.changed for one in self.each)


def replay(store: Store, ids: Sequence[str], commands: Sequence[str] = ()) -> Replays:
    """Repeat stored trials or instances on this machine. Each of `ids` is an id, or a unique prefix of one.

    `commands` are the user's own command lines, for the trials that ran an external solver.
    """
    from pipeline.analysis.checks import run_checks
    from pipeline.analysis.data import prepare_data
    from pipeline.records.reader import results_from_rows

    announce("looking up what is stored")
    wanted, each, rows = [_find_row(store, prefix, "trials", "instances") for prefix in ids], [], RowBatch()
    given = match_commands(set(filter(None, map(stored_argv, wanted))), commands)
    trials = [trial_of(row, given.get(stored_argv(row) or ())) if "trial_id" in row else None for row in wanted]
    with closing(Sandbox()) as sandbox:
        for number, (stored, trial) in enumerate(zip(wanted, trials, strict=True), 1):
            announce(f"replaying {number} of {len(wanted)}")
            found, new_rows = _replay_one(store, sandbox, stored, trial)
            each.append(found)
            rows.extend(new_rows)
    announce("checking the new rows")
    checked = run_checks(prepare_data(results_from_rows(rows.instances, rows.trials)))
    return Replays(each, [f"{check.name}: {detail}" for check in checked for detail in check.failures["detail"]])


def _replay_one(store: Store, sandbox: Sandbox, stored: dict[str, Any], trial: Trial | None) -> tuple[Replay, RowBatch]:
    stored_instance = _find_row(store, stored["instance_id"], "instances")
    recipe = recipe_of(store, stored_instance)
    rows = run_to_end(sandbox, Job(recipe, [trial] if trial else []), limits_of(stored))
    has_proof = stored_instance["proof_termination"] and (trial is None or stored["verified_by"] == Basis.PROOF)
    if has_proof:
        add_proof(sandbox, recipe, rows, proof_limits_of(stored_instance))
    changed = _conflicts("instances", stored_instance, rows.instances[0])
    if trial:
        changed |= _conflicts("trials", stored, rows.trials[0])
    now: Row = rows.trials[0] if trial else rows.instances[0]
    result = {
        name: StoredAndNow(stored[name], getattr(now, name))
        for name in _SHOWN_COLUMNS["trials" if trial else "instances"]
    }
    if has_proof:
        result |= {
            name: StoredAndNow(stored_instance[name], getattr(rows.instances[0], name)) for name in _SHOWN_PROOF_COLUMNS
        }
    return Replay(recipe, trial, result, changed, _environment_changes(store, stored, recipe, trial)), rows


def _find_row(store: Store, prefix: str, *tables: TableName) -> dict[str, Any]:
    """Return the one row whose id starts with `prefix`, from the first of the tables that has such a row."""
    for table in tables:
        found = _rows_with_prefix(store, table, prefix) if prefix.isascii() else []
        if len(found) > 1:
            raise InputError(f"{store.folder} has more than one {KEYS[table]} that starts with {prefix!r}")
        if found:
            return found[0]
    raise InputError(f"{store.folder} has no {' or '.join(map(KEYS.__getitem__, tables))} that starts with {prefix!r}")


def _rows_with_prefix(store: Store, table: TableName, prefix: str) -> list[dict[str, Any]]:
    found, key = [], KEYS[table]
    for path in store.shards(table):
        if pc.any(pc.starts_with(store.read_shard(path, table, [key])[key], prefix)).as_py():
            rows = store.read_shard(path, table)  # it may have grown since the line above
            found += rows.filter(pc.starts_with(rows[key], prefix)).slice(0, 2).to_pylist()
    return found


def _conflicts(table: TableName, stored: dict[str, Any], now: Row) -> dict[str, StoredAndNow]:
    """Return the answers and sizes that are known in both rows, and differ."""
    facts = {name: StoredAndNow(stored[name], getattr(now, name)) for name in FACTS[table]}
    return {
        name: both for name, both in facts.items() if both.stored != both.now and not {None, Answer.UNKNOWN} & {*both}
    }


def _environment_changes(
    store: Store, stored: dict[str, Any], recipe: Recipe, trial: Trial | None
) -> dict[str, StoredAndNow]:
    run: dict[str, Any] = next((run for run in store.runs() if run["run_id"] == stored["run_id"]), {})
    host: dict[str, Any] = next((host for host in run.get("hosts", ()) if host["host"] == stored["host"]), {})
    then = {**run.get("environment", {}), **run.get("versions", {}), **host, "commit": run.get("commit")}
    generators = [] if recipe.generator == FILES else [recipe.generator]
    backends = [] if trial is None or trial.backend == AUTO else [trial.backend]
    layouts = [recipe.layout] if recipe.layout else []
    players = [trial.player] if trial and trial.player else []
    driver = provenance.describe_driver()
    programs = program_files(trial.backend, trial.options) if trial else []
    now = {**environment(generators, backends, programs, layouts, players), **driver["versions"], **driver["driver"]}
    now["commit"] = driver["commit"]
    if argv := stored_argv(stored):  # the user may keep the program in another place
        then[programs[0].label] = then.get(NamedFile(argv[0], is_program=True).label)
    for file in programs:
        if then.get(file.label) != now[file.label]:
            warnings.warn(f"the {file.label} has changed since the trial was stored: its digest differs", stacklevel=1)
    return {name: StoredAndNow(then.get(name), value) for name, value in now.items() if then.get(name) != value}
