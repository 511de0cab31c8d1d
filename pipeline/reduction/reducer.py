"""Circuits to boards, with the maps between their solutions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.plugins import Seed, validate_value
from pipeline.model.board import MAX_CELLS, Board
from pipeline.model.circuit import Circuit, input_bits
from pipeline.model.goals import lower_requirements, planted_outputs
from pipeline.model.network import Lineage, Network
from pipeline.reduction import plan as canvas
from pipeline.reduction.layouts import Layout, layout_named
from pipeline.reduction.plan import Census, FloorPlan, Folding, Probe, all_but_constants, folding_of
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import Witness, check_witness

_SIZE_BITS = 63  # as many as can be stored


@dataclass(frozen=True, eq=False)
class Reduction:
    """A board with a solution for each assignment that gives the circuit's outputs their `required` values.

    If `free`, it has one for every assignment, and `output_cell` holds a mine when the outputs have those values. If
    the layout promises `one_solution`, as `paper` and `compact` do, none has a second. `sizes` holds the layout's
    quantities.
    """

    board: Board
    circuit: Circuit
    layout: str
    required: Mapping[str, bool]
    free: bool
    sizes: Mapping[str, int]
    _plan: FloorPlan = field(repr=False)

    @property
    def output_cell(self) -> tuple[int, int] | None:
        """A board that is not free may have none: a compact one asserts each clause where it stands."""
        return self._plan.output

    def inputs(self, placement: ArrayLike) -> dict[str, bool]:
        """The circuit's inputs that a placement stands for."""
        mines = np.asarray(placement, dtype=bool)
        if mines.shape != self.board.cells.shape:
            raise InputError(f"the placement has shape {mines.shape}, the board {self.board.cells.shape}")
        probes = zip(self.circuit.inputs, self._plan.inputs, strict=True)
        return {name: bool(mines[row, col]) == when for name, (row, col, when) in probes}

    def placement(self, inputs: Mapping[str, bool]) -> Bools:
        """The mines for these inputs. They solve the board if it is free or the inputs satisfy the circuit."""
        return canvas.place_mines(self._plan, self.board, input_bits(self.circuit, inputs))

    def _repr_png_(self) -> bytes:
        return self.board._repr_png_()


def measure_folding(reduction: Reduction) -> Folding:
    remains = reduction._plan._remains
    assert remains is not None  # `plan_board` sees to that
    return folding_of(reduction.circuit, reduction.required, remains)


def plan_board(
    circuit: Circuit,
    layout: str,
    required: Mapping[str, bool],
    free: bool,
    traced: bool = False,
    max_cells: int = MAX_CELLS,
) -> FloorPlan:
    """The layout's plan, with what it may leave out filled in. If `traced`, its networks keep their lineage.

    A board that is sure to have more than `max_cells` cells is not planned.
    """
    declared = layout_named(layout)
    for name in required:
        if name not in circuit.outputs:
            raise unknown("output", name, circuit.outputs)
    if declared._least_cells and max_cells < MAX_CELLS:  # The bounds are too low to be worth their time otherwise.
        least = declared._least_cells(*_network_and_goal(circuit, required, traced=False), free)
        _check_size(layout, least, max_cells, "at least")
    network, goal = _network_and_goal(circuit, required, traced)
    with _blaming(layout):
        plan = declared.plan(network, goal, free)
        _check_plan(plan, network.num_inputs, free)
    return replace(
        plan,
        inputs=[Probe(int(row), int(col), bool(when)) for row, col, when in plan.inputs],
        output=None if plan.output is None else _cell(plan.output),
        asserted=list(map(_cell, plan.asserted)),
        unpaired=list(map(_cell, plan.unpaired)),
        logic=plan.logic or [(network, [])],
        _remains=plan._remains or all_but_constants(network, goal),
    )


def _check_size(layout: str, cells: int, max_cells: int, prefix: str) -> None:
    if cells > max_cells:
        raise LimitError(f"the {layout} board would have {prefix} {cells:,} cells, past the limit of {max_cells:,}")


def _network_and_goal(circuit: Circuit, required: Mapping[str, bool], traced: bool) -> tuple[Network, int]:
    network, literals = Network._with_literals(circuit)
    goal = network.goal(required)
    if traced:
        network._lineage = Lineage.of([*literals, goal])
    return network, goal


def _cell(place: tuple[int, int]) -> tuple[int, int]:
    return int(place[0]), int(place[1])


@contextmanager
def _blaming(layout: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"layout {layout!r}: {error}") from None


def _check_plan(plan: FloorPlan, num_inputs: int, free: bool) -> None:
    if not isinstance(plan, FloorPlan):
        raise InputError(f"its plan must give a pipeline.FloorPlan, not {type(plan).__name__}")
    if len(plan.inputs) != num_inputs:
        raise InputError(f"its plan has cells for {len(plan.inputs)} inputs, and the circuit has {num_inputs}")
    if free and plan.output is None:
        raise InputError("its plan for a free board has no output cell")
    for row, col, *_ in (*plan.inputs, *plan.asserted, *plan.unpaired, *([] if plan.output is None else [plan.output])):
        if not (0 <= row < plan.rows and 0 <= col < plan.cols):
            raise InputError(f"its plan names the cell [{row}, {col}], outside its {plan.rows} x {plan.cols} board")


def _sizes(declared: Layout, plan: FloorPlan, census: Census) -> dict[str, int]:
    for part, _ in census:
        if part not in declared.parts:
            raise unknown("part", part, declared.parts)
    sizes = plan.sizes(census) if callable(plan.sizes) else plan.sizes
    if sizes.keys() != declared.quantities.keys():
        raise InputError(f"its plan gives the sizes {list(sizes)}, and it declares {list(declared.quantities)}")
    for name, value in sizes.items():
        if not isinstance(value, Integral) or int(value).bit_length() > _SIZE_BITS:
            raise InputError(f"its size {name} must be a whole number of up to {_SIZE_BITS} bits, not {value!r}")
    return {name: int(sizes[name]) for name in declared.quantities}


def reduce(
    circuit: Circuit,
    *,
    layout: str = "paper",
    required: Mapping[str, int] | None = None,
    planted: int | None = None,
    free: bool = False,
    max_cells: int = MAX_CELLS,
) -> Reduction:
    """Build the board of a circuit. By default every output is required to be true.

    Otherwise `required` names all that is required: outputs, inputs or internal signals, each as a bit or as a word
    such as `y` for `y[0]`, `y[1]`, ... In the result, each of them is an output of `circuit` and a bit of `required`.
    `planted` is a seed instead: the outputs must have the values that its random input gives, so there is a solution.

    Raises `LimitError`, before allocating, if the board would have more than `max_cells` cells.

    >>> reduce(Circuit(["x"], [("not", [0])], {"out": 1})).board
    <Board 9 x 34, mines=67>
    """
    if planted is not None:
        if required is not None:
            raise InputError("`planted` chooses the required values, so it cannot go with `required`")
        required = planted_outputs(circuit, validate_value(planted, Seed, "planted"))
    circuit, bits = lower_requirements(circuit, dict.fromkeys(circuit.outputs, True) if required is None else required)
    plan = plan_board(circuit, layout, bits, free, max_cells=max_cells)
    _check_size(layout, plan.rows * plan.cols, max_cells, f"{plan.rows:,} x {plan.cols:,} =")
    declared = layout_named(layout)
    with _blaming(layout):
        board, census = canvas.draw_board(plan)
        sizes = _sizes(declared, plan, census)
    board = board if declared.fixed_total else board.with_mines(None)
    board.implied_total = board.mines
    return Reduction(board, circuit, layout, bits, free, sizes, plan)


# Puts a reduction's claims before the judges in `verification`.


def check_forward(reduction: Reduction, inputs: Mapping[str, bool]) -> None:
    """The inputs' placement must fit every clue and the total, map back, and show the circuit's verdict."""
    plan, placement = reduction._plan, reduction.placement(inputs)
    exhibit = Witness(
        board=reduction.board,
        free=reduction.free,
        inputs=inputs,
        placement=placement,
        read_back=reduction.inputs(placement),
        asserted=plan.asserted,
        unpaired=plan.unpaired,
        output=plan.output,
    )
    check_witness(Goal(reduction.circuit, reduction.required), exhibit)
