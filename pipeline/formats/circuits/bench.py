"""ISCAS `.bench` netlists, with the LUTs, multiplexers, constants and flip-flops that ABC adds."""

import re
from collections.abc import Iterator
from functools import cache

from pipeline.core.errors import unknown
from pipeline.core.text import counted
from pipeline.formats.circuits.netlist import Logic, Netlist, cover, encode_lines, name_nets
from pipeline.formats.io import MAX_LUT_INPUTS, ReadOptions, Source, note_at, quote
from pipeline.model import logic
from pipeline.model.circuit import Circuit
from pipeline.model.logic import column_of, is_negated
from pipeline.model.sequential import Design

_NAME = r"[^\s(),=#]+"
_PORT = re.compile(rf"(input|output)\s*\(\s*({_NAME})\s*\)", re.I)
_GATE = re.compile(rf"({_NAME})\s*=\s*(\w+)(?:\s+(?:0x)?([0-9a-f]+))?\s*(?:\(([^()]*)\))?", re.I)
# Each kind of gate: its operator, whether it inverts, and its number of operands if that is fixed.
_KINDS = {
    "AND": ("and", False, None),
    "NAND": ("and", True, None),
    "OR": ("or", False, None),
    "NOR": ("or", True, None),
    "XOR": ("xor", False, None),
    "XNOR": ("xor", True, None),
    "NXOR": ("xor", True, None),
    "MUX": ("mux", False, 3),
    "NOT": ("and", True, 1),
    "INV": ("and", True, 1),
    "BUF": ("and", False, 1),
    "BUFF": ("and", False, 1),
    "VDD": ("and", False, 0),
    "GND": ("or", False, 0),
}
_MUX = cover(["0-1", "11-"])  # as in ABC: MUX(s, p, q) is p if s, and else q
_RESETS = {"DFF": False, "DFF0": False, "DFF1": True, "DFFRSE": False}
_UNUSED_PINS = ["gnd"] * 4  # ABC writes DFFRSE(d, gnd, gnd, gnd, gnd) for a plain flip-flop


def read(source: Source, options: ReadOptions) -> Design:
    netlist = Netlist(source, options, constants={"gnd": False, "vdd": True})
    started = has_output = guessed_reset = False
    for number, line in _statements(source, options):
        if gate := _GATE.fullmatch(line):
            name, kind, table, listed = gate.groups("")
            kind, operands = kind.upper(), listed.replace(",", " ").split()
            if kind in _RESETS and not table:
                netlist.add_flip_flop(number, name, _flip_flop_input(source, number, kind, operands), _RESETS[kind])
                guessed_reset |= not kind[-1].isdigit()
            else:
                netlist.add_gate(number, name, operands, _logic(source, number, kind, table or None, operands))
        elif port := _PORT.fullmatch(line):
            is_input = port[1].lower() == "input"
            (netlist.add_input if is_input else netlist.add_output)(number, port[2])
            has_output |= not is_input
        elif started or re.match(rf"\w*put\w?\s*\(|\w+\(|{_NAME}\s*=", line, re.I):
            raise source.error(number, f"expected INPUT(a), OUTPUT(a) or a = GATE(b, c), not {quote(line)}")
        else:
            continue  # a title
        started = True
    if not has_output:
        raise source.error(None, "there is no OUTPUT line, so the file may be cut short")
    if guessed_reset and options.frames:
        note_at(
            source,
            None,
            "a DFF has no reset value, so it is taken to start at 0; write DFF0 or DFF1 to choose the value",
        )
    return netlist.design()


def _flip_flop_input(source: Source, line: int, kind: str, operands: list[str]) -> str:
    if not operands or operands[1:] not in ([], _UNUSED_PINS):
        raise source.error(line, f"{kind} takes 1 operand, the value to store; clock and reset pins are not supported")
    return operands[0]


def _statements(source: Source, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """Yield the numbered statements. One continues on the next line while its list of operands does."""
    pieces: list[str] = []
    first = 0
    for number, line in source.lines("#"):
        first = first if pieces else number
        pieces.append(line.removesuffix("\\"))
        if not line.endswith((",", "(", "\\")) or not re.search(r"[(=]", pieces[0]):
            yield first, " ".join(pieces).rstrip("; ")
            pieces = []
    if pieces:
        options.tolerate(source, first, "the file ends in the middle of this gate", "ignores that gate")


def _logic(source: Source, line: int, kind: str, table: str | None, operands: list[str]) -> Logic:
    count = len(operands)
    if kind.startswith(("LATCH", "DLATCH")):
        raise source.error(line, f"{quote(kind)} is level-sensitive, and only flip-flops (DFF) can be unrolled")
    if (kind == "LUT") != (table is not None):
        raise source.error(line, "a LUT needs a truth table, as in a = LUT 0x8 (b, c), and no other gate may have one")
    if table is not None:
        if count > MAX_LUT_INPUTS:
            raise source.error(line, f"the LUT has {count} inputs, past the limit of {MAX_LUT_INPUTS}")
        if int(table, 16) > logic.true_table(count):
            raise source.error(line, f"the table {quote(table)} has more than the {2**count} bits of this LUT")
        cubes = logic.cubes(int(table, 16), count)
        marks = [{column_of(literal): "0" if is_negated(literal) else "1" for literal in cube} for cube in cubes]
        return cover(["".join(cube.get(i, "-") for i in range(count)) for cube in marks])
    if kind not in _KINDS:
        raise source.error(line, str(unknown("gate", kind[:40], [*_KINDS, "LUT", *_RESETS])))
    op, inverts, arity = _KINDS[kind]
    if (not count) if arity is None else (count != arity):
        raise source.error(
            line, f"{kind} takes {'at least 1 operand' if arity is None else counted(arity, 'operand')}, not {count}"
        )
    return _MUX if op == "mux" else _shared_logic(op, inverts)


@cache
def _shared_logic(op: str, inverts: bool) -> Logic:
    """Return one function for all gates of a kind, which saves memory in a large file."""
    return lambda builder, operands: builder.negate(builder.combine(op, operands), inverts)


def write(circuit: Circuit) -> Iterator[bytes]:
    nets = name_nets(circuit, "bench", forbidden=r"[\s(),=#\\\x00-\x1f]")
    names = nets.signals
    lines = [f"INPUT({name})" for name in names[: len(circuit.inputs)]] + [f"OUTPUT({name})" for name in nets.outputs]
    for signal, (op, args) in enumerate(circuit.gates, len(circuit.inputs)):
        logic = f"{op.upper()}({', '.join(names[arg] for arg in args)})" if args else "vdd" if op == "and" else "gnd"
        lines.append(f"{names[signal]} = {logic}")
    lines += [f"{alias} = BUFF({name})" for alias, name in nets.aliases]
    yield encode_lines(lines)
