"""Games that other programs save, with their mine layouts: MBF, RAWVF, Tatham's game IDs and ms-toollib's.

These readers return a `Minefield`, which `open_first_click` turns into a position. MBF and game IDs can also be
written. A file in ms-toollib's MINESWEEPER-BOARD format has `key: value` lines, and then a section `[real]` with the
mine layout, a section `[view]` with the position that the player sees, or both.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import InputError
from pipeline.formats.boards import rows
from pipeline.formats.boards.grid_lines import SQUARE, normalise_symbols
from pipeline.formats.boards.rows import GameChoice
from pipeline.formats.io import MAX_LAYOUT_CELLS, Source, note, quote
from pipeline.model.board import FLAG, MAX_CELLS, Board, Cell
from pipeline.model.game import Game, neighbour_counts

GAME_ID = re.compile(rb"^[ \t]*+(\d+)x(\d+)\w*+([:#])(\S*)[ \t]*$", re.I | re.M)
RAWVF_BOARD = re.compile(rb"^[ \t]*+board[ \t]*:[ \t]*$", re.I | re.M)
_RAWVF_KEY = re.compile(rb"^[ \t]*+(rawvf_version|width|height|mines)[ \t]*:", re.I | re.M)

TOOLLIB_HEADER = re.compile(rb"^[ \t]*+# *+MINESWEEPER-BOARD\b", re.I | re.M)
_TOOLLIB_SECTIONS = {
    b"[real]": rows.Notation(covered=b"", flag=b"*"),
    b"[view]": rows.Notation(covered=b"u?" + SQUARE, flag=b"fx@*"),  # X and @ are mines that a lost game shows
}
_WRONG_FLAG_ADVICE = "; # marks a wrongly flagged cell, which is safe but has no clue, so a position cannot hold it"


class Minefield(NamedTuple):
    """A mine layout, with the first click if the file records one."""

    mines: Bools
    click: Cell | None = None


def open_first_click(source: Source, layout: Minefield, click: Cell | None) -> Board:
    """Return the position after one click: the user's, or else the file's, or else the first with the lowest clue."""
    game, click = Game(layout.mines), click or layout.click
    if click is None and not layout.mines.all():
        click = divmod(int(np.where(layout.mines, 9, game.clues).argmin()), layout.mines.shape[1])
        note(
            f"{source.name} holds no first click, so cell [{click[0]}, {click[1]}] was opened; --click chooses another"
            " cell"
        )
    try:
        if click is not None:
            game.open(*click)
    except InputError as error:
        raise source.error(None, str(error)) from None
    position = game.position()
    position.mine_layout = layout.mines
    return position


def minefield_from_cells(source: Source, lines: Sequence[rows.Line], cells: Ints, total: int | None) -> Minefield:
    """Return the layout whose mines are the flags of `cells`. Check any clues that it shows, and its total."""
    _check_layout_size(source, lines[0][0], *cells.shape)
    mines = cells == FLAG
    if cells.max() > 0 and (wrong := ~mines & (cells != neighbour_counts(mines))).any():
        row, col = np.argwhere(wrong)[0]
        cause = f"the cell in column {col + 1} does not match the mines around it, so this is not a mine layout"
        raise source.error(lines[row][0], cause)
    if total not in (None, mines.sum()):
        raise source.error(lines[0][0], f"the total is given as {total} mines, but the layout has {mines.sum()}")
    return Minefield(mines)


def _check_layout_size(source: Source, line: int, height: int, width: int) -> None:
    rows.check_size(source, line, height, width)
    if height * width > MAX_LAYOUT_CELLS:
        raise source.error(line, f"{height:,} x {width:,} is past the limit of {MAX_LAYOUT_CELLS:,} cells for a layout")


def _read_header(
    source: Source, lines: Sequence[rows.Line], board_line: int, required: Sequence[str]
) -> dict[str, rows.Line]:
    """Parse `key: value` lines into the line number and the value of each key, in lower case."""
    entries = ((number, *line.partition(b":")) for number, line in lines)
    header = {key.strip().lower().decode("latin-1"): (number, value.strip()) for number, key, _, value in entries}
    for key in required:
        if key.lower() not in header:
            raise source.error(board_line, f"no '{key}:' line comes before the board")
    return header


# MBF, a binary list of mines


def is_mbf(data: bytes) -> bool:
    """Return whether the length fits MBF: width, height, a 16-bit count of mines, and then x and y of each mine."""
    return len(data) >= 4 and len(data) == 4 + 2 * int.from_bytes(data[2:4])


def read_mbf(source: Source) -> Minefield:
    data = source.data
    if not is_mbf(data):
        claim = (
            f"{4 + 2 * int.from_bytes(data[2:4])} bytes for its header and mines"
            if len(data) >= 4
            else "4 bytes for its header"
        )
        raise source.error(None, f"the file has {len(data)} bytes, but needs {claim}")
    width, height = data[:2]
    rows.check_size(source, None, height, width)
    mines = np.zeros((height, width), bool)
    for offset in range(4, len(data), 2):
        x, y = data[offset : offset + 2]
        if x >= width or y >= height or mines[y, x]:
            raise source.error(None, f"the mine at byte {offset}, x={x} y={y}, is off the board or listed twice")
        mines[y, x] = True
    return Minefield(mines)


def write_mbf(layout: Minefield) -> bytes:
    """The format has no first click."""
    height, width = layout.mines.shape
    if max(height, width) > 255:
        raise InputError(f"an MBF file holds at most 255 rows and columns, and this board is {height:,} x {width:,}")
    places = np.argwhere(layout.mines)[:, ::-1].astype(np.uint8)
    return bytes([width, height]) + len(places).to_bytes(2) + places.tobytes()


# RAWVF, the text form of replays


def find_rawvf_starts(text: bytes) -> list[int]:
    """Return the offset of each game. Every game starts with the same key as the first."""
    keys = list(_RAWVF_KEY.finditer(text))
    return [key.start() for key in keys if key[1].lower() == keys[0][1].lower()]


def read_rawvf(source: Source) -> Minefield:
    lines = rows.numbered_lines(source.text)
    starts = [index for index, (_, line) in enumerate(lines) if RAWVF_BOARD.match(line)]
    if not starts:
        raise source.error(None, "there is no 'Board:' line")
    if len(starts) > 1:
        raise source.error(lines[starts[1]][0], "this is a second 'Board:' line under one header")
    start = starts[0]
    header = _read_header(source, lines[:start], lines[start][0], required=("Width", "Height", "Mines"))
    width, height, count = (source.number(*header[key], key, MAX_CELLS) for key in ("width", "height", "mines"))
    _check_layout_size(source, header["width"][0], height, width)
    events = (index for index in range(start + 1, len(lines)) if re.search(rb"[a-zA-Z]{2}", lines[index][1]))
    end = next(events, len(lines))
    cells = rows.parse_rows_under_header(source, lines[start + 1 : end], rows.Notation(b"", b"*"), (height, width))
    mines = cells == FLAG
    if mines.sum() != count:
        raise source.error(header["mines"][0], f"the header says {count} mines, but the board has {mines.sum()}")

    # The first click is the first release of the left button, "lr", at a position in pixels.
    side = source.number(*header["squaresize"], "the square size", 10**6) if "squaresize" in header else 16
    releases = (re.search(rb"\blr\b[\s\d]*\((\d{1,9})\s+(\d{1,9})\)", line, re.I) for _, line in lines[end:])
    first = next(filter(None, releases), None)
    click = (int(first[2]) // side, int(first[1]) // side) if first and side else (height, width)
    return Minefield(mines, click if click[0] < height and click[1] < width and not mines[click] else None)


# Game IDs of Simon Tatham's Mines


def read_tatham(source: Source, game: rows.GameChoice | None) -> Minefield:
    games = []
    for number, line in source.lines():
        if match := GAME_ID.fullmatch(line.encode()):
            games.append((number, match))
        elif (games and not line.startswith("#")) or re.match(r"\d+x\d", line):
            raise source.error(number, f"{quote(line)} is not a game ID")
    if not games:
        raise source.error(None, "expected a game ID such as 9x9:4,4,m0123...")
    number, match = games[rows.choose_board(source, [number for number, _ in games], game)]
    width, height = (source.number(number, word, "the size", MAX_CELLS) for word in match.group(1, 2))
    _check_layout_size(source, number, height, width)
    if match[3] == b"#" or match[4][:1] in (b"r", b"R"):
        raise source.error(number, "this ID holds a random seed and no layout yet; copy it after the first click")
    parts = re.fullmatch(rb"(?:(\d{1,9}),(\d{1,9}),)?([um]?)([0-9a-f]*)", match[4].lower())
    if not parts:
        raise source.error(number, f"expected x,y, then the layout in hex digits, not {quote(match[4])}")
    bits, digits = width * height, parts[4].decode()
    if len(digits) != -(-bits // 4):
        raise source.error(number, f"the layout has {len(digits)} hex digits, but needs {-(-bits // 4)}")
    bitmap = bytes.fromhex(digits + "0" * (len(digits) % 2))
    bitmap = _unmask(bitmap, bits) if parts[3] == b"m" else bitmap
    mines = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=bits).reshape(height, width) == 1
    return Minefield(mines, (int(parts[2]), int(parts[1])) if parts[1] else None)


def write_tatham(layout: Minefield) -> bytes:
    """Return a game ID whose layout is not masked.

    >>> write_tatham(Minefield(np.eye(3, 4, dtype=bool), (0, 3)))
    b'4x3:3,0,u842\\n'
    """
    height, width = layout.mines.shape
    click = "" if layout.click is None else f"{layout.click[1]},{layout.click[0]},"
    digits = np.packbits(layout.mines).tobytes().hex()[: -(-layout.mines.size // 4)]
    return f"{width}x{height}:{click}u{digits}\n".encode()


def _unmask(bitmap: bytes, bits: int) -> bytes:
    """Undo the two Feistel rounds with which the game hides its layout from the player.

    >>> _unmask(bytes.fromhex("07FA6500"), 28).hex()
    '12345670'
    """

    def feistel_round(half: bytes, key: bytes) -> bytes:
        stem, stream = hashlib.sha1(key), bytearray()
        for counter in range(len(half) // 20 + 1):
            block = stem.copy()
            block.update(b"%d" % counter)
            stream += block.digest()
        return (int.from_bytes(half) ^ int.from_bytes(stream[: len(half)])).to_bytes(len(half))

    first, second = bitmap[: len(bitmap) // 2], bitmap[len(bitmap) // 2 :]
    second = feistel_round(second, first)
    second = second[:-1] + bytes([second[-1] & (0xFF << (-bits % 8))])
    return feistel_round(first, second) + second


# ms-toollib's MINESWEEPER-BOARD


def read_toollib(source: Source, game: GameChoice | None) -> Board | Minefield:
    """Return the position if the file holds one game with a `[view]`. Otherwise `game` chooses a section."""
    lines = [(number, line.strip(rows.SEPARATORS)) for number, line in rows.numbered_lines(normalise_symbols(source))]
    sections = [index for index, (_, line) in enumerate(lines) if line.lower() in _TOOLLIB_SECTIONS]
    headers = [index for index, (_, line) in enumerate(lines) if TOOLLIB_HEADER.match(line)]
    if not sections:
        raise source.error(None, "there is no [view] or [real] section")
    views = [index for index in sections if lines[index][1].lower() == b"[view]"]
    if game is None and len(views) == 1 and len(headers) <= 1:
        start = views[0]
    else:
        start = sections[rows.choose_board(source, [lines[index][0] for index in sections], game)]
    top = max((index for index in headers if index < start), default=0)
    end = min((index for index in sections + headers if index > start), default=len(lines))

    keys = "rows", "columns", "mines"
    header = _read_header(source, lines[top:start], lines[start][0], required=keys)
    height, width, total = (source.number(*header[key], key, MAX_CELLS) for key in keys)
    body = [(number, line) for number, line in lines[start + 1 : end] if not line.startswith(b"# ")]
    has_wrong_flag = any(b"#" in line or "\u274c".encode() in line for _, line in body)
    notation = _TOOLLIB_SECTIONS[lines[start][1].lower()]
    cells = rows.parse_rows(source, body, notation, (height, width), _WRONG_FLAG_ADVICE * has_wrong_flag)
    return Board(cells, total) if start in views else minefield_from_cells(source, body, cells, total)
