"""The commands that make and read results folders: run, report, status, compare, trend, replay, reproduce, export."""

from __future__ import annotations

import argparse
import json
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pipeline.cli.arguments import add_json
from pipeline.cli.console import print_message
from pipeline.core.errors import InputError, unknown
from pipeline.core.progress import announce
from pipeline.core.text import counted, escape_surrogates, join_with_and, sanitize
from pipeline.records.folder import Completion, Store, count_proof_outcomes, is_locked, read_completion

if TYPE_CHECKING:
    from pipeline.analysis.compare import Comparison
    from pipeline.analysis.render.tables import Table
    from pipeline.experiment.plan import Plan
    from pipeline.experiment.resume import PendingWork
    from pipeline.workflows.runs import Replay, Replays, StoredAndNow

_LABEL_WIDTH = 9
_FAILURES_SHOWN = 3  # for each check
_MAX_DETAIL_LENGTH = 300
_MAX_LISTED = 30  # rows of a table
_TERMINATION_COLUMNS = ("termination", "proof_termination")
_MAX_LEFT_OUT_SHOWN = 10
_LARGE_SET_BYTES = 100e6


def configure_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        help="a config override, such as experiment=overhead, cluster=slurm or output=DIR, or an experiment's YAML"
        " file",
    )
    _add_config_dir(parser)
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="make a separate run for each value of a key such as samples"
    )
    parser.add_argument("-c", "--cfg", choices=["job"], help="the same as --show-config")
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's; accepted and ignored
    parser.add_argument("--show-config", action="store_true", help="print the resolved config and stop")
    parser.add_argument(
        "--dry-run", action="store_true", help="count the new, reused and stale trials (list them with --json)"
    )
    _add_verdict_options(parser)


def _add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="also read config files from this folder")


def _add_verdict_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="list every check, finding and note")
    add_json(parser)


def run_command(args: argparse.Namespace) -> int:
    """Run an experiment: generate the instances, run the trials, check the results and write a report.

    Repeating the command runs only the trials that are missing.

    examples:
      sweeplab run experiment=overhead
      sweeplab run my_study.yaml samples=20
      sweeplab run experiment=blank 'generators.kcnf.variables=range(10,50,10)' backend=cadical,highs
      sweeplab run experiment=blank generator=files 'generators.files.glob=*.bench' outputs=planted seed=1,2,3
      sweeplab run experiment=scaling cluster=slurm cluster.jobs=20 cluster.interface=ib0 --dry-run
    """
    import yaml

    from pipeline.experiment.config.compose import compose
    from pipeline.experiment.config.settings import settings_of
    from pipeline.experiment.config.syntax import split_into_runs
    from pipeline.experiment.plan import Plan

    announce("planning")
    runs = split_into_runs(args.overrides) if args.multirun else [args.overrides]
    all_settings = [settings_of(compose(overrides, args.config_dir)) for overrides in runs]
    if args.show_config or args.cfg:
        configs = [settings.config for settings in all_settings]
        print(
            "\n".join(map(json.dumps, configs)) if args.json else yaml.safe_dump_all(configs, sort_keys=False).rstrip()
        )
        return 0
    plans = [Plan(settings) for settings in all_settings]  # all are checked before the first one starts
    statuses = [_dry_run(plan, args.json) if args.dry_run else _run(plan, args) for plan in plans]
    return min(filter(None, statuses), default=0)  # a failed check (1) outranks an incomplete run (3)


def _run(plan: Plan, args: argparse.Namespace) -> int:
    from pipeline.workflows.runs import report_folder, run_and_report

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # sent by batch systems; store the finished rows
    summary = run_and_report(plan, on_start=lambda pending: _print_plan(plan, pending, sys.stderr))
    return _print_verdict(summary, report_folder(plan.settings), args)


def _dry_run(plan: Plan, as_json: bool) -> int:
    from pipeline.experiment.resume import PendingWork

    announce("looking up what is stored")
    pending = PendingWork(plan, Store(plan.settings.output))
    if as_json:
        announce("listing the trials")
        trials = [{"trial_id": trial_id, **status._asdict()} for trial_id, status in pending.trial_statuses()]
        proofs = [{**status._asdict(), "count": count} for status, count in sorted(pending.proofs.counts.items())]
        print(json.dumps({"instances": plan.num_instances, "trials": trials, "proofs": proofs}))
    else:
        _print_plan(plan, pending, sys.stdout)
    return 0


def _print_plan(plan: Plan, pending: PendingWork, stream: TextIO) -> None:
    """Print the size of a plan, and how much of it is new, reused or stale."""
    settings = plan.settings
    size = f"{counted(plan.num_instances, 'instance')}, {counted(plan.num_trials, 'trial')}"
    budget = f", or as many as fit in {settings.budget_s:g} s" if settings.budget_s else ""
    print(f"Plan for {settings.output}: {size}{budget}", file=stream)
    for (state, reason), count in sorted(pending.counts.items()):
        if count:
            print(f"  {count:,} {state}: {reason}", file=stream)
    for (state, reason), count in sorted(pending.proofs.counts.items()):
        print(f"  {counted(count, f'{state} proof')}: {reason}", file=stream)
    if layouts := settings.layouts_without_inference:
        print(f"  no inference boards are built in {join_with_and(layouts)}, for lack of that guarantee", file=stream)
    if settings.proofs and pending.num_trials:
        print("  a proof is written for each instance that a trial finds inconsistent", file=stream)
    if settings.precision:
        goal = f"until each 95% interval reaches at most {settings.precision:g} to either side"
        print(f"  more samples follow {goal}, up to max_samples={settings.max_samples}", file=stream)
    if settings.stop_after and plan.num_trials:
        sizes = "a size" if settings.stop_after == 1 else f"{settings.stop_after} sizes in a row"
        print(f"  each setup stops after {sizes} at which no trial finishes", file=stream)
        if unsized := sorted({one.origin.generator for one in plan.families if one.labels.size_value is None}):
            print(f"  instances of {', '.join(unsized)} that have no size option are never skipped", file=stream)
    for shard in pending.damaged:
        print(f"  {shard} is damaged; the run moves it to damaged/ and computes its rows again", file=stream)


def configure_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a results folder")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="the folder to write (default: DIR/report)")
    meaning = "the column of trials that rankings and plots compare, such as solve_cpu_s or conflicts (default: wall_s)"
    parser.add_argument("--measure", metavar="COLUMN", default="wall_s", help=meaning)
    _add_verdict_options(parser)


def report_command(args: argparse.Namespace) -> int:
    """Check stored results and write their report. Several folders are merged into one report.

    examples:
      sweeplab report results/demo
      sweeplab report results/demo results/scaling -o results/both
      sweeplab report results/demo --measure conflicts -o results/demo-conflicts
    """
    from pipeline.analysis.measures import Measure
    from pipeline.analysis.report import write_report

    if args.output is None and len(args.folders) > 1:
        raise InputError("a report on several folders needs -o DIR")
    target = args.output or args.folders[0] / "report"
    announce("checking the results and writing the report")
    return _print_verdict(write_report(args.folders, target, measure=Measure(args.measure)), target, args)


def _print_verdict(summary: Mapping[str, Any], report: Path, args: argparse.Namespace) -> int:
    """Print a report's summary, and return the exit status of its verdict."""
    from pipeline.analysis.verdict import PAGE, SUMMARY, Verdict

    if args.json:
        print(json.dumps(summary))
    else:
        for label, text in _summary_lines(summary, args.verbose):
            _print_labelled(label, text)
        gaps = "".join(f"{gap['detail']}; " for gap in summary["gaps"])
        page = report / (PAGE if PAGE in summary["files"] else SUMMARY)
        print(escape_surrogates(f"{summary['verdict'].upper()}: {gaps}see {page}"))
    return Verdict(summary["verdict"]).exit_status


def _summary_lines(summary: Mapping[str, Any], verbose: bool) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each line above the verdict. Failed checks are always listed."""
    from pipeline.analysis.verdict import Findings, cautions, counting_notes, describe_counts

    findings = Findings.of(summary)
    yield "Run:", f"{describe_counts(summary)}. {findings.scope}"
    yield "Finding:", findings.main
    if verbose:
        yield from (("Finding:", text) for text in findings.others)
    yield "Checks:", findings.checks
    for check in summary["checks"]:
        if check["failed"]:
            yield "  FAIL", f"{check['name']}: {check['failed']:,} of {check['checked']:,} failed"
        elif check["checked"] and verbose:
            yield "  ok", f"{check['name']}: {check['checked']:,} of {check['checked']:,}"
        failures = [failure for failure in summary["failures"] if failure["check"] == check["name"]]
        yield from (("", _describe_failure(failure)) for failure in failures[:_FAILURES_SHOWN])
    yield from (("Note:", text) for text in [*cautions(summary), *(counting_notes(summary) if verbose else ())])
    for one in summary["reproductions"]:
        yield "Shrunk:", f"{one['file']} ({one['size']}; {one['state']}) fails with: {one['command']}"


def _print_labelled(label: str, text: str) -> None:
    """Print text beside its label. It is wrapped only on a terminal, so that a log has one line for each item."""
    line = escape_surrogates(f"{label:{_LABEL_WIDTH}}{text}")
    if sys.stdout.isatty() and label != "Shrunk:":  # a wrapped command could not be copied
        width, indent = shutil.get_terminal_size().columns, " " * _LABEL_WIDTH
        line = textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    print(line)


def _describe_failure(failure: Mapping[str, Any]) -> str:
    detail = (failure["detail"] or "?").splitlines()[0][:_MAX_DETAIL_LENGTH]
    if failure["name"]:
        detail = f"{failure['name']}: {detail}"
    if failure["trial_id"]:
        return f"trial {failure['trial_id']}: {detail}"
    return f"instance {failure['instance_id']}: {detail}" if failure["instance_id"] else detail


def configure_status(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a results folder")
    add_json(parser)


def status_command(args: argparse.Namespace) -> int:
    """Show the progress of the latest run in a folder, also while it is running.

    examples:
      sweeplab status results/demo
    """
    announce("reading the results")
    store = Store.existing(args.folder)
    is_running, completion = is_locked(store.folder), read_completion(store)
    state = "running" if is_running else "finished" if completion.is_finished else "interrupted"
    planned, done, trials = completion.planned("trials"), completion.done("trials"), completion.counts["trials"]
    remaining_s = _estimate_remaining_s(completion) if is_running else None
    damaged = sum(table.damaged_shards for table in completion.counts.values())
    proofs = count_proof_outcomes(store)
    if args.json:
        progress = {"state": state, "planned_trials": planned, "done_trials": done, "remaining_s": remaining_s}
        rows = {"terminations": trials.terminations, "failed_verification": trials.failed_checks}
        print(json.dumps({**progress, **rows, "damaged_shards": damaged, "proofs": proofs}))
        return 0
    left = "" if remaining_s is None else f", about {timedelta(seconds=round(remaining_s))} to go"
    if completion.is_finished and done < planned and completion.run["config"].get("budget_s"):
        left = ", because the time budget ran out"
    print(f"{state}: {done:,} of {counted(planned, 'trial')}{left}")
    print("stored:", ", ".join(f"{count:,} {name}" for name, count in trials.terminations.items()) or "no trials")
    if proofs:
        print("proofs:", ", ".join(f"{count:,} {outcome}" for outcome, count in proofs.items()))
    if trials.failed_checks:
        print(f"{counted(trials.failed_checks, 'answer')} FAILED verification")
    if damaged:
        print(f"{counted(damaged, 'damaged shard')}; the next run computes the lost rows again")
    return 0


def _estimate_remaining_s(completion: Completion) -> float | None:
    """Return the time that the trials left will take at the pace so far, capped by the run's budget."""
    new_trials = completion.counts["trials"].latest.total()
    if not new_trials or completion.is_finished:
        return None
    elapsed = (datetime.now(UTC) - datetime.fromisoformat(completion.run["started"])).total_seconds()
    remaining = elapsed / new_trials * (completion.planned("trials") - completion.done("trials"))
    budget_s = completion.run["config"]["budget_s"]
    return min(remaining, max(0, budget_s - elapsed)) if budget_s else remaining


def configure_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a results folder")
    parser.add_argument("new", metavar="NEW", help="a results folder with the same instances")
    parser.add_argument(
        "--min-seconds", metavar="S", type=float, default=0.02, help="ignore shorter times (default: %(default)s)"
    )
    _add_tolerance(parser)
    add_json(parser)


def _add_tolerance(parser: argparse.ArgumentParser) -> None:
    meaning = "ignore a smaller slowdown than this; 0.25 means a quarter (default: %(default)s)"
    parser.add_argument("--tolerance", metavar="FRACTION", type=float, default=0.25, help=meaning)


def compare_command(args: argparse.Namespace) -> int:
    """Compare two runs. Times are compared only if either run had repetitions=2 or more.

    The exit status is 1 if an answer or size changed, a trial no longer finishes, or a slowdown is significant.
    Otherwise it is 3 if the new run lacks trials of the old one.

    examples:
      sweeplab compare results/before results/after
    """
    from pipeline.analysis.compare import compare
    from pipeline.analysis.data import load_data

    if not (args.tolerance >= 0 and args.min_seconds >= 0):
        raise InputError("--tolerance and --min-seconds must not be negative")
    announce("reading the results")
    old, new = (load_data([folder], digests=True) for folder in (args.old, args.new))
    announce("comparing")
    result = compare(old, new, args.tolerance, args.min_seconds)
    if not result.instances:
        raise InputError(f"{args.old} and {args.new} have no instance in common; use the same config and run seed")
    if args.json:
        counts = {name: getattr(result, name) for name in ("verdict", "instances", "cases", "only_old", "only_new")}
        tables = result.changes, result.differences, result.times
        print(json.dumps(counts | _as_records(tables)))
    else:
        _print_comparison(result)
    return result.verdict.exit_status


def _as_records(tables: Iterable[Table]) -> dict[str, Any]:
    return {table.name: json.loads(table.frame.to_json(orient="records")) for table in tables}


def _print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        if len(table.frame):
            print(sanitize(f"\n{table.title}:\n{table.text(_MAX_LISTED)}"))


def _print_comparison(result: Comparison) -> None:
    shared = f"{counted(result.instances, 'instance')} and {counted(result.cases, 'trial')}"
    print(f"in common: {shared}, not counting repetitions")
    if result.only_old or result.only_new:
        only_old = counted(result.only_old, "trial")
        print(f"not compared: {only_old} only in the old run, and {result.only_new:,} only in the new one")
    _print_tables([result.times, result.differences, result.changes])
    if changes := len(result.changes.frame):
        print(f"\nFAIL: {counted(changes, 'change')}")
    elif result.only_old:
        print(f"\nINCOMPLETE: nothing got worse, but the new run lacks {result.only_old:,} of the old one's trials")
    elif differences := len(result.differences.frame):
        print(f"\nPASS: {counted(differences, 'outcome')} changed, but nothing got worse")
    else:
        is_timed = result.times.frame["verdict"].eq("no slowdown").any()
        print("\nPASS: no change" + ("" if is_timed else " in answers or sizes; the times were not tested"))


def configure_trend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        metavar="DIR",
        nargs="+",
        type=Path,
        help="the results folder of a night, or a folder of such folders",
    )
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder to write")
    _add_tolerance(parser)
    add_json(parser)


def trend_command(args: argparse.Namespace) -> int:
    """Show verdicts, coverage and times across nightly runs.

    The exit status is 1 if the latest night has a regression. Otherwise it is 3 if that night is incomplete, covers
    less than earlier nights, or cannot be compared with them.

    examples:
      sweeplab trend results/nightly -o results/trend
      sweeplab trend results/nightly/202601* -o january
    """
    from pipeline.analysis.trend import TREND_PAGE, analyse_trend, load_nights, write_trend

    if not args.tolerance >= 0:
        raise InputError("--tolerance must not be negative")
    announce("reading and checking the nights")
    trend = analyse_trend(load_nights(args.folders), args.tolerance)
    announce("drawing the trend")
    summary = write_trend(trend, args.output)
    if args.json:
        print(json.dumps(summary))
    else:
        print(escape_surrogates(trend.overview().text(len(trend.nights))), end="\n\n")
        if trend.regressions:
            print(escape_surrogates(trend.findings().text(_MAX_LISTED)), end="\n\n")
        print(escape_surrogates(f"{summary['headline']}: {summary['finding']}; see {args.output / TREND_PAGE}"))
    return trend.verdict.exit_status


def configure_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a results folder")
    parser.add_argument(
        "ids",
        metavar="ID",
        nargs="+",
        help="the id of a trial or an instance, or a unique prefix of it",
    )
    _add_command(parser)
    add_json(parser)


def _add_command(parser: argparse.ArgumentParser) -> None:
    meaning = "an external solver's command line, since a stored one is never run; may be repeated"
    parser.add_argument("--command", metavar="LINE", action="append", default=[], help=meaning)


def replay_command(args: argparse.Namespace) -> int:
    """Run stored trials again on this machine, and show what differs. The folder is not changed.

    The exit status is 1 if an answer or size has changed, or if the new results fail a check.

    examples:
      sweeplab replay results/demo 3fa41c
      sweeplab replay results/demo 3fa41c 9be207
      sweeplab replay results/mine 70d2e8 --command 'minisat {cnf} {model}'
    """
    from pipeline.workflows.runs import replay

    found = replay(Store.existing(args.folder), args.ids, args.command)
    if args.json:
        each = list(map(_replay_as_json, found.each))
        print(json.dumps((each[0] if len(each) == 1 else {"replays": each}) | {"failures": found.failures}))
        return int(found.have_failed)
    for one in found.each:
        _print_replay(one)
    for failure in found.failures:
        print(escape_surrogates(f"FAIL {failure.splitlines()[0]}"))
    print(_replay_conclusion(found))
    return int(found.have_failed)


def _replay_conclusion(found: Replays) -> str:
    if found.have_failed:
        return "FAIL: a result has changed or fails a check"
    endings = [pair for one in found.each for name, pair in one.result.items() if name in _TERMINATION_COLUMNS]
    if changed := [f"{stored} then, {now} now" for stored, now in endings if stored != now]:
        return f"no answer has changed, but the termination has: {'; '.join(changed)}"
    times = [one.result["wall_s"] for one in found.each if one.has_same_time is False]
    if changed := [f"{stored:.3g} s then, {now:.3g} s now" for stored, now in times]:
        return f"the answer was reproduced, but the time was not: {'; '.join(changed)}"
    return "reproduced"


def _replay_as_json(found: Replay) -> dict[str, Any]:
    ids = {"trial_id": found.trial.trial_id if found.trial else None, "instance_id": found.recipe.instance_id}
    differences = {"changed": found.changed, "same_time": found.has_same_time, "environment": found.environment}
    return ids | found.result | differences


def _print_replay(found: Replay) -> None:
    trial, recipe = found.trial, found.recipe
    if trial:
        presolve = "with presolve" if trial.presolve else "without presolve"
        print(f"trial {trial.trial_id}: {trial.task} with {trial.backend} {trial.options}, {presolve}")
    print(f"instance {recipe.instance_id}: {recipe.generator} {recipe.parameters}, instance seed {recipe.seed}")
    _print_pairs("result", found.result | found.changed)
    _print_pairs("environment", found.environment)


def _print_pairs(title: str, pairs: dict[str, StoredAndNow]) -> None:
    print(f"{title} (stored -> now):" + ("" if pairs else " the same"))
    for name, pair in pairs.items():
        if any(value is not None for value in pair):
            shown = " -> ".join(f"{value:.4g}" if isinstance(value, float) else str(value) for value in pair)
            print(f"  {name}: {escape_surrogates(shown)}")


def configure_reproduce(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a results folder")
    meaning = "an override of cluster, limits, pin_cores or report, such as cluster=slurm"
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help=meaning)
    parser.add_argument("-o", "--output", metavar="NEW", type=Path, required=True, help="the new results folder")
    _add_config_dir(parser)
    _add_command(parser)
    add_json(parser)


def reproduce_command(args: argparse.Namespace) -> int:
    """Run the study of a results folder again, with its stored input files, and compare the answers, sizes and times.

    The exit status is 1 if an answer or size has changed, or if a check fails. Otherwise it is 3 if a stored result was
    not obtained again. Other times are shown, but are no failure. Repeating the command resumes the work.

    examples:
      sweeplab reproduce results/demo -o results/again
      sweeplab reproduce from-a-colleague -o mine cluster=slurm cluster.jobs=20 limits.timeout_s=600
      sweeplab reproduce results/mine -o results/again --command 'minisat {cnf} {model}'
    """
    from pipeline.workflows.reproduce import reproduce

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    on_start = partial(_print_plan, stream=sys.stderr)
    found = reproduce(Store.existing(args.folder), args.output, args.overrides, args.config_dir, args.command, on_start)
    if args.json:
        outcome = {name: getattr(found, name) for name in ("verdict", "conclusion", "instances", "cases", "missing")}
        print(json.dumps(outcome | _as_records(found.tables) | {"report": found.summary}))
        return found.verdict.exit_status
    for label, text in _summary_lines(found.summary, verbose=False):
        _print_labelled(label, text)
    _print_tables(found.tables)
    if not len(found.environment.frame):
        print("\nThe environment is the same, as far as it was recorded.")
    print(escape_surrogates(f"\n{found.verdict.upper()}: {found.conclusion}; see {args.output / 'report'}"))
    return found.verdict.exit_status


def configure_export(parser: argparse.ArgumentParser) -> None:
    from pipeline.workflows.export import COMPRESSION_RATIOS, PARTS, PROBLEM_FORMATS

    parser.add_argument("folder", metavar="DIR", help="a results folder")
    meaning = "an instance's name, its file's path, or a prefix of its id (default: all)"
    parser.add_argument("ids", metavar="ID", nargs="*", help=meaning)
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the folder to write")
    parser.add_argument(
        "--to", choices=PROBLEM_FORMATS, default="cnf", help="the format of the constraints (default: cnf)"
    )
    meaning = f"the files to write for each instance, with commas between them (default: {','.join(PARTS)})"
    parser.add_argument("--parts", metavar="LIST", default=",".join(PARTS), help=meaning)
    parser.add_argument("--compress", choices=COMPRESSION_RATIOS, help="compress each of those files")
    parser.add_argument("--dry-run", action="store_true", help="print the expected size and stop")
    add_json(parser)


def export_command(args: argparse.Namespace) -> int:
    """Rebuild stored instances and write them as a benchmark set, with their known answers.

    If the set is expected to take over 100 MB, its size is stated before anything is written. An instance that differs
    from the stored one or failed a check is left out, and the exit status is then 1, or 2 if its input file is missing.

    examples:
      sweeplab export results/demo -o demo-set
      sweeplab export results/iscas -o small-set --parts board,presolved --compress xz
      sweeplab export results/iscas c432 3fa41c -o two --to opb
    """
    from pipeline.workflows.export import MANIFEST, PARTS, Contents, export

    def should_write(expected: dict[str, int]) -> bool:
        if sum(expected.values()) > _LARGE_SET_BYTES and not args.dry_run:
            print_message(f"note: {_describe_size(expected)}; --parts, --compress and --to opb make it smaller")
        return not args.dry_run

    parts = args.parts.replace(",", " ").split()
    for part in parts or [args.parts]:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
    contents = Contents(args.to, parts, args.compress)
    done = export(Store.existing(args.folder), args.ids, args.output, contents, should_write)
    if args.dry_run:
        print(json.dumps(vars(done)) if args.json else _describe_size(done.expected_bytes))
        return 0
    for instance_id, cause in list(done.left_out.items())[:_MAX_LEFT_OUT_SHOWN]:
        print_message(escape_surrogates(f"instance {instance_id} is left out: {cause.splitlines()[0]}"))
    if done.unlisted_files:
        others = f"{counted(done.unlisted_files, 'file')} that the manifest does not list"
        print_message(escape_surrogates(f"note: {args.output} also holds {others}; for a clean set, use a new folder"))
    counts = {"left out": len(done.left_out), "never built": done.unbuilt, "with disputed answers": done.disputed}
    remarks = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    summary = f"{counted(done.exported, 'instance')} exported{remarks}: see {args.output / MANIFEST}"
    print(json.dumps(vars(done)) if args.json else escape_surrogates(summary))
    return done.status


def _describe_size(expected: Mapping[str, int]) -> str:
    def rounded(size: int) -> str:
        unit, name = next(one for one in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")) if max(size, 1) >= one[0])
        return f"{float(f'{size / unit:.2g}'):g} {name}"

    parts = ", ".join(f"{part} {rounded(size)}" for part, size in expected.items() if size)
    return f"the set will take about {rounded(sum(expected.values()))}" + (parts and f" ({parts})")
