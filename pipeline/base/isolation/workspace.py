"""A child's folder for the files that its programs need, which goes however the child ends.

The parent only chooses the name, and the child makes the folder if it ever needs one. The child's warden removes it,
and so does the parent, in case the other was killed. The workspace of a child's own child lies inside it.

It also holds the *last words* of a program that is running, for the parent to read before it kills them both.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "sweeplab-work-"
_NAME_BYTES = 8
_PRIVATE = 0o700
_LAST_WORDS = "last-words"

_adopted: list[Path] = []  # those of this process's ancestors, and then its own


def new_name() -> Path:
    around = _adopted[-1] if _adopted else Path(tempfile.gettempdir())
    return around / f"{_PREFIX}{os.urandom(_NAME_BYTES).hex()}"


def adopt(workspace: Path) -> None:
    """In the child."""
    _adopted.append(workspace)


def clear_away(workspace: Path) -> None:
    shutil.rmtree(workspace, ignore_errors=True)


def _ours() -> Path | None:
    """None in a process that is nobody's child."""
    for workspace in _adopted:
        workspace.mkdir(_PRIVATE, exist_ok=True)
        if workspace.lstat().st_uid != os.geteuid():
            raise PermissionError(f"the temporary folder {workspace} is another user's")
    return _adopted[-1] if _adopted else None


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=_ours(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def leaving_last_words() -> Iterator[Callable[[bytes], object]]:
    """Gives a function that replaces them, by words that are no shorter. They stand until the block ends."""
    if (workspace := _ours()) is None:
        yield lambda _: None
        return
    with open(workspace / _LAST_WORDS, "wb") as file:
        try:
            yield lambda words: os.pwrite(file.fileno(), words, 0)
        finally:
            os.unlink(file.name)


def last_words(workspace: Path) -> bytes:
    """In the parent. Empty unless a program is running, and has printed something."""
    with suppress(OSError):
        return (workspace / _LAST_WORDS).read_bytes()
    return b""
