"""Run an experiment: generate, reduce, solve, store, check and report.

Running the same command again does only what is missing. The exit status is 0 for a pass, 1 if a check failed,
and 3 if the run was cut short or checked nothing.
"""

import argparse
import json
import signal
import sys
from typing import TextIO

import yaml

from pipeline.cli.arguments import add_json
from pipeline.cli.verdict import print_verdict
from pipeline.core.progress import announce
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.overrides import runs_of
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.experiment.resume import PendingWork
from pipeline.records.folder import Store
from pipeline.workflows.runs import report_folder, run_and_report

EXAMPLES = [
    "sweeplab run experiment=overhead",
    "sweeplab run experiment=blank 'generators.kcnf.variables=range(10,50,10)' backend=cadical,highs",
    "sweeplab run experiment=blank generator=files 'generators.files.glob=*.bench' outputs=planted seed=1,2,3",
    "sweeplab run experiment=scaling cluster=slurm cluster.jobs=20 cluster.interface=ib0 --dry-run",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        help="Hydra overrides: experiment=demo|overhead|scaling|phase|hyperbolic|nightly|blank,"
        " cluster=local|serial|remote|slurm, output=DIR, and any key that --show-config lists",
    )
    parser.add_argument(
        "-cd", "--config-dir", metavar="DIR", help="a folder with your own experiment/NAME.yaml and cluster/NAME.yaml"
    )
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="make a run for each value of a key that is no axis, in turn"
    )
    parser.add_argument("-c", "--cfg", choices=["job"], help="Hydra's spelling of --show-config")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's; ours is always resolved
    parser.add_argument("--show-config", action="store_true", help="print the resolved config and stop")
    parser.add_argument("--dry-run", action="store_true", help="say which trials are new, reused or stale, and stop")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    announce("planning")
    runs = runs_of(args.overrides) if args.multirun else [args.overrides]
    all_settings = [settings_of(compose(overrides, args.config_dir)) for overrides in runs]
    if args.show_config or args.cfg:
        configs = [settings.config for settings in all_settings]
        print(
            "\n".join(map(json.dumps, configs)) if args.json else yaml.safe_dump_all(configs, sort_keys=False).rstrip()
        )
        return 0
    plans = [Plan(settings) for settings in all_settings]  # all first, so that a slip in the last stops no night
    statuses = [_dry_run(plan, args.json) if args.dry_run else _run(plan, args.json) for plan in plans]
    return min(filter(None, statuses), default=0)  # a failed check (1) outranks an incomplete run (3)


def _run(plan: Plan, as_json: bool) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's warning: store what is done
    summary = run_and_report(plan, on_start=lambda backlog: _describe(plan, backlog, sys.stderr))
    return print_verdict(summary, report_folder(plan.settings), as_json)


def _describe(plan: Plan, backlog: PendingWork, stream: TextIO) -> None:
    settings = plan.settings
    budget = f", as far as {settings.budget_s:g} s allow" if settings.budget_s else ""
    print(f"{settings.output}: {plan.num_instances:,} instances, {plan.num_trials:,} trials{budget}", file=stream)
    for (state, reason), count in sorted(backlog.counts.items()):
        if count:
            print(f"  {count:,} {state}: {reason}", file=stream)
    for (state, reason), count in sorted(backlog.proofs.counts.items()):
        print(f"  {count:,} {state} proofs: {reason}", file=stream)
    if settings.proofs and backlog.num_trials:
        print('  each instance that a trial finds "inconsistent" is proved once', file=stream)
    if settings.stop_after and plan.num_trials:
        print(f"  a setup gives up after {settings.stop_after} size(s) in a row with nothing finished", file=stream)
        if unsized := sorted({one.origin.generator for one in plan.families if one.labels.size_value is None}):
            print(f"  instances of {', '.join(unsized)} that have no size option are never skipped", file=stream)
    for shard in backlog.damaged:
        print(f"  {shard} is damaged: a run moves it to damaged/ and redoes its rows", file=stream)


def _dry_run(plan: Plan, as_json: bool) -> int:
    announce("looking up what is stored")
    backlog = PendingWork(plan, Store(plan.settings.output))
    if as_json:
        announce("listing the trials")
        trials = [{"trial_id": trial_id, **standing._asdict()} for trial_id, standing in backlog.explained()]
        proofs = [{**standing._asdict(), "count": count} for standing, count in sorted(backlog.proofs.counts.items())]
        print(json.dumps({"instances": plan.num_instances, "trials": trials, "proofs": proofs}))
    else:
        _describe(plan, backlog, sys.stdout)
    return 0
