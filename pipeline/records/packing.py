"""Files on their way from a worker to the driver. Neither end holds one in memory uncompressed."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from pipeline.core.errors import LimitError
from pipeline.process.limits import MB

PackedFiles = dict[str, list[bytes]]  # by each file's name, its pieces

MAX_PACKED_BYTES = 256 * MB  # they pass through a pipe and a scheduler in one message
_PIECE_BYTES = 4 * MB
_QUICKEST = 1


def packed(paths: Iterable[Path]) -> PackedFiles:
    """Raises `LimitError` as soon as they are past the bound."""
    files: PackedFiles = {}
    size = 0
    for path in paths:
        pieces = files[path.name] = []
        with open(path, "rb") as stream:
            for piece in iter(partial(stream.read, _PIECE_BYTES), b""):
                pieces.append(zlib.compress(piece, _QUICKEST))
                size += len(pieces[-1])
                if size > MAX_PACKED_BYTES:
                    raise LimitError(f"compressed, the files are past the limit of {MAX_PACKED_BYTES / MB:g} MB")
    return files


def unpacked(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return map(zlib.decompress, pieces)
