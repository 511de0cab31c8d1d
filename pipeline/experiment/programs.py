"""The outside programs of a run, and the guard that keeps a row from being stored under another one's digest."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pipeline.core.errors import InputError
from pipeline.solving.backends import COMMAND
from pipeline.solving.backends.command_line import Command, NamedFile, digests_of, stamp_of


def files_behind(backend: str, options: str) -> list[NamedFile]:
    """Those of a setup, on this machine. Its `options` are JSON, and the user's own: never stored ones."""
    return Command.of(json.loads(options)).files() if backend == COMMAND else []


def require_unchanged(files: Sequence[NamedFile], digests: Mapping[str, str]) -> None:
    """`digests` are those that the plan was made with."""
    for label, digest in digests_of(files).items():
        if digest != digests[label]:
            raise _changed(label)


@contextmanager
def held_still(files: Sequence[NamedFile], digests: Mapping[str, str]) -> Iterator[None]:
    """Raises unless the files have these digests throughout the block, whose rows must then be dropped."""
    stamps = list(map(stamp_of, files))
    require_unchanged(files, digests)
    yield
    for file, stamp in zip(files, stamps, strict=True):
        if stamp_of(file) != stamp:
            raise _changed(file.label)
    require_unchanged(files, digests)


def _changed(label: str) -> InputError:
    return InputError(
        f"the {label} has changed during the run, and no row was stored since. Run again to use it as it is now."
        " (A solver must not write to a file that its command names.)"
    )
