"""The rows of the `instances` and `trials` tables, and the hashes from which their ids are made.

To add a column, add a field to a row class and set it where the row is built. The Arrow schema and the tables in the
manual (`docs/generate.py`) are derived from the fields. Rows have slots, so a misspelt column raises an error.

Workers import this module, so it must not import pandas or pyarrow.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

from pipeline.core.errors import EXPLAINED, Answer, Outputs, Termination
from pipeline.core.text import escape_surrogates

STAGES = ("extract", "presolve", "encode", "load", "solve", "expand", "verify")
MAX_INTEGER = 2**63 - 1
LAYOUTS_WITH_COLUMNS = ("paper", "compact")  # other layouts store their quantities in the `sizes` map
_MAX_ERROR_LENGTH = 2000


def _required(meaning: str) -> Any:
    return field(metadata={"meaning": meaning})


def _column(meaning: str, default: object = None) -> Any:
    """Declare an optional column. In the manual, adjacent columns with the same `meaning` share one line."""
    return field(default=default, metadata={"meaning": meaning})


def _metered(meaning: str) -> Any:
    """Declare a column that is filled from the `Meter` measurement of the same name."""
    return field(default=None, metadata={"meaning": meaning, "metered": True})


_LIMITS = "The limits that applied."
_RECIPE = "The generator, its options as JSON, the sample number and the instance seed."
_CIRCUIT_AXES = "The values of these axes, or null for a grid."
_SIZE = "The generator's size options and any that are zipped to them, joined by `+`, and the size."
_FOLDING = (
    "`settled` if constant folding decided the circuit, or `mostly` if it removed most gates, and the share of gates"
    " that remain."
)
_SETUP = "The setup, with its options as JSON, and the repetition. Only `solve` has a backend other than `auto`."
_DIMENSIONS = (
    "The paper layout's variables, literal occurrences and gate layers, computed from the circuit. For an inference"
    " board, they are those that the layout reports."
)
_CENSUS = "The paper layout's OR gates, wire gates, wires (without balance wires), inverters, crossings and splits."
_COMPACT = "The [compact layout's](../concepts/layouts.md#the-compact-layout) quantities."
_COUNTED = "Sizes counted on the board. Flags do not count as unrevealed."
_BUILDING = "The time to generate the instance, and to reduce it."
_BASELINE = "CaDiCaL's time on the source circuit, which is the baseline for a trial's time."
_CERTAIN = "Whether any cell is certain, the numbers of certain cells, and a hash of their positions."
_GAMES = "The games in the batch, those that were won, those that were too hard, and the guesses in all of them."
_FLAGGED = (
    "The mean and the standard deviation of the share of a game's mines that were flagged as certain. A win counts as"
    " 1."
)
_EFFORT = "The mean and the standard deviation of the steps of dynamic programming in a built-in player's deductions."
_EVIDENCE = "The evidence that confirmed the answer, and its methods. If a proof failed, `verified_by` is `proof` too."
_OTHER_EVIDENCE = "Further evidence, if `verified_by` is `proof`."
_PROOF_SIZE = "The size of the DRAT file, and the number of clauses that it adds."
_PROOF_TIME = "The time to write the proof, and to check it."
_PROOF_LIMITS = "The limits that applied to the proof."
_PROOF_ORIGIN = "The proof's fingerprint, and the run that made it."
_WHOLE = "The time from the board in memory to the answer or the limit, including the check of a placement."
_WHERE = "The machine, and the model of its processor."
_STAGE = "The time of each stage, or null if the stage did not run."
_PRESOLVED = "The size of the problem after presolve."
_ENCODED = "The size of the solver's input."
_SEARCH = "The solver's counters, if it has them. For HiGHS, `decisions` counts branch-and-bound nodes."


@dataclass(slots=True, kw_only=True, eq=False)
class Row:
    """The columns that both tables have."""

    termination: Termination = _column(
        "How the work ended: `finished`, `timeout`, `memory`, `crash`, `refused` or `skipped`.", Termination.FINISHED
    )
    verified: bool | None = _column(
        "True if independent evidence confirms the row, false if a check failed, and otherwise null."
    )
    error: str | None = _column("Why the work or its check did not finish, or which check failed.")
    timeout_s: float = _required(_LIMITS)
    build_timeout_s: float = _required(_LIMITS)
    memory_mb: int = _required(_LIMITS)
    max_cells: int = _required(_LIMITS)
    peak_rss_bytes: int | None = _column("The peak resident memory of the process and all programs that it started.")
    host: str = _required(_WHERE)
    cpu_model: str | None = _column(_WHERE)
    core: int | None = _column("The hardware thread that was used, if `pin_cores=true`.")
    run_id: str | None = _column("The name of the run's record in `runs/`.")
    fingerprint: str = _required("A hash of the code and library versions that the row depends on.")

    def explain(self, message: str) -> None:
        """Record why the work or its check did not finish."""
        self.error = truncate_error(message)

    def refute(self, message: str) -> None:
        """Record a failed check. If several fail, the first message is kept."""
        if self.verified is not False:
            self.verified = False
            self.explain(message)

    def __getstate__(self) -> tuple[Any, ...]:
        """Return the values in field order. Each row is pickled several times, and the default for slots is slow."""
        return _GETTERS[type(self)](self)

    def __setstate__(self, values: tuple[Any, ...]) -> None:
        for name, value in zip(_NAMES[type(self)], values, strict=True):
            setattr(self, name, value)


@dataclass(slots=True, kw_only=True, eq=False)
class InstanceRow(Row):
    instance_id: str = _required("The instance's id.")
    name: str | None = _column(
        "The file's name without its suffix, or the generator and its options. Samples count from 0, and those after"
        " the first end in `#1`, `#2` and so on."
    )
    generator: str = _required(_RECIPE)
    parameters: str = _required(_RECIPE)
    sample: int = _required(_RECIPE)
    seed: int = _required(_RECIPE)
    run_seed: int | None = _column("The run seed.")
    fixed: bool | None = _column("True for an instance of `fixed_samples`.")
    layout: str | None = _required(_CIRCUIT_AXES)
    outputs: Outputs | None = _column(_CIRCUIT_AXES)
    size_options: str | None = _column(_SIZE)
    size_value: float | None = _column(_SIZE)
    board_sha256: str | None = _column(
        "The SHA-256 of the text `ROWSxCOLS`, followed by the cells in row order as signed bytes (the clue, -1 if"
        " covered, or -2 for a flag)."
    )
    num_inputs: int | None = _column("The number of the circuit's inputs.")
    circuit_size: int | None = _column("The circuit's number of two-input gates, plus one.")
    folded: str | None = _column(_FOLDING)
    kept_share: float | None = _column(_FOLDING)
    n: int | None = _column(_DIMENSIONS)
    l: int | None = _column(_DIMENSIONS)
    h: int | None = _column(_DIMENSIONS)
    g_or: int | None = _column(_CENSUS)
    g_wire: int | None = _column(_CENSUS)
    w_norm: int | None = _column(_CENSUS)
    w_inv: int | None = _column(_CENSUS)
    crossings: int | None = _column(_CENSUS)
    splits: int | None = _column(_CENSUS)
    displacement_mines: int | None = _column("The hidden mines in the paper layout's displacement pieces.")
    fresh: int | None = _column("The variables of an inference board that are read once and have no column.")
    steps: int | None = _column(_COMPACT)
    live: int | None = _column(_COMPACT)
    bands: int | None = _column(_COMPACT)
    tracks: int | None = _column(_COMPACT)
    sizes: dict[str, int] | None = _column(
        "A map of the quantities that any other layout reports. The report's section on size formulas explains them."
    )
    rows: int | None = _column(_COUNTED)
    cols: int | None = _column(_COUNTED)
    num_unrevealed: int | None = _column(_COUNTED)
    num_revealed: int | None = _column(_COUNTED)
    num_flags: int | None = _column(_COUNTED)
    hidden_mines: int | None = _column("The mine total minus the flags.")
    expected: Answer | None = _column("The answer according to the source circuit or the generator.")
    source_termination: Termination | None = _column("How solving the source circuit ended.")
    refuted_with: str | None = _column(
        "The independent methods that found the source circuit unsatisfiable, joined by `+`."
    )
    reference_termination: Termination | None = _column(
        "How the independent check of the source circuit ended, or null if none was needed."
    )
    generate_wall_s: float | None = _metered(_BUILDING)
    generate_cpu_s: float | None = _metered(_BUILDING)
    reduce_wall_s: float | None = _metered(_BUILDING)
    reduce_cpu_s: float | None = _metered(_BUILDING)
    source_wall_s: float | None = _metered(_BASELINE)
    source_cpu_s: float | None = _metered(_BASELINE)
    source_solve_wall_s: float | None = _column(
        "The time of CaDiCaL's search alone on the source circuit, if it needed one."
    )
    proof_termination: Termination | None = _column(
        "How writing and checking the proof ended, or null if none was attempted."
    )
    proof_verified: bool | None = _column("True if the proof was accepted, false if it failed, and otherwise null.")
    proof_error: str | None = _column("Why the proof failed, did not finish or was not kept.")
    proof_uses_total: bool | None = _column("Whether the proof needs the mine total.")
    proof_bytes: int | None = _column(_PROOF_SIZE)
    proof_lemmas: int | None = _column(_PROOF_SIZE)
    proof_write_wall_s: float | None = _column(_PROOF_TIME)
    proof_write_cpu_s: float | None = _column(_PROOF_TIME)
    proof_check_wall_s: float | None = _column(_PROOF_TIME)
    proof_check_cpu_s: float | None = _column(_PROOF_TIME)
    proof_peak_rss_bytes: int | None = _column("The peak resident memory while writing and checking the proof.")
    proof_kept: bool | None = _column("True if the proof was saved in `proofs/`, and false if a limit prevented that.")
    proof_timeout_s: float | None = _column(_PROOF_LIMITS)
    proof_memory_mb: int | None = _column(_PROOF_LIMITS)
    proof_fingerprint: str | None = _column(_PROOF_ORIGIN)
    proof_run_id: str | None = _column(_PROOF_ORIGIN)

    def take(self, values: Mapping[str, float]) -> None:
        """Set the column of each name in `values`."""
        for name, value in values.items():
            setattr(self, name, value)

    def set_layout_sizes(self, layout: str, sizes: Mapping[str, int]) -> None:
        """Store the quantities that a layout reports for its board. `analysis.formulas.layout_size` reads them back."""
        if layout in LAYOUTS_WITH_COLUMNS:
            self.take(sizes)
        else:
            self.sizes = dict(sizes)

    def take_proof(self, proof: "Proof | None") -> None:
        """Set the `proof_` columns, or clear them if `proof` is None."""
        for index, name in enumerate(PROOF_COLUMNS):
            setattr(self, name, None if proof is None else proof[index])


@dataclass(slots=True, kw_only=True, eq=False)
class TrialRow(Row):
    trial_id: str = _required("The trial's id.")
    instance_id: str = _required("The id of the trial's instance.")
    task: str = _required(_SETUP)
    backend: str = _required(_SETUP)
    options: str = _required(_SETUP)
    presolve: bool = _required(_SETUP)
    repetition: int = _required(_SETUP)
    free: bool = _column(
        "True if a circuit's output was left free, as `outputs=free` or `inference`, `infer` and `probabilities` do.",
        False,
    )
    answer: Answer = _column(
        "`consistent`, `inconsistent` or `unknown`, or `played` for a batch of games.", Answer.UNKNOWN
    )
    count: str | None = _column("The number of placements, as a decimal string.")
    counting_route: str | None = _column(
        "The counting methods that ran, joined by `+`: `decomposition`, `ganak`, `floating point`, `exhaustive`"
        " (every assignment was tried), `solver` (a search found no solution) or `arithmetic` (nothing was left to"
        " search)."
    )
    inferable: bool | None = _column(_CERTAIN)
    certain_safe: int | None = _column(_CERTAIN)
    certain_mines: int | None = _column(_CERTAIN)
    certain_digest: str | None = _column(_CERTAIN)
    player: str | None = _column("The player, for `task=play`.")
    games: int | None = _column(_GAMES)
    wins: int | None = _column(_GAMES)
    too_hard: int | None = _column(_GAMES)
    guesses: int | None = _column(_GAMES)
    outcomes: str | None = _column(
        "A letter for each game: W for won, L for lost, S for stopped and H for too hard. The first is game number"
        " `sample` times `batch`."
    )
    flagged: float | None = _column(_FLAGGED)
    flagged_sd: float | None = _column(_FLAGGED)
    effort: float | None = _column(_EFFORT)
    effort_sd: float | None = _column(_EFFORT)
    verified_by: str | None = _column(_EVIDENCE)
    verified_with: str | None = _column(_EVIDENCE)
    also_verified_by: str | None = _column(_OTHER_EVIDENCE)
    also_verified_with: str | None = _column(_OTHER_EVIDENCE)
    check_termination: Termination | None = _column(
        "How the check of the answer ended. It is `refused` if the instance is too large for every method."
    )
    wall_s: float | None = _column(_WHOLE)
    cpu_s: float | None = _column(_WHOLE)
    core_wait_s: float | None = _column("The time for which the trial was ready to run but had no core.")
    pace_s: float | None = _column("For a fixed instance, the time of a calibration loop that ran with the trial.")
    extract_wall_s: float | None = _metered(_STAGE)
    extract_cpu_s: float | None = _metered(_STAGE)
    presolve_wall_s: float | None = _metered(_STAGE)
    presolve_cpu_s: float | None = _metered(_STAGE)
    encode_wall_s: float | None = _metered(_STAGE)
    encode_cpu_s: float | None = _metered(_STAGE)
    load_wall_s: float | None = _metered(_STAGE)
    load_cpu_s: float | None = _metered(_STAGE)
    solve_wall_s: float | None = _metered(_STAGE)
    solve_cpu_s: float | None = _metered(_STAGE)
    expand_wall_s: float | None = _metered(_STAGE)
    expand_cpu_s: float | None = _metered(_STAGE)
    verify_wall_s: float | None = _metered(_STAGE)
    verify_cpu_s: float | None = _metered(_STAGE)
    presolved_variables: int | None = _metered(_PRESOLVED)
    presolved_constraints: int | None = _metered(_PRESOLVED)
    encoded_variables: int | None = _metered(_ENCODED)
    encoded_constraints: int | None = _metered(_ENCODED)
    conflicts: int | None = _metered(_SEARCH)
    decisions: int | None = _metered(_SEARCH)
    propagations: int | None = _metered(_SEARCH)
    restarts: int | None = _metered(_SEARCH)
    width: int | None = _metered(
        "The greatest width in the `decomposition` backend, which is an upper bound on the treewidth."
    )
    counters: dict[str, float] | None = _column("A map of any further counters and stages that the backend reports.")

    def take(self, figures: Mapping[str, float]) -> None:
        """Store a `Meter`'s measurements.

        Plugins report measurements too, so only metered columns can be set, and only to values of the right type.
        Everything else goes into `counters`.
        """
        counters = {}
        for name, value in figures.items():
            if type(value) not in (int, float) and not isinstance(value, Real):
                raise TypeError(f"the meter's figure {name!r} is {type(value).__name__}, not a number")
            if name in _FLOATS:
                setattr(self, name, float(value))
            elif name in _COUNTS and abs(value) <= MAX_INTEGER and value == int(value):
                setattr(self, name, int(value))
            else:
                counters[str(name)] = float(value)
        self.counters = counters or None


class Proof(NamedTuple):
    """The `proof_` columns of an instance, which a separate job fills and which survive rebuilding it."""

    termination: Termination
    timeout_s: float
    memory_mb: int
    fingerprint: str
    run_id: str | None = None
    verified: bool | None = None
    error: str | None = None
    uses_total: bool | None = None
    bytes: int | None = None
    lemmas: int | None = None
    write_wall_s: float | None = None
    write_cpu_s: float | None = None
    check_wall_s: float | None = None
    check_cpu_s: float | None = None
    peak_rss_bytes: int | None = None
    kept: bool | None = None

    @property
    def is_faulty(self) -> bool:
        """Whether the proof failed its check, or ended in a way that no limit explains."""
        return self.verified is False or self.termination not in EXPLAINED

    @classmethod
    def of(cls, row: Any) -> "Proof | None":
        """Read the proof from any object with an instance's columns. Return None if none was attempted."""
        return None if row.proof_termination is None else cls._make(getattr(row, name) for name in PROOF_COLUMNS)


PROOF_COLUMNS = tuple(f"proof_{name}" for name in Proof._fields)


_NAMES = {kind: tuple(column.name for column in fields(kind)) for kind in (Row, InstanceRow, TrialRow)}
_GETTERS = {kind: attrgetter(*names) for kind, names in _NAMES.items()}
_METERED = {column.name for column in fields(TrialRow) if "metered" in column.metadata}
_FLOATS = {column.name for column in fields(TrialRow) if column.type == float | None} & _METERED
_COUNTS = _METERED - _FLOATS


def column_names(kind: type[Row]) -> tuple[str, ...]:
    return _NAMES[kind]


def own_columns(kind: type[Row]) -> list[Field[Any]]:
    """Return the fields that a row class adds to `Row`. For `Row` itself, return the shared fields."""
    return [column for column in fields(kind) if kind is Row or column.name not in _NAMES[Row]]


# Text in columns


def truncate_error(error: str) -> str:
    return error[:_MAX_ERROR_LENGTH]


def join_names(names: Iterable[str]) -> str | None:
    """Encode a set of names as the value of one column. An empty set becomes null."""
    return "+".join(sorted(names)) or None


def split_names(names: str | None) -> list[str]:
    return names.split("+") if names else []


def parse_options(text: str) -> dict[str, Any]:
    """Parse a `parameters` or `options` column for display, escaping any file name that is not UTF-8."""
    return {
        name: escape_surrogates(value) if isinstance(value, str) else value for name, value in json.loads(text).items()
    }


def label_variants(variants: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Label each (name, options) pair with its name and the options that differ among the pairs of that name.

    >>> label_variants([("kcnf", {"k": 3, "ratio": 2}), ("kcnf", {"k": 3, "ratio": 4}), ("tree", {"literals": 9})])
    ['kcnf ratio=2', 'kcnf ratio=4', 'tree']
    """
    totals = Counter(name for name, _ in variants)
    uses = Counter((name, key, repr(value)) for name, options in variants for key, value in options.items())
    labels = []
    for name, options in variants:
        varying = [f"{key}={value}" for key, value in options.items() if uses[name, key, repr(value)] < totals[name]]
        labels.append(" ".join([name, *varying]))
    return labels


# Ids and seeds are hashes of canonical JSON, so they depend on what is run and on nothing else.


def canonical_json(content: object) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def make_hasher(fixed: Mapping[str, Any], varying: str) -> Callable[[int | str], str]:
    """Return a fast function that hashes `fixed` plus the key `varying`, given that key's value (a number or an id).

    >>> make_hasher({"a": 1, "z": 2}, "k")("f00") == digest(canonical_json({"a": 1, "k": "f00", "z": 2}))
    True
    """
    placeholder = canonical_json({varying: "\0"})[1:-1]
    before, after = canonical_json({**fixed, varying: "\0"}).split(placeholder)
    before += f'"{varying}":'
    return lambda value: digest(f'{before}"{value}"{after}' if type(value) is str else f"{before}{value}{after}")


def seed_from_digest(hashed: str) -> int:
    """Return the first 53 bits of a digest. That many survive conversion to a float, in pandas or in JavaScript."""
    return int(hashed, 16) >> 27
