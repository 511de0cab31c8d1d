"""One run: work out what is missing, have it done, and store the rows as they come."""

import math
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from tqdm import tqdm

from pipeline.core.progress import announce
from pipeline.experiment.clusters import Pool
from pipeline.experiment.config.settings import Settings
from pipeline.experiment.dispatch import Feed, InOrder, dispatch
from pipeline.experiment.plan import Plan
from pipeline.experiment.proofs import ProofQueue
from pipeline.experiment.resume import PendingWork
from pipeline.experiment.schedule import EarlyStopping
from pipeline.records import provenance
from pipeline.records.folder import FORMAT_VERSION, TableName, count_outcomes
from pipeline.records.writer import Writer
from pipeline.verification.self_test import run_self_test

_FLUSH_S = 2.0
_USUAL_REPORT_S = 15
_MAX_OVERHEAD_SHARE = 0.2  # of a budget, for each of the wait for workers, the last trials and the report
_WORK_PER_FLUSH = 5  # times as long as the last flush took, for when replacing rows rewrites many shards
_TERMINAL_REFRESH_S, _LOG_REFRESH_S = 0.2, 30

_Delivered = dict[TableName, Counter[str]]  # how many rows there are of each outcome


def prepare(plan: Plan, writer: Writer) -> PendingWork:
    writer.merge_small_shards()
    announce("looking up what is stored")
    writer.retire_duplicates()
    backlog = PendingWork(plan, writer.store)
    for shard in backlog.damaged:
        writer.set_aside(shard)
    if writer.restore_instances():
        damaged, backlog = backlog.damaged, PendingWork(plan, writer.store)
        backlog.damaged = damaged
    for sha256 in plan.files.digests:
        if not writer.store.input_path(sha256).exists():
            writer.keep_input(sha256, plan.files.content(sha256))
    return backlog


def execute(plan: Plan, backlog: PendingWork, writer: Writer) -> None:
    proofs = backlog.proofs
    if not (backlog.num_instances or proofs.num_open):
        earlier = writer.store.runs()
        # The latest record must describe the folder as it is now.
        if not earlier or not earlier[-1].get("complete") or writer.has_retired_duplicates:
            writer.record_run(_record(plan, backlog) | {"finished": _now(), "complete": True})
        return
    record, started = _record(plan, backlog), time.monotonic()
    announce("starting the workers")
    with plan.settings.cluster.start(plan.terms) as pool:
        record["hosts"] = pool.hosts
        writer.record_run(record)
        # Only now that there are workers to replace them do stale rows leave the tables.
        announce("setting stale rows aside")
        writer.retire_trials(backlog.retiring_trials)
        writer.expect_instances(backlog.stale_instances)
        delivered: _Delivered = {"instances": Counter(), "trials": Counter()}
        try:
            _collect(plan, backlog, pool, writer, record, _deadline(plan.settings, started), delivered)
        finally:
            _flush(writer, proofs, delivered)
        is_complete = all(record[f"reused_{t}"] + delivered[t].total() == record[f"planned_{t}"] for t in delivered)
        ending = {
            "complete": is_complete and not proofs.num_open,
            "delivered": delivered,
            "proofs_left": proofs.num_open,
        }
        writer.record_run(record | {"finished": _now()} | ending)


def _deadline(settings: Settings, started: float) -> float:
    """When to stop giving out work, so that the run ends with the budget. Call it once there are workers."""
    if settings.budget_s is None:
        return math.inf
    now = time.monotonic()
    overheads_s = now - started, settings.limits.timeout_s, _USUAL_REPORT_S if settings.report else 0
    return now + settings.budget_s - sum(min(one, _MAX_OVERHEAD_SHARE * settings.budget_s) for one in overheads_s)


def _record(plan: Plan, backlog: PendingWork) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "started": _now(),
        "planned_instances": plan.num_instances,
        "reused_instances": plan.num_instances - backlog.num_unmeasured,
        "planned_trials": plan.num_trials,
        "reused_trials": plan.num_trials - backlog.num_trials,
        "coverage": plan.coverage(),
        "config": plan.settings.config,
        "environment": plan.environment,
        "dependencies": {name: value for found in plan.dependencies.values() for name, value in found.items()},
        "backends": plan.backend_versions,
        "layouts": plan.declared,
        "controls": run_self_test(),
        "hosts": [],
        **provenance.describe_driver(),
    }


def _collect(
    plan: Plan,
    backlog: PendingWork,
    pool: Pool,
    writer: Writer,
    record: dict[str, Any],
    deadline: float,
    delivered: _Delivered,
) -> None:
    """Hand rows to the writer until the work or the budget ends, and count them in `delivered`."""
    settings, proofs = plan.settings, backlog.proofs
    recorded_hosts, next_flush = len(pool.hosts), time.monotonic() + _FLUSH_S
    unit, total = ("trial", backlog.num_trials) if plan.num_trials else ("instance", backlog.num_instances)
    if only_proofs := not backlog.num_instances:
        unit, total = "proof", proofs.num_open
    refresh_s = _TERMINAL_REFRESH_S if sys.stderr.isatty() else _LOG_REFRESH_S
    feed: Feed = EarlyStopping(plan, backlog) if backlog.series else InOrder(map(backlog.job, backlog.places.data))
    announce("")  # the bar takes over
    with tqdm(total=total, unit=unit, mininterval=refresh_s, smoothing=0.05) as bar:
        for rows in dispatch(feed, proofs, pool, settings.limits, deadline):
            delivered["instances"] += count_outcomes("instances", rows.instances)
            delivered["trials"] += count_outcomes("trials", rows.trials)
            writer.add("instances", rows.instances)
            writer.add("trials", rows.trials)
            for proved in rows.proofs:
                proofs.take(proved, writer)
            if not only_proofs and (ordered := proofs.num_done + proofs.num_open):
                bar.set_postfix_str(f"{proofs.num_done:,} of {ordered:,} proofs", refresh=False)
            bar.update(len(rows.proofs if only_proofs else rows.trials if plan.num_trials else rows.instances))
            if (began := time.monotonic()) > next_flush:
                _flush(writer, proofs, delivered)
                ended = time.monotonic()
                next_flush = ended + max(_FLUSH_S, _WORK_PER_FLUSH * (ended - began))
                if len(pool.hosts) > recorded_hosts:
                    writer.record_run(record)
                    recorded_hosts = len(pool.hosts)
    announce("storing the rows and stopping the workers")


def _flush(writer: Writer, proofs: ProofQueue, delivered: _Delivered) -> None:
    writer.flush()
    delivered["trials"] += proofs.revise(writer)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
