"""Run an experiment: generate, reduce, solve, store, check and report.

Running the same command again does only what is missing.
"""

import argparse
import signal
import sys

import yaml

from pipeline.analysis.verdict import current_summary
from pipeline.cli.display import print_verdict
from pipeline.experiment import driver
from pipeline.experiment.compose import compose
from pipeline.experiment.plan import Plan
from pipeline.experiment.settings import settings_of
from pipeline.records.store import Store
from pipeline.records.writer import writing

EXAMPLES = [
    "sweeplab run experiment=overhead",
    "sweeplab run generator=kcnf generators.kcnf.variables=[5,10] backend=[cadical,highs] output=results/mine",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        help="Hydra overrides: experiment=demo|overhead|scaling|nightly, cluster=local|serial, output=DIR, ...",
    )
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with your own experiment/NAME.yaml files")
    parser.add_argument("--show-config", action="store_true", help="print the resolved config and stop")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(compose(args.overrides, args.config_dir))
    if args.show_config:
        print(yaml.safe_dump(settings.config, sort_keys=False, default_flow_style=None), end="")
        return 0
    plan, store = Plan(settings), Store(settings.output)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's warning: store what is done
    with writing(store) as writer:
        backlog = driver.prepare(plan, writer)
        for shard in backlog.damaged:
            print(f"{shard} is damaged; it moves to damaged/ and its rows are redone", file=sys.stderr)
        print(f"{settings.name}: {plan.num_instances:,} instances, {plan.num_trials:,} trials", file=sys.stderr)
        for (state, reason), count in sorted(backlog.counts.items()):
            if count:
                print(f"  {count:,} {state}: {reason}", file=sys.stderr)
        driver.execute(plan, backlog, writer)
        del backlog
        target = store.folder / "report"
        summary = current_summary(store, target, settings.report)
        if summary is None:
            from pipeline.analysis.report import write_report

            summary = write_report([store.folder], target, settings.report)
    return print_verdict(summary, target)
