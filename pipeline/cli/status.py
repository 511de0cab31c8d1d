"""Say how far the latest run in a folder has got. It works while the run is going."""

import argparse
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from pipeline.cli.arguments import add_json
from pipeline.records.store import DamagedShard, Store
from pipeline.records.writer import is_running

EXAMPLES = ["sweeplab status results/demo"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the output folder of a run")
    add_json(parser)


def _status(store: Store) -> dict[str, Any]:
    running, latest = is_running(store), (store.runs() or [{}])[-1]
    ended: Counter[str] = Counter()
    fresh = failed = damaged = 0
    for path in store.shards("trials"):
        try:
            shard = store.read_shard(path, "trials", ["termination", "verified", "run_id"])
        except DamagedShard:
            damaged += 1
            continue
        for group in (
            pa.TableGroupBy(shard, shard.column_names, use_threads=False).aggregate([([], "count_all")]).to_pylist()
        ):
            ended[group["termination"]] += group["count_all"]
            fresh += group["count_all"] * (group["run_id"] == latest.get("run_id"))
            failed += group["count_all"] * (group["verified"] is False)
    planned, done = latest.get("planned_trials", 0), latest.get("reused_trials", 0) + fresh
    remaining_s = None
    if running and fresh and "finished" not in latest:
        elapsed = (datetime.now(UTC) - datetime.fromisoformat(latest["started"])).total_seconds()
        remaining_s = elapsed / fresh * (planned - done)
        if budget := latest["config"]["budget_s"]:
            remaining_s = min(remaining_s, max(0, budget - elapsed))
    return {
        "state": "running" if running else "finished" if "finished" in latest else "interrupted",
        "planned_trials": planned,
        "done_trials": done,
        "remaining_s": remaining_s,
        "terminations": dict(ended),
        "failed_verification": failed,
        "damaged_shards": damaged,
    }


def run(args: argparse.Namespace) -> int:
    status = _status(Store.existing(args.folder))
    if args.json:
        print(json.dumps(status))
        return 0
    left = "" if status["remaining_s"] is None else f", about {timedelta(seconds=round(status['remaining_s']))} to go"
    print(f"{status['state']}: {status['done_trials']:,} of {status['planned_trials']:,} trials{left}")
    print("stored:", ", ".join(f"{count:,} {name}" for name, count in status["terminations"].items()) or "no trials")
    if status["failed_verification"]:
        print(f"{status['failed_verification']:,} FAILED verification")
    if status["damaged_shards"]:
        print(f"{status['damaged_shards']:,} damaged shards; the next run redoes their rows")
    return 0
