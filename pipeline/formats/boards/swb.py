"""`.swb`, the compact binary form for huge boards. docs/reference/boards.md gives the layout."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from pipeline.core.arrays import BAND_CELLS, Ints
from pipeline.core.errors import InputError
from pipeline.formats.boards import rows
from pipeline.formats.io import Source
from pipeline.model.board import FLAG, Board

MAGIC = b"\x89SWB\r\n\0"
_VERSION = 1
_HEADER = struct.Struct("<7sBQQq")  # magic, version, rows, columns and total
_CHUNK_CELLS = 1 << 22
_FEED_BYTES = 1 << 14
_MAX_DEFLATE_RATIO = 1040  # zlib compresses no further, so a header that claims more cells is false


def read(source: Source) -> Board:
    data, body = source.data, _HEADER.size
    if not data.startswith(MAGIC) or len(data) < body + 4:
        raise source.error(None, "this is not a complete .swb file")
    _, version, height, width, mines = _HEADER.unpack_from(data)
    if version != _VERSION:
        raise source.error(None, f"the file has version {version}; upgrade sweeplab to read it")
    rows.check_size(source, None, height, width)
    size = -(-height * width // 2)
    is_intact = zlib.crc32(memoryview(data)[:-4]) == int.from_bytes(data[-4:], "little")
    if not is_intact or size > _MAX_DEFLATE_RATIO * len(data):
        raise source.error(None, "the file is damaged or cut short")
    try:
        cells = _unpack_cells(memoryview(data)[body:-4], size)
        return Board(cells[: height * width].reshape(height, width), None if mines == -1 else mines)
    except (zlib.error, InputError) as error:
        raise source.error(None, f"the file is damaged: {error}") from None


def _unpack_cells(stream: memoryview, size: int) -> Ints:
    """Decompress `size` bytes of two cells each, in pieces small enough to stay in the CPU cache."""
    cells, unpacker, filled = np.empty(2 * size, np.int8), zlib.decompressobj(), 0
    for start in range(0, len(stream), _FEED_BYTES):
        feed: bytes | memoryview = stream[start : start + _FEED_BYTES]
        while not unpacker.eof and (piece := unpacker.decompress(feed, BAND_CELLS // 2)):
            if filled + 2 * len(piece) > len(cells):
                raise InputError("the amount of data does not match the size in the header")
            pairs, part = np.frombuffer(piece, np.uint8), cells[filled : filled + 2 * len(piece)]
            part[0::2], part[1::2] = pairs & 15, pairs >> 4
            part += FLAG
            filled, feed = filled + len(part), unpacker.unconsumed_tail
    if filled != len(cells):
        raise InputError("the amount of data does not match the size in the header")
    return cells


def write(board: Board) -> Iterator[bytes]:
    checksum = 0
    for piece in _header_and_cells(board):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield checksum.to_bytes(4, "little")


def _header_and_cells(board: Board) -> Iterator[bytes]:
    yield _HEADER.pack(MAGIC, _VERSION, board.rows, board.cols, -1 if board.mines is None else board.mines)
    flat, packer = board.cells.reshape(-1), zlib.compressobj(3)
    for start in range(0, len(flat), _CHUNK_CELLS):
        codes = (flat[start : start + _CHUNK_CELLS] - FLAG).view(np.uint8)
        pairs = codes[::2].copy()
        pairs[: len(codes) // 2] |= codes[1::2] << 4
        yield packer.compress(pairs.data)
    yield packer.flush()
