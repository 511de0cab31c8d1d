"""Keeps a command from writing over a file that it has read.

While `protect_inputs` is in force, `streams` reports each file that it reads and asks about each that it is to
write. Files are known by device and inode, so no link, `./` or redirection hides one. Outside it nothing is
checked: a Python program may overwrite what it likes.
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

FileId = tuple[int, int]
# What would be lost if the file at a path were replaced by this uncompressed content; None for nothing.
LossJudge = Callable[[PathLike, bytes], str | None]


@dataclass
class _Inputs:
    judge: LossJudge | None
    read: dict[FileId, str] = field(default_factory=dict)
    ways_back: dict[FileId, str] = field(default_factory=dict)


_inputs: ContextVar[_Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def protect_inputs(judge: LossJudge | None = None) -> Iterator[None]:
    """With a `judge`, an input may be replaced by content in which the judge finds nothing lost."""
    token = _inputs.set(_Inputs(judge))
    try:
        yield
    finally:
        _inputs.reset(token)


def _file_id(file: PathLike | int) -> FileId | None:
    """None unless it is a regular file: a terminal, a pipe or /dev/null loses nothing by being written to."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _target(path: PathLike) -> FileId | None:
    """The file that writing to `path` would replace. As in `atomic`, `no/../f` is `f` though there is no `no`."""
    return _file_id(os.path.realpath(path))


def _standard_output() -> FileId | None:
    with suppress(OSError, ValueError):
        return _file_id(sys.stdout.fileno())
    return None


def record_input(path: PathLike) -> None:
    """Call this for a file that is about to be read; `-` is standard input."""
    inputs = _inputs.get()
    if inputs is None:
        return
    name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    path = "/dev/stdin" if os.fspath(path) == "-" else path
    if (file := _file_id(path)) is None:
        return
    inputs.read[file] = name
    for way_back in (path_beside(path), path_beside(os.path.realpath(path))):
        if (beside := _file_id(way_back)) is not None:
            inputs.ways_back[beside] = name
    shown = _standard_output()
    if shown == file or shown in inputs.ways_back:
        raise InputError(f"standard output goes to an input ({name}); send it to another file")


def check_output(path: PathLike) -> None:
    """Refuse a path that is an input, unless its new content is yet to be judged. Any command may ask early."""
    inputs = _inputs.get()
    if inputs is None or os.fspath(path) == "-":
        return
    file, beside = _target(path), _target(path_beside(path))
    if file in inputs.read and inputs.judge is None:
        raise _refusal(path, inputs.read[file], "it would be lost")
    if file in inputs.ways_back:
        cause = f"it is an input, the way back from {inputs.ways_back[file]} to its circuit"
        raise InputError(f"will not write {path}: {cause}; choose another name")
    if beside in inputs.read:
        cause = f"its way back, {path_beside(path)}, would replace an input"
        raise InputError(f"will not write {path}: {cause}; choose another name")


def is_input(path: PathLike) -> bool:
    inputs = _inputs.get()
    return inputs is not None and _target(path) in inputs.read


def check_replacement(path: PathLike, content: bytes) -> None:
    """Refuse the new content of an input, unless the judge finds nothing lost."""
    inputs, file = _inputs.get(), _target(path)
    if inputs is not None and file in inputs.read:
        loss = "it would be lost" if inputs.judge is None else inputs.judge(path, content)
        if loss is not None:
            raise _refusal(path, inputs.read[file], loss)


def _refusal(path: PathLike, name: str, loss: str) -> InputError:
    alias = "" if name == os.fspath(path) else f" ({name})"
    return InputError(f"will not write {path}: it is also the input{alias}, and {loss}; choose another name")
