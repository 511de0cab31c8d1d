"""Run stored rows again on this machine.

Opening someone else's results never runs code that they chose. A stored generator or backend is only a name, which is
looked up among the installed ones. A stored command is never run, and no file that it names is opened: its trial is
repeated only with a command that the user gives.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pipeline.core.errors import Answer, InputError, Outputs, unknown
from pipeline.core.plugins import validate_options
from pipeline.core.text import command_option, parse_words, sanitize
from pipeline.experiment.config.settings import AllLimits, parse_limits
from pipeline.experiment.dispatch import unfinished
from pipeline.experiment.files import UserFile, sha256_of
from pipeline.experiment.job import (
    AUTO,
    FILES,
    AutoOptions,
    BoardSignature,
    Job,
    Labels,
    Limits,
    ProofRequest,
    ProofSettings,
    Recipe,
    RowBatch,
    Trial,
)
from pipeline.experiment.sandbox import Sandbox
from pipeline.experiment.tasks import TASKS
from pipeline.generators import GENERATORS
from pipeline.records.folder import Store
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import canonical_json
from pipeline.solving.backends import BACKENDS, COMMAND
from pipeline.solving.backends.command import DEFAULT_ENCODING, OPB, Command

Argv = tuple[str, ...]

# Turning rows back into jobs


def _parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        raise InputError(f"the stored {what} are not JSON") from None


def recipe_of(store: Store, row: Mapping[str, Any]) -> Recipe:
    """Return the recipe of a stored instance. The row is not trusted, so it is validated as a config is."""
    columns = ("instance_id", "generator", "parameters", "layout", "sample", "seed", "fingerprint")
    if row["outputs"] not in (None, *Outputs):
        raise unknown("outputs", row["outputs"], Outputs)
    recipe = Recipe(*(row[name] for name in columns))._replace(outputs=row["outputs"] and Outputs(row["outputs"]))
    recipe = recipe._replace(labels=Labels(run_seed=row["run_seed"]))
    parameters = _parse_json(recipe.parameters, "parameters")
    if recipe.generator != FILES:
        validate_options(GENERATORS.load(recipe.generator), parameters, recipe.generator)
        return recipe
    return recipe._replace(content=stored_content(store, UserFile.stored(recipe.parameters)))


def stored_content(store: Store, file: UserFile) -> bytes:
    path = store.input_path(file.sha256)
    if not path.is_file() or sha256_of(content := path.read_bytes()) != file.sha256:
        raise InputError(f"{path}, the copy of {file.file!r}, is missing or changed")
    return content


def _options_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return validate_options(BACKENDS.load(row["backend"]), _parse_json(row["options"], "options"), row["backend"])


def stored_argv(row: Mapping[str, Any]) -> Argv | None:
    """Return the command that a trial ran, if any. It may be shown and compared, but must never be run."""
    return Command.of(_options_of(row)).argv if row.get("backend") == COMMAND else None


def trial_of(row: Mapping[str, Any], command: Command | None = None) -> Trial:
    """Return the trial of a stored row, with the user's `command` in place of a stored one."""
    trial = Trial(*(row[name] for name in Trial._fields))
    if trial.task not in TASKS:
        raise unknown("task", trial.task, TASKS)
    if trial.backend == AUTO:
        AutoOptions.of(_parse_json(trial.options, "options"))
        return trial
    options = _options_of(row)
    if trial.backend != COMMAND:
        return trial._replace(options=canonical_json(options))
    if command is None:
        raise command_needed(f"trial {sanitize(trial.trial_id)}", [options["argv"]])
    return trial._replace(options=canonical_json(with_command(options, command)))


def with_command(options: Mapping[str, Any], command: Command) -> dict[str, Any]:
    """Return a backend's stored options with the user's command, and with none of the files that they named."""
    encoding = DEFAULT_ENCODING if command.format == OPB else options["encoding"]
    return {**options, "argv": list(command.argv), "depends_on": None, "encoding": encoding}


def command_needed(what: str, stored: Iterable[Sequence[str]]) -> InputError:
    return InputError(
        f"{what} ran an external solver, and sweeplab never runs a command that it finds in stored results. If you"
        f" trust it, give it again: {' '.join(map(command_option, stored))}"
    )


def match_commands(stored: Collection[Argv], lines: Sequence[str]) -> dict[Argv, Command]:
    """Parse the user's command lines, and return the one that replaces each stored command, where there is one.

    A command replaces one that it equals, or else the only one from which it differs just in the folders of its files.
    If that leaves exactly one of each, those two are paired.
    """
    if lines and not stored:
        raise InputError("--command applies only to trials with backend=command, and none of these has that backend")
    commands = [Command.of({"argv": parse_words(line, "--command")}) for line in lines]
    for command in commands:
        command.files()  # so that a missing program is reported before any work
    matched: dict[Argv, Command] = {}
    for key in (tuple, _without_folders, lambda _: ()):
        spare = [one for one in dict.fromkeys(commands) if one not in matched.values()]
        unmatched = [argv for argv in stored if argv not in matched]
        for argv in unmatched:
            rivals = [one for one in unmatched if key(one) == key(argv)]
            candidates = [one for one in spare if key(one.argv) == key(argv)]
            if len(rivals) == len(candidates) == 1:
                matched[argv] = candidates[0]
    return matched


def _without_folders(argv: Argv) -> Argv:
    return tuple(map(os.path.basename, argv))


def limits_of(row: Mapping[str, Any]) -> Limits:
    return Limits(**validate_options(Limits.__init__, {name: row[name] for name in vars(Limits())}, "limits"))


def proof_limits_of(instance: Mapping[str, Any]) -> AllLimits:
    """Return the limits under which a stored instance's proof was made."""
    own = {"memory_mb": instance["proof_memory_mb"], "proof_timeout_s": instance["proof_timeout_s"]}
    return parse_limits(vars(limits_of(instance)) | own)


# Running them


def calls_for_proof(rows: RowBatch) -> bool:
    """Return whether a run would prove the instance of one job, given that job's rows."""
    answers = {(trial.answer, trial.verified) for trial in filter(proof_applies_to, rows.trials)}
    return (Answer.CONSISTENT, True) not in answers and any(answer == Answer.INCONSISTENT for answer, _ in answers)


def add_proof(sandbox: Sandbox, recipe: Recipe, rows: RowBatch, limits: AllLimits) -> None:
    """Prove the instance of one job's rows, and record the outcome in them."""
    (instance,) = rows.instances
    if instance.rows is None:  # it was not built
        return
    request = ProofRequest(ProofSettings(limits.proof_timeout_s), BoardSignature.of(instance))
    (proved,) = run_to_end(sandbox, Job(recipe, [], proof=request), limits.of_trials).proofs
    instance.take_proof(proved.proof)
    for trial in rows.trials:
        apply_proof(trial, proved.proof)


def run_to_end(sandbox: Sandbox, job: Job, limits: Limits) -> RowBatch:
    """Return all the rows of a job, sending the rest of it again after each kill or crash."""
    rows, jobs = RowBatch(), [job]
    while jobs:
        report = sandbox.run(jobs, limits, float("inf"), lambda: False)
        rows.extend(report.rows)
        jobs = list(unfinished(jobs, report, split=False))
    return rows
