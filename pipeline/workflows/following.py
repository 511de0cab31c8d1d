"""A board's circuit as its page holds it: the user's signals and names, and the wires and tiles that carry them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.logic import literal_of
from pipeline.formats.circuit_file import CircuitFile
from pipeline.model.circuit import Circuit, Gate, words_among
from pipeline.model.network import Network
from pipeline.pictures.scene import Window
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.tracing import Area, TileCopies, open_states, result_table, wiring_of
from pipeline.workflows.offering import Offer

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
    all_words = words_among(every_name, circuit.places)
    whole_words = {word: bits for word, bits in all_words.items() if bits.keys() <= circuit.outputs.keys()}
    other_words = {word: bits for word, bits in all_words.items() if not bits.keys().isdisjoint(circuit.names)}
    gates = _gates_and_goal(circuit, way.required)
    return PageCircuit(
        gates=_table(gates),
        inputs=_buses(inputs, words_among(inputs, circuit.places), {}),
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
    words = words_among(pairs, way.circuit.places)
    first, second = (_buses({name: pair[side] for name, pair in pairs.items()}, words, {}) for side in (0, 1))
    for one, other in zip(first, second, strict=True):
        yield one._replace(name=f"first.{one.name}")
        yield other._replace(name=f"second.{other.name}")


def _wiring(plan: FloorPlan, window: Window, origins: int) -> PageWiring:
    wiring = wiring_of(plan, Area(window.top, window.left, window.rows, window.cols), origins)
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
    cells = np.column_stack([tile.covered, tile.tables, open_states(tile)]).tolist()
    columns = (column.astype(np.int32) for column in (copies.rows, copies.cols, copies.p, copies.q, copies.result))
    return TileTable(tile.name, copies.part, tile.height, tile.width, cells, result_table(tile), *columns)
