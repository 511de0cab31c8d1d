"""Drawing a board as text, SVG, PNG or an interactive HTML page, with an answer and the parts of its circuit on top.

`pictures` only draws. This module computes what it draws: it solves the board, and lays its circuit out again to find
the parts. `render` is the Python API, and `draw` is what it shares with the command.

The page of a reduced board also holds the circuit, and one solution that the reader can load. The named tuples in the
last section are the data that the scripts in `pictures/viewer/` read, so their field names must match those scripts.
"""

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
from pipeline.core.text import join_with_and
from pipeline.formats.circuit_file import CircuitFile
from pipeline.formats.io import is_standard_output, open_output, suffix_of
from pipeline.model.board import Board
from pipeline.model.circuit import Circuit, Gate, find_words, satisfies
from pipeline.model.logic import literal_of
from pipeline.model.network import Network
from pipeline.model.tiling import HyperbolicBoard
from pipeline.pictures import images, page, terminal
from pipeline.pictures.page import Extras, PlayableGame
from pipeline.pictures.scene import Label, Overlay, Scene, Window, certain_cells, part_tints, window_of
from pipeline.process.child import within
from pipeline.reduction.layouts import layout_named
from pipeline.reduction.plan import FloorPlan, place_mines
from pipeline.reduction.reducer import Reduction, plan_board
from pipeline.reduction.tracing import Area, TileCopies, ambiguous_states, part_map, result_table, trace_wiring
from pipeline.solving.count import floating_point_notice
from pipeline.solving.infer import infer
from pipeline.solving.interrupts import run_uninterrupted, run_user_call
from pipeline.solving.solve import solve
from pipeline.verification.methods import Goal, rules_of_goal
from pipeline.verification.placements import verify
from pipeline.verification.reductions import check_inputs
from pipeline.workflows.boards import mines_to_hide
from pipeline.workflows.circuits import circuit_file_of

# The effort of a page's search for a solution. It is counted, not timed, so that a board always gets the same page.
_MAX_CONFLICTS = 50_000
_MAX_PROPAGATIONS = 20_000_000
_OPERATORS = ("input", "and", "or", "not", "xor")  # as viewer/circuit.js numbers them
_INPUT: Gate = "input", ()
_CONSTANT: Gate = "or", ()
OverlayKind = Literal["solution", "infer", "probabilities"]
FORMATS = {"": "text", ".txt": "text", ".svg": "svg", ".png": "png", ".html": "html"}
_HIDES_ALL = "a playable page shows the whole board and hides the rest, so it cannot show an answer, parts or a window"
_FRAME = '<iframe sandbox="allow-scripts" style="width:100%;height:600px;border:0" srcdoc="{}"></iframe>'


@dataclass(frozen=True)
class DrawOptions:
    """What to draw. `window` is (top, left, rows, cols). `columns` and `colour` describe the terminal."""

    format: str
    title: str
    overlay_kind: OverlayKind | None
    window: tuple[int, ...] | None
    columns: int
    colour: bool
    timeout: float | None
    playable: bool = False


class NoCircuit(NamedTuple):
    """Why a board has no circuit, and how to get it. `is_fault` means that the board is known to have had one."""

    reason: str
    remedy: str
    is_fault: bool = False


_BARE_BOARD = NoCircuit("it was drawn from a Board", "render its Reduction")


@dataclass(frozen=True, repr=False)
class Picture:
    """The result of `render`, which a notebook displays. `content` holds the bytes of a file in `format`."""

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
    playable: bool = False,
    window: tuple[int, int, int, int] | None = None,
    timeout: float | None = None,
) -> Picture:
    """Draw a board as `png`, `svg`, `html` or `text`, return a `Picture`, and write it to `path` if one is given.

    The format defaults to the path's suffix, or else to `png`. To show a circuit's parts or signals, pass its
    `Reduction` in place of the board. A `playable` page hides the mines and the circuit, and lets the reader play.

    >>> render(Board([[Board.COVERED, 1, 0]]), solution=True).content[:4]
    b'\\x89PNG'
    """
    format = picture_format(f"picture.{'html' if playable else 'png'}" if path is None else path, format)
    asked: dict[OverlayKind, bool] = {"solution": solution, "infer": infer, "probabilities": probabilities}
    shown = [name for name, is_asked in asked.items() if is_asked]
    if len(shown) > 1:
        raise InputError(f"{join_with_and(shown)} cannot be combined in one picture")
    if not isinstance(board, Board | Reduction):
        raise InputError(f"render takes a Board or a Reduction, not {type(board).__name__}; see read_board and reduce")
    if playable and parts:
        raise InputError(_HIDES_ALL)
    if parts and isinstance(board, Board):
        raise InputError("parts=True needs the Reduction that the board came from")
    if window is not None and (len(window) != 4 or min(window) < 0):
        raise InputError(f"window must be four non-negative integers (row, col, rows, cols), not {window!r}")
    options = DrawOptions(
        format=format,
        title="board" if path is None else Path(path).stem,
        overlay_kind=shown[0] if shown else None,
        window=window,
        columns=shutil.get_terminal_size((200, 50)).columns,
        colour=False,
        timeout=timeout,
        playable=playable,
    )
    is_printed = path is not None and is_standard_output(path)  # a fork cannot write to our `sys.stdout`

    def work() -> bytes:
        if isinstance(board, Board):
            content = draw(board, _BARE_BOARD, options)
        else:
            content = draw(board.board, circuit_file_of(board) if parts or format == "html" else _BARE_BOARD, options)
        if path is not None and not is_printed:
            _write(content, path)
        return content

    content = work() if timeout is None else _run_with_timeout(timeout, work)
    if is_printed:
        _write(content, "-")
    return Picture(format, content)


def _write(content: bytes, path: PathLike) -> None:
    with open_output(path) as stream:
        stream.write(content)


def _run_with_timeout(timeout: float, work: Callable[[], bytes]) -> bytes:
    """Run `work` in a fork. Its warnings are issued again in this process, where the caller can filter them."""

    def record_warnings() -> tuple[bytes, list[tuple[str, type[Warning]]]]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            return work(), [(str(one.message), one.category) for one in caught or ()]

    content, given = within(timeout, record_warnings)
    for message, category in given:
        warnings.warn(message, category, stacklevel=3)
    return content


def picture_format(path: PathLike, format: str | None) -> str:
    """Return `format` after checking it, or else the format that the path's suffix stands for."""
    if format is not None and format not in FORMATS.values():
        raise unknown("picture format", format, dict.fromkeys(FORMATS.values()))
    format = format or FORMATS.get(suffix_of(path))
    if format is None:
        raise InputError(
            f"{path}: the picture's name must end in .svg, .png, .html or .txt, unless --to gives the format"
        )
    return format


class _PlannedCircuit(NamedTuple):
    """A board's circuit, and the floor plan that made the board from it."""

    circuit_file: CircuitFile
    plan: FloorPlan


class _Answer(NamedTuple):
    """What is drawn on top of a board. A `kind` without an `overlay` means that the board is inconsistent."""

    kind: OverlayKind | None = None
    overlay: Overlay | None = None
    error_bound: float | None = None

    @property
    def is_inconsistent(self) -> bool:
        return self.kind is not None and self.overlay is None


def draw(board: Board, circuit_file: CircuitFile | NoCircuit, options: DrawOptions) -> bytes:
    """Return a picture. With a `CircuitFile`, its parts are tinted and labelled, and a page holds the circuit."""
    window = _choose_window(board, options)
    if options.playable:
        return _build_playable_page(Scene(board, window, None), options)
    answer = _compute_answer(board, options)
    announce("drawing")
    scene = Scene(board, window, answer.overlay)
    source = (
        circuit_file
        if isinstance(circuit_file, NoCircuit)
        else _PlannedCircuit(circuit_file, _rebuild_plan(board, circuit_file, traced=options.format == "html"))
    )
    if isinstance(source, _PlannedCircuit):
        scene = _add_parts(scene, source)
    if options.format == "text":
        return terminal.draw(scene, options.columns, options.colour).encode()
    if options.format == "html":
        return _build_page(scene, options.title, answer, source)
    return images.draw(scene, images.SvgPen if options.format == "svg" else images.PngPen)


def _choose_window(board: Board, options: DrawOptions) -> Window:
    """Return the cells to draw, which are thinned out to an overview if they do not fit the format."""
    format = options.format
    if isinstance(board, HyperbolicBoard) and (options.window or format == "html"):
        raise InputError("a hyperbolic board can only be drawn whole, as .svg, .png or text")
    window = window_of(board, options.window)
    if format == "html" and window.rows * window.cols > page.MAX_CELLS:
        raise LimitError(f"a page holds at most {page.MAX_CELLS:,} cells; use --window, or a .png overview")
    if format == "html" or isinstance(board, HyperbolicBoard):
        return window
    window = terminal.fit_window(window, options.columns) if format == "text" else images.fit_window(window)
    if window.step > 1 or (format != "text" and images.is_overview(window)):
        warnings.warn(
            "the board does not fit, so this is an overview; --window ROW,COL,ROWS,COLS shows a part in detail",
            stacklevel=1,
        )
    return window


def _compute_answer(board: Board, options: DrawOptions) -> _Answer:
    if options.overlay_kind is None:
        return _Answer()
    announce("solving")
    overlay: Overlay | None = None
    error_bound = None
    if options.overlay_kind == "solution":
        overlay = solve(board, timeout=options.timeout).placement
    else:
        result = infer(board, probabilities=options.overlay_kind == "probabilities", timeout=options.timeout)
        if (error_bound := result.error_bound) is not None:
            warnings.warn(floating_point_notice(error_bound), stacklevel=1)
        if result.answer == "consistent":
            overlay = certain_cells(board, result.safe, result.mines, result.probabilities)
    if overlay is None:
        warnings.warn("the board is inconsistent, so it is drawn without a solution", stacklevel=1)
    return _Answer(options.overlay_kind, overlay, error_bound)


def _rebuild_plan(board: Board, circuit_file: CircuitFile, traced: bool) -> FloorPlan:
    """Lay the circuit out again, and check that the plan is that of this board."""
    options = circuit_file.layout, circuit_file.required, circuit_file.free, traced
    plan = plan_board(circuit_file.circuit, *options, inference=circuit_file.inference)
    if (plan.rows, plan.cols) != board.cells.shape or plan.inputs != circuit_file.probes:
        raise InputError("the layout now gives a different board for this circuit; reduce the circuit again")
    return plan


def _add_parts(scene: Scene, source: _PlannedCircuit) -> Scene:
    tints = part_tints(layout_named(source.circuit_file.layout).parts)
    parts = part_map(source.plan, list(tints), scene.window, scene.window.shape)
    return replace(scene, parts=parts, labels=_labels(source.circuit_file, source.plan, scene.window), tints=tints)


def _labels(circuit_file: CircuitFile, plan: FloorPlan, window: Window) -> list[Label]:
    """Name what a mine in each input's cell means, which is `~a` if the cell holds the negation of a."""
    probes = zip(circuit_file.circuit.inputs, plan.inputs, strict=True)
    inputs = [Label(row, col, name if value else f"~{name}") for name, (row, col, value) in probes]
    labels = [Label(*plan.output, "output"), *inputs] if plan.output else inputs
    return [label for label in labels if window.holds(label.row, label.col)]


# The page: its notices, its controls, and the solution that it offers.


class _SearchOutcome(StrEnum):
    """How the search for a page's solution ended."""

    FOUND = "found"
    NONE = "none"  # no inputs give the outputs their required values
    GAVE_UP = "gave up"
    UNFIT = "unfit"  # some do, but their mines do not fit the board, as when it was given another total


class _PageSolution(NamedTuple):
    prospect: _SearchOutcome
    inputs: Sequence[bool] | None = None


class _Controls(NamedTuple):
    """The initial inputs of a page on which the reader can set them, and the solution that the page offers."""

    start: Sequence[bool]
    offer: _PageSolution


def _build_page(scene: Scene, title: str, answer: _Answer, source: _PlannedCircuit | NoCircuit) -> bytes:
    """Return the HTML page of a scene, with its circuit if there is one, and notices of what is wrong or missing."""
    circuit, is_inconsistent = None, answer.is_inconsistent
    if isinstance(source, _PlannedCircuit):
        controls = _controls(scene.board, source, answer)
        circuit = _page_circuit(source.circuit_file, source.plan, scene.window, controls)
        is_inconsistent |= (
            controls is not None and controls.offer.prospect == _SearchOutcome.NONE and not source.circuit_file.free
        )
    notices = list(_notices(scene.board, source, is_inconsistent))
    shown = None if answer.overlay is None else answer.kind
    remark = ""
    if isinstance(source, NoCircuit) and not source.is_fault:
        remark = f"This page has no circuit: {source.reason}. If the board was made from one, {source.remedy}."
    return page.draw(scene, Extras(title, shown, answer.error_bound, notices, remark, circuit))


def _build_playable_page(scene: Scene, options: DrawOptions) -> bytes:
    if options.format != "html":
        raise InputError("only a page is playable; use a name that ends in .html")
    if options.overlay_kind or options.window:
        raise InputError(_HIDES_ALL)
    game, notices = PlayableGame.of(scene.board, mines_to_hide(scene.board, options.timeout)), []
    if not game.has_help:
        limit = (
            f"the board has {scene.board.num_unrevealed:,} covered cells, and the limit is {page.MAX_HELPED_CELLS:,}"
        )
        notices.append(f"This page has no help, and does not say whether a move was certain: {limit}.")
        warnings.warn(f"the page has no help, because {limit}", stacklevel=1)
    return page.draw(scene, Extras(options.title, notices=notices, game=game))


def _controls(board: Board, source: _PlannedCircuit, answer: _Answer) -> _Controls | None:
    """Return the page's input controls, or None if moving the mines would destroy the overlay that was asked for."""
    (circuit_file, plan), solution = source, answer.overlay
    has_original_total = circuit_file.fits_total(board)
    if answer.kind not in (None, "solution") or (solution is not None and not has_original_total):
        return None
    all_false = [False] * len(plan.inputs)
    if answer.is_inconsistent and has_original_total and not circuit_file.free:
        return _Controls(all_false, _PageSolution(_SearchOutcome.NONE))
    known = None if solution is None else [bool(solution[row, col] == when) for row, col, when in plan.inputs]
    return _Controls(known or all_false, _find_page_solution(board, circuit_file, plan, known))


def _notices(board: Board, source: _PlannedCircuit | NoCircuit, is_inconsistent: bool) -> Iterator[str]:
    if is_inconsistent:
        yield "This board is inconsistent: no placement of mines fits it."
    if isinstance(source, _PlannedCircuit):
        if not source.circuit_file.fits_total(board):
            yield f"The total of {board.mines:,} mines is not the one that the board was made with."
    elif source.is_fault:
        yield f"This page lacks its circuit: {source.reason}. To include it, {source.remedy}."


def _find_page_solution(
    board: Board, circuit_file: CircuitFile, plan: FloorPlan, known: Sequence[bool] | None
) -> _PageSolution:
    """Return checked inputs that solve the board, for the reader to load.

    The search is in the circuit, with a fixed effort, so a hard board cannot hang it. `known` are the inputs of a
    solution of the board, if there is one already. On a free board they may not give the required outputs.
    """
    goal = Goal(circuit_file.circuit, circuit_file.required)

    def by_name(inputs: Sequence[bool]) -> dict[str, bool]:
        return dict(zip(circuit_file.circuit.inputs, inputs, strict=True))

    if known is not None and satisfies(circuit_file.circuit, by_name(known), circuit_file.required):
        offer = _PageSolution(_SearchOutcome.FOUND, known)
    else:
        offer = run_user_call(None, lambda: run_uninterrupted(lambda: _search_circuit(goal)))
    if offer.inputs is None:
        return offer
    check_inputs(goal, by_name(offer.inputs))
    return offer if _inputs_fit_board(board, circuit_file, plan, offer.inputs) else _PageSolution(_SearchOutcome.UNFIT)


def _search_circuit(goal: Goal) -> _PageSolution:
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=(list(rule.literals) for rule in rules_of_goal(goal).rules)) as solver:
        solver.conf_budget(_MAX_CONFLICTS)
        solver.prop_budget(_MAX_PROPAGATIONS)
        is_satisfiable = solver.solve_limited()
        if not is_satisfiable:
            return _PageSolution(_SearchOutcome.GAVE_UP if is_satisfiable is None else _SearchOutcome.NONE)
        return _PageSolution(
            _SearchOutcome.FOUND, [literal > 0 for literal in solver.get_model()[: len(goal.circuit.inputs)]]
        )


def _inputs_fit_board(board: Board, circuit_file: CircuitFile, plan: FloorPlan, inputs: Sequence[bool]) -> bool:
    if board.cells.size > page.MAX_CELLS:  # the page shows a window, and counts the clues in that itself
        return circuit_file.fits_total(board)
    try:
        verify(board, place_mines(plan, board, inputs))
    except VerificationError:
        return False
    return True


# The page's circuit: the user's signals and names, and the wires and tiles that carry them.


class _GateTable(NamedTuple):
    """Signal s applies `operators[s]` to the literals `operands[starts[s] : starts[s + 1]]`."""

    operators: Ints
    starts: Ints
    operands: Ints


class _NetworkTable(NamedTuple):
    gates: _GateTable
    passes: Ints


class _BusBit(NamedTuple):
    name: str
    signal: int
    place: int
    required: bool | None


class _Bus(NamedTuple):
    """A word, with its bits from the highest down, or a single signal."""

    name: str
    is_word: bool
    bits: list[_BusBit]


class _TileTable(NamedTuple):
    """The copies of one tile. Each of `cells` has a row, a column, a truth table, and its ambiguous states."""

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


class _PageWiring(NamedTuple):
    """A `Wiring`, with the junctions appended to the last network. `probes` are the inputs' cells."""

    networks: list[_NetworkTable]
    tiles: list[_TileTable]
    carriers: Ints
    wires: Ints
    on_board: Ints
    kinships: Ints
    origins: Ints
    probes: list[tuple[int, int]]
    output: tuple[int, int] | None


class _PageCircuit(NamedTuple):
    """A circuit for the page.

    The last of `gates` is the goal. `compared` has a miter's output pairs. `names` and `words` are internal signals.
    """

    gates: _GateTable
    inputs: list[_Bus]
    outputs: list[_Bus]
    compared: list[_Bus]
    words: list[_Bus]
    names: list[tuple[str, int]]
    free: bool
    wiring: _PageWiring
    controls: _Controls | None


def _page_circuit(
    circuit_file: CircuitFile, plan: FloorPlan, window: Window, controls: _Controls | None
) -> _PageCircuit:
    """Convert a circuit and its wiring within `window` for the page. `plan` must have been traced."""
    circuit = circuit_file.circuit
    inputs = {name: signal for signal, name in enumerate(circuit.inputs)}
    every_name = {**circuit.names, **inputs, **circuit.outputs}
    # A single asserted bit of a word is an output too. Shown as that word, it would read as a wrong number.
    all_words = find_words(every_name, circuit.places)
    whole_words = {word: bits for word, bits in all_words.items() if bits.keys() <= circuit.outputs.keys()}
    other_words = {word: bits for word, bits in all_words.items() if not bits.keys().isdisjoint(circuit.names)}
    gates = _gates_and_goal(circuit, circuit_file.required)
    return _PageCircuit(
        gates=_gate_table(gates),
        inputs=_buses(inputs, find_words(inputs, circuit.places), {}),
        outputs=_buses(circuit.outputs, whole_words, circuit_file.required),
        compared=list(_miter_buses(circuit_file)),
        words=[bus for bus in _buses(every_name, other_words, {}) if bus.is_word],
        names=list(circuit.names.items()),
        free=circuit_file.free,
        wiring=_page_wiring(plan, window, origins=len(gates)),
        controls=controls,
    )


def _gates_and_goal(circuit: Circuit, required: Mapping[str, bool]) -> list[Gate]:
    goal = "and", tuple(literal_of(circuit.outputs[name], not value) for name, value in required.items())
    gates = ((op, tuple(map(literal_of, args))) for op, args in circuit.gates)
    return [*[_INPUT] * len(circuit.inputs), *gates, goal]


def _gate_table(gates: Sequence[Gate]) -> _GateTable:
    return _GateTable(
        operators=np.array([_OPERATORS.index(op) for op, _ in gates], np.uint8),
        starts=np.cumsum([0, *(len(args) for _, args in gates)], dtype=np.int32),
        operands=np.fromiter(chain.from_iterable(args for _, args in gates), np.int32),
    )


def _buses(
    signals: Mapping[str, int], words: Mapping[str, Mapping[str, int]], required: Mapping[str, bool]
) -> list[_Bus]:
    """Group signals into buses, in their given order. `words` has the bit positions of each word's signals."""
    word_of = {name: word for word, bits in words.items() for name in bits}
    buses: dict[str, _Bus] = {}
    for name, signal in signals.items():
        word = word_of.get(name)
        bus = buses.setdefault(word or name, _Bus(word or name, word is not None, []))
        bus.bits.append(_BusBit(name, signal, 0 if word is None else words[word][name], required.get(name)))
    for bus in buses.values():
        bus.bits.sort(key=lambda bit: -bit.place)
    return list(buses.values())


def _miter_buses(circuit_file: CircuitFile) -> Iterator[_Bus]:
    """Yield each output of a miter's first circuit, followed by the same output of its second."""
    pairs = circuit_file.compared.outputs if circuit_file.compared else {}
    words = find_words(pairs, circuit_file.circuit.places)
    first, second = (_buses({name: pair[side] for name, pair in pairs.items()}, words, {}) for side in (0, 1))
    for one, other in zip(first, second, strict=True):
        yield one._replace(name=f"first.{one.name}")
        yield other._replace(name=f"second.{other.name}")


def _page_wiring(plan: FloorPlan, window: Window, origins: int) -> _PageWiring:
    wiring = trace_wiring(plan, Area(window.top, window.left, window.rows, window.cols), origins)
    *earlier, (last, _) = plan.logic
    return _PageWiring(
        networks=[
            *(_network_table(network, passes) for network, passes in earlier),
            _network_table(last, (), wiring.junctions),
        ],
        tiles=[_tile_table(copies) for copies in wiring.copies],
        carriers=wiring.carriers.astype(np.int32),
        wires=wiring.wires.astype(np.int32),
        on_board=wiring.on_board.astype(np.uint8),
        kinships=wiring.kinships.astype(np.uint8),
        origins=wiring.origins.astype(np.int32),
        probes=[(row, col) for row, col, _ in plan.inputs],
        output=plan.output,
    )


def _network_table(network: Network, passes: Sequence[int], more: Sequence[Gate] = ()) -> _NetworkTable:
    gates = [_CONSTANT, *[_INPUT] * network.num_inputs, *network.gates, *more]
    return _NetworkTable(_gate_table(gates), np.array(passes, np.int32))


def _tile_table(copies: TileCopies) -> _TileTable:
    tile = copies.tile
    cells = np.column_stack([tile.covered, tile.tables, ambiguous_states(tile)]).tolist()
    columns = (column.astype(np.int32) for column in (copies.rows, copies.cols, copies.p, copies.q, copies.result))
    return _TileTable(tile.name, copies.part, tile.height, tile.width, cells, result_table(tile), *columns)
