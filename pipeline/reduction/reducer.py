"""`reduce` turns a circuit into a board, and its result maps solutions between the two.

The circuit becomes a network, a layout plans a board for that, and the plan is drawn. A layout may come from another
package, so everything that it returns is validated here.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import compress
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.core.arrays import Bools
from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.plugins import Seed, validate_value
from pipeline.model.board import MAX_CELLS, Board
from pipeline.model.circuit import Circuit, input_bits
from pipeline.model.goals import lower_requirements, planted_outputs
from pipeline.model.network import Lineage, Network
from pipeline.reduction.layouts import Layout, layout_named, require_inference
from pipeline.reduction.plan import FloorPlan, Probe, RemainingLogic, TileCounts, count_ors, draw_board, place_mines
from pipeline.verification.methods import Goal
from pipeline.verification.reductions import Witness, check_witness

_SIZE_BITS = 63  # sizes are stored as signed 64-bit integers
_MOSTLY_FOLDED_BELOW = 0.5  # the share of a circuit's gates that is left


@dataclass(frozen=True, eq=False)
class Reduction:
    """The result of `reduce`: a `board`, its `circuit`, the `required` values of signals, and the layout's `sizes`.

    `inputs(placement)` maps a placement to the circuit's inputs, and `placement(inputs)` maps the other way. On a
    `free` board, every input has a placement, and `output_cell` holds a mine when the required values are met. On other
    boards, `output_cell` may be None. An `inference` board is free too, but has several placements for each input, and
    only some of those for a satisfying input have that mine.
    """

    board: Board
    circuit: Circuit
    layout: str
    required: Mapping[str, bool]
    free: bool
    sizes: Mapping[str, int]
    _plan: FloorPlan = field(repr=False)
    inference: bool = False

    @property
    def output_cell(self) -> tuple[int, int] | None:
        """The cell that shows the goal. It may be None unless `free`: a compact board asserts each clause apart."""
        return self._plan.output

    def inputs(self, placement: ArrayLike) -> dict[str, bool]:
        """Return the circuit's inputs that a placement stands for."""
        mines = np.asarray(placement, dtype=bool)
        if mines.shape != self.board.cells.shape:
            raise InputError(f"the placement has shape {mines.shape}, but the board has shape {self.board.cells.shape}")
        probes = zip(self.circuit.inputs, self._plan.inputs, strict=True)
        return {name: bool(mines[row, col]) == when for name, (row, col, when) in probes}

    def placement(self, inputs: Mapping[str, bool]) -> Bools:
        """Return the mines for these inputs. They solve the board if it is free or the inputs satisfy the circuit."""
        return place_mines(self._plan, self.board, input_bits(self.circuit, inputs))

    def _repr_png_(self) -> bytes:
        return self.board._repr_png_()


def reduce(
    circuit: Circuit,
    *,
    layout: str = "paper",
    required: Mapping[str, int] | None = None,
    planted: int | None = None,
    free: bool = False,
    inference: bool = False,
    max_cells: int = MAX_CELLS,
) -> Reduction:
    """Build the board of a circuit, and return a `Reduction`.

    By default every output must be true. `required` maps names of signals or words to values instead, as `--assert`
    does. `planted` is a seed for a random input, whose output values are then required. A board of more than
    `max_cells` cells raises `LimitError`.

    The board is consistent exactly if the circuit is satisfiable. With `free`, it is always consistent. With
    `inference`, it is also always consistent, and has a certain cell exactly if the circuit is not satisfiable.

    >>> reduce(Circuit(["x"], [("not", [0])], {"out": 1})).board
    <Board 9 x 34, mines=67>
    """
    if not isinstance(circuit, Circuit):
        raise InputError(f"expected a Circuit, not {type(circuit).__name__}; use read_circuit")
    if planted is not None:
        if required is not None:
            raise InputError("`planted` chooses the required values, so it cannot be combined with `required`")
        required = planted_outputs(circuit, validate_value(planted, Seed, "planted"))
    circuit, bits = lower_requirements(circuit, dict.fromkeys(circuit.outputs, True) if required is None else required)
    free = free or inference
    plan = plan_board(circuit, layout, bits, free, max_cells=max_cells, inference=inference)
    _check_size(layout, plan.rows * plan.cols, max_cells, f"{plan.rows:,} x {plan.cols:,} =")
    declaration = layout_named(layout)
    with _errors_of_layout(layout):
        board, counts = draw_board(plan)
        sizes = _read_sizes(declaration, plan, counts)
    board = board if declaration.fixed_total else board.with_mines(None)
    board.implied_total = board.mines
    return Reduction(board, circuit, layout, bits, free, sizes, plan, inference)


def plan_board(
    circuit: Circuit,
    layout: str,
    required: Mapping[str, bool],
    free: bool,
    traced: bool = False,
    max_cells: int = MAX_CELLS,
    inference: bool = False,
) -> FloorPlan:
    """Return the layout's validated plan, with its optional fields filled in.

    If `traced`, the plan's networks record which signal of the circuit each of their own stands for. Raises
    `LimitError` without planning if the layout's lower bound is more than `max_cells`.
    """
    declaration = layout_named(layout)
    plan_inference = require_inference(layout) if inference else None
    for name in required:
        if name not in circuit.outputs:
            raise unknown("output", name, circuit.outputs)
    if declaration._min_cells and max_cells < MAX_CELLS:  # Under the default limit, a bound is not worth its time.
        min_cells = declaration._min_cells(*_network_and_goal(circuit, required, traced=False), free)
        _check_size(layout, min_cells, max_cells, "at least")
    network, goal = _network_and_goal(circuit, required, traced)
    with _errors_of_layout(layout):
        plan = plan_inference(network, goal) if plan_inference else declaration.plan(network, goal, free)
        _check_plan(plan, network.num_inputs, free)
    return replace(
        plan,
        inputs=[Probe(int(row), int(col), bool(when)) for row, col, when in plan.inputs],
        output=None if plan.output is None else _as_cell(plan.output),
        asserted=list(map(_as_cell, plan.asserted)),
        unpaired=list(map(_as_cell, plan.unpaired)),
        logic=plan.logic or [(network, [])],
        _remaining=plan._remaining or _logic_feeding(network, goal),
    )


def check_forward(reduction: Reduction, inputs: Mapping[str, bool]) -> None:
    """Have `verification` check the placement of these inputs.

    It must fit every clue and the total, map back to the same inputs, and show whether they satisfy the circuit.
    """
    plan, placement = reduction._plan, reduction.placement(inputs)
    witness = Witness(
        board=reduction.board,
        free=reduction.free,
        inputs=inputs,
        placement=placement,
        read_back=reduction.inputs(placement),
        asserted=plan.asserted,
        unpaired=plan.unpaired,
        output=plan.output,
    )
    check_witness(Goal(reduction.circuit, reduction.required), witness)


class Folded(StrEnum):
    """The values of the column `folded`."""

    SETTLED = "settled"
    MOSTLY = "mostly"


class Folding(NamedTuple):
    """How much of a circuit is on its board, once the layout has folded constants and merged repeated gates."""

    folded: Folded | None  # None if enough is left for the board to represent the circuit
    kept_share: float
    verdict: bool | None  # the goal's value, if it became a constant


def measure_folding(reduction: Reduction) -> Folding:
    """Compare the logic on the board with the part of the circuit that feeds the required outputs."""
    circuit, remaining = reduction.circuit, reduction._plan._remaining
    assert remaining is not None  # `plan_board` fills it in
    roots = {circuit.outputs[name] for name in reduction.required}
    needed, cone = set(roots), []
    for signal in reversed(range(len(circuit.inputs), len(circuit.inputs) + len(circuit.gates))):
        if signal in needed:
            cone.append(circuit.gates[signal - len(circuit.inputs)])
            needed.update(cone[-1][1])
    before = count_ors([*cone, ("and", roots)])
    share = min(1.0, remaining.ors / before) if before else 1.0
    if remaining.verdict is not None:
        return Folding(Folded.SETTLED, share, remaining.verdict)
    return Folding(Folded.MOSTLY if share < _MOSTLY_FOLDED_BELOW else None, share, None)


def _logic_feeding(network: Network, goal: int) -> RemainingLogic:
    """Measure the gates that the goal depends on. A layout that simplifies nothing itself is left with these."""
    return RemainingLogic.of(compress(network.gates, network.fanouts([goal])[network.first_gate :]), [(goal,)])


def _network_and_goal(circuit: Circuit, required: Mapping[str, bool], traced: bool) -> tuple[Network, int]:
    network, literals = Network._with_literals(circuit)
    goal = network.goal(required)
    if traced:
        network._lineage = Lineage.of([*literals, goal])
    return network, goal


def _as_cell(place: tuple[int, int]) -> tuple[int, int]:
    return int(place[0]), int(place[1])


@contextmanager
def _errors_of_layout(layout: str) -> Iterator[None]:
    """Put the layout's name in front of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"layout {layout!r}: {error}") from None


def _check_size(layout: str, cells: int, max_cells: int, prefix: str) -> None:
    if cells > max_cells:
        raise LimitError(f"the {layout} board would have {prefix} {cells:,} cells, past the limit of {max_cells:,}")


def _check_plan(plan: FloorPlan, num_inputs: int, free: bool) -> None:
    if not isinstance(plan, FloorPlan):
        raise InputError(f"its plan function must return a pipeline.FloorPlan, not {type(plan).__name__}")
    if len(plan.inputs) != num_inputs:
        raise InputError(f"its plan has cells for {len(plan.inputs)} inputs, but the circuit has {num_inputs}")
    if free and plan.output is None:
        raise InputError("its plan for a free board has no output cell")
    for row, col, *_ in (*plan.inputs, *plan.asserted, *plan.unpaired, *([] if plan.output is None else [plan.output])):
        if not (0 <= row < plan.rows and 0 <= col < plan.cols):
            raise InputError(f"its plan names the cell [{row}, {col}], outside its {plan.rows} x {plan.cols} board")


def _read_sizes(declaration: Layout, plan: FloorPlan, counts: TileCounts) -> dict[str, int]:
    """Return the plan's sizes, after checking them and its parts against the layout's declaration."""
    for part, _ in counts:
        if part not in declaration.parts:
            raise unknown("part", part, declaration.parts)
    sizes = plan.sizes(counts) if callable(plan.sizes) else plan.sizes
    if sizes.keys() != declaration.quantities.keys():
        raise InputError(f"its plan gives the sizes {list(sizes)}, but it declares {list(declaration.quantities)}")
    for name, value in sizes.items():
        if not isinstance(value, Integral) or int(value).bit_length() > _SIZE_BITS:
            raise InputError(f"its size {name} must be a whole number of up to {_SIZE_BITS} bits, not {value!r}")
    return {name: int(sizes[name]) for name in declaration.quantities}
