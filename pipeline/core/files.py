"""Atomic writes, and temporary files that are removed even if the process that made them is killed.

A killed process cannot clean up. So each `Child` has a *workspace*, a folder in TMPDIR that holds all its temporary
files, including the workspaces of its own children. What cannot be in that folder, such as an unfinished output file or
a process group, is registered there by a symbolic link. The parent chooses the folder's name, and the child makes the
folder if it needs one. `remove_workspace` deletes all of it, and is called by:

- the child's reaper and its parent, once the child has ended, in case the other one was killed too;
- a later process, if both were killed. A workspace's name says which process on which machine owns it.

A results folder may be resumed on any machine, so there its lock is what shows that the last writer has ended.

Invariant: nothing is removed unless its owner is known to have ended. TMPDIR may be shared with other hosts or PID
namespaces, whose processes cannot be seen from here, so their workspaces are left for them. A workspace from before a
reboot, or from a container that has gone, looks the same and is never removed.
"""

import gc
import hashlib
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from pipeline.core.errors import InputError

PathLike = str | os.PathLike[str]

_PREFIX = "sweeplab-work-"
_FILE_LINK, _GROUP_LINK = "sweeplab-file-", "sweeplab-group-"
_SAVED_OUTPUT = "program-output"
_PRIVATE = 0o700
_PARTIAL_NAME = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial", re.DOTALL)
_MAX_STEM = 50  # characters of up to four bytes each, which leaves a file name room for the rest

_adopted: list[Path] = []  # the workspaces of this process's ancestors, and then its own


# Temporary files


def new_workspace_path() -> Path:
    """Return the path for a new workspace that this process owns. The folder is not made."""
    if _adopted:
        return _adopted[-1] / f"{_PREFIX}{_random_hex()}"
    parent, prefix = Path(tempfile.gettempdir()), f"{_PREFIX}{_pid_space()}-"
    _remove_abandoned(parent, prefix)
    return parent / f"{prefix}{os.getpid()}-{_random_hex()}"


def adopt_workspace(workspace: Path) -> None:
    """Make this folder the workspace of the current process, which is a new child."""
    _adopted.append(workspace)


def remove_workspace(workspace: Path, kill: bool = True) -> None:
    """Delete a workspace and the files registered in it. With `kill`, also end the registered process groups."""
    if not _is_ours(workspace):
        return
    for folder, subfolders, names in os.walk(workspace):
        subfolders[:] = [name for name in subfolders if name.startswith(_PREFIX)]
        for name in names:
            with suppress(OSError, ValueError):
                if name.startswith(_FILE_LINK):
                    _delete(Path(folder, name).readlink())
                elif name.startswith(_GROUP_LINK) and kill:
                    os.killpg(int(os.readlink(Path(folder, name))), signal.SIGKILL)
    shutil.rmtree(workspace, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a private folder that is removed after the block, even if this process is killed."""
    _own_workspace()
    (folder := new_workspace_path()).mkdir(_PRIVATE)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def partial_path(target: Path) -> Iterator[Path]:
    """Yield a hidden name beside `target`. A file or folder of that name is deleted unless the block renames it."""
    partial = target.with_name(f".{target.name[:_MAX_STEM]}.{os.urandom(4).hex()}.partial")
    with _registration(_FILE_LINK, str(partial.absolute())):
        try:
            yield partial
        finally:
            _delete(partial)


def remove_partial_paths(folder: Path, targets: re.Pattern[str]) -> None:
    """Delete the partial paths of these targets. The caller must hold a lock that shows their writer to have ended."""
    for path in folder.glob(".*.partial"):
        partial = _PARTIAL_NAME.fullmatch(path.name)
        if partial and targets.match(partial[1]):
            _delete(path)


def register_process_group(leader: int) -> AbstractContextManager[None]:
    """Have this group killed if this process is killed during the block. On Linux its reaper does that too."""
    return _registration(_GROUP_LINK, str(leader))


@contextmanager
def saving_output() -> Iterator[Callable[[bytes], object]]:
    """Yield a callback that saves a running program's latest output, for the parent to read before it kills us.

    Each output overwrites the one before, and must be at least as long.
    """
    if (workspace := _own_workspace()) is None:
        yield lambda _: None
        return
    with open(workspace / _SAVED_OUTPUT, "wb") as file:
        try:
            yield lambda output: os.pwrite(file.fileno(), output, 0)
        finally:
            os.unlink(file.name)


def saved_output(workspace: Path) -> bytes:
    """Return what a child has saved with `saving_output`, or nothing if it is running no program."""
    with suppress(OSError):
        return (workspace / _SAVED_OUTPUT).read_bytes()
    return b""


def _own_workspace() -> Path | None:
    """Return this process's workspace, making it if necessary, or None if the process is not a `Child`."""
    for workspace in _adopted:
        workspace.mkdir(_PRIVATE, exist_ok=True)
        if not _is_ours(workspace):
            raise PermissionError(f"the temporary folder {workspace} belongs to another user")
    return _adopted[-1] if _adopted else None


def _is_ours(workspace: Path) -> bool:
    """Return whether the folder exists and belongs to this user. Anybody can make one of that name in TMPDIR."""
    with suppress(OSError):
        return workspace.lstat().st_uid == os.geteuid()
    return False


def _delete(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def _registration(kind: str, target: str) -> Iterator[None]:
    """Keep a link to `target` in this process's workspace during the block, for `remove_workspace` to find."""
    link = None
    with suppress(OSError):  # a full TMPDIR is no reason to stop the work
        if workspace := _own_workspace():
            (link := workspace / f"{kind}{_random_hex()}").symlink_to(target)
    try:
        yield
    finally:
        if link is not None:
            with suppress(OSError):
                link.unlink()


def _pid_space() -> str:
    """Return a name for this host and PID namespace, which is where a process id has one meaning."""
    identity = os.uname().nodename
    with suppress(OSError):  # only Linux has these; its containers may have equal host names
        identity += Path("/proc/sys/kernel/random/boot_id").read_text()
        identity += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]


@cache
def _remove_abandoned(parent: Path, prefix: str) -> None:
    """Remove the workspaces of processes on this host that have ended. The cache makes this happen once."""
    for workspace in parent.glob(f"{prefix}*"):
        with suppress(OSError, ValueError, OverflowError):
            if _has_ended(int(workspace.name.removeprefix(prefix).partition("-")[0])):
                remove_workspace(workspace, kill=False)  # by now, the ids of its groups may have been given to others


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def _random_hex() -> str:
    return os.urandom(8).hex()


# Writing and reading files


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
