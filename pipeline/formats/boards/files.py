"""Board files in any format."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike, pause_gc
from pipeline.formats import problem_json
from pipeline.formats.boards import exports, mine, plain_grid, rows, saved_games, several, swb
from pipeline.formats.boards.grid_readings import NOTATIONS, LabelSides
from pipeline.formats.boards.saved_games import Minefield
from pipeline.formats.boards.several import GameChoice
from pipeline.formats.io import MAX_BOARD_BYTES, Source, note, open_output, quote, read_source, suffix_of
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard

# Markdown's code fences, which come along when a board is copied from a chat or a page.


_FENCE = re.compile(rb"^[ \t]*+(?:```++|~~~++)[ \t]*+[\w+-]*+[ \t]*+$", re.M)
_HEAD = 1 << 16  # the first fence comes within this many bytes
_TOTAL = re.compile(rb"\W*(?:mines\W+\d+|\d+ mines)\W*", re.I)


def unfenced(source: Source) -> Source:
    """With the fences, and the prose after the last one, left blank. What comes before a board is its title."""
    head = source.text[:_HEAD]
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
        note(f"{source.name}, line {number}: {quote(after[index])} follows the code fence, and was skipped")
    kept = (b"" if prose else line for line, prose in zip(after, is_prose, strict=True))
    return Source(source.name, _FENCE.sub(b"", text[:end]) + b"\n".join(kept))


_BINARY: dict[str, Callable[[Source], Board | Minefield]] = {"swb": swb.read, "mbf": saved_games.read_mbf}
# Each with its reader, and the way to find where the boards of a file start.
_HEADED: dict[str, tuple[Callable[[Source], Board | Minefield], Callable[[bytes], list[int]]]] = {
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


def read_board(
    path: PathLike,
    *,
    format: str | None = None,
    click: tuple[int, int] | None = None,
    game: GameChoice | None = None,
    labels: LabelSides | None = None,
) -> Board:
    """Read a file, standard input (`-`), or a Tatham game ID given in place of a path.

    The format is told from the content unless `format` names it. A full layout becomes a position by a
    first `click` at (row, col). `game`, from 1, chooses among the boards in a file, and "all" reads a
    plain grid with gaps as one board. `labels` says which sides of a plain grid are not cells: "none", "top", "left"
    or "both". A file that can be read in several ways raises `InputError`, which names the option that chooses.
    """
    return parse_board(board_source(path), format, click, game, labels)


def board_source(path: PathLike) -> Source:
    if saved_games.GAME_ID.fullmatch(os.fsencode(path)) and not os.path.exists(path):
        return Source("the game ID", os.fsencode(path))
    return read_source(path, MAX_BOARD_BYTES)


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
        raise source.error(None, f"this is a binary replay of {_REPLAYS[suffix]} ({suffix[1:].upper()}); {remedy}")
    if source.is_binary:
        raise source.error(None, f"this is not text; if it is a binary replay (AVF, RMV, MVF or EVF), {remedy}")


def _text_format(source: Source) -> str | None:
    """None stands for a plain grid, in a notation yet to be told."""
    head = source.text[:_HEAD]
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


@pause_gc()
def _detected(source: Source, format: str | None) -> tuple[Source, str | None]:
    """The source without any code fence, and its format."""
    format = format or _binary_format(source)
    if format in _BINARY:
        return source, format
    _check_is_text(source)
    source = unfenced(source)
    return source, format or _text_format(source)


def is_plain_grid(source: Source, format: str | None) -> bool:
    return _detected(source, format)[1] in (None, *NOTATIONS)


def parse_board(
    source: Source,
    format: str | None = None,
    click: tuple[int, int] | None = None,
    game: GameChoice | None = None,
    labels: LabelSides | None = None,
) -> Board:
    content = parse_content(source, format, game, labels)
    if isinstance(content, Minefield):
        return saved_games.open_first_click(source, content, click)
    if click is not None:
        raise source.error(None, "--click applies only to a full layout, and this is already a position")
    return content


def parse_content(
    source: Source, format: str | None, game: GameChoice | None, labels: LabelSides | None
) -> Board | Minefield:
    """A position, or a full layout that no click has opened yet."""
    if format is not None and format not in READERS:
        raise unknown("board format", format, READERS)
    if labels is not None and labels not in LABELS:
        raise unknown("choice of labels", labels, LABELS)
    source, format = _detected(source, format)
    if format is None or format in NOTATIONS:
        return plain_grid.read(source, format, labels, game)
    if labels not in (None, "none"):
        raise source.error(None, f"--labels applies only to a plain grid, and this is the {format} format")
    if format in _HEADED:
        return several.read_one(source, *_HEADED[format], game)
    if format == "tatham":
        return saved_games.read_tatham(source, game)
    if format == "board":
        return saved_games.read_toollib(source, game)
    several.choose_board(source, [1], game)
    return _BINARY[format](source)


def output_format(path: PathLike, format: str | None) -> str:
    suffix = suffix_of(path)
    format = format or (_SUFFIXES.get(suffix) if suffix else "mine")
    if format is None:
        raise InputError(f"{path}: no board format ends in {suffix}; use {', '.join(_SUFFIXES)}, or --to FORMAT")
    if format not in WRITERS:
        raise unknown("output format", format, WRITERS)
    return format


def write_board(board: Board, path: PathLike, *, format: str | None = None) -> None:
    """Write a board, whole or not at all, in the format that `format` or else the suffix names.

    JSON cannot hold a mine total, so it raises `InputError` for a board that has one, unless the board's layout
    guarantees that total. `board.with_mines(None)` drops it.
    """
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
        note("the board has no mine total, so the header is WIDTHxHEIGHT; other programs need one (--mines K)")
