"""A writer that is killed before each of its changes to the file system in turn.

`python killed_writer.py FOLDER` leaves copies of FOLDER named FOLDER-0, FOLDER-1 and so on. In each copy, a fork ran
`work` until a real SIGKILL at that step. The last one was not killed. This is a separate program so that no test's
threads are forked.
"""

import itertools
import os
import shutil
import signal
import sys

from pipeline.records import writer
from pipeline.records.folder import ROWS, Store, arrow_table

FULL_ROWS = 4  # so that a few rows both grow a shard and begin a new one
NEW_KEYS = "grown", "in a new shard"
_FILE_SYSTEM_CHANGES = {"os.mkdir", "os.rmdir", "os.rename", "os.remove"}


def make_row(table, key, **columns):
    """Return a row that is null apart from `columns`. A trial and its instance share the id `key`."""
    row = ROWS[table].__new__(ROWS[table])
    for name in ROWS[table].__dataclass_fields__:
        setattr(row, name, columns.get(name, key if name in ("instance_id", "trial_id") else None))
    return row


def deliver(run, *keys, **columns):
    """Store an instance and a trial for each key."""
    for table in ROWS:
        run.add(table, [make_row(table, key, **columns) for key in keys])
    run.flush()


def work(folder):
    with writer.open_writer(Store(folder)) as run:
        for key in NEW_KEYS:
            deliver(run, key)


def _die_at(step):
    steps = itertools.count()

    def hook(event, arguments):
        if event == "os.mkdir" and os.path.isdir(arguments[0]):
            return
        is_creation = event == "open" and arguments[2] & os.O_EXCL
        if (event in _FILE_SYSTEM_CHANGES or is_creation) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def main(folder):
    writer.FULL_ROWS = FULL_ROWS
    arrow_table("trials", [make_row("trials", "")])  # Arrow imports modules on first use; do that once for all forks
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
