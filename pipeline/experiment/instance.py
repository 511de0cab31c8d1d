"""Making an instance, measuring its board, and solving its source circuit."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Answer, Outputs, Stop, Termination
from pipeline.core.plugins import validate_options
from pipeline.experiment.job import FILES, InstanceSummary, Limits, Recipe
from pipeline.formats.io import MAX_BOARD_BYTES, collect_notes, decompress
from pipeline.generators import GENERATORS, Instance
from pipeline.model import network
from pipeline.model.board import Board, cells_sha256
from pipeline.model.circuit import Circuit, satisfies
from pipeline.model.goals import lower_requirements, planted_outputs
from pipeline.records.rows import LAYOUTS_WITH_COLUMNS, MAX_INTEGER, InstanceRow, join_names, split_names
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.reducer import Reduction, check_forward, measure_folding, reduce
from pipeline.solving.backends import DEFAULT_BACKEND, configure_backend
from pipeline.solving.meter import Meter
from pipeline.solving.problem import decide
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import compute_dimensions
from pipeline.verification.references import MIN_SECONDS, FalseRefutation, Libraries, Method, Reference

if TYPE_CHECKING:
    from pipeline.experiment.files import UserFile


# The `outputs` axis: what a run asks of a circuit.


class Question(NamedTuple):
    """`required` and `free` are the arguments of `reduce`, and `expected` the answer if that is known beforehand.

    `goal` is stated here, and not taken from the reduction, which might have asserted something else.
    """

    goal: Goal
    required: Mapping[str, int] | None
    free: bool
    expected: Answer | None


def question_of(
    circuit: Circuit, outputs: Outputs, named: Mapping[str, int] | None, seed: int, claimed: Answer | None
) -> Question:
    """`named` are the values that the user requires, and `claimed` is the generator's answer for all outputs true."""
    if outputs == Outputs.PLANTED:
        values = planted_outputs(circuit, seed)
        return Question(Goal(circuit, values), values, False, Answer.CONSISTENT)
    goal = (
        Goal(circuit, dict.fromkeys(circuit.outputs, True))
        if named is None
        else Goal(*lower_requirements(circuit, named))
    )
    is_free = outputs == Outputs.FREE
    return Question(goal, named, is_free, Answer.CONSISTENT if is_free else claimed)


PUBLISHED_LAYOUT = "paper"


@dataclass
class BuiltInstance:
    """A board, with the `goal` and `reduction` that it comes from if it is a circuit's.

    `expected` is the answer that the generator or the source circuit gives, if either does. It comes partly from code
    that trials use too, so it can fail a trial but never verify one: `reference` does that.
    """

    board: Board
    goal: Goal | None
    reduction: Reduction | None
    expected: Answer | None
    reference: Reference
    is_free: bool = False  # by `outputs=free`: `reference` then speaks of the circuit with nothing required

    @property
    def asserted(self) -> Goal:
        """What the inputs behind any solution of a circuit's board must meet."""
        assert self.goal is not None
        return Goal(self.goal.circuit, {}) if self.is_free else self.goal

    @property
    def has_one_solution_each(self) -> bool:
        """Whether a circuit's board has as many solutions as the circuit."""
        return self.reduction is not None and layout_named(self.reduction.layout).one_solution

    @property
    def reference_of_clues(self) -> Reference:
        """For what a circuit cannot say about its board: how many solutions that has, unless the layout says."""
        return Reference(self.board, self.reference.seconds)

    @cached_property
    def freed(self) -> "BuiltInstance":
        """The same circuit with nothing asserted, and a reference that speaks of the goal. A grid stays as it is."""
        if (old := self.reduction) is None or self.goal is None:
            return self
        if self.is_free:
            return replace(self, reference=Reference(self.goal, self.reference.seconds))
        new = reduce(old.circuit, layout=old.layout, required=old.required, free=True, max_cells=MAX_INTEGER)
        return replace(self, board=new.board, reduction=new, expected=Answer.CONSISTENT)

    def recall(self, known: InstanceSummary) -> None:
        self.expected = known.expected
        ended, limit = known.reference_termination, None
        if ended is not None and ended != Termination.FINISHED:
            limit = Stop(ended, f"the reference ended with {ended} when the instance was built")
        self.reference.recall([method for method in Method if method in split_names(known.refuted_with)], limit)


def reference_seconds(limits: Limits) -> float:
    return max(limits.timeout_s, MIN_SECONDS)


def _user_file(recipe: Recipe) -> "UserFile":
    from pipeline.experiment.files import UserFile  # with every reader, a sixth of a trial process's start

    return UserFile.stored(recipe.parameters)


def generate(recipe: Recipe) -> Instance[Circuit | Board]:
    if recipe.generator == FILES:
        file = _user_file(recipe)
        with collect_notes():  # the driver has shown them
            return Instance(file.subject(decompress(file.file, recipe.content or b"", MAX_BOARD_BYTES)))
    function, options = GENERATORS.load(recipe.generator), json.loads(recipe.parameters)
    return function(recipe.seed, **validate_options(function, options, recipe.generator))


def load_code(recipe: Recipe) -> None:
    """Generators, readers and layouts are imported or compiled on first use, which no time or peak should take in."""
    if recipe.generator == FILES:
        _user_file(recipe)
    else:
        GENERATORS.load(recipe.generator)
    if recipe.layout is not None:
        layout_named(recipe.layout)._warm_up()


def build(recipe: Recipe, limits: Limits, meter: Meter) -> BuiltInstance:
    with meter.stage("generate"):
        instance = generate(recipe)
    subject, seconds = instance.subject, reference_seconds(limits)
    expected = None if instance.consistent is None else Answer.of(instance.consistent)
    if isinstance(subject, Board):
        if subject.cells.size > limits.max_cells:
            raise LimitError(f"the board has {subject.cells.size:,} cells, past the limit of {limits.max_cells:,}")
        reference = Reference(subject, seconds, generator_refutes=expected == Answer.INCONSISTENT)
        return BuiltInstance(subject, None, None, expected, reference)
    goal, required, free, expected = question(recipe, subject, expected)
    with meter.stage("reduce"):
        layout = recipe.layout or PUBLISHED_LAYOUT
        reduction = reduce(subject, layout=layout, required=required, free=free, max_cells=limits.max_cells)
    asserted = Goal(goal.circuit, {}) if free else goal
    reference = Reference(asserted, seconds, generator_refutes=expected == Answer.INCONSISTENT)
    return BuiltInstance(reduction.board, goal, reduction, expected, reference, free)


def question(recipe: Recipe, circuit: Circuit, claimed: Answer | None) -> Question:
    named = _user_file(recipe).required if recipe.generator == FILES else None
    return question_of(circuit, recipe.outputs or Outputs.ASSERTED, named, recipe.seed, claimed)


def measure(built: BuiltInstance, row: InstanceRow) -> None:
    """Sizes counted on the finished board. A reduced board is also held to its circuit on a random input."""
    count_cells(built.board, row)
    row.expected = built.expected
    if built.goal is not None and built.reduction is not None:
        _measure_reduction(built.goal, built.reduction, row)


def count_cells(board: Board, row: InstanceRow) -> None:
    row.rows, row.cols, row.board_sha256 = board.rows, board.cols, cells_sha256(board)
    row.num_unrevealed, row.num_revealed, row.num_flags = board.num_unrevealed, board.num_revealed, board.num_flags
    if board.mines is not None and board.mines <= MAX_INTEGER:
        row.hidden_mines = board.mines - row.num_flags


def _measure_reduction(goal: Goal, reduction: Reduction, row: InstanceRow) -> None:
    circuit, random = goal.circuit, Random(row.seed)
    if reduction.layout in LAYOUTS_WITH_COLUMNS:
        row.take(reduction.sizes)
    else:
        row.sizes = dict(reduction.sizes)
    row.num_inputs = len(circuit.inputs)
    row.circuit_size = 1 + sum(max(0, len(args) - 1) for _, args in circuit.gates)
    row.folded, row.kept_share, _ = measure_folding(reduction)
    row.verified = True
    if reduction.layout == PUBLISHED_LAYOUT:
        claimed = row.n, row.l, row.h
        row.n, row.l, row.h = worked_out = tuple(compute_dimensions(goal))
        if claimed != worked_out:
            row.refute(f"the layout has (n, l, h) = {claimed}, the circuit {worked_out}")
    try:
        check_forward(reduction, {name: bool(random.getrandbits(1)) for name in circuit.inputs})
    except VerificationError as error:
        row.refute(f"on a random input, {error}")


def solve_source(built: BuiltInstance, row: InstanceRow) -> None:
    """The baseline: the circuit's own clauses on the default backend. Settles what is expected."""
    assert built.reduction is not None
    (circuit, required), meter = built.asserted, Meter()
    solving = Meter()
    with meter.stage("source"):
        values = decide(network.encode_circuit(circuit, required), configure_backend(DEFAULT_BACKEND), solving)
    row.take(meter.figures)
    row.source_solve_wall_s = solving.figures.get("solve_wall_s")
    row.source_termination = Termination.FINISHED
    claimed, found = built.expected, Answer.of(values is not None)
    built.expected = row.expected = found
    if claimed not in (None, found):
        row.refute(f"the generator says {claimed}, the source circuit {found}")
    if values is None:
        return
    inputs = dict(zip(circuit.inputs, values.tolist(), strict=False))
    try:
        if not satisfies(circuit, inputs, required):
            raise VerificationError("the solution of the source circuit does not satisfy it")
        check_forward(built.reduction, inputs)
    except VerificationError as error:
        row.refute(str(error))


def confirm_source(built: BuiltInstance, needed_for: Iterable[Libraries], row: InstanceRow) -> None:
    """Seek the evidence for "inconsistent" that trials on these libraries will need.

    It is done now, and stored, so that it is done once even if the trials go to different workers.
    """
    reference = built.reference
    try:
        reference.refutation_without_library()
        for libraries in needed_for:
            reference.refutation(libraries)
    except FalseRefutation as error:
        row.refute(f"{DEFAULT_BACKEND} finds no solution, but {error}")
        built.expected = row.expected = Answer.CONSISTENT
    row.refuted_with = join_names(reference.refuted_with)
    row.reference_termination = reference.last_limit.termination if reference.last_limit else Termination.FINISHED
