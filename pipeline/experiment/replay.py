"""Run stored rows again on this machine, and shrink a failing circuit or board to a small example.

Opening someone else's results never runs code that they chose. A stored generator or backend is only a name, which is
looked up among the installed ones. A stored command is never run, and no file that it names is opened: its trial is
repeated only with a command that the user gives.
"""

import json
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import Answer, InputError, Outputs, SweeplabError, unknown
from pipeline.core.plugins import validate_options
from pipeline.core.text import join_words, sanitize
from pipeline.experiment.config.settings import AllLimits, parse_limits
from pipeline.experiment.dispatch import unfinished
from pipeline.experiment.files import UserFile, sha256_of
from pipeline.experiment.job import (
    AUTO,
    FILES,
    AutoOptions,
    BoardSignature,
    Job,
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
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit, Gate
from pipeline.model.game import neighbour_counts
from pipeline.model.tiling import HyperbolicBoard
from pipeline.records.folder import Store
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import canonical_json
from pipeline.solving.backends import BACKENDS, COMMAND
from pipeline.solving.backends.command import DEFAULT_ENCODING, OPB, Command
from pipeline.solving.solve import solve

_MAX_CANDIDATES = 2000  # of each kind, in one step of shrinking a circuit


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
    parameters = _parse_json(recipe.parameters, "parameters")
    if recipe.generator != FILES:
        validate_options(GENERATORS.load(recipe.generator), parameters, recipe.generator)
        return recipe
    file = UserFile.stored(recipe.parameters)
    path = store.input_path(file.sha256)
    if not path.is_file() or sha256_of(content := path.read_bytes()) != file.sha256:
        raise InputError(f"{path}, the copy of {file.file!r}, is missing or changed")
    return recipe._replace(content=content)


def _options_of(row: Mapping[str, Any]) -> dict[str, Any]:
    return validate_options(BACKENDS.load(row["backend"]), _parse_json(row["options"], "options"), row["backend"])


def stored_argv(row: Mapping[str, Any]) -> tuple[str, ...] | None:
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
        raise InputError(
            f"trial {sanitize(trial.trial_id)} ran an external solver, and sweeplab never runs a command that it finds"
            " in stored results. If you trust it, give it again: --command"
            f" {sanitize(shlex.quote(join_words(options['argv'])))}"
        )
    encoding = DEFAULT_ENCODING if command.format == OPB else options["encoding"]
    own = {"argv": command.argv, "depends_on": command.depends_on or None, "encoding": encoding}
    return trial._replace(options=canonical_json(options | own))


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


# Shrinking


def shrink(subject: Any, fails: Callable[[Any], bool], seconds: float) -> tuple[Any, bool]:
    """Make a circuit or board smaller, one step at a time, for as long as it still `fails`.

    Return the smallest one found in `seconds`, and whether it is minimal, which means that no further step fails.
    """
    stop = time.monotonic() + seconds
    smaller = _smaller_boards if isinstance(subject, Board) else _smaller_circuits
    while True:
        for candidate in smaller(subject):
            if time.monotonic() > stop:
                return subject, False
            if fails(candidate):
                subject = candidate
                break
        else:
            return subject, True


def _size(circuit: Circuit) -> int:
    return len(circuit.inputs) + len(circuit.outputs) + sum(1 + len(args) for _, args in circuit.gates)


def _rewrite(circuit: Circuit, outputs: dict[str, int], changes: dict[int, Gate | int]) -> Circuit:
    """Return the circuit with some signals replaced by a gate or an earlier signal, and unused logic removed."""
    first = len(circuit.inputs)
    logic = dict(enumerate(circuit.gates, first)) | changes
    used = set(outputs.values())
    for signal in sorted(logic, reverse=True):
        if signal in used:
            used.update([entry] if isinstance(entry := logic[signal], int) else entry[1])
    inputs = [signal for signal in range(first) if signal in used and signal not in logic]
    number = {signal: place for place, signal in enumerate(inputs)}
    gates: list[Gate] = []
    for signal in sorted(used & logic.keys()):
        if isinstance(entry := logic[signal], int):
            number[signal] = number[entry]
        else:
            number[signal] = len(inputs) + len(gates)
            gates.append((entry[0], tuple(number[arg] for arg in entry[1])))
    return Circuit([circuit.inputs[i] for i in inputs], gates, {name: number[s] for name, s in outputs.items()})


def _smaller_circuits(circuit: Circuit) -> list[Circuit]:
    """Return candidates, smallest first, that merge two inputs, bypass or narrow a gate, or keep a single output."""
    outputs, first = dict(circuit.outputs), len(circuit.inputs)
    changes: list[dict[int, Gate | int]] = [{}]
    changes += [{signal: signal - 1} for signal in range(1, first)]
    for signal, (op, args) in enumerate(circuit.gates, first):
        changes += [{signal: arg} for arg in args]
        if op != "not" and len(args) > 2:
            halves = args[: len(args) // 2], args[len(args) // 2 :]
            changes += [
                {signal: (op, rest)} for rest in (*halves, *(args[:i] + args[i + 1 :] for i in range(len(args))))
            ]
    found = [_rewrite(circuit, outputs, change) for change in changes[:_MAX_CANDIDATES]]
    found += [
        _rewrite(circuit, {"out": signal}, {}) for signal in range(min(_MAX_CANDIDATES, first + len(circuit.gates)))
    ]
    distinct = {repr(vars(one)): one for one in found if _size(one) < _size(circuit)}
    return sorted(distinct.values(), key=_size)


def _some_placement(board: Board) -> Bools:
    """Return a placement, or else the flags. A backend may be faulty, but `solve` checks what it returns."""
    for backend in ("cadical", "decomposition"):
        with suppress(SweeplabError):
            if (placement := solve(board, backend=backend, presolve=False, timeout=5).placement) is not None:
                return placement
    return board.cells == FLAG


def _with_cells(board: Board, cells: Ints, mines: int | None) -> Board:
    return (
        HyperbolicBoard(board.p, board.q, cells, mines) if isinstance(board, HyperbolicBoard) else Board(cells, mines)
    )


def _smaller_boards(board: Board) -> Iterator[Board]:
    """Yield the board without its total, then cropped, then with one clue covered or one mine flagged.

    Cropping lowers the clues by the mines that are cut off, so that a consistent board stays consistent.
    """
    if board.mines is not None:
        yield board.with_mines(None)
    mines, is_disc = _some_placement(board), isinstance(board, HyperbolicBoard)
    rows, cols = board.cells.shape
    windows: list[Any] = [np.s_[:, : cols - cut] for cut in (cols // 2, 1) if 0 < cut < cols]
    windows += [np.s_[:, cut:] for cut in (cols // 2, 1) if 0 < cut < cols and not is_disc]
    windows += [w for cut in (rows // 2, 1) if 0 < cut < rows for w in (np.s_[: rows - cut], np.s_[cut:])]
    for window in windows:
        lost = mines.copy()
        lost[window] = False
        if isinstance(board, HyperbolicBoard):
            touching = np.append(lost, False)[board.neighbours].sum(axis=1)
        else:
            touching = neighbour_counts(lost)
        cells = np.where(board.cells >= 0, np.maximum(board.cells - touching, 0), board.cells)[window]
        yield _with_cells(board, cells, board.mines and max(0, board.mines - int(lost.sum())))
    for chosen, value in ((board.cells >= 0, COVERED), (mines & (board.cells == COVERED), FLAG)):
        for cell in np.argwhere(chosen).tolist():
            cells = board.cells.copy()
            cells[tuple(cell)] = value
            yield _with_cells(board, cells, board.mines)
