"""Drawing from Python."""

import html
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError, VerificationError, unknown
from pipeline.core.files import PathLike
from pipeline.core.progress import announce
from pipeline.formats.circuit_file import CircuitFile
from pipeline.formats.io import is_standard_output, open_output, suffix_of
from pipeline.model.board import COVERED, Board
from pipeline.model.circuit import Circuit, Gate, find_words, satisfies
from pipeline.model.game import neighbour_counts
from pipeline.model.logic import literal_of
from pipeline.model.network import Network
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import images, page, scene as look, terminal
from pipeline.pictures.page import MAX_CELLS, Extras, Notice
from pipeline.pictures.scene import Label, Overlay, Scene, Window, certain_cells, window_of
from pipeline.process.child import within
from pipeline.reduction import plan as canvas, tracing
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.reducer import Reduction, plan_board
from pipeline.reduction.tracing import Area, TileCopies, ambiguous_states, result_table, trace_wiring
from pipeline.solving.count import floating_point_notice
from pipeline.solving.infer import infer
from pipeline.solving.interrupts import run_uninterrupted, run_user_call
from pipeline.solving.solve import solve
from pipeline.verification.methods import Goal, rules_of_goal
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs
from pipeline.workflows.circuits import way_back_of

# The solution that a page offers. It is sought in the circuit, with a fixed effort, so a hard board cannot hang it.


# Counted and not timed, so that a board always gets the same page. Either takes a few seconds at most.
_MAX_CONFLICTS = 50_000
_MAX_PROPAGATIONS = 20_000_000


class Prospect(StrEnum):
    FOUND = "found"
    NONE = "none"  # no inputs give the outputs their required values
    GAVE_UP = "gave up"
    UNFIT = "unfit"  # some do, but their mines do not fit the board, as when it was given another total


class Offer(NamedTuple):
    prospect: Prospect
    inputs: Sequence[bool] | None = None


def offer_for(board: Board, way: CircuitFile, plan: FloorPlan, known: Sequence[bool] | None) -> Offer:
    """`known` are the inputs of a solution of the board, if one is at hand. On a free board they may miss the goal."""
    goal = Goal(way.circuit, way.required)

    def by_name(inputs: Sequence[bool]) -> dict[str, bool]:
        return dict(zip(way.circuit.inputs, inputs, strict=True))

    if known is not None and satisfies(way.circuit, by_name(known), way.required):
        offer = Offer(Prospect.FOUND, known)
    else:
        offer = run_user_call(None, lambda: run_uninterrupted(lambda: _searched(goal)))
    if offer.inputs is None:
        return offer
    check_inputs(goal, by_name(offer.inputs))
    return offer if _fits(board, way, plan, offer.inputs) else Offer(Prospect.UNFIT)


def _searched(goal: Goal) -> Offer:
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=(list(rule.literals) for rule in rules_of_goal(goal).rules)) as solver:
        solver.conf_budget(_MAX_CONFLICTS)
        solver.prop_budget(_MAX_PROPAGATIONS)
        is_satisfiable = solver.solve_limited()
        if not is_satisfiable:
            return Offer(Prospect.GAVE_UP if is_satisfiable is None else Prospect.NONE)
        return Offer(Prospect.FOUND, [literal > 0 for literal in solver.get_model()[: len(goal.circuit.inputs)]])


def has_own_total(board: Board, way: CircuitFile) -> bool:
    return board.mines in (None, way.mines)


def _fits(board: Board, way: CircuitFile, plan: FloorPlan, inputs: Sequence[bool]) -> bool:
    if board.cells.size > MAX_CELLS:  # the page shows a window, and counts the clues in that itself
        return has_own_total(board, way)
    try:
        verify(board, canvas.place_mines(plan, board, inputs))
    except VerificationError:
        return False
    return True


# A board's circuit as its page holds it: the user's signals and names, and the wires and tiles that carry them.


_OPERATORS = ("input", "and", "or", "not", "xor")  # as viewer/gates.js numbers them
_INPUT: Gate = "input", ()
_CONSTANT: Gate = "or", ()


class GateTable(NamedTuple):
    """Signal s applies `operators[s]` to the literals `operands[starts[s] : starts[s + 1]]`."""

    operators: Ints
    starts: Ints
    operands: Ints


class NetworkTable(NamedTuple):
    gates: GateTable
    passes: Ints


class BusBit(NamedTuple):
    name: str
    signal: int
    place: int
    required: bool | None


class Bus(NamedTuple):
    """A word, from its highest bit down, or a lone signal."""

    name: str
    is_word: bool
    bits: list[BusBit]


class TileTable(NamedTuple):
    """The copies of one tile. Each of `cells` is a row, a column, a truth table, and the states that leave it open."""

    name: str
    part: str
    height: int
    width: int
    cells: list[list[int]]
    result_table: int | None
    rows: Ints
    cols: Ints
    p: Ints
    q: Ints
    result: Ints


class PageWiring(NamedTuple):
    """A `Wiring`, with the junctions at the end of the last network. `probes` are the inputs' cells."""

    networks: list[NetworkTable]
    tiles: list[TileTable]
    carriers: Ints
    wires: Ints
    on_board: Ints
    kinships: Ints
    origins: Ints
    probes: list[tuple[int, int]]
    output: tuple[int, int] | None


class Controls(NamedTuple):
    """For a page on which the reader sets the inputs."""

    start: Sequence[bool]
    offer: Offer


class PageCircuit(NamedTuple):
    """The last of `gates` is the goal. `compared` are a miter's pairs; `names` and `words` are the internal ones."""

    gates: GateTable
    inputs: list[Bus]
    outputs: list[Bus]
    compared: list[Bus]
    words: list[Bus]
    names: list[tuple[str, int]]
    free: bool
    wiring: PageWiring
    controls: Controls | None


def page_circuit(way: CircuitFile, plan: FloorPlan, window: Window, controls: Controls | None) -> PageCircuit:
    """`plan` must be traced."""
    circuit = way.circuit
    inputs = {name: signal for signal, name in enumerate(circuit.inputs)}
    every_name = {**circuit.names, **inputs, **circuit.outputs}
    # One pinned bit of a word is an output too. Shown as that word, it would read as a wrong number.
    all_words = find_words(every_name, circuit.places)
    whole_words = {word: bits for word, bits in all_words.items() if bits.keys() <= circuit.outputs.keys()}
    other_words = {word: bits for word, bits in all_words.items() if not bits.keys().isdisjoint(circuit.names)}
    gates = _gates_and_goal(circuit, way.required)
    return PageCircuit(
        gates=_table(gates),
        inputs=_buses(inputs, find_words(inputs, circuit.places), {}),
        outputs=_buses(circuit.outputs, whole_words, way.required),
        compared=list(_compared(way)),
        words=[bus for bus in _buses(every_name, other_words, {}) if bus.is_word],
        names=list(circuit.names.items()),
        free=way.free,
        wiring=_wiring(plan, window, origins=len(gates)),
        controls=controls,
    )


def _gates_and_goal(circuit: Circuit, required: Mapping[str, bool]) -> list[Gate]:
    goal = "and", tuple(literal_of(circuit.outputs[name], not value) for name, value in required.items())
    gates = ((op, tuple(map(literal_of, args))) for op, args in circuit.gates)
    return [*[_INPUT] * len(circuit.inputs), *gates, goal]


def _table(gates: Sequence[Gate]) -> GateTable:
    return GateTable(
        operators=np.array([_OPERATORS.index(op) for op, _ in gates], np.uint8),
        starts=np.cumsum([0, *(len(args) for _, args in gates)], dtype=np.int32),
        operands=np.fromiter(chain.from_iterable(args for _, args in gates), np.int32),
    )


def _buses(
    signals: Mapping[str, int], words: Mapping[str, Mapping[str, int]], required: Mapping[str, bool]
) -> list[Bus]:
    """In the order of `signals`. `words` gives the places of those that are bits of one."""
    word_of = {name: word for word, bits in words.items() for name in bits}
    buses: dict[str, Bus] = {}
    for name, signal in signals.items():
        word = word_of.get(name)
        bus = buses.setdefault(word or name, Bus(word or name, word is not None, []))
        bus.bits.append(BusBit(name, signal, 0 if word is None else words[word][name], required.get(name)))
    for bus in buses.values():
        bus.bits.sort(key=lambda bit: -bit.place)
    return list(buses.values())


def _compared(way: CircuitFile) -> Iterator[Bus]:
    """Each output of a miter's first circuit, and then the second's."""
    pairs = way.compared.outputs if way.compared else {}
    words = find_words(pairs, way.circuit.places)
    first, second = (_buses({name: pair[side] for name, pair in pairs.items()}, words, {}) for side in (0, 1))
    for one, other in zip(first, second, strict=True):
        yield one._replace(name=f"first.{one.name}")
        yield other._replace(name=f"second.{other.name}")


def _wiring(plan: FloorPlan, window: Window, origins: int) -> PageWiring:
    wiring = trace_wiring(plan, Area(window.top, window.left, window.rows, window.cols), origins)
    *earlier, (last, _) = plan.logic
    return PageWiring(
        networks=[*(_network(network, passes) for network, passes in earlier), _network(last, (), wiring.junctions)],
        tiles=[_tile(copies) for copies in wiring.copies],
        carriers=wiring.carriers.astype(np.int32),
        wires=wiring.wires.astype(np.int32),
        on_board=wiring.on_board.astype(np.uint8),
        kinships=wiring.kinships.astype(np.uint8),
        origins=wiring.origins.astype(np.int32),
        probes=[(row, col) for row, col, _ in plan.inputs],
        output=plan.output,
    )


def _network(network: Network, passes: Sequence[int], more: Sequence[Gate] = ()) -> NetworkTable:
    gates = [_CONSTANT, *[_INPUT] * network.num_inputs, *network.gates, *more]
    return NetworkTable(_table(gates), np.array(passes, np.int32))


def _tile(copies: TileCopies) -> TileTable:
    tile = copies.tile
    cells = np.column_stack([tile.covered, tile.tables, ambiguous_states(tile)]).tolist()
    columns = (column.astype(np.int32) for column in (copies.rows, copies.cols, copies.p, copies.q, copies.result))
    return TileTable(tile.name, copies.part, tile.height, tile.width, cells, result_table(tile), *columns)


# A scene as a page: with its circuit if there is one, and with a word on whatever the reader might miss.


Shown = Literal["solution", "infer", "probabilities"]


class Answered(NamedTuple):
    """What is drawn on top of a board. If something is `shown` and there is no `overlay`, the board is inconsistent."""

    shown: Shown | None = None
    overlay: Overlay | None = None
    error_bound: float | None = None

    @property
    def is_inconsistent(self) -> bool:
        return self.shown is not None and self.overlay is None


class NoCircuit(NamedTuple):
    """Why a board comes without its circuit, and what would bring it. `is_fault` if it is known to have had one."""

    reason: str
    remedy: str
    is_fault: bool = False


class Planned(NamedTuple):
    way: CircuitFile
    plan: FloorPlan


def page_of(scene: Scene, title: str, answered: Answered, source: Planned | NoCircuit) -> bytes:
    circuit, is_inconsistent = None, answered.is_inconsistent
    if isinstance(source, Planned):
        controls = _controls(scene.board, source, answered)
        circuit = page_circuit(source.way, source.plan, scene.window, controls)
        is_inconsistent |= controls is not None and controls.offer.prospect == Prospect.NONE and not source.way.free
    notices = list(_notices(scene.board, source, is_inconsistent))
    shown = None if answered.overlay is None else answered.shown
    return page.draw(scene, Extras(title, shown, answered.error_bound, notices, circuit))


def _controls(board: Board, source: Planned, answered: Answered) -> Controls | None:
    """None if moving the mines would spoil what was asked for, as it would a solution for another total."""
    (way, plan), solution = source, answered.overlay
    is_own = has_own_total(board, way)
    if answered.shown not in (None, "solution") or (solution is not None and not is_own):
        return None
    all_false = [False] * len(plan.inputs)
    if answered.is_inconsistent and is_own and not way.free:
        return Controls(all_false, Offer(Prospect.NONE))
    known = None if solution is None else [bool(solution[row, col] == when) for row, col, when in plan.inputs]
    return Controls(known or all_false, offer_for(board, way, plan, known))


def _notices(board: Board, source: Planned | NoCircuit, is_inconsistent: bool) -> Iterator[Notice]:
    if is_inconsistent:
        yield Notice("This board is inconsistent: no placement of mines fits it.")
    if isinstance(source, Planned):
        if not has_own_total(board, source.way):
            yield Notice(f"The total of {board.mines:,} mines is not the one that the board was made with.")
    elif source.is_fault:
        yield Notice(f"This page lacks its circuit: {source.reason}. To follow it, {source.remedy}.")
    elif _could_be_reduced(board):
        yield Notice(f"This page has no circuit: {source.reason}. If the board was made from one, {source.remedy}.")
    else:
        yield Notice("No circuit comes with this board.", is_warning=False)


def _could_be_reduced(board: Board) -> bool:
    """A file does not say where its board came from. But a tile, unlike most games, has a clue at each covered cell."""
    if board.cells.size > page.MAX_CELLS:
        return True
    is_covered = board.cells == COVERED
    return bool(is_covered.any() and np.all(neighbour_counts(board.cells >= 0)[is_covered]))


# A board as a picture or a page, with an answer and the parts of its circuit on top.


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
            warnings.warn(floating_point_notice(error_bound), stacklevel=1)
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
    plan = plan_board(way.circuit, way.layout, way.required, way.free, traced)
    if (plan.rows, plan.cols) != board.cells.shape or plan.inputs != way.probes:
        raise InputError(
            "this sweeplab lays the circuit out differently from the one that made the board; reduce it again"
        )
    return plan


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
    with open_output(path) as stream:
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
