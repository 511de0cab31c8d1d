"""Build an instance on a worker: generate it, reduce a circuit to a board, and fill in the instance's row.

A circuit is also solved directly, without the reduction. That gives the answer which its trials must match, and a
baseline for their times.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.core.errors import FREE_OUTPUTS, Answer, LimitError, Outputs, Stop, Termination, VerificationError
from pipeline.experiment.files import UserFile
from pipeline.experiment.job import FILES, InstanceSummary, Limits, Recipe
from pipeline.formats.io import MAX_BOARD_BYTES, collect_notes, decompress
from pipeline.generators import GAMES, GENERATORS, Instance
from pipeline.model import network
from pipeline.model.board import COVERED, Board, cells_sha256
from pipeline.model.circuit import Circuit, satisfies
from pipeline.model.goals import lower_requirements, planted_outputs
from pipeline.records.rows import MAX_INTEGER, InstanceRow, join_names, split_names
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.reducer import Reduction, check_forward, measure_folding, reduce
from pipeline.solving.backends import DEFAULT_BACKEND, configure_backend
from pipeline.solving.meter import Meter
from pipeline.solving.problem import decide
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import compute_dimensions
from pipeline.verification.references import MIN_SECONDS, FalseRefutation, Libraries, Method, Reference

if TYPE_CHECKING:
    from pipeline.generators.games import Games

PUBLISHED_LAYOUT = "paper"
_FILE_READERS = ("pipeline.formats.boards.files", "pipeline.formats.circuits.files", "pipeline.formats.detection")


@dataclass
class BuiltInstance:
    """A board that is ready for trials. If it comes from a circuit, it has a `goal` and a `reduction`.

    `expected` is the answer that the generator or the source circuit gives, if any. It comes partly from code that
    trials also use, so it can fail a trial but never verify one. Only the independent `reference` can do that.
    """

    board: Board
    goal: Goal | None
    reduction: Reduction | None
    expected: Answer | None
    reference: Reference
    is_free: bool = False  # with `FREE_OUTPUTS`, where `reference` is about the circuit with nothing required
    games: "Games | None" = None  # for a batch of games, whose `board` is all covered

    @property
    def asserted(self) -> Goal:
        """The goal that the circuit inputs of every solution of the board must meet."""
        assert self.goal is not None
        return Goal(self.goal.circuit, {}) if self.is_free else self.goal

    @property
    def has_one_solution_each(self) -> bool:
        """Whether the board has exactly one solution for each satisfying input of its circuit."""
        reduction = self.reduction
        return reduction is not None and layout_named(reduction.layout).one_solution and not reduction.inference

    @property
    def reference_of_clues(self) -> Reference:
        """A reference that works from the board alone, for counts that do not follow from the circuit's."""
        return Reference(self.board, self.reference.seconds)

    @cached_property
    def with_free_output(self) -> "BuiltInstance":
        """The same circuit reduced with nothing asserted, and a reference about its goal. A grid is unchanged."""
        if (old := self.reduction) is None or self.goal is None:
            return self
        if self.is_free:
            return replace(self, reference=Reference(self.goal, self.reference.seconds))
        new = reduce(old.circuit, layout=old.layout, required=old.required, free=True, max_cells=MAX_INTEGER)
        return replace(self, board=new.board, reduction=new, expected=Answer.CONSISTENT)

    def restore(self, known: InstanceSummary) -> None:
        """Take over what an earlier job found out about the source circuit, so that it is not solved again."""
        self.expected = known.expected
        ended, limit = known.reference_termination, None
        if ended is not None and ended != Termination.FINISHED:
            limit = Stop(
                ended, f"the independent check of the source circuit ended with {ended} when the instance was built"
            )
        self.reference.recall([method for method in Method if method in split_names(known.refuted_with)], limit)


def reference_seconds(limits: Limits) -> float:
    """Return the time that one library gets to confirm an answer."""
    return max(limits.timeout_s, MIN_SECONDS)


# Generating and reducing


def load_code(generator: str, layout: str | None) -> None:
    """Import or compile the code that `build` will need, so that it counts towards no time or peak."""
    if generator == FILES:
        for module in _FILE_READERS:
            import_module(module)
    else:
        GENERATORS.load(generator)
    if layout is not None:
        layout_named(layout)._warm_up()


def build(recipe: Recipe, limits: Limits, meter: Meter) -> BuiltInstance:
    """Generate the instance, and reduce it if it is a circuit. `meter` times both stages."""
    games = games_of(recipe) if recipe.generator == GAMES else None
    with meter.stage("generate"):
        if games is None:
            instance = generate(recipe)
        else:
            instance = Instance(Board(np.full((games.rules.rows, games.rules.cols), COVERED), games.rules.mines))
    subject, seconds = instance.subject, reference_seconds(limits)
    expected = None if instance.consistent is None else Answer.of(instance.consistent)
    if isinstance(subject, Board):
        if subject.cells.size > limits.max_cells:
            raise LimitError(f"the board has {subject.cells.size:,} cells, past the limit of {limits.max_cells:,}")
        reference = Reference(subject, seconds, generator_refutes=expected == Answer.INCONSISTENT)
        return BuiltInstance(subject, None, None, expected, reference, games=games)
    goal, required, free, expected = requirement_of(recipe, subject, expected)
    with meter.stage("reduce"):
        layout = recipe.layout or PUBLISHED_LAYOUT
        inference = recipe.outputs == Outputs.INFERENCE
        reduction = reduce(
            subject, layout=layout, required=required, free=free, inference=inference, max_cells=limits.max_cells
        )
    asserted = Goal(goal.circuit, {}) if free else goal
    reference = Reference(asserted, seconds, generator_refutes=expected == Answer.INCONSISTENT)
    return BuiltInstance(reduction.board, goal, reduction, expected, reference, free)


def generate(recipe: Recipe) -> Instance[Circuit | Board]:
    """Run the recipe's generator. The driver has validated its parameters."""
    if recipe.generator == FILES:
        file = _user_file(recipe)
        with collect_notes():  # the driver has already shown them
            return Instance(file.subject(decompress(file.file, recipe.content or b"", MAX_BOARD_BYTES)))
    return GENERATORS.load(recipe.generator)(recipe.seed, **json.loads(recipe.parameters))


def games_of(recipe: Recipe) -> "Games":
    """Return a recipe's batch. It depends on the run seed, so that each sample continues the same study.

    The fixed set has no run seed, and repeats the games of seed 0.
    """
    first: Games = GENERATORS.load(GAMES)(recipe.labels.run_seed or 0, **json.loads(recipe.parameters)).subject
    return replace(first, first=recipe.sample * first.count)


def _user_file(recipe: Recipe) -> UserFile:
    return UserFile(**json.loads(recipe.parameters))


class Requirement(NamedTuple):
    """What is asked of a circuit. `required` and `free` are arguments of `reduce`, and `expected` is a known answer.

    `goal` is worked out here and not taken from the reduction, which might have asserted something else by mistake.
    """

    goal: Goal
    required: Mapping[str, int] | None
    free: bool
    expected: Answer | None


def requirement_of(recipe: Recipe, circuit: Circuit, claimed: Answer | None) -> Requirement:
    """Apply the recipe's `outputs` to a circuit. `claimed` is the generator's answer with all outputs true."""
    if recipe.outputs == Outputs.PLANTED:
        values = planted_outputs(circuit, recipe.seed)
        return Requirement(Goal(circuit, values), values, False, Answer.CONSISTENT)
    required = _user_file(recipe).required if recipe.generator == FILES else None
    if required is None:
        goal = Goal(circuit, dict.fromkeys(circuit.outputs, True))
    else:
        goal = Goal(*lower_requirements(circuit, required))
    is_free = recipe.outputs in FREE_OUTPUTS
    return Requirement(goal, required, is_free, Answer.CONSISTENT if is_free else claimed)


# Filling in the row


def measure(built: BuiltInstance, row: InstanceRow) -> None:
    """Record the board's sizes. A reduced board is also checked against its circuit on a random input."""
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
    row.set_layout_sizes(reduction.layout, reduction.sizes)
    row.num_inputs = len(circuit.inputs)
    row.circuit_size = 1 + sum(max(0, len(args) - 1) for _, args in circuit.gates)
    row.folded, row.kept_share, _ = measure_folding(reduction)
    row.verified = True
    if reduction.layout == PUBLISHED_LAYOUT and not reduction.inference:
        claimed = row.n, row.l, row.h
        row.n, row.l, row.h = worked_out = tuple(compute_dimensions(goal))
        if claimed != worked_out:
            row.refute(f"the layout reports (n, l, h) = {claimed}, but the circuit has {worked_out}")
    try:
        check_forward(reduction, {name: bool(random.getrandbits(1)) for name in circuit.inputs})
    except VerificationError as error:
        row.refute(f"on a random input, {error}")


def solve_source(built: BuiltInstance, row: InstanceRow) -> None:
    """Solve the circuit's own clauses with the default backend, and make that answer the expected one."""
    assert built.reduction is not None
    circuit, required = built.asserted
    meter, solving = Meter(), Meter()
    with meter.stage("source"):
        values = decide(network.encode_circuit(circuit, required), configure_backend(DEFAULT_BACKEND), solving)
    row.take(meter.figures)
    row.source_solve_wall_s = solving.figures.get("solve_wall_s")
    row.source_termination = Termination.FINISHED
    claimed, found = built.expected, Answer.of(values is not None)
    built.expected = row.expected = found
    if claimed not in (None, found):
        row.refute(f"the generator says {claimed}, but the source circuit says {found}")
    if values is None:
        return
    inputs = dict(zip(circuit.inputs, values.tolist(), strict=False))
    try:
        if not satisfies(circuit, inputs, required):
            raise VerificationError("the solver's assignment does not satisfy the source circuit")
        check_forward(built.reduction, inputs)
    except VerificationError as error:
        row.refute(str(error))


def confirm_source(built: BuiltInstance, needed_for: Iterable[Libraries], row: InstanceRow) -> None:
    """Confirm "inconsistent" with methods that are independent of each set of libraries that the trials will use.

    The result is stored in the row, so the work is done once even if the trials go to different workers.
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
