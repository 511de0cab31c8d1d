"""The `files` generator, whose instances are the user's own circuit and board files.

The driver finds and reads every file while it plans, so a bad one is reported before any work starts. A worker gets
the file's content with its job, and a `UserFile` that says how to read it.

One pattern may match files of many kinds, so an instance keeps only the options that apply to its file. Adding `frames`
or `lenient` for one file therefore changes no other file's id.

Every run imports this module for its options, so the readers are imported only inside the functions that use them.
"""

import glob
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count, Range, Size, validate_options
from pipeline.core.text import parse_cell
from pipeline.formats.circuit_file import SUFFIX
from pipeline.formats.io import (
    MAX_BOARD_BYTES,
    LabelSides,
    ReadOptions,
    Source,
    collect_notes,
    decompress,
    note,
    read_source,
)
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit
from pipeline.model.goals import lower_requirements
from pipeline.model.sequential import SequentialCircuit

_FORMATS_WITH_MODULES = ("verilog", "blif")


@dataclass(frozen=True, kw_only=True)
class FileReadOptions:
    """How to read a file. Each field is the `sweeplab convert` flag of that name; `required` is `reduce --assert`."""

    format: str | None = None
    # for circuits
    lenient: bool = False
    frames: Annotated[Count, Size] | None = None
    top: str | None = None
    required: Mapping[str, int] | None = None
    # for boards
    labels: LabelSides | None = None
    game: Count | Literal["all"] | None = None
    click: str | None = None
    mines: Annotated[int, Range(0)] | None = None
    ignore_total: bool = False

    @property
    def circuit_options(self) -> ReadOptions:
        return ReadOptions(self.format, self.lenient, self.frames, self.top)

    def given(self) -> dict[str, object]:
        """Return the options that are not at their defaults."""
        return {
            one.name: value for one in fields(FileReadOptions) if (value := getattr(self, one.name)) is not one.default
        }

    def subject(self, source: Source) -> Circuit | Board:
        """Read the circuit or board in a file."""
        from pipeline.formats.boards.files import parse_board
        from pipeline.formats.circuits.files import parse_circuit
        from pipeline.formats.detection import holds_circuit

        if holds_circuit(source, self.format):
            return parse_circuit(source, self.circuit_options)
        if self.ignore_total and self.mines is not None:
            raise InputError("the files generator takes `mines` or `ignore_total`, not both")
        click = None if self.click is None else parse_cell(self.click, "generators.files.click")
        board = parse_board(source, self.format, click, self.game, self.labels)
        return board.with_mines(self.mines) if self.ignore_total or self.mines is not None else board


@dataclass(frozen=True, kw_only=True)
class UserFile(FileReadOptions):
    """The parameters of an instance: the file's name without its folder, and the digest of its stored content."""

    file: str
    sha256: str

    @classmethod
    def stored(cls, parameters: str) -> "UserFile":
        """Parse the JSON of a recipe or a row."""
        return cls(**validate_options(cls.__init__, json.loads(parameters), "files"))

    def parameters(self) -> dict[str, object]:
        """Return what the instance's id hashes. Defaults are left out, except for `format`, which ids always have."""
        return {"file": self.file, "sha256": self.sha256, "format": self.format} | self.given()


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


_FLAG = re.compile("--({})\\b".format("|".join(one.name.replace("_", "-") for one in fields(FileReadOptions))))


@dataclass(frozen=True, kw_only=True)
class FileOptions(FileReadOptions):
    """The generator's options in a config."""

    glob: str


class Subject(NamedTuple):
    """A circuit or board in a plan, given by its generator's options. `readers` are the modules that read its file."""

    options: dict[str, Any]
    is_circuit: bool
    readers: tuple[str, ...] = ()


class InputPath(NamedTuple):
    """Where the file with this name and digest was found. A run records it, because the path is no part of an id."""

    path: str
    file: str
    sha256: str


class FileFinder:
    """Finds and checks the files of a plan, and remembers them until the driver has stored their content."""

    def __init__(self) -> None:
        self.paths: list[InputPath] = []
        self._first_paths: dict[tuple[str, str], Path] = {}  # by name and digest
        self._paths: dict[str, Path] = {}  # by the digest of their content
        self._netlists: dict[str, bytes] = {}  # what Yosys made of the Verilog files, by digest
        self._translations: dict[tuple[Path, str | None], Source] = {}  # the same netlists, by path and top module
        self._noted: set[str] = set()

    def find(self, options: FileOptions) -> list[Subject]:
        from pipeline.formats.detection import holds_circuit

        found = []
        for path in _find_paths(options.glob):
            with self._explain_flags():
                source = read_source(path, MAX_BOARD_BYTES)
                read = self._read_circuit if holds_circuit(source, options.format) else self._read_board
                found.append(read(path, source, options))
            self._record_path(path, found[-1].options["sha256"])
        used = {name for one in found for name in one.options}
        for name in options.given().keys() - used - {"lenient"}:
            self._note_once(f"the files generator's `{name}` applies to no file that matches {options.glob!r}")
        return found

    @property
    def digests(self) -> list[str]:
        return [*self._paths, *self._netlists]

    def content(self, sha256: str) -> bytes:
        """Return the bytes that a worker needs in order to read a file that was found."""
        if sha256 in self._netlists:
            return self._netlists[sha256]
        content = self._paths[sha256].read_bytes()
        if sha256_of(content) != sha256:
            raise InputError(f"{self._paths[sha256]} changed while the run was starting")
        return content

    def _record_path(self, path: Path, sha256: str) -> None:
        is_new = (path.name, sha256) not in self._first_paths
        first = self._first_paths.setdefault((path.name, sha256), path)
        if is_copy := not first.samefile(path):
            self._note_once(f"{path} has the same name and content as {first}, so the two are one instance")
        if is_new or is_copy:
            self.paths.append(InputPath(str(path), path.name, sha256))

    def _read_board(self, path: Path, source: Source, options: FileOptions) -> Subject:
        from pipeline.formats.boards import files as boards

        takes_labels = options.labels in (None, "none") or boards.is_plain_grid(source, options.format)
        file = UserFile(
            file=path.name,
            sha256=self._keep_file(path),
            format=options.format,
            labels=options.labels if takes_labels else None,
            game=options.game,
            click=options.click,
            mines=options.mines,
            ignore_total=options.ignore_total,
        )
        file.subject(source)
        return Subject(file.parameters(), is_circuit=False, readers=_readers(None))

    def _read_circuit(self, path: Path, source: Source, options: FileOptions) -> Subject:
        from pipeline.formats.circuits import files as circuits
        from pipeline.formats.detection import format_to_read

        format = format_to_read(source, options.format)
        if format == "verilog":
            source = self._translate(path, source, options)
        sha256 = self._keep_netlist(source) if format == "verilog" else self._keep_file(path)
        top = options.top if format in _FORMATS_WITH_MODULES else None
        file = UserFile(file=path.name, sha256=sha256, format=options.format, top=top)
        if options.lenient and not _is_readable(source, file):
            file = replace(file, lenient=True)
        design = circuits.parse_design(source, file.circuit_options)
        if isinstance(design, SequentialCircuit):
            design = circuits.unroll_design(source, design, options.frames)
            file = replace(file, frames=options.frames)
        if options.required is not None:
            file = replace(file, required=_check_required(options.required, design, source))
        return Subject(file.parameters(), is_circuit=True, readers=_readers(format))

    def _translate(self, path: Path, source: Source, options: FileOptions) -> Source:
        """Return the netlist of a Verilog file. Workers get that, so they need neither Yosys nor included files.

        The id hashes the netlist, so an edit to an included file, or a Yosys that gives other gates, changes the id.
        """
        from pipeline.formats.circuits import files as circuits

        if (path, options.top) not in self._translations:
            self._translations[path, options.top] = circuits.portable_verilog(source, options.circuit_options)
        return self._translations[path, options.top]

    def _keep_file(self, path: Path) -> str:
        sha256 = sha256_of(path.read_bytes())
        self._paths[sha256] = path
        return sha256

    def _keep_netlist(self, netlist: Source) -> str:
        sha256 = sha256_of(netlist.data)
        self._netlists[sha256] = netlist.data
        return sha256

    @contextmanager
    def _explain_flags(self) -> Iterator[None]:
        """Add config keys to the readers' errors and notes, which suggest flags that `sweeplab run` does not have."""
        try:
            with collect_notes() as notes:
                yield
        except InputError as error:
            raise InputError(_with_config_keys(str(error))) from None
        for text in notes:
            self._note_once(_with_config_keys(text))

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)


class StoredFiles(FileFinder):
    """Supplies the files of an earlier run from their stored copies. It never looks at what a pattern names.

    `parameters` are those of the stored instances, and `read` returns the stored content of one.
    """

    def __init__(self, parameters: Iterable[str], read: Callable[[UserFile], bytes], paths: list[InputPath]) -> None:
        from pipeline.formats.detection import format_to_read, holds_circuit

        super().__init__()
        self.paths, self._read, self._subjects = paths, read, []
        self._files: dict[str, UserFile] = {}
        for file in map(UserFile.stored, parameters):
            source = decompress(file.file, read(file), MAX_BOARD_BYTES)
            format = format_to_read(source, file.format) if holds_circuit(source, file.format) else None
            self._subjects.append(Subject(file.parameters(), format is not None, _readers(format)))
            self._files[file.sha256] = file

    def find(self, options: FileOptions) -> list[Subject]:
        return self._subjects

    @property
    def digests(self) -> list[str]:
        return list(self._files)

    def content(self, sha256: str) -> bytes:
        return self._read(self._files[sha256])


def _readers(circuit_format: str | None) -> tuple[str, ...]:
    """Return the modules that read a circuit of this format, or else a board."""
    if circuit_format is None:
        from pipeline.formats.boards import files as boards

        return (boards.__name__,)
    from pipeline.formats.circuits import files as circuits

    return circuits.__name__, circuits.READERS[circuit_format].__module__


def _find_paths(pattern: str) -> list[Path]:
    expanded = os.path.expanduser(pattern)
    matches = [expanded] if os.path.isfile(expanded) else sorted(glob.glob(expanded, recursive=True))
    paths = [Path(match) for match in matches if os.path.isfile(match) and not match.endswith(SUFFIX)]
    if not paths:
        advice = "; several patterns go in brackets, as in [a.cnf,b.cnf]" if "," in pattern else ""
        if os.path.isdir(expanded):
            advice = f"; for the files in that folder, write {os.path.join(pattern, '*')}"
        raise InputError(f"generators.files.glob: no file matches {pattern!r}{advice}")
    return paths


def _check_required(required: object, circuit: Circuit, source: Source) -> dict[str, int]:
    if not isinstance(required, Mapping):
        raise InputError(f"generators.files.required takes names and values, such as {{y:9,carry:0}}, not {required!r}")
    named = {str(name): value for name, value in required.items()}  # YAML reads the name 22 as a number
    try:
        lower_requirements(circuit, named)
    except InputError as error:
        raise InputError(f"{source.name}: generators.files.required: {error}") from None
    return {name: int(value) for name, value in named.items()}


def _is_readable(source: Source, reading: FileReadOptions) -> bool:
    from pipeline.formats.circuits import files as circuits

    with suppress(InputError), collect_notes():
        circuits.parse_design(source, reading.circuit_options)
        return True
    return False


def _with_config_keys(message: str) -> str:
    """Append the config key for each flag that the message names.

    >>> _with_config_keys("f: it has a total; --ignore-total drops it")
    'f: it has a total; --ignore-total drops it (in a run, set generators.files.ignore_total)'
    """
    keys = [f"generators.files.{flag.replace('-', '_')}" for flag in dict.fromkeys(_FLAG.findall(message))]
    return f"{message} (in a run, set {' or '.join(keys)})" if keys else message
