"""Output files that appear whole or not at all."""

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
    """Write to a hidden neighbour of `path`, and rename it into place once it is safely on disk."""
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
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="replace"))


# Python's search for cycles, held off.


@contextmanager
def pause_gc() -> Iterator[None]:
    """For work that makes millions of small objects and no cycles, which Python would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
