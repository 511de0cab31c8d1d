"""Boards and circuits in the JSON of the problem-reductions library: {"type": ..., "variant": ..., "data": ...}.

Its `Minesweeper` model has neither flags nor a total. So a flag is written as a cell that is in neither list, and the
clues around it are lowered; reading undoes this. That is exact for any board, whereas writing a flag as a covered cell
would be exact only if the clues implied it.

Its `CircuitSAT` model is satisfied when every assignment holds, and an assignment is a constraint rather than a
definition. So each variable becomes an input, and the only output, `satisfied`, is the conjunction of the assignments.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.core.arrays import Ints, bands
from pipeline.core.errors import InputError, LimitError
from pipeline.core.text import counted
from pipeline.formats.boards import rows
from pipeline.formats.io import MAX_BOARD_BYTES, MAX_JSON_DEPTH, MAX_LAYOUT_CELLS, ReadOptions, Source, note, quote
from pipeline.model.board import COVERED, FLAG, MAX_CELLS, Board
from pipeline.model.circuit import Builder, Circuit
from pipeline.model.game import neighbour_counts

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)
_OPENING = re.compile(rb"^[ \t]*+\{", re.M)
_DEPTH_CHANGES = bytes(1 if byte in b"[{" else 255 for byte in range(256))
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")


# The envelope


def find_object(source: Source) -> int | None:
    """Return the offset of the JSON object, below any title or comments, or None if the text is not JSON."""
    opening = _OPENING.search(source.text, 0, 1 << 16)
    return opening.start() if opening else None


def find_starts(text: bytes) -> list[int]:
    """Return the offset of each top-level object. Inside an object, `{` never directly follows `}`."""
    first = _OPENING.search(text)
    return [first.start(), *(joint.end() - 1 for joint in re.finditer(rb"\}\s*+\{", text))] if first else []


def _read_data(source: Source, kind: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the `data` object of a problem of this kind, with exactly these keys. The envelope is optional."""
    start = find_object(source) or 0
    text = b"\n" * source.text.count(b"\n", 0, start) + source.text[start:]
    # Measure the nesting first, since the parser recurses. Outside strings, each bracket becomes +1 or -1.
    steps = np.frombuffer(_STRING.sub(b"", text).translate(_DEPTH_CHANGES, _NOT_BRACKETS), np.int8)
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_JSON_DEPTH:
        raise source.error(None, f"the JSON is nested past the limit of {MAX_JSON_DEPTH} levels")

    def refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            raise source.error(None, "an object has the same key twice")
        return content

    try:
        content = json.loads(text.decode(), object_pairs_hook=refuse_repeated_keys, parse_int=lambda n: int(n[:30]))
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}") from None
    if isinstance(content, dict) and "type" in content:
        if content["type"] != kind:
            raise source.error(None, f"the type is {quote(str(content['type']))}, not {kind!r}")
        content = content.get("data")
    return _expect_object(source, content, keys, "data")


def _expect_object(source: Source, value: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not value.keys() >= set(keys):
        raise source.error(None, f"{where} must be an object with the keys {', '.join(keys)}")
    for key in value.keys() - set(keys):
        raise source.error(None, f"{where} has the key {quote(key)}, which is not supported")
    return value


def _expect_list(source: Source, value: Any, where: str) -> list[Any]:
    if not isinstance(value, list):
        raise source.error(None, f"{where} must be a list")
    return value


# Boards


def read_minesweeper(source: Source) -> Board:
    data = _read_data(source, "Minesweeper", ("rows", "cols", "revealed", "unrevealed"))
    height, width = (source.number(None, repr(data[key]), key, MAX_CELLS) for key in ("rows", "cols"))
    rows.check_size(source, None, height, width)
    revealed = _read_entries(source, data, "revealed", (height, width, 9))
    unrevealed = _read_entries(source, data, "unrevealed", (height, width))
    if _lists_too_few(height * width, len(revealed) + len(unrevealed)):
        raise source.error(None, f"the file lists far too few cells for a board of {height:,} x {width:,}")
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
        note(
            f"{source.name}: the file omits {counted(int(missing.sum()), 'cell')}; each is read as a flag, and the"
            " clues around it are raised to match"
        )
    return Board(cells)


def _lists_too_few(cells: int, listed: int) -> bool:
    """Return whether so few cells are listed that a short file could claim a huge board."""
    return cells > max(MAX_LAYOUT_CELLS, 4 * listed)


def _read_entries(source: Source, data: dict[str, Any], key: str, bounds: tuple[int, ...]) -> Ints:
    """Return a list of cells as an array. Each number in an entry must be below its bound."""
    entries = _expect_list(source, data[key], key)
    for index, entry in enumerate(entries):
        fits = type(entry) is list and len(entry) == len(bounds)
        if not fits or not all(type(n) is int and 0 <= n < bound for n, bound in zip(entry, bounds, strict=True)):
            wanted = "[row, col, 0 to 8]" if key == "revealed" else "[row, col]"
            raise source.error(None, f"{key}[{index}] is {quote(str(entry))}, not {wanted} on the board")
    return np.array(entries, np.int64).reshape(-1, len(bounds))


def write_minesweeper(board: Board) -> Iterator[bytes]:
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
        note(
            "JSON has no flags, so flagged cells are left out of the file, and the clues around them are lowered to"
            " match"
        )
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


# Circuits


def read_circuit_sat(source: Source, options: ReadOptions) -> Circuit:
    data = _read_data(source, "CircuitSAT", ("circuit", "variables"))
    names = _expect_list(source, data["variables"], "variables")
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise source.error(None, "variables must be a list of different names")
    builder, signals = Builder(names), {name: signal for signal, name in enumerate(names)}

    def variable(name: Any, where: str) -> int:
        if not isinstance(name, str) or name not in signals:
            raise source.error(None, f"{where} names {quote(str(name))}, which is not among the variables")
        return signals[name]

    def expression(node: Any, where: str) -> int:  # MAX_JSON_DEPTH bounds this recursion
        op = _expect_object(source, node, ("op",), f"an expression in {where}")["op"]
        kind, content = next(iter(op.items())) if isinstance(op, dict) and len(op) == 1 else (str(op), None)
        if kind == "Var":
            return variable(content, where)
        if kind == "Const" and isinstance(content, bool):
            return builder.constant(content)
        if kind == "Not":
            return builder.negate(expression(content, where))
        if kind in ("And", "Or", "Xor"):
            return builder.gate(kind.lower(), [expression(arg, where) for arg in _expect_list(source, content, where)])
        raise source.error(None, f"{where}: {quote(kind)} is not a valid Var, Const, Not, And, Or or Xor")

    holds = []
    assignments = _expect_object(source, data["circuit"], ("assignments",), "circuit")["assignments"]
    for index, entry in enumerate(_expect_list(source, assignments, "assignments")):
        where = f"assignments[{index}]"
        value = expression(_expect_object(source, entry, ("outputs", "expr"), where)["expr"], where)
        for name in _expect_list(source, entry["outputs"], f"{where}.outputs"):
            holds.append(builder.negate(builder.gate("xor", (variable(name, where), value))))
    return builder.finish({"satisfied": builder.gate("and", holds)})
