"""The units of work that travel from the driver to a worker, and the rows that come back."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pipeline.core.cpus import cpu_model
from pipeline.core.outcomes import Answer, Outputs, Stop, Termination
from pipeline.core.plugins import Count, Range, checked_options
from pipeline.records.rows import InstanceRow, Proof, TrialRow
from pipeline.solving.backends import AUTO  # the backend of a trial that chooses its own methods
from pipeline.solving.count import Arithmetic
from pipeline.solving.settings import Thresholds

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
        return cls(**checked_options(cls.__init__, options, "options"))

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


class Known(NamedTuple):
    """What the trials of an instance need of its row. `unbuilt` is the limit that building it met, if any."""

    expected: Answer | None
    refuted_with: str | None
    reference_termination: Termination | None
    unbuilt: Stop | None = None

    @classmethod
    def of(cls, row: Any) -> "Known":
        """From anything that has an instance's columns."""
        met_limit = row.termination in (Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED)
        unbuilt = Stop(Termination(row.termination), row.error or "") if met_limit else None
        return cls(row.expected, row.refuted_with, row.reference_termination, unbuilt)


class BoardFacts(NamedTuple):
    """What an instance's row says of its board. A row from before there were digests has only the sizes."""

    rows: int | None
    cols: int | None
    num_unrevealed: int | None
    num_flags: int | None
    hidden_mines: int | None
    board_sha256: str | None

    @classmethod
    def of(cls, row: Any) -> "BoardFacts":
        return cls._make(getattr(row, name) for name in cls._fields)

    def admits(self, new: "BoardFacts") -> bool:
        """Whether, for all that these facts tell, the new ones are of the same board."""
        return self in (new, new._replace(board_sha256=None))


class ProofTerms(NamedTuple):
    """What a run asks of each proof. They are no part of `Limits`, which a trial's id hashes."""

    timeout_s: float
    keep: bool = False
    fingerprint: str = ""


class ProofOrder(NamedTuple):
    """`board` is the one that was called inconsistent."""

    terms: ProofTerms
    board: BoardFacts


class ProofDelivery(NamedTuple):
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
    known: Known | None = None
    interruptions: int = 0
    proof: ProofOrder | None = None

    @property
    def num_rows(self) -> int:
        return len(self.trials) + (1 if self.known is None else 0)


@dataclass
class Delivery:
    instances: list[InstanceRow] = field(default_factory=list)
    trials: list[TrialRow] = field(default_factory=list)
    proofs: list[ProofDelivery] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.instances) + len(self.trials) + len(self.proofs)

    def extend(self, other: "Delivery") -> None:
        self.instances += other.instances
        self.trials += other.trials
        self.proofs += other.proofs
