"""What a fork would leave behind if it were killed: unfinished files, and the process groups of its own forks.

A killed process cannot tidy up, so it notes each such thing beforehand in a ledger, and strikes it out once it is gone.
The ledger is a nameless file of its parent's, who clears away whatever still stands after the kill. A fork of a fork
writes in the ledgers of all its ancestors, since those between may be killed as well.
"""

import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

Leftover = Path | int  # a file, by its absolute path, or a process group

_NOTED, _STRUCK, _END = b"+", b"-", b"\0"
_ledgers: list[int] = []  # the descriptors of those that this process writes in


def note(leftover: Leftover) -> None:
    _enter(_NOTED, leftover)


def strike(leftover: Leftover) -> None:
    _enter(_STRUCK, leftover)


def _enter(mark: bytes, leftover: Leftover) -> None:
    for descriptor in _ledgers:
        with suppress(OSError):  # a full disk is no reason to stop the work
            os.write(descriptor, mark + os.fsencode(str(leftover)) + _END)


class Ledger:
    """Make it before the fork."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def adopt(self) -> None:
        """In the fork."""
        _ledgers.append(self._file.fileno())

    def clear_away(self) -> None:
        """In the parent, once the fork is dead."""
        with self._file:
            self._file.seek(0)
            entries = self._file.readall().split(_END)[:-1]
        last_marks = {entry[1:]: entry[:1] for entry in entries}
        for name in (name for name, mark in last_marks.items() if mark == _NOTED):
            leftover = int(name) if name.isdigit() else Path(os.fsdecode(name))
            with suppress(OSError):
                if isinstance(leftover, Path):
                    leftover.unlink()
                else:
                    os.killpg(leftover, signal.SIGKILL)
            strike(leftover)
