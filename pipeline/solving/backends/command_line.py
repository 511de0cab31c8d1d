"""The command line of an external solver: its placeholders, the files that it names, and their digests.

Nothing here starts a program, so it is safe to use on a command line from stored results. The digests go into the
fingerprint of the command's rows, and show whether a worker has the same files as the driver.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from pipeline.core.errors import InputError

CNF, OPB, MODEL = "cnf", "opb", "model"
DEFAULT_ENCODING: Final = "direct"

_PLACEHOLDER = re.compile(r"\{(?P<escaped>\{[A-Za-z_]\w*\})\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")  # not ${HOME}
_MEANINGS = "{cnf} or {opb} stands for the input file, and {model} for a file that the solver writes its answer to"
_EXAMPLE = '[cadical, "{cnf}"]'
_SHELL_OPERATORS = ("|", "<", ">", ">>", "2>", "2>&1", "&&", "||", "&")


class NamedFile(NamedTuple):
    """A file as the user named it. Each machine looks it up: a program on its PATH, unless the name has a slash."""

    name: str
    is_program: bool = False

    @property
    def label(self) -> str:
        """The file's name among a run's dependencies."""
        return f"{'program' if self.is_program else 'file'} {self.name}"

    def path(self) -> str | None:
        """Return its path on this machine, or None if it is missing or is a program that is not executable."""
        name = os.path.expanduser(self.name)
        found = shutil.which(name) if self.is_program else name
        return found if found and os.path.isfile(found) else None


class Command(NamedTuple):
    """A solver's command line. `depends_on` has the files that affect its behaviour, besides those in `argv`."""

    argv: tuple[str, ...]
    depends_on: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any], where: str = "command") -> "Command":
        """Build a command from the backend's validated options, and check its form. No file is accessed."""
        command = cls(tuple(options["argv"]), tuple(options.get("depends_on") or ()))
        if problem := command._find_problem():
            raise InputError(f"{where}.argv: {problem}")
        if command.format == OPB and options.get("encoding", DEFAULT_ENCODING) != DEFAULT_ENCODING:
            raise InputError(f"{where}.encoding is for {{cnf}}; {{opb}} holds the constraints as they are")
        return command

    def _find_problem(self) -> str | None:
        if not self.argv or not self.program or _placeholders_in(self.program):
            return f"the first word must be the program alone, and each argument a word of its own, as in {_EXAMPLE}"
        if unknown := sorted(self.placeholders - {CNF, OPB, MODEL}):
            return f"unknown placeholder {{{unknown[0]}}}; {_MEANINGS}. For the text itself, double its braces"
        if operators := [word for word in self.argv if word in _SHELL_OPERATORS]:
            return f"{operators[0]} means nothing here, since no shell is involved; put such a line in a script"
        if len(self.placeholders & {CNF, OPB}) != 1:
            return f"it needs either {{cnf}} or {{opb}}, which stands for the input file, as in {_EXAMPLE}"
        return None

    @property
    def program(self) -> str:
        return self.argv[0]

    @property
    def placeholders(self) -> set[str]:
        return {name for word in self.argv for name in _placeholders_in(word)}

    @property
    def format(self) -> str:
        return OPB if OPB in self.placeholders else CNF

    @property
    def needs_short_header(self) -> bool:
        """Whether it names clasp, whose version 3.3 rejects the OPB header of the 2024 competition."""
        return any(os.path.basename(word).startswith(("clasp", "clingo")) for word in (*self.argv, *self.depends_on))

    def files(self) -> list[NamedFile]:
        """Return the program, each existing file that an argument names, and the files in `depends_on`.

        Raises `InputError` if the program or a file in `depends_on` is missing, or if any of the files is unreadable.
        """
        program, declared = NamedFile(self.program, is_program=True), list(map(NamedFile, self.depends_on))
        if program.path() is None:
            raise InputError(f"cannot run the command {self.program!r}: {_why_not_runnable(self.program)}")
        if missing := [file.name for file in declared if file.path() is None]:
            raise InputError(f"the command {self.program!r} depends on {missing[0]!r}, which is not a file")
        named = filter(None, map(_file_in, self.argv[1:]))
        files = list(dict.fromkeys([program, *named, *declared]))
        if unreadable := [file.name for file in files if not os.access(file.path() or "", os.R_OK)]:
            raise InputError(f"cannot read {unreadable[0]!r}, to take its digest")
        return files

    def fill_placeholders(self, files: Mapping[str, Path]) -> list[str]:
        """Return the words to run, with a path in place of each placeholder.

        >>> Command(("solve", "--in={cnf}", "{{cnf}}")).fill_placeholders({"cnf": Path("a.cnf")})
        ['solve', '--in=a.cnf', '{cnf}']
        """
        return [
            _PLACEHOLDER.sub(lambda match: match["escaped"] or str(files[match["name"]]), _expand_home(word))
            for word in self.argv
        ]

    def absolute_argv(self) -> list[str]:
        """Return `argv` with absolute paths, so that it means the same in any working directory."""
        program = os.path.abspath(_expand_home(self.program)) if os.sep in self.program else self.program
        return [program, *map(_make_absolute, self.argv[1:])]


def _placeholders_in(word: str) -> list[str]:
    return [match["name"] for match in _PLACEHOLDER.finditer(word) if match["name"]]


def _expand_home(word: str) -> str:
    """Expand a `~` at the start of a word, or at the start of an option's value."""
    option, equals, value = word.partition("=")
    return option + equals + os.path.expanduser(value) if option.startswith("-") else os.path.expanduser(word)


def _file_in(word: str) -> NamedFile | None:
    """Return the existing file that a word names, either as a whole or after its `=`."""
    candidates = map(NamedFile, (word, word.partition("=")[2]))
    return next((file for file in candidates if file.path()), None)


def _make_absolute(word: str) -> str:
    file = _file_in(word)
    return word if file is None else word.removesuffix(file.name) + os.path.abspath(os.path.expanduser(file.name))


def _why_not_runnable(program: str) -> str:
    path = os.path.expanduser(program)
    if os.sep not in program:
        hint = f"; for the file in this folder, write ./{program}" if os.path.isfile(path) else ""
        return f"there is no such program on the PATH{hint}"
    if os.path.isfile(path):
        return "it is not executable; use chmod +x, or put its interpreter first"
    return "it is not a file" if os.path.exists(path) else f"there is no file {os.path.abspath(path)}"


# Digests. Workers compute them before every batch, so a file is read again only if its `Stamp` has changed.

_MISSING = "missing"
_COARSEST_CLOCK_NS = 2 * 10**9  # of a file system: a second write within one tick may leave the times as they were


class Stamp(NamedTuple):
    """A file's metadata. It changes whenever the file is written or replaced, even if its old date is restored."""

    path: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp_of(file: NamedFile) -> Stamp | None:
    """Return the file's stamp, or None if the file is missing."""
    if path := file.path():
        with suppress(OSError):
            status = os.stat(path)
            return Stamp(os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


def digests_of(files: Iterable[NamedFile]) -> dict[str, str]:
    """Return the digest of each file by its label."""
    return {file.label: _digest(file) for file in files}


def _digest(file: NamedFile) -> str:
    if stamp := stamp_of(file):
        is_stamp_reliable = time.time_ns() > stamp.changed_ns + _COARSEST_CLOCK_NS
        with suppress(OSError):
            return _hash_file_cached(stamp) if is_stamp_reliable else _hash_file(stamp)
    return _MISSING


def _hash_file(stamp: Stamp) -> str:
    with open(stamp.path, "rb") as stream:
        return f"sha256 {hashlib.file_digest(stream, 'sha256').hexdigest()}"


_hash_file_cached = cache(_hash_file)
