"""The parameters of a `files` instance: which file it is, and how to read it."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Literal

from pipeline.core.errors import InputError
from pipeline.core.plugins import Count, Range, Size, checked_options
from pipeline.formats.boards.files import parse_board
from pipeline.formats.boards.grid_readings import LabelSides
from pipeline.formats.circuits.files import parse_circuit
from pipeline.formats.detection import holds_circuit
from pipeline.formats.io import ReadOptions, Source
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit

_CELL = re.compile(r" *(\d{1,9}) *, *(\d{1,9}) *")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Each field means what the flag of its name does for `sweeplab convert`; `required` is `reduce --assert`."""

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
        """The options that are not at their defaults."""
        return {one.name: value for one in fields(Reading) if (value := getattr(self, one.name)) is not one.default}

    def subject(self, source: Source) -> Circuit | Board:
        if holds_circuit(source, self.format):
            return parse_circuit(source, self.circuit_options)
        if self.ignore_total and self.mines is not None:
            raise InputError("the files generator takes `mines` or `ignore_total`, not both")
        board = parse_board(source, self.format, self._clicked_cell(), self.game, self.labels)
        return board.with_mines(self.mines) if self.ignore_total or self.mines is not None else board

    def _clicked_cell(self) -> tuple[int, int] | None:
        if self.click is None:
            return None
        if not (cell := _CELL.fullmatch(self.click)):
            raise InputError(f'the files generator takes `click` as "ROW,COL", not {self.click!r}')
        return int(cell[1]), int(cell[2])


@dataclass(frozen=True, kw_only=True)
class UserFile(Reading):
    """`file` is a name without its folder, and `sha256` the digest of the content that the results folder keeps."""

    file: str
    sha256: str

    @classmethod
    def stored(cls, parameters: str) -> "UserFile":
        return cls(**checked_options(cls.__init__, json.loads(parameters), "files"))

    def parameters(self) -> dict[str, object]:
        """What the instance's id is made from. Only `format` is there at its default, as it is in released ids."""
        return {"file": self.file, "sha256": self.sha256, "format": self.format} | self.given()


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
