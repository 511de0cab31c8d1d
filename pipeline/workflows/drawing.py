"""A board as a picture or a page, with an answer and the parts of its circuit on top."""

import warnings
from dataclasses import dataclass, replace

from pipeline.core.errors import InputError, LimitError, unknown
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.formats.circuit_file import CircuitFile
from pipeline.formats.io import suffix_of
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import images, page, terminal
from pipeline.pictures import scene as look
from pipeline.pictures.scene import Label, Overlay, Scene, Window, certain_cells, window_of
from pipeline.reduction import tracing
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.reducer import planned
from pipeline.solving.count import in_floating_point
from pipeline.solving.infer import infer
from pipeline.solving.solve import solve
from pipeline.workflows.paging import Answered, NoCircuit, Planned, Shown, page_of

FORMATS = {"": "text", ".txt": "text", ".svg": "svg", ".png": "png", ".html": "html"}


@dataclass(frozen=True)
class Drawing:
    """What to draw. `window` is (top, left, rows, cols); `columns` and `colour` describe the terminal."""

    format: str
    title: str
    shown: Shown | None
    window: tuple[int, ...] | None
    columns: int
    colour: bool
    timeout: float | None


def picture_format(path: PathLike, format: str | None) -> str:
    if format is not None and format not in FORMATS.values():
        raise unknown("picture format", format, dict.fromkeys(FORMATS.values()))
    format = format or FORMATS.get(suffix_of(path))
    if format is None:
        raise InputError(f"{path}: a picture's name ends in .svg, .png, .html or .txt; or use --to FORMAT")
    return format


def draw(board: Board, way: CircuitFile | NoCircuit, drawing: Drawing) -> bytes:
    """With a `CircuitFile`, the parts are tinted and labelled, and a page lets the reader follow the circuit."""
    window = _window(board, drawing)
    answered = _answered(board, drawing)
    announce("drawing")
    scene = Scene(board, window, answered.overlay)
    source = way if isinstance(way, NoCircuit) else Planned(way, _plan(board, way, traced=drawing.format == "html"))
    if isinstance(source, Planned):
        scene = _with_parts(scene, source)
    if drawing.format == "text":
        return terminal.draw(scene, drawing.columns, drawing.colour).encode()
    if drawing.format == "html":
        return page_of(scene, drawing.title, answered, source)
    return images.draw(scene, images.SvgPen if drawing.format == "svg" else images.PngPen)


def _with_parts(scene: Scene, source: Planned) -> Scene:
    tints = look.part_tints(layout_named(source.way.layout).parts)
    parts = tracing.part_map(source.plan, list(tints), scene.window, scene.window.shape)
    return replace(scene, parts=parts, labels=_labels(source.way, source.plan, scene.window), tints=tints)


def _window(board: Board, drawing: Drawing) -> Window:
    format = drawing.format
    if isinstance(board, HyperbolicBoard) and (drawing.window or format == "html"):
        raise InputError("a hyperbolic board is drawn whole, as .svg, .png or text")
    window = window_of(board, drawing.window)
    if format == "html" and window.rows * window.cols > page.MAX_CELLS:
        raise LimitError(f"a page holds at most {page.MAX_CELLS:,} cells; use --window, or a .png overview")
    if format == "html" or isinstance(board, HyperbolicBoard):
        return window
    window = terminal.fit_window(window, drawing.columns) if format == "text" else images.fit_window(window)
    if window.step > 1 or (format != "text" and images.is_overview(window)):
        warnings.warn("this is an overview; --window ROW,COL,ROWS,COLS shows a part in full", stacklevel=1)
    return window


def _answered(board: Board, drawing: Drawing) -> Answered:
    if drawing.shown is None:
        return Answered()
    announce("solving")
    overlay: Overlay | None = None
    error_bound = None
    if drawing.shown == "solution":
        overlay = solve(board, timeout=drawing.timeout).placement
    else:
        result = infer(board, probabilities=drawing.shown == "probabilities", timeout=drawing.timeout)
        if (error_bound := result.error_bound) is not None:
            warnings.warn(in_floating_point(error_bound), stacklevel=1)
        if result.answer == "consistent":
            overlay = certain_cells(board, result.safe, result.mines, result.probabilities)
    if overlay is None:
        warnings.warn("the board is inconsistent, so it is drawn with nothing on top", stacklevel=1)
    return Answered(drawing.shown, overlay, error_bound)


def _labels(way: CircuitFile, plan: FloorPlan, window: Window) -> list[Label]:
    inputs = [Label(row, col, name) for name, (row, col, _) in zip(way.circuit.inputs, plan.inputs, strict=True)]
    labels = [Label(*plan.output, "output"), *inputs] if plan.output else inputs
    return [label for label in labels if window.holds(label.row, label.col)]


def _plan(board: Board, way: CircuitFile, traced: bool) -> FloorPlan:
    plan = planned(way.circuit, way.layout, way.required, way.free, traced)
    if (plan.rows, plan.cols) != board.cells.shape or plan.inputs != way.probes:
        raise InputError(
            "this sweeplab lays the circuit out differently from the one that made the board; reduce it again"
        )
    return plan
