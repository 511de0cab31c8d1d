"""Bytes in and out: standard streams, compression and text encodings."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import struct
import sys
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import IO, Any

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike, atomic_write
from pipeline.core.progress import announce
from pipeline.formats import overwrite_guard

# gzip, xz, bzip2 and lzma: told from the content when read, and from the name when written.


COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 6, stream, mtime=0),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".lzma": partial(lzma.LZMAFile, mode="wb", format=lzma.FORMAT_ALONE, preset=1),
}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)

_CHUNK_BYTES = 1 << 22
_FEED = 1 << 14
_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")  # then a first block, or the end of an empty stream
_NOT_PADDING = re.compile(rb"[^\0\r\n]")
_LZMA_HEADER = struct.Struct("<BIq")
_LZMA_SETTINGS = 9 * 5 * 5
_LZMA_MIN_WINDOW = 1 << 12
_LZMA_MAX_SIZE = 1 << 38


def _decompressed_chunks(data: bytes) -> Iterator[bytes] | None:
    """The uncompressed content, a few megabytes at a time; None if `data` is not compressed."""
    if data.startswith(b"\x1f\x8b\x08"):
        return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(data)).read, _CHUNK_BYTES), b"")
    if data.startswith(b"\xfd7zXZ\0") or _is_lzma(data):
        return _streams(data, lzma.LZMADecompressor)
    if _BZIP2.match(data):
        return _streams(data, bz2.BZ2Decompressor)
    return None


def _is_lzma(data: bytes) -> bool:
    """The format has no signature, but its window is 2^n or 3 * 2^n bytes, and its size is modest or -1."""
    if len(data) < _LZMA_HEADER.size:
        return False
    settings, window, size = _LZMA_HEADER.unpack_from(data)
    is_window = window >= _LZMA_MIN_WINDOW and f"{window:b}".rstrip("0") in ("1", "11")
    return settings < _LZMA_SETTINGS and is_window and -1 <= size < _LZMA_MAX_SIZE


def _streams(data: bytes, start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]) -> Iterator[bytes]:
    """A file may be several streams end to end. `bz2.open` and `lzma.open` stop at a damaged one without a word."""
    position = 0
    while True:
        stream = start()
        while not stream.eof:
            feed = data[position : position + _FEED] if stream.needs_input else b""
            if stream.needs_input and not feed:
                raise EOFError("it ends before its end-of-stream marker")
            position += len(feed)
            yield stream.decompress(feed, _CHUNK_BYTES)
        following = _NOT_PADDING.search(data, position - len(stream.unused_data))
        if following is None:
            return
        position = following.start()


_PIECE = 1 << 26
_PLAIN = {"\u00a0": " ", "\u200b": "", "\ufeff": "", "\u2212": "-", "\x1a": ""}


def suffix_of(path: PathLike) -> str:
    """The suffix that names a file's format.

    >>> suffix_of("boards/Big.MINE.xz")
    '.mine'
    """
    name = os.fspath(path).lower()
    for packing in COMPRESSORS:
        name = name.removesuffix(packing)
    return Path(name).suffix


class SourceError(InputError):
    """A fault in a file, with the line that it is on, if it is on one."""

    line: int | None = None


@dataclass(frozen=True)
class Source:
    """The uncompressed content of an input, and the name that messages call it by."""

    name: str
    data: bytes

    def error(self, line: int | None, cause: str) -> SourceError:
        error = SourceError(f"{self.name}: {cause}" if line is None else f"{self.name}, line {line}: {cause}")
        error.line = line
        return error

    @cached_property
    def text(self) -> bytes:
        """The content as UTF-8 with Unix line ends. Invalid bytes are escaped, so different names stay different."""
        data, encoding = self.data, json.detect_encoding(self.data)
        if encoding != "utf-8" or not data.isascii():  # a large ASCII board needs no copy
            decoded = data.decode(encoding, "backslashreplace")
            for odd, plain in _PLAIN.items():
                decoded = decoded.replace(odd, plain)
            data = decoded.encode()
        if b"\r" in data:
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data = data.replace(b"\f", b" ").replace(b"\v", b" ")  # which `bytes.split` takes for spaces
        if (position := data.find(b"\0")) >= 0:
            raise self.error(data.count(b"\n", 0, position) + 1, "this is not text (it has a NUL byte)")
        return data.removesuffix(b"\x1a")

    @cached_property
    def is_binary(self) -> bool:
        try:
            return re.search(rb"[\x01-\x08\x0e-\x19]", self.text[:1024]) is not None
        except InputError:
            return True

    def lines(self, comment: str | None = None) -> Iterator[tuple[int, str]]:
        """The numbered lines that are not blank, stripped and cut at `comment`."""
        for number, raw in enumerate(io.BytesIO(self.text), 1):
            line = raw.decode()
            if line := (line.partition(comment)[0] if comment else line).strip():
                yield number, line

    def number(self, line: int | None, word: str | bytes, what: str, limit: int) -> int:
        """A whole number from 0 to `limit`, such as a size in a header."""
        digits = word if isinstance(word, str) else word.decode("latin-1")
        if not (digits.isascii() and digits.isdigit()):
            raise self.error(line, f"{what} must be a whole number, not {quote(digits)}")
        if len(digits) > 30 or int(digits) > limit:
            raise self.error(line, f"{what} is {quote(digits)}, past the limit of {limit:,}")
        return int(digits)


def quote(text: str | bytes) -> str:
    """A piece of a file, short and escaped enough for a message."""
    shown = text[:41] if isinstance(text, str) else text[:41].decode(errors="replace")
    return repr(shown[:40] + "..." * (len(text) > 40))


def read_source(path: PathLike, limit: int) -> Source:
    """Read a file, or standard input for `-`."""
    name = os.fspath(path)
    if name == "-" and sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    overwrite_guard.record_input(name)
    announce(f"reading {'standard input' if name == '-' else os.path.basename(name)}")
    try:
        if name == "-":
            return decompress("standard input", _read_up_to(sys.stdin.buffer, limit), limit)
        with open(name, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > limit:
                raise _too_large(name, limit)
            return decompress(name, stream.read() if size else _read_up_to(stream, limit), limit)
    except OSError as error:
        raise InputError(f"cannot read {'standard input' if name == '-' else name}: {error.strerror}") from None


def decompress(name: str, data: bytes, limit: int) -> Source:
    """`data`, uncompressed if need be. Large content is measured before it is kept."""
    if (pieces := _decompressed_chunks(data)) is not None:
        content, size = io.BytesIO(), 0
        try:
            for piece in pieces:
                size += len(piece)
                if size > limit:
                    raise _too_large(name, limit)
                if size <= _PIECE:
                    content.write(piece)
        except DAMAGE as error:
            raise InputError(f"{name}: the compressed data is damaged or cut short ({error})") from None
        if size > _PIECE:
            content.seek(0)
            content.writelines(_decompressed_chunks(data) or ())
        data = content.getvalue()
    if len(data) > limit:
        raise _too_large(name, limit)
    return Source(name, data)


def _read_up_to(stream: IO[bytes], limit: int) -> bytes:
    content = io.BytesIO()
    words = announce("") if stream.isatty() else None  # nothing is to be drawn over what the user types
    while content.tell() <= limit and (piece := stream.read(1 << 20)):
        content.write(piece)
    if words is not None:
        announce(words)
    return content.getvalue()


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name}: the content is larger than the limit of {limit:,} bytes")


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) in ("-", "/dev/stdout")


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream to a file that appears whole, compressed if its name says so; standard output for `-`."""
    announce(f"writing {'standard output' if is_standard_output(path) else os.path.basename(path)}")
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    overwrite_guard.check_output(path)
    if not overwrite_guard.is_input(path):
        with _packed_file(path) as stream:
            yield stream
        return
    draft = io.BytesIO()
    yield draft
    overwrite_guard.check_replacement(path, draft.getvalue())
    with _packed_file(path) as stream:
        stream.write(draft.getvalue())


@contextmanager
def _packed_file(path: PathLike) -> Iterator[IO[bytes]]:
    name = os.fspath(path).lower()
    with atomic_write(path) as stream:
        packing = next((writer for suffix, writer in COMPRESSORS.items() if name.endswith(suffix)), nullcontext)
        with packing(stream) as packed:
            yield packed


# What the readers refuse to take, however the file came to claim it.


MAX_BOARD_BYTES = 2**31
MAX_CIRCUIT_BYTES = 2**28
MAX_LUT_INPUTS = 16
MAX_JSON_DEPTH = 600
MAX_LAYOUT_CELLS = 4_000_000


# Something the user should know about a file, though it is no error.


class FormatWarning(UserWarning):
    """A format could not hold something, or a reader had to choose."""


def note(message: str) -> None:
    warnings.warn(message, FormatWarning, stacklevel=2)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Notes go into the list, which is filled when the block ends, and are not shown."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        yield notes
    notes += [str(warning.message) for warning in caught if warning.category is FormatWarning]


# How a circuit file is to be read.


@dataclass(frozen=True)
class ReadOptions:
    """Each field has the name of its flag. The first four are also keywords of `read_circuit`."""

    format: str | None = None  # None: told from the content
    lenient: bool = False  # read on, with a note, where the file is doubtful
    frames: int | None = None  # the clock cycles to unroll a sequential circuit over
    top: str | None = None  # the Verilog module or BLIF model to read
    against: bool = False  # whether it is read for a miter, which needs its don't-cares
    max_cells: int | None = None  # of the board that it is read for

    def __post_init__(self) -> None:
        is_count = isinstance(self.frames, Integral) and not isinstance(self.frames, bool) and self.frames >= 1
        if self.frames is not None and not is_count:
            raise InputError(f"frames must be a whole number from 1 up, not {self.frames!r}")

    def tolerate(self, source: Source, line: int | None, fault: str, remedy: str) -> None:
        """Refuse the file or, if lenient, leave a note. `remedy` says what a lenient reader then does."""
        if not self.lenient:
            raise source.error(line, f"{fault}; --lenient {remedy}")
        note_at(source, line, f"{fault}; --lenient {remedy}")


class UnknownTopError(InputError):
    """The file has no module or model of the name that `top` gives."""


def unknown_top_error(source: Source, kind: str, top: str, known: Iterable[str]) -> UnknownTopError:
    return UnknownTopError(str(source.error(None, str(unknown(kind, top, known)))))


def note_at(source: Source, line: int | None, text: str) -> None:
    """A note that names its place as an error would."""
    note(str(source.error(line, text)))
