"""Replacing many files of a folder in one step.

A rename replaces one file. For many, the folder's successor is built beside it under a hidden name, with the new files
and a hard link to each file that stays. Linux then exchanges the names of the two folders, which is atomic:

    trials/            a b c notes        a b c notes        abc notes          abc notes
    .trials.spare/                        abc notes          a b c notes
                       before             built              exchanged          cleared away

Invariant: the folder under the real name is always whole. So clearing away the spare one is the same work before the
exchange as after it, and the next run can do it without knowing where a kill fell.
"""

import ctypes
import errno
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h
_PROBES = ".probe-a", ".probe-b"
_Inventory = dict[str, int | None]  # by relative path, parents first: a file's inode, or None for a folder


def exchange(one: Path, other: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if renameat2(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Successor:
    """Within a `with` block, write the new files in `spare` and then call `take_over`.

    Any `OSError` leaves the folder whole, with either its old files or its new ones.
    Only files with names like `ours` are ever deleted outright. `refuge` is a folder for any that are in doubt.
    """

    def __init__(self, folder: Path, ours: re.Pattern[str], refuge: Path) -> None:
        self._folder, self._ours, self._refuge = folder, ours, refuge
        self.spare = folder.with_name(f".{folder.name}.spare")

    def __enter__(self) -> None:
        if self._folder.is_symlink() or self._folder.stat().st_dev != self._folder.parent.stat().st_dev:
            raise OSError(errno.EXDEV, "the folder's files are elsewhere")
        self.spare.mkdir()
        try:
            _copy_access(self._folder, self.spare)  # first, so that new files inherit what they would have there
        except OSError:
            self.spare.rmdir()
            raise

    def __exit__(self, *_: object) -> None:
        self.clear_away()

    def try_out(self) -> None:
        """Fails before any work is spent where folders cannot be exchanged, as on NFS."""
        with self:
            probes = [self.spare / name for name in _PROBES]
            for probe in probes:
                probe.mkdir()
            exchange(*probes)

    def take_over(self, replaced: Collection[str]) -> None:
        """Everything in the folder stays, but for the files with these names."""
        inventory = _inventory(self._folder)
        for name, inode in inventory.items():
            if inode is None:
                (self.spare / name).mkdir()
                _copy_access(self._folder / name, self.spare / name)
            elif name not in replaced:
                os.link(self._folder / name, self.spare / name, follow_symlinks=False)
        _sync(self.spare)
        if _inventory(self._folder) != inventory:
            raise OSError(errno.EBUSY, "someone else is writing in the folder")
        exchange(self.spare, self._folder)
        _sync(self._folder.parent)  # or after a power cut, the old folder might be back without its files

    def clear_away(self) -> None:
        """Delete our own files from the spare folder, and second links to files that the real one has.

        Anything else may be an only copy, such as a file saved at the instant of the exchange. It goes to the refuge.
        """
        if self.spare.is_symlink() or not self.spare.is_dir():
            return
        spares, kept = _inventory(self.spare), _inventory(self._folder)
        files = {name: inode for name, inode in spares.items() if inode is not None}
        # Links go first. A reader that is still listing this folder then meets a name that it cannot open, and does
        # not take the files that stayed for all there is.
        links = [name for name, inode in files.items() if kept.get(name) == inode]
        for name in dict.fromkeys([*links, *filter(self._ours.fullmatch, files)]):
            (self.spare / name).unlink()
        for name in reversed(["", *(name for name in spares if name not in files)]):
            with suppress(OSError):  # it is not empty
                (self.spare / name).rmdir()
        if self.spare.exists():
            self._refuge.mkdir(exist_ok=True)
            self.spare.rename(self._refuge / f"files-from-{self._folder.name}-{os.urandom(4).hex()}")


def _inventory(folder: Path, prefix: str = "") -> _Inventory:
    found: _Inventory = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found[prefix + entry.name] = None
                found |= _inventory(Path(entry), f"{prefix}{entry.name}/")
            else:
                found[prefix + entry.name] = entry.stat(follow_symlinks=False).st_ino
    return found


def _copy_access(source: Path, target: Path) -> None:
    """The owner, group, mode and access lists. Only root can do that for someone else's folder."""
    status = source.stat()
    os.chown(target, status.st_uid, status.st_gid)
    shutil.copystat(source, target)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
