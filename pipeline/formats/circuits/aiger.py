"""AIGER 1.9, in ASCII and binary.

While a file is read, a gate is named after its even literal. An entry of a section is named after the section's letter
and its index, such as `o3`, as in the symbol table. The file's own names replace those at the end.
"""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pipeline.core.text import counted
from pipeline.formats.circuits.netlist import (
    Netlist,
    constant,
    cover,
    encode_lines,
    name_comment,
    named_literals,
    network_with_names,
    one_line,
    with_names,
)
from pipeline.formats.io import ReadOptions, Source, note, note_at, quote
from pipeline.model.circuit import MAX_SIGNALS, Circuit, unused_name
from pipeline.model.logic import FALSE, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network
from pipeline.model.sequential import Design, SequentialCircuit

_FIELDS = (
    "the largest variable",
    "the number of inputs",
    "the number of latches",
    "the number of outputs",
    "the number of AND gates",
    "the number of bad-state properties",
    "the number of invariant constraints",
    "the number of justice properties",
    "the number of fairness constraints",
)
_LISTED = {"o": "an output", "b": "a bad-state property", "c": "an invariant constraint"}
_SYMBOL = re.compile(r"([ilobcjf])([0-9]{1,9})\s+(.+)", re.I)
_COMMENTS = re.compile(r"c(?![0-9]+\s+\S)", re.I)  # ABC puts binary extensions right after the c
_AND = {(a, b): cover(["10"[a] + "10"[b]]) for a in (0, 1) for b in (0, 1)}
_WIRE = cover(["1"]), cover(["0"])  # by whether the literal is negated


# Reading


class _Header(NamedTuple):
    largest: int
    inputs: int
    latches: int
    outputs: int
    gates: int
    bad: int = 0
    constraints: int = 0
    justice: int = 0
    fairness: int = 0

    @property
    def sections(self) -> dict[str, int]:
        """The length of each section, by its letter in the symbol table."""
        lengths = self.inputs, self.latches, self.outputs, self.bad, self.constraints, self.justice, self.fairness
        return dict(zip("ilobcjf", lengths, strict=True))


class _Reader:
    """A position in an AIGER file, with the checks that all sections share."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source, self.binary = source, source.data.startswith(b"aig ")
        self._options = options
        self._stream = io.BytesIO(source.data if self.binary else source.text)
        self.line = 0
        self._largest = 0

    def next_line(self) -> str | None:
        for raw in self._stream:
            self.line += 1
            if (text := raw.decode(errors="replace").strip()) and not text.startswith("#"):
                return text
        return None

    def read_rest(self) -> str:
        return self._stream.read().decode(errors="replace")

    def numbers(self, count: int, what: str, optional: int = 0) -> list[int]:
        line = self.next_line()
        if line is None:
            raise self.source.error(self.line, f"the file ends where {what} should follow")
        if not count <= len(words := line.replace(",", " ").split()) <= count + optional:
            raise self.source.error(self.line, f"expected {counted(count, 'number')} for {what}, not {quote(line)}")
        return [self.source.number(self.line, word, "a literal", literal_of(MAX_SIGNALS, 1)) for word in words]

    def literals(self, count: int, what: str, optional: int = 0) -> list[int]:
        literals = self.numbers(count, what, optional)
        if variable_of(max(literals)) > self._largest:
            self._exceed_largest(f"a literal is {max(literals)}, but the header's largest variable is {self._largest}")
        return literals

    def _exceed_largest(self, fault: str) -> None:
        """Handle a variable past the header's largest. Only a binary file cannot be read without that number."""
        if self.binary:
            raise self.source.error(self.line, fault)
        self._options.tolerate(self.source, self.line, fault, "ignores the header's largest variable")
        self._largest = MAX_SIGNALS

    def read_delta(self, most: int) -> int:
        """Read one number of the binary section: seven bits to a byte, lowest first."""
        value = 0
        for shift in range(0, 35, 7):
            byte = self._stream.read(1)
            if not byte:
                raise self.source.error(None, f"the file ends at byte {self._stream.tell()}, inside the AND gates")
            value |= (byte[0] & 127) << shift
            if byte[0] < 128 and value <= most:
                return value
            if byte[0] < 128:
                break
        raise self.source.error(None, f"the AND gate at byte {self._stream.tell()} reads a literal that cannot exist")

    def header(self) -> _Header:
        while (line := self.next_line()) and not re.match(r"a[ai]g[\s,]+\d", line, re.I):
            pass  # a title
        words = (line or "").replace(",", " ").split()
        if not 6 <= len(words) <= 10 or (words[0].lower() == "aig") != self.binary:
            raise self.source.error(self.line if line else None, "expected the header 'aag M I L O A'")
        fields = zip(words[1:], _FIELDS, strict=False)
        header = _Header(*(self.source.number(self.line, word, what, MAX_SIGNALS) for word, what in fields))
        self._largest, defined = header.largest, header.inputs + header.latches + header.gates
        if defined > header.largest or (self.binary and defined != header.largest):
            parts = f"{header.inputs} inputs, {header.latches} latches and {header.gates} gates"
            self._exceed_largest(f"{parts} do not add up to the header's {header.largest} variables")
        if header.latches + header.outputs + header.gates > len(self.source.data):
            raise self.source.error(self.line, "the file is too short for what its header claims")
        if header.justice and not header.bad:
            raise self.source.error(
                self.line, "the file has only justice properties, which cannot be decided in a finite number of frames"
            )
        if header.justice or header.fairness:
            note_at(
                self.source, self.line, "justice and fairness properties are about infinite runs, so they are ignored"
            )
        return header

    def defined_name(self, literal: int) -> str:
        if is_negated(literal) or literal == FALSE:
            raise self.source.error(
                self.line, f"literal {literal} cannot be defined, because it is negated or a constant"
            )
        return str(literal)

    def symbols(self, header: _Header) -> dict[str, list[str]]:
        """Read the symbol table. Return the names of each section's entries, by the section's letter."""
        names = {kind: [f"{kind}{index}" for index in range(count)] for kind, count in header.sections.items()}
        while (line := self.next_line()) and not _begins_comments(line, header):
            symbol = _SYMBOL.fullmatch(line)
            if not symbol or int(symbol[2]) >= len(names[symbol[1].lower()]):
                raise self.source.error(self.line, f"expected a symbol such as 'i0 name', not {quote(line)}")
            names[symbol[1].lower()][int(symbol[2])] = symbol[3]
        for kind, ports in (("i", "inputs"), ("o", "outputs")):
            if len(set(names[kind])) < len(names[kind]):
                raise self.source.error(None, f"two {ports} have the same name")
        return names


def _begins_comments(line: str, header: _Header) -> bool:
    return bool(_COMMENTS.match(line)) or (line[0] in "cC" and not header.constraints)


def read(source: Source, options: ReadOptions) -> Design:
    reader, netlist = _Reader(source, options), Netlist(source, options)
    header = reader.header()
    netlist.add_gate(reader.line, str(FALSE), [], constant(False))
    for variable in range(1, header.inputs + 1):
        literal = literal_of(variable) if reader.binary else reader.literals(1, "an input")[0]
        netlist.add_input(reader.line, reader.defined_name(literal))
    for index in range(header.latches):
        _add_latch(reader, netlist, index, literal_of(header.inputs + 1 + index))
    for kind, what in _LISTED.items():
        for index in range(header.sections[kind]):
            _add_wire(reader, netlist, f"{kind}{index}", reader.literals(1, what)[0])
            netlist.add_output(reader.line, f"{kind}{index}")
    justice_sizes = [reader.numbers(1, "the size of a justice property")[0] for _ in range(header.justice)]
    for _ in range(sum(justice_sizes) + header.fairness):
        reader.literals(1, "a justice or fairness condition")
    first_gate = header.inputs + header.latches + 1
    for variable in range(first_gate, first_gate + header.gates):
        _add_and(reader, netlist, literal_of(variable))

    design = netlist.design()
    numbered = design if isinstance(design, SequentialCircuit) else SequentialCircuit(design)
    named = _apply_symbols(numbered, reader.symbols(header), reader.read_rest())
    if header.latches and header.outputs == 1 and not header.bad and options.frames:
        (output,) = named.step.outputs
        note_at(source, None, f"if the one output marks a bad state, as in older files, use --assert {output}@any")
    return named if header.latches or header.bad or header.constraints else named.step


def _gate_name(literal: int) -> str:
    return str(literal_of(variable_of(literal)))


def _add_wire(reader: _Reader, netlist: Netlist, name: str, literal: int) -> None:
    netlist.add_gate(reader.line, name, [_gate_name(literal)], _WIRE[is_negated(literal)])


def _add_latch(reader: _Reader, netlist: Netlist, index: int, implicit: int) -> None:
    if reader.binary:
        own, stored, *reset = implicit, *reader.literals(1, "a latch", optional=1)
    else:
        own, stored, *reset = reader.literals(2, "a latch", optional=1)
    name, resets = reader.defined_name(own), {(): False, (0,): False, (1,): True, (own,): None}
    if tuple(reset) not in resets:
        raise reader.source.error(reader.line, f"a latch's reset value must be 0, 1 or its own literal, not {reset[0]}")
    _add_wire(reader, netlist, f"l{index}", stored)
    netlist.add_flip_flop(reader.line, name, f"l{index}", resets[tuple(reset)])


def _add_and(reader: _Reader, netlist: Netlist, implicit: int) -> None:
    if reader.binary:
        own = implicit
        left = own - reader.read_delta(own)
        right = left - reader.read_delta(left)
    else:
        own, left, right = reader.literals(3, "an AND gate")
    logic = _AND[is_negated(left), is_negated(right)]
    netlist.add_gate(reader.line, reader.defined_name(own), [_gate_name(left), _gate_name(right)], logic)


def _apply_symbols(design: SequentialCircuit, symbols: Mapping[str, list[str]], comments: str) -> SequentialCircuit:
    """Give the ports the names of the symbol table, and internal signals those of our comments."""
    numbered = design.step

    def listed(kind: str) -> list[int]:
        return [numbered.outputs[f"{kind}{index}"] for index in range(len(symbols[kind]))]

    inputs = dict.fromkeys(symbols["i"])
    for name in symbols["l"]:
        inputs[unused_name(name, inputs)] = None
    outputs = dict(zip(symbols["o"], listed("o"), strict=True))
    bad: dict[str, int] = {}
    for name, signal in zip(symbols["b"], listed("b"), strict=True):
        while name in inputs or name in outputs or name in bad:
            name += "_"
        bad[name] = signal
    step = Circuit(list(inputs), numbered.gates, outputs)
    if named := list(named_literals(comments)):
        signals = {**numbered.names, **{name: signal for signal, name in enumerate(numbered.inputs)}}
        known = ((name, literal) for name, literal in named if _gate_name(literal) in signals)
        step = with_names(step, {name: (signals[_gate_name(lit)], bool(is_negated(lit))) for name, lit in known})
    return replace(design, step=step, bad=bad, constraints=listed("c"))


# Writing


class _AndGraph:
    """A network as two-input AND gates. Each gate is its own literal, its larger operand and its smaller one."""

    def __init__(self, network: Network) -> None:
        self.gates: list[tuple[int, int, int]] = []
        self._first = network.first_gate
        self._literals = [literal_of(variable) for variable in range(network.first_gate)]
        for op, args in network.gates:
            operands = [self.literal(arg) for arg in args]
            self._literals.append(self._or(operands) if op == "or" else self._xor(*operands))

    def literal(self, in_network: int) -> int:
        return negated_if(self._literals[variable_of(in_network)], is_negated(in_network))

    def _and(self, left: int, right: int) -> int:
        literal = literal_of(self._first + len(self.gates))
        self.gates.append((literal, max(left, right), min(left, right)))
        return literal

    def _or(self, operands: list[int]) -> int:
        waiting = deque(negation(operand) for operand in operands)
        while len(waiting) > 1:  # first in, first out makes the tree balanced
            waiting.append(self._and(waiting.popleft(), waiting.popleft()))
        return negation(waiting[0])

    def _xor(self, left: int, right: int) -> int:
        return self._and(self._or([left, right]), negation(self._and(left, right)))


def write(circuit: Circuit, binary: bool = False) -> Iterator[bytes]:
    network, named = network_with_names(circuit)
    ands, inputs = _AndGraph(network), len(circuit.inputs)
    counts = inputs + len(ands.gates), inputs, 0, len(circuit.outputs), len(ands.gates)
    yield encode_lines([" ".join(["aig" if binary else "aag", *map(str, counts)])])
    if not binary:
        yield encode_lines(literal_of(variable) for variable in range(1, inputs + 1))
    yield encode_lines(ands.literal(literal) for literal in network.outputs.values())
    if binary:
        yield b"".join(_encode_delta(gate - left) + _encode_delta(left - right) for gate, left, right in ands.gates)
    else:
        yield encode_lines(f"{gate} {left} {right}" for gate, left, right in ands.gates)
    yield encode_lines([*_symbol_lines("i", circuit.inputs), *_symbol_lines("o", circuit.outputs)])
    if named:
        yield encode_lines(["c", *(name_comment(ands.literal(literal), name) for name, literal in named.items())])


def _symbol_lines(kind: str, names: Iterable[str]) -> Iterator[str]:
    taken: set[str] = set()
    for index, wanted in enumerate(names):
        name = unused_name(one_line(wanted), taken)
        if name != wanted:
            note(f"the AIGER format cannot hold the name {wanted!r}, so it was changed to {name!r}")
        taken.add(name)
        yield f"{kind}{index} {name}"


def _encode_delta(number: int) -> bytes:
    """Encode a number with seven bits to a byte, lowest first. The top bit says that more bytes follow."""
    packed = bytearray()
    while number > 127:
        packed.append(number & 127 | 128)
        number >>= 7
    packed.append(number)
    return bytes(packed)
