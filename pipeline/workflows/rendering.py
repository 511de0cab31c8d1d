"""Drawing from Python."""

import html
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.files import PathLike
from pipeline.formats.io import is_standard_output, output
from pipeline.model.board import Board
from pipeline.process.child import within
from pipeline.reduction.reducer import Reduction
from pipeline.workflows.drawing import Drawing, draw, picture_format
from pipeline.workflows.paging import NoCircuit, Shown
from pipeline.workflows.reducing import way_back_of

_FRAME = '<iframe sandbox="allow-scripts" style="width:100%;height:600px;border:0" srcdoc="{}"></iframe>'
_ONLY_A_BOARD = NoCircuit("it was drawn from a Board", "render its Reduction")


@dataclass(frozen=True, repr=False)
class Picture:
    """What `render` drew: `content` is a file in that `format`. A notebook shows it, and `print` shows one in text."""

    format: str
    content: bytes

    def __repr__(self) -> str:
        return (
            self.content.decode() if self.format == "text" else f"<Picture: {self.format}, {len(self.content):,} bytes>"
        )

    def _repr_svg_(self) -> str | None:
        return self.content.decode() if self.format == "svg" else None

    def _repr_png_(self) -> bytes | None:
        return self.content if self.format == "png" else None

    def _repr_html_(self) -> str | None:
        return _FRAME.format(html.escape(self.content.decode())) if self.format == "html" else None


def render(
    board: Board | Reduction,
    path: PathLike | None = None,
    *,
    format: str | None = None,
    solution: bool = False,
    infer: bool = False,
    probabilities: bool = False,
    parts: bool = False,
    window: tuple[int, int, int, int] | None = None,
    timeout: float | None = None,
) -> Picture:
    """Draw a board as `png`, `svg`, `html` or `text`, and write it to `path` if there is one.

    The format is by default what the suffix says, and `png` without a path. `window` is (row, col, rows, cols).
    `parts`, and a page that follows the circuit, need a `Reduction` in place of its board. Past `timeout` seconds,
    for solving, drawing and writing together, raise `LimitError`.

    >>> render(Board([[Board.COVERED, 1, 0]]), solution=True).content[:4]
    b'\\x89PNG'
    """
    format = picture_format("picture.png" if path is None else path, format)
    asked: dict[Shown, bool] = {"solution": solution, "infer": infer, "probabilities": probabilities}
    shown = [name for name, is_asked in asked.items() if is_asked]
    if len(shown) > 1:
        raise InputError(f"a picture shows one of {' and '.join(shown)}, not all")
    if not isinstance(board, Board | Reduction):
        raise InputError(f"render takes a Board or a Reduction, not {type(board).__name__}; see read_board and reduce")
    if parts and isinstance(board, Board):
        raise InputError("parts=True needs the Reduction that the board came from")
    if window is not None and (len(window) != 4 or min(window) < 0):
        raise InputError(f"window is (row, col, rows, cols), each from 0 up, not {window!r}")
    drawing = Drawing(
        format=format,
        title="board" if path is None else Path(path).stem,
        shown=shown[0] if shown else None,
        window=window,
        columns=shutil.get_terminal_size((200, 50)).columns,
        colour=False,
        timeout=timeout,
    )
    is_printed = path is not None and is_standard_output(path)  # which a fork cannot do for us

    def work() -> bytes:
        if isinstance(board, Board):
            content = draw(board, _ONLY_A_BOARD, drawing)
        else:
            content = draw(board.board, way_back_of(board) if parts or format == "html" else _ONLY_A_BOARD, drawing)
        if path is not None and not is_printed:
            _write(content, path)
        return content

    content = work() if timeout is None else _within_and_warning_here(timeout, work)
    if is_printed:
        _write(content, "-")
    return Picture(format, content)


def _write(content: bytes, path: PathLike) -> None:
    with output(path) as stream:
        stream.write(content)


def _within_and_warning_here(timeout: float, work: Callable[[], bytes]) -> bytes:
    """The fork's warnings are given again in this process, where the caller can filter or catch them."""

    def recorded() -> tuple[bytes, list[tuple[str, type[Warning]]]]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            return work(), [(str(one.message), one.category) for one in caught or ()]

    content, given = within(timeout, recorded)
    for message, category in given:
        warnings.warn(message, category, stacklevel=3)
    return content
