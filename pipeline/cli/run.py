"""Run an experiment: generate, reduce, solve, store, check and report.

Running the same command again does only what is missing.
"""

import argparse
import json
import signal
import sys
from typing import TextIO

import yaml

from pipeline.cli.arguments import add_json
from pipeline.cli.verdict import print_verdict
from pipeline.experiment.backlog import Backlog
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.records.store import Store
from pipeline.workflows.running import report_folder, run_and_report

EXAMPLES = [
    "sweeplab run experiment=overhead",
    "sweeplab run experiment=blank generator=kcnf 'generators.kcnf.variables=[5,10]' 'backend=[cadical,highs]'",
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
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with your own experiment/NAME.yaml files")
    parser.add_argument("--show-config", action="store_true", help="print the resolved config and stop")
    parser.add_argument("--dry-run", action="store_true", help="say which trials are new, reused or stale, and stop")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_of(compose(args.overrides, args.config_dir))
    if args.show_config:
        print(json.dumps(settings.config) if args.json else yaml.safe_dump(settings.config, sort_keys=False).rstrip())
        return 0
    plan = Plan(settings)
    if args.dry_run:
        return _dry_run(plan, Backlog(plan, Store(settings.output)), args.json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's warning: store what is done
    summary = run_and_report(plan, on_start=lambda backlog: _describe(plan, backlog, sys.stderr))
    return print_verdict(summary, report_folder(settings), args.json)


def _describe(plan: Plan, backlog: Backlog, stream: TextIO) -> None:
    settings = plan.settings
    budget = f", as far as {settings.budget_s:g} s allow" if settings.budget_s else ""
    print(f"{settings.output}: {plan.num_instances:,} instances, {plan.num_trials:,} trials{budget}", file=stream)
    for (state, reason), count in sorted(backlog.counts.items()):
        if count:
            print(f"  {count:,} {state}: {reason}", file=stream)
    for shard in backlog.damaged:
        print(f"  {shard} is damaged: a run moves it to damaged/ and redoes its rows", file=stream)


def _dry_run(plan: Plan, backlog: Backlog, as_json: bool) -> int:
    if as_json:
        trials = [{"trial_id": trial_id, **standing._asdict()} for trial_id, standing in backlog.explained()]
        print(json.dumps({"instances": plan.num_instances, "trials": trials}))
    else:
        _describe(plan, backlog, sys.stdout)
    return 0
