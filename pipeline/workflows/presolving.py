"""What presolve leaves of a board, as a file for another solver."""

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.formats.boards.exports import MODEL_WRITERS, Model
from pipeline.formats.io import output
from pipeline.model.board import Board
from pipeline.model.constraints import Constraints, extract, from_rows, joined
from pipeline.solving.presolve.engine import presolve


def presolved_model(board: Board) -> Model:
    """It has as many solutions as the board. Its variables are not the board's cells."""
    title = f"Minesweeper board of {board.rows} x {board.cols} after presolve, with as many solutions"
    return Model(_left_of(board), title, cells=None)


def _left_of(board: Board) -> Constraints:
    result = presolve(extract(board))
    if result is None:
        return from_rows(0, [([], [], 1, 1)])  # 0 = 1
    system, total = result.problem.system, result.problem.total
    if total is None:
        return system
    (terms,) = total.weights.nonzero()
    row = terms.tolist(), total.weights[terms].tolist(), total.target, total.target
    return joined(system, from_rows(system.num_variables, [row]))


def write_presolved(board: Board, path: PathLike, format: str) -> None:
    if format not in MODEL_WRITERS:
        raise InputError(f"a presolved board is no board, so it is written as {', '.join(MODEL_WRITERS)}, not {format}")
    announce("simplifying")
    write_model(presolved_model(board), path, format)


def write_model(model: Model, path: PathLike, format: str) -> None:
    with output(path) as stream:
        stream.writelines(MODEL_WRITERS[format](model))
