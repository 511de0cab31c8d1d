"""Circuits to boards, with the maps between their solutions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from pipeline.base.arrays import Bools
from pipeline.base.errors import InputError, LimitError, unknown
from pipeline.base.plugins import Seed, checked_value
from pipeline.boards.board import Board
from pipeline.circuits.assertions import lowered
from pipeline.circuits.circuit import Circuit, input_bits
from pipeline.circuits.network import Network
from pipeline.circuits.planting import planted_outputs
from pipeline.reduction import canvas
from pipeline.reduction.compact import layout as compact
from pipeline.reduction.folding import Folding, folding_of
from pipeline.reduction.paper import layout as paper
from pipeline.reduction.plan import FloorPlan

MAX_CELLS = 10**9
LAYOUTS: dict[str, Callable[[Network, int, bool], FloorPlan]] = {"paper": paper.plan, "compact": compact.plan}


@dataclass(frozen=True, eq=False)
class Reduction:
    """A board with one solution for each assignment that gives the circuit's outputs their `required` values.

    If `free`, it has one for every assignment, and `output_cell` holds a mine when the outputs have those
    values. `sizes` holds the layout's size parameters and tile census.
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
        """None for a compact board that is not free: it asserts each clause where it stands."""
        return self._plan.output

    def inputs(self, placement: ArrayLike) -> dict[str, bool]:
        """The circuit's inputs that a placement stands for."""
        mines = np.asarray(placement, dtype=bool)
        if mines.shape != self.board.cells.shape:
            raise InputError(f"the placement has shape {mines.shape}, the board {self.board.cells.shape}")
        probes = zip(self.circuit.inputs, self._plan.inputs, strict=True)
        return {name: bool(mines[probe.row, probe.col]) == probe.when for name, probe in probes}

    def placement(self, inputs: Mapping[str, bool]) -> Bools:
        """The mines for these inputs. They solve the board if it is free or the inputs satisfy the circuit."""
        return canvas.place(self._plan, self.board, input_bits(self.circuit, inputs))

    def _repr_png_(self) -> bytes:
        return self.board._repr_png_()


def folding(reduction: Reduction) -> Folding:
    return folding_of(reduction.circuit, reduction.required, reduction._plan.remains)


def planned(circuit: Circuit, layout: str, required: Mapping[str, bool], free: bool) -> FloorPlan:
    if layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    for name in required:
        if name not in circuit.outputs:
            raise unknown("output", name, circuit.outputs)
    network = Network.of(circuit)
    return LAYOUTS[layout](network, network.goal(required), free)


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
        required = planted_outputs(circuit, checked_value(planted, Seed, "planted"))
    circuit, bits = lowered(circuit, dict.fromkeys(circuit.outputs, True) if required is None else required)
    plan = planned(circuit, layout, bits, free)
    if plan.rows * plan.cols > max_cells:
        raise LimitError(
            f"the {layout} board would have {plan.rows:,} x {plan.cols:,} = {plan.rows * plan.cols:,} cells,"
            f" past the limit of {max_cells:,}"
        )
    board, census = canvas.draw(plan)
    return Reduction(board, circuit, layout, bits, free, plan.sizes(census), plan)
