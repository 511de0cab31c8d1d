"""Helpers for file input and output: atomic writes, and pausing the garbage collector while parsing."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pipeline.core.errors import InputError
from pipeline.core.workspace import partial_path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a stream whose content appears at `path` in full or not at all.

    It writes to a hidden file in the same folder, which is renamed once it is on disk. Raises `InputError` on failure.
    """
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with open(target, "wb") as stream:
                yield stream
            return
        target = target.resolve()
        with partial_path(target) as partial:
            with open(partial, "xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def make_folder(folder: Path) -> None:
    """Create a folder and its parents if they are missing. Raises `InputError` on failure."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def write_text(path: PathLike, text: str) -> None:
    """Write text to a file atomically, as UTF-8."""
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="replace"))


@contextmanager
def pause_gc() -> Iterator[None]:
    """Pause the garbage collector. A parser makes millions of objects without cycles, which it would scan in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
