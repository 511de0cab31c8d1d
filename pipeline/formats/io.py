"""The input and output that all formats share: sources, notes, standard streams and compression.

A reader takes a `Source`, which holds the uncompressed bytes of an input and makes errors that name the file and the
line. A writer yields bytes, which `open_output` stores atomically. Compression (gzip, xz, bzip2 or lzma) is detected
from the content when reading, and chosen by the file name when writing.
"""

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
from itertools import accumulate
from numbers import Integral
from pathlib import Path
from typing import IO, Any, Literal

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike, atomic_write
from pipeline.core.progress import announce
from pipeline.formats import overwrite_guard

# By file suffix, a function that wraps a binary stream for writing.
COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 6, stream, mtime=0),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".lzma": partial(lzma.LZMAFile, mode="wb", format=lzma.FORMAT_ALONE, preset=1),
}
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)

_CHUNK_BYTES = 1 << 22
_FEED_BYTES = 1 << 14
_BZIP2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")  # followed by a first block, or by the end marker
_NOT_PADDING = re.compile(rb"[^\0\r\n]")
_LZMA_HEADER = struct.Struct("<BIq")
_LZMA_SETTINGS = 9 * 5 * 5
_LZMA_MIN_WINDOW = 1 << 12
_LZMA_MAX_SIZE = 1 << 38

# What word processors and old editors put in text: no-break and zero-width spaces, minus signs and Ctrl-Z.
_PLAIN_CHARACTERS = {"\u00a0": " ", "\u200b": "", "\ufeff": "", "\u2212": "-", "\x1a": ""}

# Limits that the readers enforce. A header that claims more than a limit is refused before anything is allocated.
MAX_BOARD_BYTES = 2**31
MAX_CIRCUIT_BYTES = 2**28
MAX_LUT_INPUTS = 16
MAX_JSON_DEPTH = 600
MAX_LAYOUT_CELLS = 4_000_000


# Sources and notes


class SourceError(InputError):
    """An error in a file. `line` is the line that caused it, if there is one."""

    line: int | None = None


@dataclass(frozen=True)
class Source:
    """The uncompressed content of an input, with the name that messages use for it."""

    name: str
    data: bytes

    def error(self, line: int | None, cause: str) -> SourceError:
        error = SourceError(f"{self.name}: {cause}" if line is None else f"{self.name}, line {line}: {cause}")
        error.line = line
        return error

    @cached_property
    def text(self) -> bytes:
        """The content as UTF-8 with Unix line ends. Invalid bytes are escaped, so that names stay distinct."""
        data, encoding = self.data, json.detect_encoding(self.data)
        if encoding != "utf-8" or not data.isascii():  # a large ASCII board needs no copy
            decoded = data.decode(encoding, "backslashreplace")
            for special, plain in _PLAIN_CHARACTERS.items():
                decoded = decoded.replace(special, plain)
            data = decoded.encode()
        if b"\r" in data:
            data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        data = data.replace(b"\f", b" ").replace(b"\v", b" ")  # `bytes.split` treats these as spaces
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
        """Yield the number and the stripped text of each line that is not blank once its `comment` is removed."""
        for number, raw in enumerate(io.BytesIO(self.text), 1):
            line = raw.decode()
            if line := (line.partition(comment)[0] if comment else line).strip():
                yield number, line

    def number(self, line: int | None, word: str | bytes, what: str, limit: int) -> int:
        """Parse a whole number from 0 to `limit`, such as a size in a header. `what` names it in an error."""
        digits = word if isinstance(word, str) else word.decode("latin-1")
        if not (digits.isascii() and digits.isdigit()):
            raise self.error(line, f"{what} must be a whole number, not {quote(digits)}")
        if len(digits) > 30 or int(digits) > limit:
            raise self.error(line, f"{what} is {quote(digits)}, past the limit of {limit:,}")
        return int(digits)


def quote(text: str | bytes) -> str:
    """Shorten and escape a piece of a file, for use in a message."""
    shown = text[:41] if isinstance(text, str) else text[:41].decode(errors="replace")
    return repr(shown[:40] + "..." * (len(text) > 40))


class FormatWarning(UserWarning):
    """A warning that a format could not hold something, or that a reader had to make a choice."""


def note(message: str) -> None:
    """Tell the user something about a file that is not an error."""
    warnings.warn(message, FormatWarning, stacklevel=2)


def note_at(source: Source, line: int | None, text: str) -> None:
    """Leave a note that names the file and the line, as an error would."""
    note(str(source.error(line, text)))


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Collect notes instead of showing them. The list is filled when the block ends."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        yield notes
    notes += [str(warning.message) for warning in caught if warning.category is FormatWarning]


# Options of the readers

LabelSides = Literal["none", "top", "left", "both"]  # the sides of a plain grid that are not cells


@dataclass(frozen=True)
class ReadOptions:
    """How to read a circuit file. Each field is named after its flag; the first four are keywords of `read_circuit`."""

    format: str | None = None  # None: detect it from the content
    lenient: bool = False  # leave a note, instead of refusing a file that may be damaged
    frames: int | None = None  # the clock cycles to unroll a sequential circuit over
    top: str | None = None  # the Verilog module or BLIF model to read
    against: bool = False  # whether it is one side of a miter, which needs its don't-cares
    max_cells: int | None = None  # the size limit of the board that it will be reduced to

    def __post_init__(self) -> None:
        is_count = isinstance(self.frames, Integral) and not isinstance(self.frames, bool) and self.frames >= 1
        if self.frames is not None and not is_count:
            raise InputError(f"frames must be a whole number of at least 1, not {self.frames!r}")

    def tolerate(self, source: Source, line: int | None, fault: str, remedy: str) -> None:
        """Refuse the file, or only leave a note if `lenient` is set. `remedy` says what a lenient reader does."""
        if not self.lenient:
            raise source.error(line, f"{fault}; with --lenient, sweeplab {remedy}")
        note_at(source, line, f"{fault}; because of --lenient, sweeplab {remedy}")


class UnknownTopError(InputError):
    """The file has no module or model of the name that `top` gives."""


def unknown_top_error(source: Source, kind: str, top: str, known: Iterable[str]) -> UnknownTopError:
    return UnknownTopError(str(source.error(None, str(unknown(kind, top, known)))))


# Reading


def read_source(path: PathLike, limit: int) -> Source:
    """Read a file, or standard input for `-`."""
    name = os.fspath(path)
    if name == "-" and sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    overwrite_guard.record_input(name)
    announce(f"reading {'standard input' if name == '-' else os.path.basename(name)}")
    try:
        if name == "-":
            return decompress("standard input", _read_stream(sys.stdin.buffer, limit), limit)
        with open(name, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > limit:
                raise _too_large(name, limit)
            return decompress(name, stream.read() if size else _read_stream(stream, limit), limit)
    except OSError as error:
        raise InputError(f"cannot read {'standard input' if name == '-' else name}: {error.strerror}") from None


def _read_stream(stream: IO[bytes], limit: int) -> bytes:
    """Read a stream of unknown size, such as a pipe or a terminal."""
    stage = announce("") if stream.isatty() else None  # hide the progress line while the user types
    data = _join_up_to(iter(partial(stream.read, 1 << 20), b""), limit)
    if stage is not None:
        announce(stage)
    return data


def decompress(name: str, data: bytes, limit: int) -> Source:
    """Return a source with the content of `data`, which may be compressed. Refuse more than `limit` bytes of it."""
    if (chunks := _decompressed_chunks(data)) is not None:
        try:
            # Measure the content before keeping any of it, so that a small file cannot fill the memory.
            if any(size > limit for size in accumulate(map(len, chunks))):
                raise _too_large(name, limit)
            data = _join_up_to(_decompressed_chunks(data) or (), limit)
        except _DECOMPRESSION_ERRORS as error:
            raise InputError(f"{name}: the compressed data is damaged or cut short ({error})") from None
    if len(data) > limit:
        raise _too_large(name, limit)
    return Source(name, data)


def _join_up_to(chunks: Iterable[bytes], limit: int) -> bytes:
    """Join the chunks, and stop as soon as they exceed `limit` bytes."""
    content = io.BytesIO()
    for chunk in chunks:
        content.write(chunk)
        if content.tell() > limit:
            break
    return content.getvalue()


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name}: the content is larger than the limit of {limit:,} bytes")


def _decompressed_chunks(data: bytes) -> Iterator[bytes] | None:
    """Iterate over the decompressed content, a few megabytes at a time. Return None if `data` is not compressed."""
    if data.startswith(b"\x1f\x8b\x08"):
        return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(data)).read, _CHUNK_BYTES), b"")
    if data.startswith(b"\xfd7zXZ\0") or _is_lzma(data):
        return _decompress_streams(data, lzma.LZMADecompressor)
    if _BZIP2.match(data):
        return _decompress_streams(data, bz2.BZ2Decompressor)
    return None


def _is_lzma(data: bytes) -> bool:
    """Recognise lzma, which has no signature: its window is 2^n or 3 * 2^n bytes, and its size is modest or -1."""
    if len(data) < _LZMA_HEADER.size:
        return False
    settings, window, size = _LZMA_HEADER.unpack_from(data)
    is_window = window >= _LZMA_MIN_WINDOW and f"{window:b}".rstrip("0") in ("1", "11")
    return settings < _LZMA_SETTINGS and is_window and -1 <= size < _LZMA_MAX_SIZE


def _decompress_streams(
    data: bytes, start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
) -> Iterator[bytes]:
    """Decompress a file of one or more concatenated streams.

    `bz2.open` and `lzma.open` would silently stop at a damaged second stream, and so return part of a board.
    """
    position = 0
    while True:
        stream = start()
        while not stream.eof:
            feed = data[position : position + _FEED_BYTES] if stream.needs_input else b""
            if stream.needs_input and not feed:
                raise EOFError("it ends before its end-of-stream marker")
            position += len(feed)
            yield stream.decompress(feed, _CHUNK_BYTES)
        following = _NOT_PADDING.search(data, position - len(stream.unused_data))
        if following is None:
            return
        position = following.start()


# Writing


def file_stem(name: str) -> str:
    """Return a file's name without the suffixes of its format and its compression."""
    stem, suffix = os.path.splitext(name)
    return os.path.splitext(stem)[0] if suffix.lower() in COMPRESSORS else stem


def suffix_of(path: PathLike) -> str:
    """Return the suffix that names a file's format, in lower case and without any compression suffix.

    >>> suffix_of("boards/Big.MINE.xz")
    '.mine'
    """
    name = os.fspath(path).lower()
    for suffix in COMPRESSORS:
        name = name.removesuffix(suffix)
    return Path(name).suffix


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) in ("-", "/dev/stdout")


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that appears whole or not at all, compressed if its name says so. `-` is standard output."""
    announce(f"writing {'standard output' if is_standard_output(path) else os.path.basename(path)}")
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    overwrite_guard.check_output(path)
    if not overwrite_guard.is_input(path):
        with _open_compressed(path) as stream:
            yield stream
        return
    draft = io.BytesIO()  # an input is replaced only after its new content has been checked
    yield draft
    overwrite_guard.check_replacement(path, draft.getvalue())
    with _open_compressed(path) as stream:
        stream.write(draft.getvalue())


@contextmanager
def _open_compressed(path: PathLike) -> Iterator[IO[bytes]]:
    name = os.fspath(path).lower()
    compressor = next((wrap for suffix, wrap in COMPRESSORS.items() if name.endswith(suffix)), nullcontext)
    with atomic_write(path) as stream, compressor(stream) as compressed:
        yield compressed
