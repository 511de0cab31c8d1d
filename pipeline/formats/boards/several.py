"""Files that hold more than one board, of which `game` chooses one."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, TypeVar

import numpy as np

from pipeline.core.errors import InputError
from pipeline.formats.boards import mine
from pipeline.formats.io import Source

T = TypeVar("T")
GameChoice = int | Literal["all"]  # "all" reads the rows of a plain grid as one board, whatever their gaps
_TITLE = re.compile(rb"[a-eg-z]{3}|^[-=_ ]{3,}$", re.I)


def choice_error(source: Source, lines: Sequence[int]) -> InputError:
    """`lines` are where the boards start."""
    if len(lines) == 1:
        return source.error(None, "there is only one board, so --game can only be 1")
    places = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return source.error(
        None, f"there are {len(lines)} boards (lines {places}); choose one with --game 1 to {len(lines)}"
    )


def choose_board(source: Source, lines: Sequence[int], game: GameChoice | None) -> int:
    """The index of the board that `game` asks for, which may be left out if there is only one."""
    if game in (None, "all") and len(lines) == 1:
        return 0
    if not isinstance(game, int | np.integer) or not 1 <= game <= len(lines):
        raise choice_error(source, lines)
    return game - 1


def read_one(
    source: Source, read: Callable[[Source], T], starts: Callable[[bytes], list[int]], game: GameChoice | None
) -> T:
    """One board of a format with a header. `starts` gives the offset of each, and is too slow to call always."""
    if game is None:
        try:
            return read(source)
        except InputError:
            if source.is_binary or len(starts(source.text)) < 2:
                raise
    text = source.text
    offsets = starts(text) or [0]
    lines = [text.count(b"\n", 0, offsets[0]) + 1]
    for start, end in pairwise(offsets):
        lines.append(lines[-1] + text.count(b"\n", start, end))
    index = choose_board(source, lines, game)
    part = text[offsets[index] :] if index == len(offsets) - 1 else _untitled(text[offsets[index] : offsets[index + 1]])
    return read(Source(source.name, b"\n" * (lines[index] - 1) + part))


def _untitled(part: bytes) -> bytes:
    """Without the title of the board that follows."""
    lines = part.split(b"\n")
    while len(lines) > 1 and (not lines[-1].strip() or _is_title(lines[-1])):
        lines.pop()
    return b"\n".join(lines)


def _is_title(line: bytes) -> bool:
    is_cells_or_json = not line.translate(None, b'012345678hHiIfFoO? \t,;|"') or line.rstrip().endswith(b"}")
    if is_cells_or_json or mine.FOOTER.match(line):
        return False
    return _TITLE.search(line) is not None and not re.match(rb"\s*-?\d+\.\d", line)
