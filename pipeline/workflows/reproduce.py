"""Running the study of a results folder again, from that folder alone, and comparing the two folders.

Each run that has rows in the folder is planned again from its recorded config, and the plan is cut down to the
instances that are stored. So a run that ended at its budget, or that `precision` extended, gives the same instances on
any machine. The latest run goes first, and the earlier ones then reuse what they have in common with it.

The folder is not trusted, as in `experiment.replay`. Its config is validated but never interpolated, its cluster and
output are ignored, its input files come from `inputs/`, and its commands are replaced with the user's.
"""

import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.analysis.checks import CheckedResults
from pipeline.analysis.compare import compare
from pipeline.analysis.data import Data, is_true, load_data
from pipeline.analysis.render.tables import Table
from pipeline.analysis.verdict import Cause, Verdict
from pipeline.core.errors import InputError, Termination
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.core.text import counted, first_few, join_words, parse_words
from pipeline.experiment.config.compose import compose, study_of
from pipeline.experiment.config.settings import Settings, parse_zip, settings_of, sweep_of_words
from pipeline.experiment.config.syntax import key_of
from pipeline.experiment.files import InputPath, StoredFiles
from pipeline.experiment.job import FILES
from pipeline.experiment.plan import Family, Plan
from pipeline.experiment.replay import Argv, command_needed, match_commands, stored_content, with_command
from pipeline.experiment.resume import PendingWork
from pipeline.records.folder import Store
from pipeline.records.reader import CASE, SETUP, input_paths
from pipeline.records.rows import canonical_json
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command import Command
from pipeline.workflows.runs import run_and_report

_OVERRIDABLE = ("cluster", "limits", "pin_cores", "report")  # the keys that leave it the same study
_TIME_TOLERANCE = 1.0  # a trial that needed more than half of its limit may time out on another day

_Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Reproduction:
    """How the new folder compares with the stored one. `summary` is that of the new folder's report.

    `instances` and `cases` count what was compared, and `missing` the stored ones that the new folder lacks. `changes`
    lists the answers and sizes that differ, `unfinished` what used to finish well within its limits and now does not,
    and `differences` every other change of outcome. `stored_faults` lists the stored folder's lost rows and failed
    checks.
    """

    summary: Mapping[str, Any]
    stored_faults: list[str]
    instances: int
    cases: int
    missing: int
    environment: Table
    times: Table
    differences: Table
    unfinished: Table
    changes: Table

    @property
    def tables(self) -> list[Table]:
        return [self.environment, self.times, self.differences, self.unfinished, self.changes]

    @property
    def verdict(self) -> Verdict:
        has_failed = len(self.changes.frame) > 0 or self.summary["verdict"] == Verdict.FAIL
        return Verdict.of(has_failed, bool(self._gaps()))

    @property
    def conclusion(self) -> str:
        if changes := len(self.changes.frame):
            return f"the answers and sizes have {counted(changes, 'change')}"
        if self.summary["verdict"] == Verdict.FAIL:
            return "no answer or size has changed, but the new results fail a check"
        if gaps := self._gaps():
            return f"no answer or size has changed, but {', and '.join(gaps)}"
        text = (
            f"the answers and sizes of {counted(self.instances, 'instance')} and {counted(self.cases, 'trial')} agree"
        )
        if others := len(self.differences.frame):
            return f"{text}, apart from {counted(others, 'result')} under '{self.differences.title}'"
        return text

    def _gaps(self) -> list[str]:
        gaps = [*self.stored_faults, *(gap["detail"] for gap in self.summary["gaps"])]
        if self.missing:
            gaps.append(f"{counted(self.missing, 'stored result')} could not be planned again from a recorded config")
        if unfinished := len(self.unfinished.frame):
            gaps.append(f"{counted(unfinished, 'stored result')} met a limit this time, which limits.* can raise")
        return gaps


def reproduce(
    store: Store,
    target: Path,
    overrides: Sequence[str],
    config_dir: PathLike | None,
    commands: Sequence[str],
    on_start: Callable[[Plan, PendingWork], None],
) -> Reproduction:
    """Run the study again into `target`. `commands` are the user's own command lines for its external solvers."""
    announce("reading the results")
    stored = CheckedResults([store.folder], digests=True)
    old, runs = stored.data, _runs_with_rows(store)
    own = _own_config(overrides, config_dir) | {"output": str(target)}
    studies = [_recorded_settings(store, run, own, overrides) for run in reversed(runs)]
    given = _given_commands(store, studies, commands)
    old.trials["options"] = _stored_options_with(given, old.trials)
    origin = {"runs": [run["run_id"] for run in runs], "commands": [list(one.argv) for one in given.values()]}
    if any(run.get("reproduces") != origin for run in Store(target).runs()):
        raise InputError(f"{target} holds other results, or ones with other commands; choose a new folder")

    announce("planning")
    plans = [
        _stored_part(Plan(_to_repeat(study, given), _stored_files(store, old, run), origin), old)
        for study, run in zip(studies, reversed(runs), strict=True)
    ]
    if not (plans := [plan for plan in plans if plan.num_instances]):
        raise InputError(f"{store.folder} has no instance that one of its recorded configs gives")
    for plan in plans:
        summary = run_and_report(plan, partial(on_start, plan))
    announce("comparing")
    return _compare(stored, load_data([target], digests=True), runs, given, summary)


# Planning


def _runs_with_rows(store: Store) -> list[_Record]:
    """Return the records of the runs that made a row or a proof which the folder still has."""
    columns = [*store.read("instances", ["run_id", "proof_run_id"]).columns, *store.read("trials", ["run_id"]).columns]
    ids = {run_id for column in columns for run_id in column.unique().to_pylist()}
    if not (runs := [run for run in store.runs() if run["run_id"] in ids]):
        raise InputError(f"{store.folder} has no record in runs/ of a run that stored a row")
    return runs


def _own_config(overrides: Sequence[str], config_dir: PathLike | None) -> dict[str, Any]:
    for key in map(key_of, overrides):
        if key.partition(".")[0] not in _OVERRIDABLE:
            raise InputError(
                f"{key} would make it another study; reproduce takes only {', '.join(_OVERRIDABLE)}. To vary the study,"
                " pass its file in configs/ to `sweeplab run`"
            )
        if key == "limits":
            raise InputError("give each limit by itself, as in limits.timeout_s=600, so that the others stay as stored")
    return compose(["experiment=blank", *overrides], config_dir)


def _recorded_settings(store: Store, run: _Record, own: dict[str, Any], overrides: Sequence[str]) -> Settings:
    """Put a run's config over the user's, which supplies the cluster, the output, and keys that are newer than it."""
    try:
        config: dict[str, Any] = own | study_of(run["config"]) | {"reuse_stale": False, "report": own["report"]}
        config["limits"] = own["limits"] | config["limits"]
        for key in map(key_of, overrides):
            section, _, name = key.partition(".")
            config[section] = (config[section] | {name: own[section][name]}) if section == "limits" else own[section]
        return settings_of(config)
    except (InputError, KeyError, TypeError, AttributeError) as error:
        cause = error if isinstance(error, InputError) else "it is damaged"
        raise InputError(f"{store.folder}: cannot use the config of run {run['run_id']}: {cause}") from None


def _given_commands(store: Store, studies: list[Settings], lines: Sequence[str]) -> dict[Argv, Command]:
    choices = (choice for study in studies for choice in study.backends if choice.name == COMMAND)
    stored = list(dict.fromkeys(tuple(choice.options["argv"]) for choice in choices))
    given = match_commands(stored, lines)
    if len(given) < len(stored):
        raise command_needed(f"the study in {store.folder}", [argv for argv in stored if argv not in given])
    return given


def _to_repeat(study: Settings, given: Mapping[Argv, Command]) -> Settings:
    """Put the user's commands into the settings. The stored instances take the place of a budget and a precision."""
    entries = dict(study.config["backends"])
    for label, entry in entries.items():
        if (entry or {}).get("use", label) == COMMAND:
            lines = [list(given[tuple(parse_words(argv, label))].argv) for argv in sweep_of_words(entry["argv"])]
            groups = ([one for one in own if one != "depends_on"] for own in parse_zip(entry.get("zip"), entry, label))
            entries[label] = entry | {"argv": lines, "depends_on": None, "zip": [one for one in groups if len(one) > 1]}
    settings = settings_of({**study.config, "backends": entries})
    return settings.model_copy(update={"budget_s": None, "precision": None})


def _stored_files(store: Store, old: Data, run: _Record) -> StoredFiles:
    """Return the input files that a run found. One of an old release did not record them, and gets them all."""
    paths, rows = list(map(InputPath._make, input_paths([run]))), old.instances[old.instances["generator"] == FILES]
    if "inputs" in run and len(rows):
        rows = rows[rows["param_sha256"].isin([one.sha256 for one in paths])]
    return StoredFiles(rows["parameters"].unique(), partial(stored_content, store), paths)


def _stored_options_with(given: Mapping[Argv, Command], trials: pd.DataFrame) -> pd.Series:
    """Return the `options` that the stored trials will have in the new folder, so that the two can be paired."""
    renamed = {}
    for text in trials["options"][trials["backend"] == COMMAND].unique():
        if command := given.get(tuple((options := json.loads(text)).get("argv", ()))):
            renamed[text] = canonical_json(with_command(options, command))
    return trials["options"].replace(renamed)


def _stored_part(plan: Plan, old: Data) -> Plan:
    """Keep the instances that are stored with a trial of one of the plan's setups, or with no trial at all."""
    instances, trials = old.instances, old.trials
    has_setup = pd.MultiIndex.from_frame(trials[SETUP]).isin([tuple(variant.setup) for variant in plan.variants])
    is_wanted = instances.index.isin(trials["instance"][has_setup]) | ~instances.index.isin(trials["instance"])
    ids, samples = set(instances["instance_id"][is_wanted]), defaultdict(set)
    for sample, *key in instances.loc[is_wanted, ["sample", "generator", "parameters"]].itertuples(index=False):
        samples[tuple(key)].add(sample)

    def parts(family: Family) -> Iterator[Family]:
        """Yield a family for each stretch of consecutive samples."""
        end = math.inf if family.seed_hash and plan.settings.config["precision"] else family.samples
        stored = sorted(samples[family.origin.generator, family.parameters])
        kept = [sample for sample in stored if sample < end and family.instance_id(family.seed_of(sample)) in ids]
        for _, stretch in groupby(enumerate(kept), lambda pair: pair[1] - pair[0]):
            (_, first), *others = stretch
            yield family._replace(first_sample=first, samples=1 + len(others))

    return plan.with_families([part for family in plan.families for part in parts(family)])


# Comparing


def _compare(
    stored: CheckedResults, new: Data, runs: list[_Record], given: Mapping[Argv, Command], summary: Mapping[str, Any]
) -> Reproduction:
    old = stored.data
    lacking = (gap for gap in stored.gaps if gap.cause in (Cause.MISSING_ROWS, Cause.INTERRUPTED))
    faults = [f"the stored results are incomplete ({gap.detail})" for gap in lacking]
    faults += [f"the stored results fail the check '{check.name}'" for check in stored.checks if len(check.failures)]
    found = compare(old, new, _TIME_TOLERANCE, min_seconds=math.inf)  # no time is tested for a slowdown
    cases = _case_endings(old).merge(_case_endings(new), how="left", on=CASE, suffixes=("_old", ""))
    cases = cases.rename(columns={"ending_old": "old", "ending": "new"}).assign(what="outcome")
    missing_cases = int((cases["new"].isna() & (cases["old"] != Termination.SKIPPED)).sum())
    missing_instances = int((~old.instances["instance_id"].isin(new.instances["instance_id"])).sum())
    changes, known = found.changes.frame, cases.dropna(subset="new")
    skips = known.loc[(known["old"] == Termination.SKIPPED) != (known["new"] == Termination.SKIPPED), changes.columns]
    is_outcome, is_lost = changes["what"] == "outcome", skips["old"] == Termination.FINISHED
    unfinished = pd.concat([changes[is_outcome], skips[is_lost], _lost_proofs(old, new)], ignore_index=True)
    differences = pd.concat([found.differences.frame, skips[~is_lost]], ignore_index=True)
    rule = ", with new timeouts at their limit" * bool(new.trials["termination"].isin([Termination.TIMEOUT]).any())
    return Reproduction(
        summary=summary,
        stored_faults=faults,
        instances=found.instances,
        cases=found.cases,
        missing=max(missing_cases, missing_instances),
        environment=_environment_table(runs, new.runs, given),
        times=replace(
            found.times, title=f"Times (geometric means{rule})", frame=found.times.frame.drop(columns="verdict")
        ),
        differences=replace(found.differences, title="Other outcomes", frame=differences),
        unfinished=Table("unfinished", "No longer finished", "", unfinished),
        changes=Table("changes", "Changed answers and sizes", "", changes[~is_outcome]),
    )


def _case_endings(data: Data) -> pd.DataFrame:
    """Return the best `ending` of each case. `compare` leaves out those that `stop_after` skipped."""
    endings = data.trials["termination"].astype(str)
    rank = endings.map({Termination.FINISHED: 0, Termination.SKIPPED: 2}).fillna(1)
    cases = data.trials[CASE].assign(setup=data.trials["seeded_setup"].astype(str), ending=endings)
    return cases.iloc[rank.to_numpy().argsort()].drop_duplicates(CASE)


def _lost_proofs(old: Data, new: Data) -> pd.DataFrame:
    proved = old.instances["instance_id"][is_true(old.instances["proof_verified"])]
    rows = new.instances[new.instances["instance_id"].isin(proved) & ~is_true(new.instances["proof_verified"])]
    now = rows["proof_termination"].astype("string").fillna("none")
    return rows[["instance_id"]].assign(what="proof", setup="", old="verified", new=now)


def _environment_table(old: Sequence[_Record], new: Sequence[_Record], given: Mapping[Argv, Command]) -> Table:
    """List the code, libraries, programs, commands, limits and machines that differ from the recorded ones."""
    then, now = _describe_environment(old), _describe_environment(new)
    then |= {name: "none" for name in now if name.startswith("program ") and name not in then}
    rows = [(name, value, now.get(name, "none")) for name, value in then.items() if now.get(name) != value]
    rows += [
        ("command", join_words(argv), join_words(one.argv)) for argv, one in given.items() if argv != tuple(one.argv)
    ]
    return Table("environment", "Environment", "", pd.DataFrame(rows, columns=["what", "old", "new"]))


def _describe_environment(runs: Sequence[_Record]) -> dict[str, str]:
    values = defaultdict(set)
    for run in runs:
        facts = {**run["versions"], **run["environment"], **run.get("requirements", {}), "commit": run.get("commit")}
        facts["cluster"] = run["config"].get("cluster", {}).get("kind")
        facts |= {f"limits.{name}": value for name, value in run["config"].get("limits", {}).items()}
        for name, value in [*facts.items(), *(item for host in run["hosts"] for item in host.items())]:
            kind, space, path = name.partition(" ")  # the same program may be in another folder
            if value is not None:
                values[kind + space + os.path.basename(path)].add(str(value))
    return {name: first_few(sorted(found), ", ") for name, found in values.items()}
