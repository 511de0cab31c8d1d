"""Signal names in circuit files: resolving them when reading, and choosing them when writing.

A reader adds inputs, gates and outputs to a `Netlist` by name, in any order. The gates are then built in the order of
their definitions, each after its operands. That order determines the board, so it must not change.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.formats.io import ReadOptions, Source, note, note_at, quote
from pipeline.model.circuit import MAX_SIGNALS, Builder, Circuit, unused_name
from pipeline.model.network import Network
from pipeline.model.sequential import Design, FlipFlop, SequentialCircuit

Logic = Callable[[Builder, list[int]], int]  # builds a gate from its operands' signals, and returns its signal

_NAME_COMMENT = re.compile(r"^(?:c )?sweeplab name (-?[0-9]{1,18}) (.*\S)", re.M)


# Reading


class Clocking(NamedTuple):
    """The clock of a flip-flop, and the edge that triggers it."""

    signal: str
    rising: bool


class Undefined(NamedTuple):
    """A name that is read on `line` and defined nowhere. It `matters` if an output or a flip-flop depends on it."""

    name: str
    line: int
    matters: bool


class _NamedFlipFlop(NamedTuple):
    line: int
    next: str
    reset: bool | None
    clocking: Clocking | None


class Netlist:
    """A circuit whose signals still refer to each other by name. A file may use `constants` without defining them."""

    def __init__(self, source: Source, options: ReadOptions, constants: Mapping[str, bool] | None = None) -> None:
        self._source, self._options, self._constants = source, options, constants or {}
        self._inputs: dict[str, int] = {}  # the line of each name, here and in `_outputs`
        self._outputs: dict[str, int] = {}
        self._dont_cares: dict[str, tuple[str, int]] = {}  # by output, the name of its don't-care and the line
        self._gates: dict[str, tuple[int, Sequence[str], Logic]] = {}
        self._flip_flops: dict[str, _NamedFlipFlop] = {}

    def add_input(self, line: int, name: str) -> None:
        self._check_new_name(line, name)
        self._inputs[name] = line

    def add_gate(self, line: int, name: str, operands: Sequence[str], logic: Logic) -> None:
        self._check_new_name(line, name)
        self._gates[name] = line, tuple(operands), logic

    def add_flip_flop(
        self, line: int, name: str, next: str, reset: bool | None, clocking: Clocking | None = None
    ) -> None:
        self._check_new_name(line, name)
        self._flip_flops[name] = _NamedFlipFlop(line, next, reset, clocking)

    def add_output(self, line: int, name: str) -> None:
        self._outputs.setdefault(name, line)

    def add_dont_care(self, line: int, output: str, name: str) -> None:
        self._dont_cares[output] = name, line

    def defines(self, name: str) -> bool:
        return name in self._gates or name in self._inputs or name in self._flip_flops

    def _line_of(self, name: str) -> int:
        if name in self._gates:
            return self._gates[name][0]
        return self._inputs[name] if name in self._inputs else self._flip_flops[name].line

    def _check_new_name(self, line: int, name: str) -> None:
        if self.defines(name):
            raise self._source.error(line, f"{quote(name)} is already defined on line {self._line_of(name)}")
        if len(self._gates) + len(self._inputs) + len(self._flip_flops) >= MAX_SIGNALS:
            raise self._source.error(line, f"the circuit is past the limit of {MAX_SIGNALS:,} signals")

    def design(self) -> Design:
        """Build the circuit, which is sequential if there are flip-flops."""
        try:
            return self._build()
        except KeyError:  # Looking for undefined names only now spares a correct file a second pass.
            self._handle_undefined()
            return self._build()

    def _build(self) -> Design:
        builder = Builder([*self._inputs, *self._flip_flops])
        signals = {name: signal for signal, name in enumerate(builder.inputs)}
        for name, (_, operands, logic) in self._gates.items():
            if name not in signals:
                try:
                    known = [signals[operand] for operand in operands]
                except KeyError:
                    self._build_with_operands(name, builder, signals)
                else:
                    signals[name] = logic(builder, known)
        outputs = {name: signals[name] for name in self._outputs}
        flip_flops = [FlipFlop(signals[stored.next], stored.reset) for stored in self._flip_flops.values()]
        dont_cares = {output: signals[name] for output, (name, _) in self._dont_cares.items()}
        clock = self._clock(signals)
        for port in (*builder.inputs, *outputs):
            signals.pop(port, None)
        step = builder.finish(outputs, names=signals, dont_cares=dont_cares)
        if not flip_flops:
            return step
        if clock is not None and _is_data(clock, step, flip_flops):
            clock_name = quote(step.inputs[clock])
            note_at(self._source, None, f"the clock {clock_name} is also read as data, so it stays an input")
            clock = None
        return SequentialCircuit(step, flip_flops, clock=clock)

    def _build_with_operands(self, root: str, builder: Builder, signals: dict[str, int]) -> None:
        """Build a gate after all that it depends on. The search keeps its own stack, so any depth will do."""
        pending, entered = [(root, False)], set()
        while pending:
            name, ready = pending.pop()
            if name in signals:
                continue
            _, operands, logic = self._gates[name]
            if ready:
                signals[name] = logic(builder, [signals[operand] for operand in operands])
                continue
            if name in entered:
                raise self._cycle_error(name, [waiting for waiting, is_open in pending if is_open])
            entered.add(name)
            pending.append((name, True))
            pending += [(operand, False) for operand in reversed(operands)]

    def _cycle_error(self, name: str, path: list[str]) -> Exception:
        """Report a cycle by a signal that the author named, if it has one. Names made by tools begin with $."""
        shown = next((member for member in path[path.index(name) :] if not member.startswith("$")), name)
        return self._source.error(self._line_of(shown), f"{quote(shown)} depends on itself, so the circuit has a cycle")

    def _clock(self, signals: Mapping[str, int]) -> int | None:
        """Return the input that clocks the flip-flops, if they name one. Only one clock and edge can be unrolled."""
        edge: tuple[int, bool] | None = None
        for name, (_, _, _, clocking) in self._flip_flops.items():
            if clocking is None:
                continue
            if signals[clocking.signal] >= len(self._inputs):
                cause = f"{quote(name)} is clocked by logic and not by an input, and such a clock cannot be unrolled"
                raise self._source.error(self._line_of(name), cause)
            edge = edge or (signals[clocking.signal], clocking.rising)
            if edge != (signals[clocking.signal], clocking.rising):
                cause = f"{quote(name)} uses a second clock or clock edge, but unrolling needs a single one"
                raise self._source.error(self._line_of(name), cause)
        return edge[0] if edge else None

    def _roots(self) -> Iterator[tuple[str, int]]:
        """Yield the names that outputs and flip-flops read, each with its line."""
        yield from self._outputs.items()
        yield from self._dont_cares.values()
        for stored in self._flip_flops.values():
            yield stored.next, stored.line
            if stored.clocking:
                yield stored.clocking.signal, stored.line

    def needed(self) -> set[str]:
        """Return the names that an output or a flip-flop depends on."""
        pending, found = [name for name, _ in self._roots()], set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._gates[name][1] if name in self._gates else ()
        return found

    def undefined(self) -> list[Undefined]:
        reads = ((operand, line) for line, operands, _ in self._gates.values() for operand in operands)
        lines: dict[str, int] = {}
        for name, line in (*reads, *self._roots()):
            if not self.defines(name):
                lines.setdefault(name, line)
        needed = self.needed() if lines else set()
        return [Undefined(name, line, name in needed) for name, line in lines.items()]

    def drop_dependents(self, undefined: Iterable[Undefined]) -> None:
        """Remove every gate that depends on these names. No output or flip-flop may depend on them."""
        readers = defaultdict(list)
        for name, (_, operands, _) in self._gates.items():
            for operand in operands:
                readers[operand].append(name)
        pending = [entry.name for entry in undefined]
        while pending:
            name = pending.pop()
            self._gates.pop(name, None)
            pending += readers.pop(name, ())

    def _handle_undefined(self) -> None:
        missing = []
        for entry in self.undefined():
            if entry.name in self._constants:
                self.add_gate(entry.line, entry.name, (), constant(self._constants[entry.name]))
            else:
                missing.append(entry)
        if harmful := [entry for entry in missing if entry.matters]:
            self._options.tolerate(
                self._source, harmful[0].line, self._describe_undefined(harmful), "reads an undefined signal as 0"
            )
            for entry in harmful:
                self.add_gate(entry.line, entry.name, (), constant(False))
        if harmless := [entry for entry in missing if not entry.matters]:
            outcome = "no output depends on it, so the logic that reads it is ignored"
            note_at(self._source, harmless[0].line, f"{self._describe_undefined(harmless)}; {outcome}")
            self.drop_dependents(harmless)

    def _describe_undefined(self, missing: Sequence[Undefined]) -> str:
        name = missing[0].name
        others = f" (nor are {len(missing) - 1:,} more)" if len(missing) > 1 else ""
        defined = (*self._inputs, *self._flip_flops, *self._gates)
        twin = next((known for known in defined if known.lower() == name.lower()), None)
        hint = f"; names are case-sensitive, and there is a {quote(twin)}" if twin else ""
        return f"{quote(name)} is never defined{others}{hint}"


def _is_data(signal: int, step: Circuit, flip_flops: Sequence[FlipFlop]) -> bool:
    is_stored = any(flop.next == signal for flop in flip_flops)
    return is_stored or signal in step.outputs.values() or any(signal in args for _, args in step.gates)


def product(builder: Builder, operands: Sequence[int], cube: str) -> int:
    """Build the AND that is true where `cube`, a string of 0, 1 and -, matches the operands."""
    marks = zip(operands, cube, strict=True)
    return builder.combine("and", [builder.negate(operand, mark == "0") for operand, mark in marks if mark != "-"])


def cover(cubes: Sequence[str], value: bool = True) -> Logic:
    """Return the logic of a gate that has `value` exactly where some cube matches its operands."""

    def logic(builder: Builder, operands: list[int]) -> int:
        return builder.negate(builder.combine("or", [product(builder, operands, cube) for cube in cubes]), not value)

    return logic


def constant(value: bool) -> Logic:
    return cover([""] if value else [])


BUFFER = cover(["1"])


# Writing


@dataclass(frozen=True)
class Nets:
    """The names in a file that is being written.

    `signals` has a name for every signal. Each of `aliases` pairs a further name with the name that it repeats.
    """

    signals: list[str]
    outputs: list[str]
    aliases: list[tuple[str, str]]
    taken: set[str]

    def reserve(self, wanted: str) -> str:
        """Take this name, or a variant of it if it is taken already."""
        name = unused_name(wanted, self.taken)
        self.taken.add(name)
        return name


def name_nets(circuit: Circuit, format: str, forbidden: str) -> Nets:
    """Name every signal. A name that matches the pattern `forbidden`, or is taken, is changed, with a note."""
    nets, pattern = Nets([], [], [], set()), re.compile(forbidden)
    changed = []

    def reserve_legal(wanted: str) -> str:
        name = nets.reserve(pattern.sub("_", wanted) or "_")
        if name != wanted:
            changed.append((wanted, name))
        return name

    own = {signal: reserve_legal(name) for signal, name in enumerate(circuit.inputs)}

    def attach(wanted: str, signal: int) -> str:
        if signal < len(circuit.inputs) and wanted == circuit.inputs[signal]:
            return own[signal]
        name = reserve_legal(wanted)
        if own.setdefault(signal, name) != name:
            nets.aliases.append((name, own[signal]))
        return name

    nets.outputs.extend(attach(name, signal) for name, signal in circuit.outputs.items())
    for name, signal in circuit.names.items():
        attach(name, signal)
    every_signal = range(len(circuit.inputs) + len(circuit.gates))
    nets.signals.extend(own.get(signal) or nets.reserve(f"g{signal}") for signal in every_signal)
    if changed:
        wanted, name = changed[0]
        note(
            f"the {format} format cannot hold some of the circuit's names, so they were changed; for example,"
            f" {wanted!r} became {name!r}"
        )
    return nets


def one_line(name: str) -> str:
    return re.sub(r"[\x00-\x1f\x85]", "_", name).strip() or "_"


def encode_lines(lines: Iterable[object]) -> bytes:
    """Return the lines as UTF-8. A name from Python may hold a lone surrogate, which becomes `?`."""
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


# AIGER and DIMACS have no place for internal names, so each goes in a comment: `sweeplab name LITERAL NAME`.


def name_comment(literal: int, name: str) -> str:
    return f"sweeplab name {literal} {one_line(name)}"


def named_literals(comments: str) -> Iterator[tuple[str, int]]:
    """Yield the name and the literal of each `sweeplab name` comment."""
    return ((found[2], int(found[1])) for found in _NAME_COMMENT.finditer(comments))


def with_names(circuit: Circuit, named: dict[str, tuple[int, bool]]) -> Circuit:
    """Add internal names to a circuit, except those of ports. Each maps to a signal and whether it is negated."""
    builder, ports = Builder(circuit.inputs), {*circuit.inputs, *circuit.outputs}
    builder.gates += circuit.gates
    names = {name: builder.negate(*target) for name, target in named.items() if name not in ports}
    return replace(circuit, gates=builder.gates, names=names)


def network_with_names(circuit: Circuit) -> tuple[Network, dict[str, int]]:
    """Return the circuit as a network, and the literal of each internal name."""
    network, literal_at = Network._with_literals(circuit)
    return network, {name: literal_at[signal] for name, signal in circuit.names.items()}
