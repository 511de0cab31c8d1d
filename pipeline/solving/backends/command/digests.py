"""What a command's files hold. Workers ask before every batch, so a file is read again only if `stat` has changed."""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pipeline.solving.backends.command.line import NamedFile

MISSING = "missing"
_COARSEST_CLOCK_NS = 2 * 10**9  # of a file system: a second write within one tick may leave the times as they were


class Stamp(NamedTuple):
    """It changes whenever a file is written or replaced, even if the old content and date are put back."""

    path: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp_of(file: NamedFile) -> Stamp | None:
    if path := file.path():
        with suppress(OSError):
            status = os.stat(path)
            return Stamp(os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


def digests_of(files: Iterable[NamedFile]) -> dict[str, str]:
    """By their labels."""
    return {file.label: _digest(file) for file in files}


def _digest(file: NamedFile) -> str:
    if stamp := stamp_of(file):
        is_settled = time.time_ns() > stamp.changed_ns + _COARSEST_CLOCK_NS
        with suppress(OSError):
            return _remembered(stamp) if is_settled else _read(stamp)
    return MISSING


def _read(stamp: Stamp) -> str:
    with open(stamp.path, "rb") as stream:
        return f"sha256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"


_remembered = cache(_read)
