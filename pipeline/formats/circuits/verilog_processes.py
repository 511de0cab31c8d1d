"""Check that a design's `always` blocks mean the same to a simulator as to Yosys.

Yosys reads a block without a clock as logic that follows everything it reads, and updates all registers at once. A
simulator runs a block only when its sensitivity list says so, and runs the blocks of one clock edge in any order. The
two agree only if no block depends on that difference.

The checks work on RTLIL, Yosys's own form of the design, in which each block is a process. Parameters, loops and
functions are resolved by then. A process names a variable (`\\t`) only where it reads the value that the variable had
before the block ran, and uses a wire of Yosys's own (`$1\\t`) for a value that the block has just assigned.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pipeline.formats.circuits.verilog_text import BLOCK_ATTRIBUTE, LIST_ATTRIBUTE, Block, VerilogText, local_name
from pipeline.formats.io import ReadOptions, quote

Node = tuple[str, int]  # a bit of a wire; with index 0, also a whole memory, cell, condition or process
_Edges = Mapping[Node, list[Node]]

_CONSTANT: Node = ("$constant", 0)
_UNDEFINED: Node = ("$undefined", 0)
_DONT_CARE: Node = ("$dontcare", 0)  # an x for which Yosys picks a value: a division by 0, or an index out of range
_DIVISIONS = ("$div", "$mod", "$divfloor", "$modfloor")
_UNUSED_WRITE = re.compile(r"\$memwr\$|\$mem2reg_wr\$")  # Yosys gives a disabled write port x for its address and data


@dataclass
class _Process:
    node: Node  # stands for everything that the process stores on a clock edge
    block: Block | None  # None for the processes that Yosys makes of function calls and `initial` blocks
    clock: Node | None = None
    updates: dict[Node, Node] = field(default_factory=dict)  # the bits of variables, and their new values
    listed: list[Node] = field(default_factory=list)  # the bits in its sensitivity list

    @property
    def at(self) -> int | None:
        """The index of the block's first token, for messages."""
        return self.block.span.start if self.block else None


class _Graph:
    """The dependencies in a flattened module: what each bit is computed from."""

    def __init__(self, rtlil: str, blocks: list[Block]) -> None:
        self.operands: dict[Node, list[Node]] = defaultdict(list)  # within one clock cycle
        self.stored: dict[Node, list[Node]] = defaultdict(list)  # the registers and memories that take a node's value
        self.inputs: set[str] = set()
        self.sizes: dict[str, int] = {}  # the widths of wires, and the numbers of words of memories
        self.processes: list[_Process] = []
        self.tests: dict[Node, int | None] = {}  # the conditions of `if`, `case` and `===`, with their blocks' tokens
        self._blocks = blocks
        self._attributes: dict[str, str] = {}
        self._lines = self._statements(rtlil)
        for keyword, *words in self._lines:
            if keyword in ("wire", "memory"):
                size = "width" if keyword == "wire" else "size"
                self.sizes[words[-1]] = int(words[words.index(size) + 1]) if size in words else 1
                self.inputs |= {words[-1]} if "input" in words else set()
            elif keyword == "connect":
                self._assign(words, [])
            elif keyword == "cell":
                self._read_cell(*words)
            elif keyword == "process":
                self._read_process(*words)
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node, operands in self.operands.items():
            for operand in operands:
                self.readers[operand].append(node)

    def _statements(self, rtlil: str) -> Iterator[list[str]]:
        """Yield the words of each line. `_attributes` holds the attributes that stand above the latest one."""
        for words in filter(None, map(str.split, rtlil.splitlines())):
            if words[0] == "attribute":
                self._attributes[words[1].removeprefix("\\")] = words[2]
            else:
                yield words
                self._attributes = {}

    def _signals(self, words: list[str]) -> list[list[Node]]:
        """Parse signals into their bits, highest first: `\\a [3:2]`, `2'1x`, `5`, or several within `{ }`."""
        signals: list[list[Node]] = []
        starts = []
        for word in words:
            if word == "{":
                starts.append(len(signals))
            elif word == "}":
                start = starts.pop()
                signals[start:] = [[bit for signal in signals[start:] for bit in signal]]
            elif word.startswith("["):
                high, _, low = word[1:-1].partition(":")
                signals[-1] = [(signals[-1][0][0], index) for index in range(int(high), int(low or high) - 1, -1)]
            elif word.startswith(("\\", "$")):
                signals.append([(word, index) for index in reversed(range(self.sizes[word]))])
            elif "'" in word:
                width, _, digits = word.partition("'")
                digits = digits.removeprefix("s").rjust(int(width), "x")[: int(width)]  # `8'x` is short for eight
                signals.append([_UNDEFINED if digit in "xz" else _CONSTANT for digit in digits])
            else:
                signals.append([_CONSTANT] * 32)
        return signals

    def _assign(self, words: list[str], conditions: list[Node]) -> None:
        targets, values = self._signals(words)
        for target, value in zip(targets, values, strict=True):
            is_unused = value == _UNDEFINED and _UNUSED_WRITE.search(target[0])
            self.operands[target] += conditions if is_unused else [value, *conditions]

    def _read_cell(self, kind: str, name: str) -> None:
        node, parameters = (name, 0), {}
        for keyword, *words in self._lines:
            if keyword == "end":
                break
            if keyword == "parameter":
                parameters[words[-2].removeprefix("\\")] = words[-1]
            elif words[0] == "\\Y" or (words[0] == "\\DATA" and kind.startswith("$memrd")):
                for bit in self._signals(words[1:])[0]:
                    self.operands[bit].append(node)
            elif words[0] in ("\\A", "\\B", "\\S", "\\ADDR"):
                bits = self._signals(words[1:])[0]
                is_variable_b = words[0] == "\\B" and set(bits) != {_CONSTANT}
                self.operands[node] += [*bits, _DONT_CARE] if is_variable_b and _may_give_x(kind, parameters) else bits
        if kind in ("$eqx", "$nex"):
            self.tests[node] = None
        elif kind.startswith("$memrd"):
            memory = parameters["MEMID"][1:-1].replace("\\\\", "\\")
            self.operands[node].append((memory, 0))
            if self.sizes[memory] < 2 ** int(parameters["ABITS"]):
                self.operands[node].append(_UNDEFINED)

    def _read_process(self, name: str) -> None:
        number = self._attributes.get(BLOCK_ATTRIBUTE)
        process = _Process((name, 0), None if number is None else self._blocks[int(number)])
        self.processes.append(process)
        switches: list[list[Node]] = [[]]  # the condition of each open `switch`, which depends on those around it
        trigger = ""
        for keyword, *words in self._lines:
            if keyword == "switch" and LIST_ATTRIBUTE in self._attributes:
                process.listed = self._signals(words)[0]
                switches.append([])
            elif keyword == "switch":
                condition = name, len(self.tests) + 1
                self.tests[condition] = process.at
                self.operands[condition] += [*self._signals(words)[0], *switches[-1]]
                switches.append([condition])
            elif keyword == "case" and switches[-1]:
                labels = self._signals([word for word in words if word != ","])
                self.operands[switches[-1][0]] += [bit for label in labels for bit in label]
            elif keyword == "assign":
                self._assign(words, switches[-1])
            elif keyword == "sync":
                trigger = words[0]
                if trigger in ("posedge", "negedge"):
                    process.clock = self._signals(words[1:])[0][0]
            elif keyword == "update" and trigger in ("always", "posedge", "negedge"):
                for target, value in zip(*self._signals(words), strict=True):
                    process.updates[target] = value
                    if trigger == "always":
                        self.operands[target].append(value)
                    else:
                        self.operands[process.node].append(value)
                        self.stored[value].append(target)
            elif keyword == "memwr":
                for bit in (bit for signal in self._signals(words[1:])[:3] for bit in signal):
                    self.operands[process.node].append(bit)
                    self.stored[bit].append((words[0], 0))
            elif keyword == "end":
                switches.pop()
                if not switches:
                    break


def _may_give_x(kind: str, parameters: Mapping[str, str]) -> bool:
    """Return whether a cell gives x for some value of its second operand."""
    if kind != "$shiftx":
        return kind in _DIVISIONS
    word, index, part = (int(parameters[f"{port}_WIDTH"]) for port in "ABY")
    return parameters["B_SIGNED"] != "0" or 2**index - 1 + part > word


def _is_named(node: Node) -> bool:
    return node[0].startswith("\\")


def _reachable(starts: Iterable[Node], *edges: _Edges, stop: Callable[[Node], bool] = lambda _: False) -> set[Node]:
    """Return `starts` and the nodes that they reach. The search does not continue past a node where `stop` holds."""
    pending, found = list(starts), set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            if not stop(node):
                pending += [other for edge in edges for other in edge.get(node, ())]
    return found


def _quote_name(node: Node) -> str:
    return quote(node[0].removeprefix("\\"))


def check_processes(text: VerilogText, rtlil: str, options: ReadOptions, has_undefined: bool) -> bool:
    """Run all checks, and return whether the netlist may hold an x that comes from the design itself.

    `has_undefined` says that an x remains in the netlist after Yosys has folded its constants. That alone proves
    nothing, since Yosys also writes one for the default of a `case` that needs none.
    """
    checks = _ProcessChecker(text, _Graph(rtlil, text.blocks), options)
    checks.check_logic()
    checks.check_races()
    checks.check_clock()
    origins = checks.undefined_origins() if has_undefined else {}
    checks.check_tests({_DONT_CARE: "a division by 0, or an index that is wider than its vector needs"} | origins)
    return bool(origins)


class _ProcessChecker:
    def __init__(self, text: VerilogText, graph: _Graph, options: ReadOptions) -> None:
        self._text, self._graph, self._options = text, graph, options
        self._clocked = {process.node: process for process in graph.processes if process.clock}
        self._registers = {register for registers in graph.stored.values() for register in registers}

    def _refuse(self, at: int | None, fault: str) -> None:
        self._text.tolerate(self._options, at, fault, "reads the design as a synthesis tool would")

    def _named_operands(self, values: Iterable[Node]) -> set[Node]:
        """Return the bits of the design's own signals that these values are directly computed from."""
        return set(filter(_is_named, _reachable(values, self._graph.operands, stop=_is_named)))

    def check_logic(self) -> None:
        """Check that a block without a clock runs again whenever something that it reads changes."""
        graph, calls = self._graph, self._text.function_calls()
        signals = {local_name(name) for name in graph.sizes if name.startswith("\\")}
        inputs = [(name, index) for name in graph.inputs for index in range(graph.sizes[name])]
        varying = _reachable([*inputs, *self._registers], graph.readers)
        for process in graph.processes:
            if process.clock:
                continue
            reads = self._named_operands(process.updates.values()) & varying
            reads = {bit for bit in reads if bit not in process.updates or self._feeds_another(bit, process)}
            if process.block:
                self._check_block(process, process.block, sorted(reads), signals)
            elif calls and any("$func$" in name for name, _ in process.updates):
                names = {local_name(name) for name, _ in reads}
                at, missing = min(((at, names - named) for at, named in calls), key=lambda call: len(call[1]))
                if missing:
                    self._refuse_hidden_read(at, min(missing))

    def _feeds_another(self, bit: Node, process: _Process) -> bool:
        """Return whether the bit's old value affects another bit that the process assigns.

        If it affects only its own new value, it is a latch or a cycle, which the netlist will show.
        """
        readers = self._graph.readers
        return any(
            other in process.updates and other != bit for other in _reachable(readers[bit], readers, stop=_is_named)
        )

    def _check_block(self, process: _Process, block: Block, reads: list[Node], signals: set[str]) -> None:
        if early := [bit for bit in reads if bit in process.updates and local_name(bit[0]) not in block.nonblocking]:
            fault = f"this block reads {_quote_name(early[0])} before it assigns it, so a simulator uses the old value"
            self._refuse(process.at, fault)
        elif block.events is not None:
            if missing := sorted(set(reads) - self._named_operands(process.listed)):
                fault = f"this block reads {_quote_name(missing[0])}, which its sensitivity list leaves out"
                self._refuse(process.at, f"{fault}, so a simulator keeps old values; write always @*")
        elif block.keyword == "always":
            written = {local_name(name) for name, _ in process.updates}
            if hidden := sorted({local_name(name) for name, _ in reads} - block.names):
                self._refuse_hidden_read(process.at, hidden[0])
            elif written & block.names and not reads and block.names & signals <= written:
                fault = "this always @* block reads no signal, so a simulator never runs it; use assign"
                self._refuse(process.at, fault)

    def _refuse_hidden_read(self, at: int | None, name: str) -> None:
        fault = f"a function or task that is called here reads {quote(name)}, which is not one of its arguments"
        self._refuse(at, f"{fault}, so a simulator does not call it again when that changes")

    def check_races(self) -> None:
        """Check that no clocked block reads a register that another assigns with `=`, since either may run first."""
        for process in self._clocked.values():
            nonblocking = process.block.nonblocking if process.block else set()
            variables = defaultdict(list)
            for bit in filter(_is_named, process.updates):
                if local_name(bit[0]) not in nonblocking:
                    variables[bit[0]].append(bit)
            for bits in variables.values():
                if self._clocked.keys() & _reachable(bits, self._graph.readers) - {process.node}:
                    fault = f"this block assigns {_quote_name(bits[0])} with =, and another clocked block reads it"
                    self._refuse(process.at, f"{fault}, which is a race in a simulator; assign it with <=")

    def check_clock(self) -> None:
        """Check that the clock has no delay and is not stored as data. `Netlist` checks that it is one input."""
        graph, delayed = self._graph, self._text.delayed_nets()
        tree = _reachable([process.clock for process in self._clocked.values() if process.clock], graph.operands)
        for bit in sorted(filter(_is_named, tree)):
            if graph.operands.get(bit) and local_name(bit[0]) in delayed:
                name = _quote_name(bit)
                fault = f"the clock {name} has a delay (#), so its registers may store the values after the edge"
                self._refuse(delayed[local_name(bit[0])], fault)
        origins = [bit for bit in tree if not graph.operands.get(bit)]
        if len(origins) == 1 and origins[0][0] in graph.inputs:
            for node in sorted(self._clocked.keys() & _reachable(origins, graph.readers)):
                fault = f"this block stores a value that depends on its own clock {_quote_name(origins[0])}"
                self._refuse(self._clocked[node].at, f"{fault}, and a simulator reads the clock's value after the edge")

    def undefined_origins(self) -> dict[Node, str]:
        """Return the places where an x can arise, each with its description."""
        graph = self._graph
        never_set = [bit for bit in graph.readers if bit not in graph.operands and bit not in self._registers]
        named = [bit for bit in never_set if _is_named(bit) and bit[0] not in graph.inputs]
        origins = {bit: f"an unset part of {_quote_name(bit)}" for bit in named}
        if _UNDEFINED in graph.readers or _UNDEFINED in graph.stored:
            origins[_UNDEFINED] = "an x in the source, or an address past the end of a memory"
        return origins

    def check_tests(self, origins: Mapping[Node, str]) -> None:
        """Check that no condition can be x, for which a simulator takes `else` in both `if (x)` and `if (!x)`.

        The check follows wires and does not compute values, so it also refuses some correct designs. Examples are a
        division that is guarded against 0, and an x that is assigned only in an unreachable state.
        """
        graph = self._graph
        for cause in dict.fromkeys(origins.values()):
            starts = [origin for origin in origins if origins[origin] == cause]
            if tests := graph.tests.keys() & _reachable(starts, graph.readers, graph.stored):
                fault = "an if, a case or === may test an undefined value, which a simulator treats as neither 0 nor 1"
                self._refuse(graph.tests[min(tests)], f"{fault} (it could come from {cause})")
