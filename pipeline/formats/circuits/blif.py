"""BLIF: covers, latches and subcircuits.

The text is first parsed into models, whose parts refer to each other by name. The top model is then flattened into one
netlist. The signal `s` inside a copy of the model `half` is called `half:N/s`, where N numbers the copies.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import NamedTuple

from pipeline.formats.circuits.netlist import BUFFER, Clocking, Logic, Netlist, Nets, cover, encode_lines, name_nets
from pipeline.formats.io import ReadOptions, Source, note_at, quote, unknown_top_error
from pipeline.model.circuit import MAX_SIGNALS, Circuit
from pipeline.model.sequential import Design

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

_CONSTANTS = {"$false": False, "$true": True}  # Yosys may leave out their definitions


# Parsing the models


class _Gate(NamedTuple):
    line: int
    name: str
    operands: list[str]
    logic: Logic


class _Latch(NamedTuple):
    line: int
    name: str
    next: str
    reset: bool | None
    clocking: Clocking | None


class _Subcircuit(NamedTuple):
    """A use of `model`. `wiring` maps each of its ports to a signal of the enclosing model."""

    line: int
    model: str
    wiring: dict[str, str]


@dataclass
class _Model:
    """One `.model`. Each port is listed with its line. `exdc` is the external don't-care network."""

    name: str
    line: int
    inputs: list[tuple[int, str]] = field(default_factory=list)
    outputs: list[tuple[int, str]] = field(default_factory=list)
    clocks: list[tuple[int, str]] = field(default_factory=list)
    gates: list[_Gate] = field(default_factory=list)
    latches: list[_Latch] = field(default_factory=list)
    subcircuits: list[_Subcircuit] = field(default_factory=list)
    is_black_box: bool = False
    exdc: "_Model | None" = None


class _Block(NamedTuple):
    """A line that starts with a dot, and the numbered rows under it."""

    line: int
    keyword: str
    words: list[str]
    rows: list[tuple[int, list[str]]]


_Models = Mapping[str, _Model]


def _parse_models(source: Source, options: ReadOptions) -> dict[str, _Model]:
    models: dict[str, _Model] = {}
    model: _Model | None = None  # the one that is being filled; None after .end
    blocks = list(_blocks(source, options))
    if blocks and blocks[-1].keyword != ".end":
        _check_missing_end(source, options, blocks)
    for block in blocks:
        if block.rows and block.keyword != ".names":
            line, words = block.rows[0]
            if block.keyword not in _REFUSED:
                raise source.error(line, f"{quote(' '.join(words))} is not inside a .names block")
        if block.keyword == ".model" or not models:
            name = " ".join(block.words) if block.keyword == ".model" else ""
            if name in models:
                raise source.error(
                    block.line, f"the model {quote(name)} is already defined on line {models[name].line}"
                )
            model = models[name] = _Model(name, block.line)
        if block.keyword == ".end":
            model = None
        elif model is None:
            raise source.error(block.line, f"{quote(block.keyword)} comes after .end, and outside any .model")
        elif block.keyword == ".exdc":
            if not options.against:
                outcome = "each output has the value that its logic gives"
                note_at(source, block.line, f"the don't-care network is ignored, so {outcome}")
            model.exdc = _Model(model.name, block.line)
            model = model.exdc
        elif block.keyword != ".model":
            _add_block(source, model, block)
    return models


def _check_missing_end(source: Source, options: ReadOptions, blocks: list[_Block]) -> None:
    """Warn of a missing .end. It is optional, but a cover that has lost its last rows would still be valid."""
    last = blocks[-1]
    if last.keyword == ".names" and last.rows and not _is_row(last.rows[-1][1], len(last.words) - 1):
        options.tolerate(
            source, last.rows.pop()[0], "the file ends in an incomplete row, with no .end", "ignores that row"
        )
    elif last.keyword == ".names" and len(last.words) > 1 and not last.rows:
        options.tolerate(
            source,
            last.line,
            "the file ends before this cover's rows, with no .end",
            "reads the cover as the constant 0",
        )
    else:
        note_at(source, None, "there is no .end line, so sweeplab cannot tell whether the file is complete")


def _blocks(source: Source, options: ReadOptions) -> Iterator[_Block]:
    """Yield the blocks of the file. Lines above the first are a title."""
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
    """Yield the number and the words of each line, joined to the next where it ends in a backslash."""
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
        options.tolerate(source, first, "the file ends in the middle of this statement", "ignores that statement")


def _add_block(source: Source, model: _Model, block: _Block) -> None:
    line, keyword, words, _ = block
    ports = {".inputs": model.inputs, ".outputs": model.outputs, ".clock": model.clocks}
    if keyword == ".names":
        model.gates.append(_parse_cover(source, block))
    elif keyword in ports:
        ports[keyword] += [(line, name) for name in words]
    elif keyword == ".latch":
        model.latches.append(_parse_latch(source, line, words))
    elif keyword == ".subckt":
        model.subcircuits.append(_parse_subcircuit(source, line, words))
    elif keyword in (".conn", ".barbuf"):
        if len(words) != 2:
            raise source.error(line, f"expected '{keyword} FROM TO'")
        model.gates.append(_Gate(line, words[1], words[:1], BUFFER))
    elif keyword == ".blackbox":
        model.is_black_box = True
    elif keyword in _REFUSED:
        raise source.error(line, f"{keyword} {_REFUSED[keyword]}")
    elif keyword not in _IGNORED:
        raise source.error(line, f"{quote(keyword)} is not a BLIF keyword that sweeplab knows")


def _is_row(words: list[str], width: int) -> bool:
    cube = "".join(words[:-1])
    return len(cube) == width and not cube.strip("01-") and words[-1] in ("0", "1")


def _parse_cover(source: Source, block: _Block) -> _Gate:
    if not block.words:
        raise source.error(block.line, ".names needs the name of the signal it defines")
    *operands, name = block.words
    value = block.rows[0][1][-1] if block.rows else "1"
    for line, words in block.rows:
        if not _is_row(words, len(operands)):
            raise source.error(line, f"expected {len(operands)} characters (0, 1 or -), a space, and then 0 or 1")
        if words[-1] != value:
            raise source.error(line, f"the cover of {quote(name)} mixes on-set and off-set lines")
    return _Gate(block.line, name, operands, cover(["".join(words[:-1]) for _, words in block.rows], value == "1"))


def _parse_latch(source: Source, line: int, words: list[str]) -> _Latch:
    reset = words[-1] if len(words) in (3, 5) else "3"
    kind, control = (words[2].lower(), words[3]) if len(words) >= 4 else ("re", "NIL")
    if not 2 <= len(words) <= 5 or reset not in _RESETS or kind not in (*_EDGES, *_UNCLOCKED):
        raise source.error(line, "expected '.latch IN OUT [re|fe CLOCK] [0|1|2|3]'")
    if kind in _UNCLOCKED and control.upper() != "NIL":
        cause = f"{quote(words[1])} is {_UNCLOCKED[kind]} latch, and only flip-flops on a clock edge can be unrolled"
        raise source.error(line, cause)
    clocking = None if control.upper() == "NIL" else Clocking(control, _EDGES[kind])
    return _Latch(line, words[1], words[0], _RESETS[reset], clocking)


def _parse_subcircuit(source: Source, line: int, words: list[str]) -> _Subcircuit:
    wiring = {port: signal for port, _, signal in (word.partition("=") for word in words[1:])}
    if not words or len(wiring) < len(words) - 1 or not all(wiring.values()):
        raise source.error(line, "expected '.subckt MODEL PORT=SIGNAL ...', with each port once")
    return _Subcircuit(line, words[0], wiring)


# Flattening


def read(source: Source, options: ReadOptions) -> Design:
    return read_netlist(source, options).design()


def read_netlist(source: Source, options: ReadOptions) -> Netlist:
    """Parse the file, and flatten its top model."""
    models = _parse_models(source, options)
    top = _choose_top(source, models, options.top)
    if not top.outputs:
        raise source.error(None, "the model has no .outputs")
    _check_hierarchy(source, models, top)

    netlist = Netlist(source, options, _CONSTANTS)
    for line, name in top.inputs:
        netlist.add_input(line, name)
    for line, name in top.outputs:
        netlist.add_output(line, name)
    pending, numbers = deque([(top, "")]), count()
    while pending:
        model, prefix = pending.popleft()
        _add_logic(netlist, model, prefix)
        if options.against and model.exdc:
            _add_dont_cares(source, options, netlist, model, model.exdc, is_top=model is top)
        for subcircuit in model.subcircuits:
            inner, inner_prefix = models[subcircuit.model], f"{subcircuit.model}:{next(numbers)}/"
            _connect(source, netlist, subcircuit, inner, prefix, inner_prefix)
            pending.append((inner, inner_prefix))
    for line, name in top.clocks:
        if not netlist.defines(name):
            netlist.add_input(line, name)
    return netlist


def _choose_top(source: Source, models: _Models, wanted: str | None) -> _Model:
    """Return the model that is `wanted`, or else the first one that no other model uses."""
    if not models:
        raise source.error(None, "there is no .model, .inputs or .outputs line")
    if wanted is not None:
        if wanted not in models:
            raise unknown_top_error(source, "model", wanted, models)
        return models[wanted]
    used = {subcircuit.model for model in models.values() for subcircuit in model.subcircuits}
    roots = [model for model in models.values() if model.name not in used and not model.is_black_box]
    if len(roots) > 1:
        first, second = quote(roots[0].name), quote(roots[1].name)
        note_at(source, None, f"reading the model {first}; --top picks another, such as {second}")
    return roots[0] if roots else next(iter(models.values()))


def _check_hierarchy(source: Source, models: _Models, top: _Model) -> None:
    """Check that every model under `top` exists, does not contain itself, and is within the limit when flattened."""
    uses: dict[str, list[str]] = {}
    pending = [top]
    while pending:
        model = pending.pop()
        if model.is_black_box:
            raise source.error(model.line, f"the model {quote(model.name)} is a black box, with no logic")
        if model.name not in uses:
            uses[model.name] = [subcircuit.model for subcircuit in model.subcircuits]
            pending += [_model_of(source, models, subcircuit) for subcircuit in model.subcircuits]
    try:
        bottom_up = list(TopologicalSorter(uses).static_order())
    except CycleError as cycle:
        looped = models[cycle.args[1][0]]
        raise source.error(looped.line, f"the model {quote(looped.name)} contains itself") from None
    sizes: dict[str, int] = {}
    for model in (models[name] for name in bottom_up):
        inside = sum(1 + len(subcircuit.wiring) + sizes[subcircuit.model] for subcircuit in model.subcircuits)
        sizes[model.name] = len(model.gates) + len(model.latches) + inside
        if sizes[model.name] > MAX_SIGNALS:
            raise source.error(model.line, f"when flattened, the model is past the limit of {MAX_SIGNALS:,} signals")


def _model_of(source: Source, models: _Models, subcircuit: _Subcircuit) -> _Model:
    if subcircuit.model not in models:
        is_yosys_cell = subcircuit.model.startswith("$")
        hint = "; in Yosys, run 'techmap; async2sync; dffunmap' before write_blif" if is_yosys_cell else ""
        raise source.error(subcircuit.line, f"the file has no model {quote(subcircuit.model)}{hint}")
    return models[subcircuit.model]


def _add_logic(netlist: Netlist, model: _Model, prefix: str) -> None:
    defined = {gate.name for gate in model.gates}

    def flat(name: str) -> str:
        return name if name in _CONSTANTS and name not in defined else prefix + name

    for line, name, operands, logic in model.gates:
        netlist.add_gate(line, flat(name), [flat(operand) for operand in operands], logic)
    for line, name, stored, reset, clocking in model.latches:
        flat_clocking = clocking._replace(signal=flat(clocking.signal)) if clocking else None
        netlist.add_flip_flop(line, flat(name), flat(stored), reset, flat_clocking)


def _add_dont_cares(
    source: Source, options: ReadOptions, netlist: Netlist, model: _Model, exdc: _Model, is_top: bool
) -> None:
    """Add a don't-care network. It reads the model's inputs and latches, and has its own copy of other names."""
    if not is_top or exdc.latches or exdc.subcircuits:
        fault = "a don't-care network can be compared only if it is in the top model and consists of .names"
        options.tolerate(source, exdc.line, fault, "ignores the network")
        return
    own = {gate.name: f"exdc {gate.name}" for gate in exdc.gates}  # No name in a file can hold a space.
    for line, name, operands, logic in exdc.gates:
        netlist.add_gate(line, own[name], [own.get(operand, operand) for operand in operands], logic)
    outputs, next_states = {name for _, name in model.outputs}, {latch.next for latch in model.latches}
    named = [(gate.line, gate.name) for gate in exdc.gates if gate.name in outputs or gate.name in next_states]
    for line, name in exdc.outputs or named:
        if name in outputs and name not in next_states:
            netlist.add_dont_care(line, name, own.get(name, f"exdc {name}"))
        else:
            kind = "the input of a latch" if name in next_states else "not an output of the model"
            fault = f"{quote(name)} is {kind}, so its don't-cares cannot be compared"
            options.tolerate(source, line, fault, "ignores them")


def _connect(
    source: Source, netlist: Netlist, subcircuit: _Subcircuit, inner: _Model, prefix: str, inner_prefix: str
) -> None:
    inputs = {name for _, name in (*inner.inputs, *inner.clocks)}
    outputs = {name for _, name in inner.outputs}
    for port, signal in subcircuit.wiring.items():
        if port in inputs:
            netlist.add_gate(subcircuit.line, inner_prefix + port, [prefix + signal], BUFFER)
        elif port in outputs:
            netlist.add_gate(subcircuit.line, prefix + signal, [inner_prefix + port], BUFFER)
        else:
            raise source.error(subcircuit.line, f"the model {quote(inner.name)} has no port {quote(port)}")


# Writing


def write(circuit: Circuit) -> Iterator[bytes]:
    nets = name_nets(circuit, "BLIF", forbidden=r"[\s#\x00-\x1f]|\\$")
    lines = [".model circuit"]
    if circuit.inputs:
        lines.append(" ".join([".inputs", *nets.signals[: len(circuit.inputs)]]))
    lines.append(" ".join([".outputs", *nets.outputs]))
    for signal, (op, args) in enumerate(circuit.gates, len(circuit.inputs)):
        lines += _cover_lines(nets, op, [nets.signals[arg] for arg in args], nets.signals[signal])
    lines += [f".names {name} {alias}\n1 1" for alias, name in nets.aliases]
    yield encode_lines([*lines, ".end"])


def _cover_lines(nets: Nets, op: str, operands: list[str], name: str) -> Iterator[str]:
    """Yield the `.names` blocks of a gate. A wide XOR is split into pairs, since its cover would be exponential."""
    if op != "xor":
        operands = list(dict.fromkeys(operands))
    waiting = deque(operands)
    for part in range(len(operands) - 2 if op == "xor" else 0):
        waiting.append(nets.reserve(f"{name}_{part}"))
        yield f".names {waiting.popleft()} {waiting.popleft()} {waiting[-1]}\n01 1\n10 1"
    yield " ".join([".names", *waiting, name])
    if op == "and":
        yield f"{'1' * len(waiting)} 1".lstrip()
    elif op == "not":
        yield "0 1"
    elif op == "xor" and len(waiting) == 2:
        yield "01 1\n10 1"
    elif waiting:
        yield f"{'0' * len(waiting)} 0"
