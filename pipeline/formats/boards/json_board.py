"""Minesweeper in problem-reductions JSON, whose model has neither flags nor a total.

A flag is written as a cell in neither list, with the clues around it lowered. That is exact for any board,
where writing it as a covered cell is exact only if the clues imply it. Reading undoes it.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.core.arrays import Ints, bands
from pipeline.core.errors import InputError, LimitError
from pipeline.formats.boards import rows
from pipeline.formats.envelope import data_of, items
from pipeline.formats.limits import MAX_BOARD_BYTES, MAX_LAYOUT_CELLS
from pipeline.formats.notes import note
from pipeline.formats.streams import Source, quoted
from pipeline.model.board import COVERED, FLAG, MAX_CELLS, Board, neighbour_counts


def starts(text: bytes) -> list[int]:
    """Where each object begins. Within one, no brace follows another."""
    first = re.search(rb"^[ \t]*+\{", text, re.M)
    return [first.start(), *(joint.end() - 1 for joint in re.finditer(rb"\}\s*+\{", text))] if first else []


def read(source: Source) -> Board:
    data = data_of(source, "Minesweeper", ("rows", "cols", "revealed", "unrevealed"))
    height, width = (source.number(None, repr(data[key]), key, MAX_CELLS) for key in ("rows", "cols"))
    rows.check_size(source, None, height, width)
    revealed = _entries(source, data, "revealed", (height, width, 9))
    unrevealed = _entries(source, data, "unrevealed", (height, width))
    if _lists_too_few(height * width, len(revealed) + len(unrevealed)):
        raise source.error(None, f"the file lists far too few cells for {height:,} x {width:,}")
    cells = np.full((height, width), FLAG, np.int8)
    cells[unrevealed[:, 0], unrevealed[:, 1]] = COVERED
    cells[revealed[:, 0], revealed[:, 1]] = revealed[:, 2]
    missing = cells == FLAG
    if cells.size - missing.sum() < len(revealed) + len(unrevealed):
        listed, counts = np.unique(np.vstack([revealed[:, :2], unrevealed]), axis=0, return_counts=True)
        raise source.error(None, f"cell {listed[counts.argmax()].tolist()} is listed twice")
    if missing.any():
        cells += neighbour_counts(missing) * (cells >= 0)
        if cells.max() > 8:
            raise source.error(None, f"clue {np.argwhere(cells > 8)[0].tolist()} counts more cells than it touches")
        note(f"{source.name}: {missing.sum():,} cells are in neither list; they are read as flags that no clue counted")
    return Board(cells)


def _lists_too_few(cells: int, listed: int) -> bool:
    """A short file must not claim a huge board."""
    return cells > max(MAX_LAYOUT_CELLS, 4 * listed)


def _entries(source: Source, data: dict[str, Any], key: str, bounds: tuple[int, ...]) -> Ints:
    entries = items(source, data[key], key)
    for index, entry in enumerate(entries):
        fits = type(entry) is list and len(entry) == len(bounds)
        if not fits or not all(type(n) is int and 0 <= n < bound for n, bound in zip(entry, bounds, strict=True)):
            wanted = "[row, col, 0 to 8]" if key == "revealed" else "[row, col]"
            raise source.error(None, f"{key}[{index}] is {quoted(str(entry))}, not {wanted} on the board")
    return np.array(entries, np.int64).reshape(-1, len(bounds))


def write(board: Board) -> Iterator[bytes]:
    if board.mines not in (None, board.implied_total):
        remedy = "choose another format, or drop the total with --ignore-total (in Python, with_mines(None))"
        raise InputError(f"the json format cannot hold the mine total, which can change the answers; {remedy}")
    listed = board.cells.size - board.num_flags
    if listed * len(f"[{board.rows},{board.cols},8],") > MAX_BOARD_BYTES or _lists_too_few(board.cells.size, listed):
        raise LimitError(
            f"{board.rows:,} x {board.cols:,} cells are too many to read back from JSON; use .swb or .mine"
        )
    flags, is_clue = board.cells == FLAG, board.cells >= 0
    lowered = board.cells - neighbour_counts(flags)
    if (impossible := is_clue & (lowered < 0)).any():
        cell = np.argwhere(impossible)[0].tolist()
        raise InputError(f"JSON cannot hold this board: clue {cell} is lower than the number of flags around it")
    if flags.any():
        note("JSON has no flags: they are left out of both lists, and the clues around them are lowered to match")
    yield b'{"type":"Minesweeper","variant":{},"data":{"rows":%d,"cols":%d' % (board.rows, board.cols)
    for key, chosen in ((b"revealed", is_clue), (b"unrevealed", board.cells == COVERED)):
        yield b',"%s":[' % key
        separator = b""
        for top, bottom in bands(board.rows, board.cols):
            row, col = np.nonzero(chosen[top:bottom])
            if len(row):
                entries = np.column_stack([row + top, col, lowered[row + top, col]][: 2 + (key == b"revealed")])
                yield separator + json.dumps(entries.tolist(), separators=(",", ":"))[1:-1].encode()
                separator = b","
        yield b"]"
    yield b"}}\n"
