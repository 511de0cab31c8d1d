"""The text of a BLIF file, as models whose parts still refer to each other by name."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.formats.circuits.netlist import BUFFER, Clocking, Logic, cover
from pipeline.formats.circuits.options import ReadOptions, remark
from pipeline.formats.streams import Source, quoted

_TIMING = """.area .delay .wire_load_slope .wire .input_arrival .default_input_arrival .output_required
    .default_output_required .input_drive .default_input_drive .max_input_load .default_max_input_load .output_load
    .default_output_load .cycle .clock_event .and_gate_delay .input_required .output_arrival"""
_IGNORED = {*_TIMING.split(), ".cname", ".attr", ".param", ".attrib"}  # none of them changes the logic
_REFUSED = {
    ".gate": "is a library gate, whose function the file does not give; write the design with .names (ABC: unmap)",
    ".mlatch": "is a library latch, whose function the file does not give; write the design with .latch",
    ".search": "includes another file; put its models in this one",
    ".start_kiss": "begins a state table, which is not supported; encode it as .latch and .names",
}
_EDGES = {"re": True, "fe": False}  # whether it is the rising one
_UNCLOCKED = {"ah": "a level-sensitive", "al": "a level-sensitive", "as": "an asynchronous"}
_RESETS = {"0": False, "1": True, "2": None, "3": None}


class BlifGate(NamedTuple):
    line: int
    name: str
    operands: list[str]
    logic: Logic


class BlifLatch(NamedTuple):
    line: int
    name: str
    next: str
    reset: bool | None
    clocking: Clocking | None


class Subcircuit(NamedTuple):
    """`wiring` takes a port of `model` to a signal of the model that this stands in."""

    line: int
    model: str
    wiring: dict[str, str]


@dataclass
class BlifModel:
    """Ports are listed with their lines. `exdc` is the external don't-care network."""

    name: str
    line: int
    inputs: list[tuple[int, str]] = field(default_factory=list)
    outputs: list[tuple[int, str]] = field(default_factory=list)
    clocks: list[tuple[int, str]] = field(default_factory=list)
    gates: list[BlifGate] = field(default_factory=list)
    latches: list[BlifLatch] = field(default_factory=list)
    subcircuits: list[Subcircuit] = field(default_factory=list)
    is_black_box: bool = False
    exdc: "BlifModel | None" = None


class _Block(NamedTuple):
    """A dot line, and the numbered rows under it."""

    line: int
    keyword: str
    words: list[str]
    rows: list[tuple[int, list[str]]]


def models_in(source: Source, options: ReadOptions) -> dict[str, BlifModel]:
    models: dict[str, BlifModel] = {}
    model: BlifModel | None = None  # the one that is being filled; None after .end
    blocks = list(_blocks(source, options))
    if blocks and blocks[-1].keyword != ".end":
        _allow_open_end(source, options, blocks)
    for block in blocks:
        if block.rows and block.keyword != ".names":
            line, words = block.rows[0]
            if block.keyword not in _REFUSED:
                raise source.error(line, f"{quoted(' '.join(words))} stands outside any .names")
        if block.keyword == ".model" or not models:
            name = " ".join(block.words) if block.keyword == ".model" else ""
            if name in models:
                raise source.error(block.line, f"the model {quoted(name)} is already on line {models[name].line}")
            model = models[name] = BlifModel(name, block.line)
        if block.keyword == ".end":
            model = None
        elif model is None:
            raise source.error(block.line, f"{quoted(block.keyword)} comes after .end, and outside any .model")
        elif block.keyword == ".exdc":
            if not options.against:
                outcome = "the outputs are as the logic gives them"
                remark(source, block.line, f"the don't-care network is left out: {outcome}")
            model.exdc = BlifModel(model.name, block.line)
            model = model.exdc
        elif block.keyword != ".model":
            _add(source, model, block)
    return models


def _allow_open_end(source: Source, options: ReadOptions, blocks: list[_Block]) -> None:
    """The format lets .end be left out. But a cover that has lost its last rows is still a valid cover."""
    last = blocks[-1]
    if last.keyword == ".names" and last.rows and not _is_row(last.rows[-1][1], len(last.words) - 1):
        options.tolerate(source, last.rows.pop()[0], "the file ends in a broken row, with no .end", "leaves it out")
    elif last.keyword == ".names" and len(last.words) > 1 and not last.rows:
        options.tolerate(source, last.line, "the file ends before this cover's rows, with no .end", "reads it as 0")
    else:
        remark(source, None, "there is no .end, so nothing shows that the file is whole")


def _blocks(source: Source, options: ReadOptions) -> Iterator[_Block]:
    """Lines above the first dot line are a title."""
    block = None
    for line, words in _statements(source, options):
        if words[0].startswith("."):
            if block:
                yield block
            block = _Block(line, words[0].lower(), words[1:], [])
        elif block:
            block.rows.append((line, words))
    if block:
        yield block


def _statements(source: Source, options: ReadOptions) -> Iterator[tuple[int, list[str]]]:
    words: list[str] = []
    first = 0
    for number, line in source.lines("#"):
        first = first if words else number
        words += line.removesuffix("\\").split()
        if words and not line.endswith("\\"):
            yield first, words
            words = []
    if words and words[0].lower() == ".end":
        yield first, words
    elif words:
        options.tolerate(source, first, "the file ends in the middle of this statement", "leaves it out")


def _add(source: Source, model: BlifModel, block: _Block) -> None:
    line, keyword, words, _ = block
    ports = {".inputs": model.inputs, ".outputs": model.outputs, ".clock": model.clocks}
    if keyword == ".names":
        model.gates.append(_cover(source, block))
    elif keyword in ports:
        ports[keyword] += [(line, name) for name in words]
    elif keyword == ".latch":
        model.latches.append(_latch(source, line, words))
    elif keyword == ".subckt":
        model.subcircuits.append(_subcircuit(source, line, words))
    elif keyword in (".conn", ".barbuf"):
        if len(words) != 2:
            raise source.error(line, f"expected '{keyword} FROM TO'")
        model.gates.append(BlifGate(line, words[1], words[:1], BUFFER))
    elif keyword == ".blackbox":
        model.is_black_box = True
    elif keyword in _REFUSED:
        raise source.error(line, f"{keyword} {_REFUSED[keyword]}")
    elif keyword not in _IGNORED:
        raise source.error(line, f"{quoted(keyword)} is not a BLIF keyword that sweeplab knows")


def _is_row(words: list[str], width: int) -> bool:
    cube = "".join(words[:-1])
    return len(cube) == width and not cube.strip("01-") and words[-1] in ("0", "1")


def _cover(source: Source, block: _Block) -> BlifGate:
    if not block.words:
        raise source.error(block.line, ".names needs the name of the signal it defines")
    *operands, name = block.words
    value = block.rows[0][1][-1] if block.rows else "1"
    for line, words in block.rows:
        if not _is_row(words, len(operands)):
            raise source.error(line, f"expected {len(operands)} of 0, 1 and -, a space, and then 0 or 1")
        if words[-1] != value:
            raise source.error(line, f"the cover of {quoted(name)} mixes on-set and off-set lines")
    return BlifGate(block.line, name, operands, cover(["".join(words[:-1]) for _, words in block.rows], value == "1"))


def _latch(source: Source, line: int, words: list[str]) -> BlifLatch:
    reset = words[-1] if len(words) in (3, 5) else "3"
    kind, control = (words[2].lower(), words[3]) if len(words) >= 4 else ("re", "NIL")
    if not 2 <= len(words) <= 5 or reset not in _RESETS or kind not in (*_EDGES, *_UNCLOCKED):
        raise source.error(line, "expected '.latch IN OUT [re|fe CLOCK] [0|1|2|3]'")
    if kind in _UNCLOCKED and control.upper() != "NIL":
        cause = f"{quoted(words[1])} is {_UNCLOCKED[kind]} latch, and only flip-flops on a clock edge can be unrolled"
        raise source.error(line, cause)
    clocking = None if control.upper() == "NIL" else Clocking(control, _EDGES[kind])
    return BlifLatch(line, words[1], words[0], _RESETS[reset], clocking)


def _subcircuit(source: Source, line: int, words: list[str]) -> Subcircuit:
    wiring = {port: signal for port, _, signal in (word.partition("=") for word in words[1:])}
    if not words or len(wiring) < len(words) - 1 or not all(wiring.values()):
        raise source.error(line, "expected '.subckt MODEL PORT=SIGNAL ...', with each port once")
    return Subcircuit(line, words[0], wiring)
