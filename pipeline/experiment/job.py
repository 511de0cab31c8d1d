"""The units of work that travel from the driver to a worker, and the rows that come back."""

import pickle
import platform
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Annotated, Any, NamedTuple, Protocol

from pipeline.core.outcomes import EXPLAINED, Answer, Outputs, Stop, Termination
from pipeline.core.plugins import Count, Range, validate_options
from pipeline.process import limits
from pipeline.process.cpus import cpu_model
from pipeline.records.rows import InstanceRow, Proof, TrialRow, truncate_error
from pipeline.solving.backends import AUTO  # the backend of a trial that chooses its own methods
from pipeline.solving.settings import Arithmetic, Thresholds

Seconds = Annotated[float, Range(0.001, 1e9)]
MIN_MEMORY_MB = 128
FILES = "files"  # the generator that reads the user's files


@dataclass(frozen=True, kw_only=True)
class Limits:
    timeout_s: Seconds = 60.0
    build_timeout_s: Seconds = 600.0
    memory_mb: Annotated[int, Range(MIN_MEMORY_MB, 2**30)] = 4096
    max_cells: Annotated[Count, Range(high=2**62)] = 10**9


class Labels(NamedTuple):
    """What an instance's row says of it, beyond what it is made from. `name` is that of its first sample."""

    name: str | None = None
    run_seed: int | None = None
    size_options: str | None = None
    size_value: float | None = None
    fixed: bool = False

    def name_of(self, sample: int) -> str | None:
        return f"{self.name} #{sample}" if sample and self.name else self.name


class Recipe(NamedTuple):
    """How to make one instance. `parameters` is canonical JSON; `content` is the file of a `files` instance."""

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
        """For an instance that was not built."""
        row = self.blank_row(limits)
        row.termination = stop.termination
        row.explain(stop.message)
        return row


@dataclass(frozen=True, kw_only=True)
class AutoOptions:
    """The options of a trial whose backend is `auto`. Each is an axis of the config."""

    arithmetic: Arithmetic = "auto"
    thresholds: Thresholds = "default"

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "AutoOptions":
        return cls(**validate_options(cls.__init__, options, "options"))

    def changed(self) -> dict[str, str]:
        """As a row stores them: one at its default is left out, and so changes no id."""
        return {name: value for name, value in vars(self).items() if value != getattr(AutoOptions, name)}


class Trial(NamedTuple):
    """`options` is canonical JSON."""

    trial_id: str
    task: str
    backend: str
    options: str
    presolve: bool
    repetition: int
    fingerprint: str

    def blank_row(self, recipe: Recipe, limits: Limits) -> TrialRow:
        return TrialRow(
            instance_id=recipe.instance_id,
            host=platform.node(),
            cpu_model=cpu_model(),
            **self._asdict(),
            **vars(limits),
        )


class InstanceSummary(NamedTuple):
    """What the trials of an instance need of its row. `unbuilt` is the limit that building it met, if any."""

    expected: Answer | None
    refuted_with: str | None
    reference_termination: Termination | None
    unbuilt: Stop | None = None

    @classmethod
    def of(cls, row: Any) -> "InstanceSummary":
        """From anything that has an instance's columns."""
        met_limit = row.termination in (Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED)
        unbuilt = Stop(Termination(row.termination), row.error or "") if met_limit else None
        return cls(row.expected, row.refuted_with, row.reference_termination, unbuilt)


class BoardSignature(NamedTuple):
    """What an instance's row says of its board. A row from before there were digests has only the sizes."""

    rows: int | None
    cols: int | None
    num_unrevealed: int | None
    num_flags: int | None
    hidden_mines: int | None
    board_sha256: str | None

    @classmethod
    def of(cls, row: Any) -> "BoardSignature":
        return cls._make(getattr(row, name) for name in cls._fields)

    def admits(self, new: "BoardSignature") -> bool:
        """Whether, for all that these facts tell, the new ones are of the same board."""
        return self in (new, new._replace(board_sha256=None))


class ProofSettings(NamedTuple):
    """What a run asks of each proof. They are no part of `Limits`, which a trial's id hashes."""

    timeout_s: float
    keep: bool = False
    fingerprint: str = ""


class ProofRequest(NamedTuple):
    """`board` is the one that was called inconsistent."""

    terms: ProofSettings
    board: BoardSignature


class ProofResult(NamedTuple):
    """The outcome of an order, whatever it is. `files` are compressed, and there only if they are to be kept."""

    instance_id: str
    proof: Proof
    files: dict[str, list[bytes]] | None = None


class Job(NamedTuple):
    """An instance and the trials it still needs. It needs a row of its own too, unless that is `known`.

    A job with a `proof` asks for that alone, and travels only with others of its kind.
    """

    recipe: Recipe
    trials: list[Trial]
    known: InstanceSummary | None = None
    interruptions: int = 0
    proof: ProofRequest | None = None

    @property
    def num_rows(self) -> int:
        return len(self.trials) + (1 if self.known is None else 0)


@dataclass
class RowBatch:
    instances: list[InstanceRow] = field(default_factory=list)
    trials: list[TrialRow] = field(default_factory=list)
    proofs: list[ProofResult] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.instances) + len(self.trials) + len(self.proofs)

    def extend(self, other: "RowBatch") -> None:
        self.instances += other.instances
        self.trials += other.trials
        self.proofs += other.proofs


# What a trial is timed by.


class Clocks(NamedTuple):
    """Readings in seconds, of which only differences mean anything. The CPU time is that of the whole process tree."""

    core_wait_s: float | None
    cpu_s: float
    wall_s: float

    @classmethod
    def at_start(cls) -> "Clocks":
        """The wall clock is read last, and first at the end, so that it leaves out the reading of the others."""
        return cls(limits.core_wait_seconds_of(), limits.tree_cpu_seconds(), time.perf_counter())

    def elapsed(self) -> "Clocks":
        wall_s, cpu_s = time.perf_counter() - self.wall_s, limits.tree_cpu_seconds() - self.cpu_s
        return Clocks(self.core_wait_until(limits.core_wait_seconds_of()), cpu_s, wall_s)

    def core_wait_until(self, later: float | None) -> float | None:
        return None if later is None or self.core_wait_s is None else later - self.core_wait_s


# Where the work on a job stands: enough to write its rows if it goes no further.


class Phase(Enum):
    """An instance goes through the first three, and each of its trials through the last two."""

    BUILD = auto()  # generate, reduce and measure
    SOURCE = auto()  # solve the source circuit, as the baseline
    REFERENCE = auto()  # have its "inconsistent" confirmed
    RUN = auto()
    CHECK = auto()


class Progress(NamedTuple):
    """`row` is the row under way, as far as it is filled in."""

    phase: Phase
    row: InstanceRow | TrialRow

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None = None, peak_bytes: int | None = None
    ) -> RowBatch:
        """The rows that this end settles. `wall_s` and `peak_bytes` are what the phase had used by then."""
        row = self.row
        if isinstance(row, TrialRow):
            if self.phase is Phase.RUN:
                row.answer, row.termination = Answer.UNKNOWN, stop.termination
                row.wall_s, row.peak_rss_bytes = wall_s, peak_bytes
                row.explain(stop.message)
            else:
                note_unchecked(row, stop)
            return RowBatch(trials=[row])
        if self.phase is Phase.BUILD:
            return unbuilt(job, limits, stop)
        if self.phase is Phase.SOURCE:
            row.source_termination, row.source_wall_s = stop.termination, wall_s
        else:
            row.reference_termination = stop.termination
        if stop.termination not in EXPLAINED and row.error is None:
            row.explain(f"solving the source circuit crashed: {stop.message}")
        return RowBatch(instances=[row])


def note_unchecked(row: TrialRow, stop: Stop) -> None:
    """A check that meets a limit leaves the answer unverified. One that crashes makes the trial a crash."""
    row.check_termination = stop.termination
    if stop.termination in EXPLAINED:
        row.explain(f"the check did not finish: {stop.message}")
    else:
        row.termination = Termination.CRASH
        row.explain(f"the check crashed: {stop.message}")


def unbuilt(job: Job, limits: Limits, stop: Stop) -> RowBatch:
    """All the rows of a job whose instance could not be built."""
    rows = RowBatch(trials=[trial.blank_row(job.recipe, limits) for trial in job.trials])
    for trial in rows.trials:
        trial.termination = stop.termination
        trial.explain(f"the instance was not built: {stop.message}")
    if job.known is None:
        rows.instances.append(job.recipe.stopped_row(limits, stop))
    return rows


class Unfinished(Protocol):
    """The progress of a trial's job, or of a proof's."""

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None, peak_bytes: int | None
    ) -> RowBatch: ...


class Announcement(NamedTuple):
    """The sandbox's child is this far with job number `job`. `started` is on the monotonic clock.

    `pid` is the process that does the work. A phase whose figures are stored has the `clocks` of its start.

    Nearly every announcement is overtaken by the next one, so its progress stays pickled until it is needed.
    """

    job: int
    pickled_progress: bytes
    started: float
    allowed_s: float
    pid: int
    clocks: Clocks | None = None

    def progress(self) -> Unfinished:
        progress: Unfinished = pickle.loads(self.pickled_progress)
        return progress


# Where the work on a proof stands: enough to record it if it goes no further.


class ProofStep(StrEnum):
    BUILD = "building the board"
    WRITE = "writing the proof"
    CHECK = "checking the proof"
    PACK = "packing its files"


class ProofProgress(NamedTuple):
    """The `step` began `after_s` seconds into the time limit. `proof` is filled in as far as is known."""

    step: ProofStep
    after_s: float
    proof: Proof

    def with_times(self, wall_s: float, cpu_s: float | None) -> Proof:
        """As those of this step."""
        if self.step is ProofStep.WRITE:
            return self.proof._replace(write_wall_s=wall_s, write_cpu_s=cpu_s)
        if self.step is ProofStep.CHECK:
            return self.proof._replace(check_wall_s=wall_s, check_cpu_s=cpu_s)
        return self.proof

    def cut_short(
        self, job: Job, limits: Limits, stop: Stop, wall_s: float | None = None, peak_bytes: int | None = None
    ) -> RowBatch:
        """As `Progress.cut_short`. `wall_s` is how much of the time limit had been used."""
        proof, reason = self.proof, stop.message
        if stop.termination == Termination.TIMEOUT:
            reason = f"past limits.proof_timeout_s, which is {proof.timeout_s:g} s"
        if self.step is ProofStep.PACK and stop.termination in EXPLAINED:
            proof = proof._replace(kept=False)
        else:
            if wall_s is not None:
                proof = self.with_times(max(wall_s - self.after_s, 0.0), None)
            proof = proof._replace(termination=stop.termination, peak_rss_bytes=peak_bytes)
        proof = proof._replace(error=truncate_error(f"{self.step}: {reason}"))
        return RowBatch(proofs=[ProofResult(job.recipe.instance_id, proof)])


def blank_proof(order: ProofRequest, limits: Limits) -> Proof:
    return Proof(Termination.FINISHED, order.terms.timeout_s, limits.memory_mb, order.terms.fingerprint)


def never_begun(job: Job, limits: Limits, stop: Stop) -> RowBatch:
    assert job.proof is not None
    proof = blank_proof(job.proof, limits)._replace(termination=stop.termination, error=stop.message)
    return RowBatch(proofs=[ProofResult(job.recipe.instance_id, proof)])
