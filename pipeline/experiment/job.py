"""The jobs that travel from the driver to a worker, and the rows that come back.

Every row is created here. `Recipe.blank_row` and `Trial.blank_row` start one, and the trial process fills in what it
measures. If the work is stopped or never begins, `stopped_rows` completes the rows instead, whichever process finds
that out. After that only two things are added: the run's id by the writer, and a proof's verdict by `records.proofs`.
"""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from pipeline.core.errors import EXPLAINED, Answer, Outputs, Stop, Termination
from pipeline.core.plugins import Count, Range, validate_options
from pipeline.process.limits import Clocks, cpu_model
from pipeline.records.rows import InstanceRow, Proof, TrialRow, truncate_error
from pipeline.solving.backends import AUTO as AUTO  # the backend of a trial that chooses its own methods
from pipeline.solving.settings import Arithmetic, Thresholds

Seconds = Annotated[float, Range(0.001, 1e9)]
MIN_MEMORY_MB = 128
FILES = "files"  # the generator that reads the user's files
PLAY = "play"  # the only task for batches of games


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits of a trial, which are part of its id."""

    timeout_s: Seconds = 60.0
    build_timeout_s: Seconds = 600.0
    memory_mb: Annotated[int, Range(MIN_MEMORY_MB, 2**30)] = 4096
    max_cells: Annotated[Count, Range(high=2**62)] = 10**9


class Labels(NamedTuple):
    """The columns that describe an instance but do not affect how it is made. `name` is that of sample 0."""

    name: str | None = None
    run_seed: int | None = None
    size_options: str | None = None
    size_value: float | None = None
    fixed: bool = False  # whether it ignores the run's seed, so that nightly runs can be compared on it

    def name_of(self, sample: int) -> str | None:
        return f"{self.name} #{sample}" if sample and self.name else self.name


class Recipe(NamedTuple):
    """How to make one instance. `parameters` is canonical JSON, and `content` is the file of a `files` instance."""

    instance_id: str
    generator: str
    parameters: str
    layout: str | None
    sample: int
    seed: int
    fingerprint: str
    content: bytes | None = None
    outputs: Outputs | None = None
    labels: Labels = Labels()

    def blank_row(self, limits: Limits) -> InstanceRow:
        return InstanceRow(
            instance_id=self.instance_id,
            name=self.labels.name_of(self.sample),
            generator=self.generator,
            parameters=self.parameters,
            layout=self.layout,
            outputs=self.outputs,
            sample=self.sample,
            seed=self.seed,
            run_seed=self.labels.run_seed,
            size_options=self.labels.size_options,
            size_value=self.labels.size_value,
            fixed=self.labels.fixed,
            fingerprint=self.fingerprint,
            host=platform.node(),
            cpu_model=cpu_model(),
            **vars(limits),
        )

    def stopped_row(self, limits: Limits, stop: Stop) -> InstanceRow:
        """Return the row of an instance that was not built."""
        row = self.blank_row(limits)
        row.termination = stop.termination
        row.explain(stop.message)
        return row


class Trial(NamedTuple):
    """What to run on an instance. `options` is canonical JSON."""

    trial_id: str
    task: str
    backend: str
    options: str
    presolve: bool
    repetition: int
    fingerprint: str

    @property
    def player(self) -> str | None:
        return json.loads(self.options).get("player") if self.task == PLAY else None

    def blank_row(self, recipe: Recipe, limits: Limits) -> TrialRow:
        return TrialRow(
            instance_id=recipe.instance_id,
            host=platform.node(),
            cpu_model=cpu_model(),
            player=self.player,
            **self._asdict(),
            **vars(limits),
        )

    def stopped_row(self, recipe: Recipe, limits: Limits, stop: Stop) -> TrialRow:
        """Return the row of a trial that was not started."""
        row = self.blank_row(recipe, limits)
        row.termination = stop.termination
        row.explain(stop.message)
        return row


@dataclass(frozen=True, kw_only=True)
class AutoOptions:
    """The options of a trial whose backend is `auto`. Each is an axis of the config."""

    arithmetic: Arithmetic = "auto"
    thresholds: Thresholds = "default"
    player: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "AutoOptions":
        return cls(**validate_options(cls.__init__, options, "options"))

    def changed(self) -> dict[str, str]:
        """Return the options that a row stores. Defaults are left out, so that a new option changes no id."""
        return {name: value for name, value in vars(self).items() if value != getattr(AutoOptions, name)}


class InstanceSummary(NamedTuple):
    """What later trials need from an instance's row. `unbuilt` is the limit that stopped its build, if any."""

    expected: Answer | None
    refuted_with: str | None
    reference_termination: Termination | None
    unbuilt: Stop | None = None

    @classmethod
    def of(cls, row: Any) -> "InstanceSummary":
        """Summarise any object that has an instance's columns as attributes."""
        met_limit = row.termination in (Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED)
        unbuilt = Stop(Termination(row.termination), row.error or "") if met_limit else None
        return cls(row.expected, row.refuted_with, row.reference_termination, unbuilt)


class BoardSignature(NamedTuple):
    """The columns of an instance that identify its board."""

    rows: int | None
    cols: int | None
    num_unrevealed: int | None
    num_flags: int | None
    hidden_mines: int | None
    board_sha256: str | None

    @classmethod
    def of(cls, row: Any) -> "BoardSignature":
        return cls._make(getattr(row, name) for name in cls._fields)

    def matches(self, new: "BoardSignature") -> bool:
        """Return whether `new` may be the same board. A row without a digest is compared by its sizes alone."""
        return self in (new, new._replace(board_sha256=None))


class ProofSettings(NamedTuple):
    """How a run makes proofs. These are kept out of `Limits`, so that they change no trial's id."""

    timeout_s: float
    keep: bool = False
    fingerprint: str = ""


class ProofRequest(NamedTuple):
    """`board` identifies the board that a trial found inconsistent."""

    settings: ProofSettings
    board: BoardSignature

    def blank_proof(self, limits: Limits) -> Proof:
        return Proof(Termination.FINISHED, self.settings.timeout_s, limits.memory_mb, self.settings.fingerprint)


class Job(NamedTuple):
    """The work on one instance: either build it and run `trials`, or make its `proof`.

    `known` is set if the instance's row already exists. `interruptions` counts how often the job has been killed from
    outside.
    """

    recipe: Recipe
    trials: list[Trial]
    known: InstanceSummary | None = None
    interruptions: int = 0
    proof: ProofRequest | None = None

    @property
    def num_rows(self) -> int:
        return len(self.trials) + (1 if self.known is None else 0)


class ProofResult(NamedTuple):
    """How a proof ended. `files` are compressed, and are present only if they are to be kept."""

    instance_id: str
    proof: Proof
    files: dict[str, list[bytes]] | None = None


@dataclass
class RowBatch:
    instances: list[InstanceRow] = field(default_factory=list)
    trials: list[TrialRow] = field(default_factory=list)
    proofs: list[ProofResult] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.instances) + len(self.trials) + len(self.proofs)

    def instance_ids(self) -> set[str]:
        """Return the instances that have a row of their own here, or that of a trial."""
        return {row.instance_id for row in self.instances} | {row.instance_id for row in self.trials}

    def extend(self, other: "RowBatch") -> None:
        self.instances += other.instances
        self.trials += other.trials
        self.proofs += other.proofs


# The messages between the sandbox and the trial process. The process answers each `Request` with a `Progress` before
# each phase, a `RowBatch` whenever a row is complete, and finally `Done`.


class Request(NamedTuple):
    """Asks for about `seconds` of work on these jobs, on this `core` if any. Either all or none of them are proofs."""

    jobs: Sequence[Job]
    limits: Limits
    seconds: float
    core: int | None = None


class Phase(StrEnum):
    """The steps of a job, each with its own time limit. Those of a proof are named in its error messages."""

    BUILD = "building the instance"
    SOURCE = "solving the source circuit"
    REFERENCE = "confirming that the source circuit is unsatisfiable"
    RUN = "running the trial"
    CHECK = "checking the answer"
    PROOF_BUILD = "building the board"
    PROOF_WRITE = "writing the proof"
    PROOF_CHECK = "checking the proof"
    PROOF_PACK = "packing the proof's files"


class Progress(NamedTuple):
    """Process `pid` began a phase of job number `job` at the monotonic time `started`, and may take `allowed_s`.

    `record` is the row or proof as far as it is filled in. `clocks` are given while a trial is being timed.
    """

    job: int
    phase: Phase
    record: InstanceRow | TrialRow | Proof | None
    started: float
    allowed_s: float
    pid: int
    clocks: Clocks | None = None


class Done(NamedTuple):
    """The request has ended. `killed` is set if that is because somebody killed an outside solver.

    A process that `needs_restart` holds memory or programs that would count against the next trial, and exits.
    """

    needs_restart: bool
    killed: Stop | None = None


# The rows of work that was stopped


class Usage(NamedTuple):
    """What a phase had used when it was stopped, as far as that is known."""

    wall_s: float | None = None
    peak_bytes: int | None = None
    clocks: Clocks | None = None


def stopped_rows(
    job: Job, limits: Limits, stop: Stop, progress: Progress | None = None, usage: Usage | None = None
) -> RowBatch:
    """Return the rows that `stop` completes. Without `progress`, it came before any work and ends the whole job."""
    if progress is None or progress.record is None:
        return _unstarted_rows(job, limits, stop)
    phase, record, usage = progress.phase, progress.record, usage or Usage()
    if isinstance(record, Proof):
        return RowBatch(proofs=[ProofResult(job.recipe.instance_id, _stop_proof(record, phase, stop, usage))])
    if isinstance(record, InstanceRow):
        _stop_source(record, phase, stop, usage)
        return RowBatch(instances=[record])
    if phase is Phase.RUN:
        _stop_run(record, stop, usage)
    else:
        stop_check(record, stop)
    return RowBatch(trials=[record])


def _unstarted_rows(job: Job, limits: Limits, stop: Stop) -> RowBatch:
    if job.proof is not None:
        proof = job.proof.blank_proof(limits)._replace(termination=stop.termination, error=stop.message)
        return RowBatch(proofs=[ProofResult(job.recipe.instance_id, proof)])
    unbuilt = stop._replace(message=f"the instance was not built: {stop.message}")
    return RowBatch(
        instances=[job.recipe.stopped_row(limits, stop)] if job.known is None else [],
        trials=[trial.stopped_row(job.recipe, limits, unbuilt) for trial in job.trials],
    )


def _stop_source(row: InstanceRow, phase: Phase, stop: Stop, usage: Usage) -> None:
    """Record that the source circuit was not solved or not confirmed. The board is built, so its trials still run."""
    if phase is Phase.SOURCE:
        row.source_termination, row.source_wall_s = stop.termination, usage.wall_s
    else:
        row.reference_termination = stop.termination
    if stop.termination not in EXPLAINED and row.error is None:
        row.explain(f"solving the source circuit crashed: {stop.message}")


def _stop_run(row: TrialRow, stop: Stop, usage: Usage) -> None:
    row.answer, row.termination = Answer.UNKNOWN, stop.termination
    row.wall_s, row.peak_rss_bytes = usage.wall_s, usage.peak_bytes
    if usage.clocks is not None:
        row.cpu_s, row.core_wait_s = usage.clocks.cpu_s, usage.clocks.core_wait_s
    row.explain(stop.message)


def stop_check(row: TrialRow, stop: Stop) -> None:
    """Record an unfinished check. A limit leaves the answer unverified, and a crash makes the whole trial a crash."""
    row.check_termination = stop.termination
    if stop.termination in EXPLAINED:
        row.explain(f"the check did not finish: {stop.message}")
    else:
        row.termination = Termination.CRASH
        row.explain(f"the check crashed: {stop.message}")


def _stop_proof(proof: Proof, phase: Phase, stop: Stop, usage: Usage) -> Proof:
    is_late = stop.termination == Termination.TIMEOUT
    reason = (
        f"did not finish within limits.proof_timeout_s, which is {proof.timeout_s:g} s" if is_late else stop.message
    )
    proof = proof._replace(error=truncate_error(f"{phase}: {reason}"))
    if phase is Phase.PROOF_PACK and stop.termination in EXPLAINED:  # the proof itself has been accepted
        return proof._replace(kept=False)
    return with_phase_usage(proof, phase, usage)._replace(termination=stop.termination)


def with_phase_usage(proof: Proof, phase: Phase, usage: Usage) -> Proof:
    """Return the proof with the time and memory of one of its phases filled in."""
    proof, cpu_s = proof._replace(peak_rss_bytes=usage.peak_bytes), usage.clocks.cpu_s if usage.clocks else None
    if phase is Phase.PROOF_WRITE:
        return proof._replace(write_wall_s=usage.wall_s, write_cpu_s=cpu_s)
    if phase is Phase.PROOF_CHECK:
        return proof._replace(check_wall_s=usage.wall_s, check_cpu_s=cpu_s)
    return proof
