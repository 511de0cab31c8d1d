"""Read and write boards in any format: detect the format, choose one board of a file, and call its reader or writer."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import get_args

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike, pause_gc
from pipeline.formats import problem_json
from pipeline.formats.boards import exports, mine, plain_grid, rows, saved_games, swb
from pipeline.formats.boards.grid_readings import NOTATIONS
from pipeline.formats.boards.rows import GameChoice
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.io import (
    MAX_BOARD_BYTES,
    LabelSides,
    Source,
    note,
    note_at,
    open_output,
    quote,
    read_source,
    suffix_of,
)
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard

_FENCE = re.compile(rb"^[ \t]*+(?:```++|~~~++)[ \t]*+[\w+-]*+[ \t]*+$", re.M)
_HEAD_BYTES = 1 << 16  # a header or the first code fence comes within this many bytes
_TOTAL = re.compile(rb"\W*(?:mines\W+\d+|\d+ mines)\W*", re.I)

_Reader = Callable[[Source], Board | Minefield]
_BINARY: dict[str, _Reader] = {"swb": swb.read, "mbf": saved_games.read_mbf}
# For each format, its reader and a function that returns the offsets at which the boards of a file start.
_WITH_HEADER: dict[str, tuple[_Reader, Callable[[bytes], list[int]]]] = {
    "mine": (mine.read, mine.find_starts),
    "json": (problem_json.read_minesweeper, problem_json.find_starts),
    "hyperbolic": (mine.read_hyperbolic, mine.find_hyperbolic_starts),
    "rawvf": (saved_games.read_rawvf, saved_games.find_rawvf_starts),
}
READERS = ("mine", "json", "swb", "hyperbolic", *NOTATIONS, "board", "mbf", "rawvf", "tatham")
LABELS = get_args(LabelSides)
WRITERS: dict[str, Callable[[Board], Iterator[bytes]]] = {
    "mine": mine.write,
    "text": plain_grid.write,
    "csv": partial(plain_grid.write, separator=b","),
    "json": problem_json.write_minesweeper,
    "swb": swb.write,
    "hyperbolic": mine.write_hyperbolic,
    **{name: partial(exports.write_board, format=name) for name in exports.MODEL_WRITERS},
}
_SUFFIXES = {f".{name}": name for name in ("mine", "csv", "json", "swb", "opb", "lp", "mps")}
_SUFFIXES |= {".txt": "text", ".hyp": "hyperbolic", ".cnf": "dimacs"}
_REPLAYS = {".avf": "Minesweeper Arbiter", ".rmv": "Viennasweeper", ".mvf": "Minesweeper Clone", ".evf": "Metasweeper"}

_TITLE = re.compile(rb"[a-eg-z]{3}|^[-=_ ]{3,}$", re.I)


# Reading


def read_board(
    path: PathLike,
    *,
    format: str | None = None,
    click: tuple[int, int] | None = None,
    game: GameChoice | None = None,
    labels: LabelSides | None = None,
) -> Board:
    """Read a `Board` from a file, from standard input (`-`), or from a Tatham game ID in place of the path."""
    return parse_board(board_source(path), format, click, game, labels)


def board_source(path: PathLike) -> Source:
    """Return the content of a file, of standard input, or of a game ID given in place of a path."""
    if saved_games.GAME_ID.fullmatch(os.fsencode(path)) and not os.path.exists(path):
        return Source("the game ID", os.fsencode(path))
    return read_source(path, MAX_BOARD_BYTES)


def parse_board(
    source: Source,
    format: str | None = None,
    click: tuple[int, int] | None = None,
    game: GameChoice | None = None,
    labels: LabelSides | None = None,
) -> Board:
    """Parse a source as `read_board` does a file."""
    content = parse_content(source, format, game, labels)
    if isinstance(content, Minefield):
        return saved_games.open_first_click(source, content, click)
    if click is not None:
        raise source.error(None, "--click applies only to a mine layout, but this file holds a position")
    return content


def parse_content(
    source: Source, format: str | None, game: GameChoice | None, labels: LabelSides | None
) -> Board | Minefield:
    """Return the position that a source holds, or its mine layout before any click."""
    if format is not None and format not in READERS:
        raise unknown("board format", format, READERS)
    if labels is not None and labels not in LABELS:
        raise unknown("choice of labels", labels, LABELS)
    source, format = _detect_format(source, format)
    if format is None or format in NOTATIONS:
        return plain_grid.read(source, format, labels, game)
    if labels not in (None, "none"):
        raise source.error(None, f"--labels applies only to a plain grid, and this is the {format} format")
    if format in _WITH_HEADER:
        return _read_one(source, *_WITH_HEADER[format], game)
    if format == "tatham":
        return saved_games.read_tatham(source, game)
    if format == "board":
        return saved_games.read_toollib(source, game)
    rows.choose_board(source, [1], game)
    return _BINARY[format](source)


def _read_one(
    source: Source, read: _Reader, starts: Callable[[bytes], list[int]], game: GameChoice | None
) -> Board | Minefield:
    """Read the chosen board, in a format whose boards each start with a header.

    `starts` returns the offsets of the headers. It is slow on a large file, so it is called only if `game` is given or
    the file cannot be read as one board.
    """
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
    index = rows.choose_board(source, lines, game)
    part = (
        text[offsets[index] :]
        if index == len(offsets) - 1
        else _strip_next_title(text[offsets[index] : offsets[index + 1]])
    )
    return read(Source(source.name, b"\n" * (lines[index] - 1) + part))


def _strip_next_title(part: bytes) -> bytes:
    """Remove the title of the following board from the end of a board's text."""
    lines = part.split(b"\n")
    while len(lines) > 1 and (not lines[-1].strip() or _is_title(lines[-1])):
        lines.pop()
    return b"\n".join(lines)


def _is_title(line: bytes) -> bool:
    is_cells_or_json = not line.translate(None, b'012345678hHiIfFoOmM? \t,;|"') or line.rstrip().endswith(b"}")
    if is_cells_or_json or mine.FOOTER.match(line):
        return False
    return _TITLE.search(line) is not None and not re.match(rb"\s*-?\d+\.\d", line)


# Detecting the format


def is_plain_grid(source: Source, format: str | None) -> bool:
    return _detect_format(source, format)[1] in (None, *NOTATIONS)


@pause_gc()
def _detect_format(source: Source, format: str | None) -> tuple[Source, str | None]:
    """Return the source without code fences, and its format. None stands for a plain grid in an unknown notation."""
    format = format or _binary_format(source)
    if format in _BINARY:
        return source, format
    _check_is_text(source)
    source = _strip_fences(source)
    return source, format or _text_format(source)


def _binary_format(source: Source) -> str | None:
    suffix = suffix_of(source.name)
    if source.data.startswith(swb.MAGIC[:4]) or suffix == ".swb":
        return "swb"
    if suffix == ".mbf" or (saved_games.is_mbf(source.data) and source.is_binary):
        return "mbf"
    return None


def _check_is_text(source: Source) -> None:
    suffix = ".rmv" if source.data.startswith(b"*rmv") else suffix_of(source.name)
    remedy = "convert it to RAWVF, the text form of replays, and read that"
    if suffix in _REPLAYS and (b"\0" in source.data or source.is_binary):
        raise source.error(None, f"this is a binary replay from {_REPLAYS[suffix]} ({suffix[1:].upper()}); {remedy}")
    if source.is_binary:
        raise source.error(None, f"this is not text; if it is a binary replay (AVF, RMV, MVF or EVF), {remedy}")


def _strip_fences(source: Source) -> Source:
    """Blank out Markdown code fences, and any prose after the last one. Text above the board stays, as its title."""
    head = source.text[:_HEAD_BYTES]
    if not (b"`" in head or b"~" in head) or not _FENCE.search(head):
        return source
    text = source.text
    fences = list(_FENCE.finditer(text))
    is_closed = len(fences) % 2 == 0 and b"`" in fences[-1][0]  # lines of ~ also frame a title
    end = fences[-1].end() if is_closed else len(text)
    after = text[end:].split(b"\n")
    is_prose = [
        bool(line.translate(None, rows.SYMBOLS + rows.SEPARATORS)) and not _TOTAL.fullmatch(line) for line in after
    ]
    if any(is_prose):
        index = is_prose.index(True)
        number = text.count(b"\n", 0, end) + index + 1
        note_at(source, number, f"the text {quote(after[index])} comes after the code fence, so it was skipped")
    kept = (b"" if prose else line for line, prose in zip(after, is_prose, strict=True))
    return Source(source.name, _FENCE.sub(b"", text[:end]) + b"\n".join(kept))


def _text_format(source: Source) -> str | None:
    """Return the format of a text file, or None for a plain grid."""
    head = source.text[:_HEAD_BYTES]
    if b"#" in head and saved_games.TOOLLIB_HEADER.search(head):
        return "board"
    if b"{" in head and mine.HYPERBOLIC_HEADER.search(head.decode("latin-1")):
        return "hyperbolic"
    if problem_json.find_object(source) is not None:
        return "json"
    if saved_games.RAWVF_BOARD.search(head) and re.search(rb"^[ \t]*+(width|height)[ \t]*:", head, re.I | re.M):
        return "rawvf"
    if saved_games.GAME_ID.search(head):
        return "tatham"
    if mine.has_header(head):
        return "mine"
    return {".mine": "mine", ".rawvf": "rawvf"}.get(suffix_of(source.name))


# Writing


def write_board(board: Board, path: PathLike, *, format: str | None = None) -> None:
    """Write a board in the given format, or else in the one that the file's suffix names."""
    if isinstance(board, HyperbolicBoard) and format is None and not suffix_of(path):
        format = "hyperbolic"
    format = output_format(path, format)
    if isinstance(board, HyperbolicBoard) and format in READERS and format != "hyperbolic":
        raise InputError(f"the {format} format cannot hold a hyperbolic board; use a name that ends in .hyp")
    if board.mines is not None and board.mines > board.cells.size and format in READERS:
        raise InputError(f"a total of {board.mines:,} mines is more than the board's {board.cells.size:,} cells")
    with open_output(path) as stream:
        stream.writelines(WRITERS[format](board))
    if board.mines is None and format == "mine":
        note(
            "the board has no mine total, so the header is only WIDTHxHEIGHT; other programs need a total, which"
            " `sweeplab convert --mines K` adds"
        )


def output_format(path: PathLike, format: str | None) -> str:
    """Return the format to write: `format` if given, or else the one that the suffix names."""
    suffix = suffix_of(path)
    format = format or (_SUFFIXES.get(suffix) if suffix else "mine")
    if format is None:
        raise InputError(f"{path}: no board format ends in {suffix}; use {', '.join(_SUFFIXES)}, or --to FORMAT")
    if format not in WRITERS:
        raise unknown("output format", format, WRITERS)
    return format
