"""Stored rows turned back into jobs, and a job run to its end on this machine.

A stored generator or backend is only a name. It is looked up among those that are installed, as a name in a
config is, so opening someone else's results never runs code that they chose. A stored command is never run, and
no file that it names is opened: its trial is repeated only with a command that the user has given.
"""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from pipeline.core.errors import InputError, unknown
from pipeline.core.outcomes import Answer, Outputs
from pipeline.core.plugins import checked_options
from pipeline.core.text import harmless, line_of
from pipeline.experiment.config.settings import AllLimits, limits_in
from pipeline.experiment.dispatch import unfinished
from pipeline.experiment.sandbox import Sandbox
from pipeline.experiment.trial.job import (
    AUTO,
    FILES,
    AutoOptions,
    BoardFacts,
    Delivery,
    Job,
    Limits,
    ProofOrder,
    ProofTerms,
    Recipe,
    Trial,
)
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.experiment.trial.user_file import UserFile, sha256_of
from pipeline.generators import GENERATORS
from pipeline.records.folder import Store
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import canonical_json
from pipeline.solving.backends import BACKENDS, COMMAND
from pipeline.solving.backends.command_line import DEFAULT_ENCODING, OPB, Command


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        raise InputError(f"the stored {what} are not JSON") from None


def recipe_of(store: Store, row: Mapping[str, Any]) -> Recipe:
    columns = ("instance_id", "generator", "parameters", "layout", "sample", "seed", "fingerprint")
    if row["outputs"] not in (None, *Outputs):
        raise unknown("outputs", row["outputs"], Outputs)
    recipe = Recipe(*(row[name] for name in columns))._replace(outputs=row["outputs"] and Outputs(row["outputs"]))
    parameters = _parsed(recipe.parameters, "parameters")
    if recipe.generator != FILES:
        checked_options(GENERATORS.load(recipe.generator), parameters, recipe.generator)
        return recipe
    file = UserFile.stored(recipe.parameters)
    path = store.input_path(file.sha256)
    if not path.is_file() or sha256_of(content := path.read_bytes()) != file.sha256:
        raise InputError(f"{path}, the copy of {file.file!r}, is missing or changed")
    return recipe._replace(content=content)


def _options_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return checked_options(BACKENDS.load(row["backend"]), _parsed(row["options"], "options"), row["backend"])


def stored_argv(row: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The command that a trial ran, if any: to be shown and compared, and for nothing else."""
    return Command.of(_options_of(row)).argv if row.get("backend") == COMMAND else None


def trial_of(row: Mapping[str, Any], command: Command | None = None) -> Trial:
    """The user's `command` takes the place of a stored one."""
    trial = Trial(*(row[name] for name in Trial._fields))
    if trial.task not in TASKS:
        raise unknown("task", trial.task, TASKS)
    if trial.backend == AUTO:
        AutoOptions.of(_parsed(trial.options, "options"))
        return trial
    options = _options_of(row)
    if trial.backend != COMMAND:
        return trial
    if command is None:
        raise InputError(
            f"trial {harmless(trial.trial_id)} ran an outside command, and a command in stored results is never run."
            f" If you trust it, give it again: --command {harmless(shlex.quote(line_of(options['argv'])))}"
        )
    encoding = DEFAULT_ENCODING if command.format == OPB else options["encoding"]
    own = {"argv": command.argv, "depends_on": command.depends_on or None, "encoding": encoding}
    return trial._replace(options=canonical_json(options | own))


def limits_of(row: Mapping[str, Any]) -> Limits:
    return Limits(**checked_options(Limits.__init__, {name: row[name] for name in vars(Limits())}, "limits"))


def proof_limits_of(instance: Mapping[str, Any]) -> AllLimits:
    """Those under which a stored instance's proof was made."""
    own = {"memory_mb": instance["proof_memory_mb"], "proof_timeout_s": instance["proof_timeout_s"]}
    return limits_in(vars(limits_of(instance)) | own)


def calls_for_proof(rows: Delivery) -> bool:
    """For the rows of one job, as a run would decide it."""
    answers = {(trial.answer, trial.verified) for trial in filter(proof_applies_to, rows.trials)}
    return (Answer.CONSISTENT, True) not in answers and any(answer == Answer.INCONSISTENT for answer, _ in answers)


def add_proof(sandbox: Sandbox, recipe: Recipe, rows: Delivery, limits: AllLimits) -> None:
    """Prove the instance of one job's rows, and fill the outcome into them."""
    (instance,) = rows.instances
    if instance.rows is None:  # it was not built
        return
    order = ProofOrder(ProofTerms(limits.proof_timeout_s), BoardFacts.of(instance))
    (proved,) = run_to_end(sandbox, Job(recipe, [], proof=order), limits.of_trials).proofs
    instance.take_proof(proved.proof)
    for trial in rows.trials:
        apply_proof(trial, proved.proof)


def run_to_end(sandbox: Sandbox, job: Job, limits: Limits) -> Delivery:
    rows, jobs = Delivery(), [job]
    while jobs:
        report = sandbox.run(jobs, limits, float("inf"), lambda: False)
        rows.extend(report.rows)
        jobs = list(unfinished(jobs, report, split=False))
    return rows
