"""Safe writing: keep a command from overwriting a file that it has read.

Inside `protect_inputs`, `formats.io` records each file that it reads and checks each file before writing it. Files are
identified by device and inode, so a link, `./` or a redirection cannot hide an input. Outside that block nothing is
checked, so a Python program may overwrite whatever it likes.
"""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.formats.circuit_file import path_beside

FileId = tuple[int, int]  # device and inode
# Describes what replacing a file with this uncompressed content would lose, or returns None if nothing is lost.
LossFinder = Callable[[PathLike, bytes], str | None]


@dataclass
class _Inputs:
    """The files read so far and the circuit files beside them, each with the name of the input for messages."""

    find_loss: LossFinder | None
    read: dict[FileId, str] = field(default_factory=dict)
    circuit_files: dict[FileId, str] = field(default_factory=dict)


_inputs: ContextVar[_Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def protect_inputs(find_loss: LossFinder | None = None) -> Iterator[None]:
    """Refuse to overwrite inputs within the block, unless `find_loss` is given and finds that nothing would be lost."""
    token = _inputs.set(_Inputs(find_loss))
    try:
        yield
    finally:
        _inputs.reset(token)


def _file_id(file: PathLike | int) -> FileId | None:
    """Identify a regular file. Return None for a terminal, a pipe or /dev/null, which lose nothing when written to."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _replaced_file(path: PathLike) -> FileId | None:
    """Identify the file that writing to `path` would replace. `missing/../f` is `f`, even without that folder."""
    return _file_id(os.path.realpath(path))


def _stdout_file() -> FileId | None:
    with suppress(OSError, ValueError):
        return _file_id(sys.stdout.fileno())
    return None


def record_input(path: PathLike) -> None:
    """Record a file that is about to be read. `-` is standard input."""
    inputs = _inputs.get()
    if inputs is None:
        return
    name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    path = "/dev/stdin" if os.fspath(path) == "-" else path
    if (file := _file_id(path)) is None:
        return
    inputs.read[file] = name
    for circuit_path in (path_beside(path), path_beside(os.path.realpath(path))):
        if (circuit_id := _file_id(circuit_path)) is not None:
            inputs.circuit_files[circuit_id] = name
    stdout = _stdout_file()
    if stdout == file or stdout in inputs.circuit_files:
        raise InputError(f"standard output is redirected to an input ({name}); send it to another file")


def check_output(path: PathLike) -> None:
    """Refuse to write to an input, unless `find_loss` will check its new content. Commands call this early too."""
    inputs = _inputs.get()
    if inputs is None or os.fspath(path) == "-":
        return
    file, circuit_id = _replaced_file(path), _replaced_file(path_beside(path))
    if file in inputs.read and inputs.find_loss is None:
        raise _refusal(path, inputs.read[file], "it would be lost")
    if file in inputs.circuit_files:
        cause = f"it is an input, as the circuit file of {inputs.circuit_files[file]}"
        raise InputError(f"will not write {path}: {cause}; choose another name")
    if circuit_id in inputs.read:
        cause = f"its circuit file, {path_beside(path)}, would replace an input"
        raise InputError(f"will not write {path}: {cause}; choose another name")


def is_input(path: PathLike) -> bool:
    inputs = _inputs.get()
    return inputs is not None and _replaced_file(path) in inputs.read


def check_replacement(path: PathLike, content: bytes) -> None:
    """Refuse to replace an input with `content` if anything would be lost."""
    inputs, file = _inputs.get(), _replaced_file(path)
    if inputs is not None and file in inputs.read:
        loss = "it would be lost" if inputs.find_loss is None else inputs.find_loss(path, content)
        if loss is not None:
            raise _refusal(path, inputs.read[file], loss)


def _refusal(path: PathLike, name: str, loss: str) -> InputError:
    alias = "" if name == os.fspath(path) else f" ({name})"
    return InputError(f"will not write {path}: it is also the input{alias}, and {loss}; choose another name")
