"""Runs a solver to its end. However much it prints, only the lines of its answer and the end of the rest are kept."""

import os
import re
import selectors
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.core.workspace import saving_output

_TAIL_BYTES = 1500  # with a message before it, this fits a row's `error`
_CHUNK_BYTES = 2**16
_EXIT_POLL_S = 0.05  # matters only if a program that the solver has left behind holds its pipes open
# CaDiCaL and Kissat may say only in a comment that they have given up, and MiniSat says everything without the `s`.
_ANSWER_LINE = re.compile(rb"\n([sv][ \t].*|(?:c UNKNOWN|c exit 0|(?:UN)?SATISFIABLE|INDETERMINATE)\r?(?=\n))")


class Ending(NamedTuple):
    """`lines` are those of its standard output that may be part of an answer. `tail` has its standard error too."""

    exit_status: int
    lines: list[bytes]
    is_overlong: bool
    tail: bytes


def run(words: Sequence[str], folder: Path, room: int) -> Ending:
    """Keeps about `room` bytes of an answer at most. The solver's own temporary files go into `folder`."""
    sieve, tail = _Sieve(room), b""
    with (
        saving_output() as leave,
        subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(folder)},
        ) as process,
    ):
        try:
            for stream, chunk in _printed(process):
                tail = (tail + chunk)[-_TAIL_BYTES:]
                leave(tail)
                if stream is process.stdout:
                    sieve.take(chunk)
            process.wait()
        finally:
            process.kill()
    sieve.take(b"\n")
    return Ending(process.returncode, sieve.lines, sieve.is_full, tail)


def _printed(process: subprocess.Popen[bytes]) -> Iterator[tuple[object, bytes]]:
    """Each piece with its stream, until the process has ended and nothing of its own is left to read."""
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        for stream in (process.stdout, process.stderr):
            selector.register(stream, selectors.EVENT_READ)
        while selector.get_map():
            has_ended = process.poll() is not None  # asked first, so that its last words are not missed
            ready = selector.select(0 if has_ended else _EXIT_POLL_S)
            if has_ended and not ready:
                return
            for key, _ in ready:
                if chunk := os.read(key.fd, _CHUNK_BYTES):
                    yield key.fileobj, chunk
                else:
                    selector.unregister(key.fileobj)


class _Sieve:
    """Picks the lines of an answer out of a stream that comes in pieces."""

    def __init__(self, room: int) -> None:
        self.lines: list[bytes] = []
        self._room = room
        self._open_line = bytearray(b"\n")  # from the latest newline on

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def take(self, chunk: bytes) -> None:
        if self.is_full:
            return
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            found = _ANSWER_LINE.findall(bytes(self._open_line) + whole + newline)
            self.lines += found
            self._room -= sum(map(len, found))
            self._open_line = bytearray(newline + rest)
        elif len(self._open_line) <= self._room + _CHUNK_BYTES:  # a longer line is a comment, or fills the room anyway
            self._open_line += rest
