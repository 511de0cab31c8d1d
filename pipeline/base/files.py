"""Output files that appear whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pipeline.base import leftovers
from pipeline.base.errors import InputError

PathLike = str | os.PathLike[str]
_PARTIAL_NAME = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial", re.DOTALL)
_MAX_STEM = 50  # characters of up to four bytes each, which leaves a file name room for the rest


@contextmanager
def atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """Write to a hidden neighbour of `path`, and rename it into place once it is safely on disk."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with open(target, "wb") as stream:
                yield stream
            return
        target = target.resolve()
        partial = target.with_name(f".{target.name[:_MAX_STEM]}.{os.urandom(4).hex()}.partial")
        leftovers.note(partial)
        try:
            with open(partial, "xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
            leftovers.strike(partial)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def remove_leftovers(folder: Path, names: re.Pattern[str]) -> None:
    """Delete what `atomic` was writing when its process was killed, if the file was to have one of these names."""
    for path in folder.glob(".*.partial"):
        partial = _PARTIAL_NAME.fullmatch(path.name)
        if partial and names.match(partial[1]):
            path.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as stream:
        stream.write(text.encode(errors="replace"))
