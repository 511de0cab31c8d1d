"""The certificate of an inference as JSON: the certain cells, and placements that differ on every other cell."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import VerificationError
from pipeline.core.files import PathLike
from pipeline.formats.io import MAX_BOARD_BYTES, Source, open_output, read_source
from pipeline.model.board import COVERED, FLAG, Board


@dataclass(frozen=True, eq=False)
class Certificate:
    """Each array lists cells as [row, col]. Iterating yields each placement in full, including the board's flags."""

    board: Board
    safe: Ints
    mines: Ints
    hidden_mines: list[Ints]

    def __iter__(self) -> Iterator[Bools]:
        for cells in self.hidden_mines:
            placement = self.board.cells == FLAG
            placement[tuple(cells.T)] = True
            yield placement

    def lists_exactly(self, safe: Ints, mines: Ints) -> bool:
        """Return whether the certificate lists exactly these certain cells, which must be in row order."""
        pairs = (self.safe, safe), (self.mines, mines)
        return all(np.array_equal(np.unique(listed, axis=0), cells) for listed, cells in pairs)


def write_certificate(board: Board, safe: Ints, mines: Ints, placements: Iterable[Bools], path: str) -> None:
    """Write the placements one at a time, since their text can be far larger than their arrays."""
    covered = board.cells == COVERED
    head = {"rows": board.rows, "cols": board.cols, "safe": safe.tolist(), "mines": mines.tolist()}
    with open_output(path) as stream:
        stream.write(json.dumps(head).removesuffix("}").encode() + b', "placements": [')
        separator = b"\n"
        for placement in placements:
            cells = np.argwhere(placement & covered).tolist()
            stream.write(separator + json.dumps(cells, separators=(",", ":")).encode())
            separator = b",\n"
        stream.write(b"\n]}\n")


def read_certificate(board: Board, path: PathLike) -> Certificate:
    source = read_source(path, MAX_BOARD_BYTES)
    try:
        content = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"this is not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise source.error(None, "its lists are nested too deeply, or its numbers are too long") from None
    if not isinstance(content, dict) or not isinstance(content.get("placements"), list):
        raise source.error(None, "it has no list of 'placements'; `infer --certificate` writes a certificate")
    shape = content.get("rows"), content.get("cols")
    if not all(isinstance(side, int) for side in shape):
        raise source.error(None, "'rows' and 'cols' must be whole numbers")
    if shape != board.cells.shape:
        cause = (
            f"the certificate is for a board of {shape[0]} x {shape[1]} cells, but this board has {board.rows} x"
            f" {board.cols}"
        )
        raise VerificationError(str(source.error(None, cause)))
    safe, mines = (_parse_cells(source, board, content.get(key), repr(key)) for key in ("safe", "mines"))
    placements = [_parse_cells(source, board, one, f"placement {n}") for n, one in enumerate(content["placements"], 1)]
    return Certificate(board, safe, mines, placements)


def _parse_cells(source: Source, board: Board, listed: object, what: str) -> Ints:
    if listed == []:
        return np.empty((0, 2), np.intp)
    with suppress(ValueError):
        cells = np.array(listed)
        if cells.dtype.kind == "i" and cells.shape[1:] == (2,) and ((cells >= 0) & (cells < board.cells.shape)).all():
            return cells
    raise source.error(None, f"{what} must be a list of [row, col] on the board")
