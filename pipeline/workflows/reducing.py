"""A circuit to a checked board file, with the way back beside it."""

import os

from pipeline.core.progress import announce
from pipeline.formats import circuit_file
from pipeline.formats.boards.files import READERS, write_board
from pipeline.model.goals import Compared
from pipeline.reduction.reducer import Reduction, check_forward


def write_reduction(reduction: Reduction, path: str, format: str, compared: Compared | None = None) -> None:
    """The board is held to its circuit on one input first, so that a faulty one is never written."""
    circuit, board = reduction.circuit, reduction.board
    announce("checking the board against its circuit")
    check_forward(reduction, {name: bool(index % 2) for index, name in enumerate(circuit.inputs)})
    write_board(board, path, format=format)
    can_be_read_back = path != "-" and os.path.isfile(path) and format in READERS
    if can_be_read_back:
        announce("writing the way back to the circuit")
        circuit_file.write(way_back_of(reduction, compared), board, path)


def way_back_of(reduction: Reduction, compared: Compared | None = None) -> circuit_file.CircuitFile:
    required, mines, probes = dict(reduction.required), reduction.board.mines, reduction._plan.inputs
    return circuit_file.CircuitFile(
        reduction.circuit, reduction.layout, required, reduction.free, mines, probes, compared
    )
