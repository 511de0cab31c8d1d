"""Bytes in and out: standard streams, compression and text encodings."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike, atomic
from pipeline.core.progress import announce
from pipeline.formats import compression, guard

_PIECE = 1 << 26
_PLAIN = {"\u00a0": " ", "\u200b": "", "\ufeff": "", "\u2212": "-", "\x1a": ""}


def suffix_of(path: PathLike) -> str:
    """The suffix that names a file's format.

    >>> suffix_of("boards/Big.MINE.xz")
    '.mine'
    """
    name = os.fspath(path).lower()
    for packing in compression.WRITERS:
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
            raise self.error(line, f"{what} must be a whole number, not {quoted(digits)}")
        if len(digits) > 30 or int(digits) > limit:
            raise self.error(line, f"{what} is {quoted(digits)}, past the limit of {limit:,}")
        return int(digits)


def quoted(text: str | bytes) -> str:
    """A piece of a file, short and escaped enough for a message."""
    shown = text[:41] if isinstance(text, str) else text[:41].decode(errors="replace")
    return repr(shown[:40] + "..." * (len(text) > 40))


def read_source(path: PathLike, limit: int) -> Source:
    """Read a file, or standard input for `-`."""
    name = os.fspath(path)
    if name == "-" and sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    guard.record_input(name)
    announce(f"reading {'standard input' if name == '-' else os.path.basename(name)}")
    try:
        if name == "-":
            return unpacked("standard input", _read_up_to(sys.stdin.buffer, limit), limit)
        with open(name, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > limit:
                raise _too_large(name, limit)
            return unpacked(name, stream.read() if size else _read_up_to(stream, limit), limit)
    except OSError as error:
        raise InputError(f"cannot read {'standard input' if name == '-' else name}: {error.strerror}") from None


def unpacked(name: str, data: bytes, limit: int) -> Source:
    """`data`, uncompressed if need be. Large content is measured before it is kept."""
    if (pieces := compression.pieces(data)) is not None:
        content, size = io.BytesIO(), 0
        try:
            for piece in pieces:
                size += len(piece)
                if size > limit:
                    raise _too_large(name, limit)
                if size <= _PIECE:
                    content.write(piece)
        except compression.DAMAGE as error:
            raise InputError(f"{name}: the compressed data is damaged or cut short ({error})") from None
        if size > _PIECE:
            content.seek(0)
            content.writelines(compression.pieces(data) or ())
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
def output(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream to a file that appears whole, compressed if its name says so; standard output for `-`."""
    announce(f"writing {'standard output' if is_standard_output(path) else os.path.basename(path)}")
    if is_standard_output(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    guard.check_output(path)
    if not guard.is_input(path):
        with _packed_file(path) as stream:
            yield stream
        return
    draft = io.BytesIO()
    yield draft
    guard.check_replacement(path, draft.getvalue())
    with _packed_file(path) as stream:
        stream.write(draft.getvalue())


@contextmanager
def _packed_file(path: PathLike) -> Iterator[IO[bytes]]:
    name = os.fspath(path).lower()
    with atomic(path) as stream:
        packing = next((writer for suffix, writer in compression.WRITERS.items() if name.endswith(suffix)), nullcontext)
        with packing(stream) as packed:
            yield packed
