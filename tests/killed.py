"""A writer that is killed before each of its changes to the file system in turn.

`python killed.py FOLDER` leaves copies of FOLDER as FOLDER-0, FOLDER-1 and so on. On each, a fork has done `work` until
a real SIGKILL at that step. The last one was not killed. This is a program so that no test's threads are forked.
"""

import itertools
import os
import shutil
import signal
import sys

from pipeline.records import writer
from pipeline.records.folder import ROWS, Store, arrow_table
from pipeline.records.writer import open_writer

FULL_ROWS, MIN_FILES_SAVED = 4, 2  # so that a few shards take every step that thousands do
ARRIVING = "grown", "in a new shard"
_CHANGES = {"os.mkdir", "os.rmdir", "os.link", "os.rename", "os.remove", "os.chown", "ctypes.dlsym"}


def row_of(table, key, **columns):
    """A trial and its instance share their id."""
    row = ROWS[table].__new__(ROWS[table])
    for name in ROWS[table].__dataclass_fields__:
        setattr(row, name, columns.get(name, key if name in ("instance_id", "trial_id") else None))
    return row


def deliver(writer, *keys, **columns):
    for table in ROWS:
        writer.add(table, [row_of(table, key, **columns) for key in keys])
    writer.flush()


def work(folder):
    with open_writer(Store(folder)) as writer:
        writer.merge_small_shards()
        for key in ARRIVING:
            deliver(writer, key)


def _die_at(step):
    steps = itertools.count()

    def hook(event, arguments):
        if event == "os.mkdir" and os.path.isdir(arguments[0]):
            return
        is_creation = event == "open" and arguments[2] & os.O_EXCL
        if (event in _CHANGES or is_creation) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def main(folder):
    writer.FULL_ROWS, writer.MIN_FILES_SAVED = FULL_ROWS, MIN_FILES_SAVED
    arrow_table("trials", [row_of("trials", "")])  # Arrow's imports on first use, once for all the forks
    for step in itertools.count():
        copy = shutil.copytree(folder, f"{folder}-{step}")
        if not (child := os.fork()):
            _die_at(step)
            work(copy)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1])
