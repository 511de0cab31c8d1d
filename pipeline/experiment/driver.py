"""Carry out a plan: find what is missing, have the workers do it, and store the rows as they arrive.

The driver is the only process that writes to the results folder. It also writes the run's record, at the start and
again at the end, so that a folder always says how far its latest run got.
"""

import math
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from tqdm import tqdm

from pipeline.core.progress import announce
from pipeline.experiment.clusters import Pool
from pipeline.experiment.config.settings import Settings
from pipeline.experiment.dispatch import Feed, InOrder, dispatch
from pipeline.experiment.job import RowBatch
from pipeline.experiment.plan import Plan
from pipeline.experiment.resume import PendingWork
from pipeline.experiment.schedule import EarlyStopping, ProofQueue
from pipeline.records import provenance
from pipeline.records.folder import FORMAT_VERSION, TableName, count_outcomes
from pipeline.records.writer import Writer
from pipeline.verification.self_test import run_self_test

_FLUSH_S = 2.0
_USUAL_REPORT_S = 15
_MAX_OVERHEAD_SHARE = 0.2  # of a budget, for each of the wait for workers, the last trials and the report
_FLUSH_BACKOFF = 5  # after a slow flush, which rewrote many shards, wait this many times as long as it took
_REFRESH_S = 0.2  # of the progress bar


def prepare(plan: Plan, writer: Writer) -> PendingWork:
    """Repair the folder, store the user's files in it, and return what is left to do."""
    announce("looking up what is stored")
    writer.retire_duplicates()
    pending = PendingWork(plan, writer.store)
    for shard in pending.damaged:
        writer.set_aside(shard)
    if writer.restore_instances():
        damaged, pending = pending.damaged, PendingWork(plan, writer.store)
        pending.damaged = damaged
    for sha256 in plan.files.digests:
        if not writer.store.input_path(sha256).exists():
            writer.keep_input(sha256, plan.files.content(sha256))
    return pending


def execute(plan: Plan, pending: PendingWork, writer: Writer) -> None:
    """Run the pending jobs until they are done or the budget ends, and store their rows."""
    proofs = ProofQueue(pending)
    if pending.num_instances or proofs.num_open:
        _Run(plan, pending, proofs, writer).execute()
        return
    earlier = writer.store.runs()
    # There is nothing to do, but the latest record must describe the folder as it is now.
    if not earlier or not earlier[-1].get("complete") or writer.has_retired_duplicates:
        writer.record_run(_run_record(plan, pending) | {"finished": _now(), "complete": True})


class _Run:
    def __init__(self, plan: Plan, pending: PendingWork, proofs: ProofQueue, writer: Writer) -> None:
        self._plan, self._pending, self._proofs, self._writer = plan, pending, proofs, writer
        self._record = _run_record(plan, pending)
        self._outcomes: dict[TableName, Counter[str]] = {"instances": Counter(), "trials": Counter()}

    def execute(self) -> None:
        settings, record, writer, started = self._plan.settings, self._record, self._writer, time.monotonic()
        announce("starting the workers")
        with settings.cluster.start(self._plan.worker_config) as pool:
            record["hosts"] = pool.hosts
            writer.record_run(record)
            # Stale rows leave the tables only now that there are workers to replace them.
            announce("moving stale rows to stale/")
            writer.retire_trials(self._pending.retiring_trials)
            writer.mark_instances_for_replacement(self._pending.stale_instances)
            try:
                self._collect(pool, _deadline(settings, started))
            finally:
                self._flush()
            has_all_rows = all(
                record[f"reused_{table}"] + outcomes.total() == record[f"planned_{table}"]
                for table, outcomes in self._outcomes.items()
            )
            ending = {
                "finished": _now(),
                "complete": has_all_rows and not self._proofs.num_open,
                "delivered": self._outcomes,
                "proofs_left": self._proofs.num_open,
            }
            writer.record_run(record | ending)

    def _collect(self, pool: Pool, deadline: float) -> None:
        """Store rows as the workers deliver them, and show a progress bar if standard error is a terminal."""
        plan, pending, proofs = self._plan, self._pending, self._proofs
        feed: Feed = EarlyStopping(plan, pending) if pending.series else InOrder(map(pending.job, pending.indices.data))
        if not pending.num_instances:
            unit, total = "proof", proofs.num_open
        else:
            unit, total = ("trial", pending.num_trials) if plan.num_trials else ("instance", pending.num_instances)
        recorded_hosts, next_flush = len(pool.hosts), time.monotonic() + _FLUSH_S
        announce("")  # the bar takes over
        with tqdm(total=total, unit=unit, mininterval=_REFRESH_S, smoothing=0.05, disable=None) as bar:
            for rows in dispatch(feed, proofs, pool, plan.settings.limits, deadline):
                self._store(rows)
                if unit != "proof" and (requested := proofs.num_done + proofs.num_open):
                    bar.set_postfix_str(f"{proofs.num_done:,} of {requested:,} proofs", refresh=False)
                bar.update(
                    {"proof": len(rows.proofs), "trial": len(rows.trials), "instance": len(rows.instances)}[unit]
                )
                if (began := time.monotonic()) > next_flush:
                    self._flush()
                    ended = time.monotonic()
                    next_flush = ended + max(_FLUSH_S, _FLUSH_BACKOFF * (ended - began))
                    if len(pool.hosts) > recorded_hosts:
                        self._writer.record_run(self._record)
                        recorded_hosts = len(pool.hosts)
        announce("storing the rows and stopping the workers")

    def _store(self, rows: RowBatch) -> None:
        self._outcomes["instances"] += count_outcomes("instances", rows.instances)
        self._outcomes["trials"] += count_outcomes("trials", rows.trials)
        self._writer.add("instances", rows.instances)
        self._writer.add("trials", rows.trials)
        for result in rows.proofs:
            if result.files is not None:  # stored before any row says that they are
                self._writer.keep_proof(result.instance_id, result.files)
            self._proofs.record(result, self._writer.run_id)

    def _flush(self) -> None:
        """Write the new rows, and put the new proofs into the stored ones.

        Trials are revised first. If the run is killed between the two, the proof counts as missing and is made again.
        """
        writer, proofs = self._writer, self._proofs
        writer.flush()
        self._outcomes["trials"] += writer.revise("trials", proofs.unrevised, proofs.apply_to)
        writer.revise("instances", proofs.unrevised, proofs.apply_to)
        proofs.unrevised.clear()


def _deadline(settings: Settings, started: float) -> float:
    """Return when to stop sending jobs, so that the run ends within its budget. Call it once there are workers."""
    if settings.budget_s is None:
        return math.inf
    now = time.monotonic()
    overheads_s = now - started, settings.limits.timeout_s, _USUAL_REPORT_S if settings.report else 0
    return now + settings.budget_s - sum(min(one, _MAX_OVERHEAD_SHARE * settings.budget_s) for one in overheads_s)


def _run_record(plan: Plan, pending: PendingWork) -> dict[str, Any]:
    """Return the run's entry in `runs/`, as it is before any work."""
    return {
        "format_version": FORMAT_VERSION,
        "started": _now(),
        "planned_instances": plan.num_instances,
        "reused_instances": plan.num_instances - pending.num_unmeasured,
        "planned_trials": plan.num_trials,
        "reused_trials": plan.num_trials - pending.num_trials,
        "coverage": plan.coverage(),
        "config": plan.settings.config,
        "environment": plan.environment,
        "dependencies": {name: value for found in plan.dependencies.values() for name, value in found.items()},
        "backends": plan.backend_versions,
        "layouts": provenance.describe_layouts(plan.settings.layouts),
        "controls": run_self_test(),
        "hosts": [],
        **provenance.describe_driver(),
    }


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
