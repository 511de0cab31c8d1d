"""Holds a finished board to its circuit, with the placement checker as the judge."""

from collections.abc import Mapping

from pipeline.model.board import COVERED, Board
from pipeline.model.checker import verify
from pipeline.model.circuit import satisfies
from pipeline.model.errors import VerificationError
from pipeline.reduction import Reduction


def check_forward(reduction: Reduction, inputs: Mapping[str, bool]) -> None:
    """The inputs' placement must fit every clue and the total, map back, and show the circuit's verdict."""
    placement = reduction.placement(inputs)
    cells = reduction.board.cells.copy()
    cells[reduction.output_cell] = COVERED
    verify(Board(cells, reduction.board.mines), placement)
    if reduction.inputs(placement) != dict(inputs):
        raise VerificationError("the placement does not map back to the inputs it was made from")
    if placement[reduction.output_cell] != satisfies(reduction.circuit, inputs, reduction.required):
        raise VerificationError("the output cell disagrees with the circuit")
