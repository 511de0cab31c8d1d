"""How a circuit file is to be read."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from pipeline.core.errors import InputError, unknown
from pipeline.formats.notes import note
from pipeline.formats.streams import Source


@dataclass(frozen=True)
class ReadOptions:
    """Each field has the name of its flag. The first four are also keywords of `read_circuit`."""

    format: str | None = None  # None: told from the content
    lenient: bool = False  # read on, with a note, where the file is doubtful
    frames: int | None = None  # the clock cycles to unroll a sequential circuit over
    top: str | None = None  # the Verilog module or BLIF model to read
    against: bool = False  # whether it is read for a miter, which needs its don't-cares
    max_cells: int | None = None  # of the board that it is read for

    def __post_init__(self) -> None:
        is_count = isinstance(self.frames, Integral) and not isinstance(self.frames, bool) and self.frames >= 1
        if self.frames is not None and not is_count:
            raise InputError(f"frames must be a whole number from 1 up, not {self.frames!r}")

    def tolerate(self, source: Source, line: int | None, fault: str, remedy: str) -> None:
        """Refuse the file or, if lenient, leave a note. `remedy` says what a lenient reader then does."""
        if not self.lenient:
            raise source.error(line, f"{fault}; --lenient {remedy}")
        remark(source, line, f"{fault}; --lenient {remedy}")


class UnknownTopError(InputError):
    """The file has no module or model of the name that `top` gives."""


def unknown_top(source: Source, kind: str, top: str, known: Iterable[str]) -> UnknownTopError:
    return UnknownTopError(str(source.error(None, str(unknown(kind, top, known)))))


def remark(source: Source, line: int | None, text: str) -> None:
    """A note that names its place as an error would."""
    note(str(source.error(line, text)))
