"""Networks: circuits in the normal form that layouts and encoders work on, and their Tseitin encoding.

A network has only OR and XOR gates, and its constants are folded. A NOT costs nothing, because gates read literals. By
De Morgan's laws, an AND is the negation of the OR of its negated operands.

Invariant: a gate reads only earlier signals, so one pass in order evaluates the network.

x1 AND NOT x2 becomes the negation of one gate, NOT x1 OR x2:

>>> network = Network.of(Circuit(["x1", "x2"], [("not", [1]), ("and", [0, 2])], {"out": 3}))
>>> network.gates == [("or", (negation(literal_of(1)), literal_of(2)))]
True
>>> network.outputs["out"] == negation(literal_of(network.first_gate))
True
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import product
from typing import NamedTuple

from pipeline.model.circuit import Circuit
from pipeline.model.constraints import Constraints, from_clauses
from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negated_if, negation, variable_of


@dataclass
class Network:
    """A circuit of OR gates and two-input XOR gates, with its constants folded.

    Signal 0 is the constant false, followed by the `inputs` and, from `first_gate` up to `num_signals`, the gates.
    Literal 2s stands for signal s, and 2s + 1 for its negation. Each of `gates` is `("or", literals)` or `("xor", (a,
    b))`. The methods `any_of`, `all_of` and `parity` add gates, and return the literal of the result.
    """

    num_inputs: int
    gates: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)  # each an operator and its operands
    outputs: dict[str, int] = field(default_factory=dict)
    _lineage: "Lineage | None" = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, circuit: Circuit) -> "Network":
        return cls._with_literals(circuit)[0]

    @classmethod
    def _with_literals(cls, circuit: Circuit) -> tuple["Network", list[int]]:
        """Convert a circuit, and also return the network's literal for each of the circuit's signals."""
        network = cls(len(circuit.inputs))
        literals = [literal_of(signal) for signal in network.inputs]  # by the circuit's own signal numbers
        build = {"and": network.all_of, "or": network.any_of, "xor": network.parity}
        for op, args in circuit.gates:
            if op == "not":
                [arg] = args
                literals.append(negation(literals[arg]))
            else:
                literals.append(build[op]([literals[arg] for arg in args]))
        network.outputs = {name: literals[signal] for name, signal in circuit.outputs.items()}
        return network, literals

    @property
    def inputs(self) -> range:
        """The signals of the inputs."""
        return range(1, self.first_gate)

    @property
    def first_gate(self) -> int:
        return self.num_inputs + 1

    @property
    def num_signals(self) -> int:
        return self.first_gate + len(self.gates)

    def add(self, op: str, args: Sequence[int]) -> int:
        """Add a gate without folding any constants, and return its literal."""
        self.gates.append((op, tuple(args)))
        return literal_of(self.num_inputs + len(self.gates))

    def any_of(self, args: Sequence[int]) -> int:
        """Return a literal for the OR of the arguments, adding a gate if one is needed."""
        if TRUE in args:
            return TRUE
        kept = [arg for arg in args if arg != FALSE]
        if len(kept) > 1:
            return self.add("or", kept)
        return kept[0] if kept else FALSE

    def all_of(self, args: Sequence[int]) -> int:
        """Return a literal for the AND of the arguments, adding a gate if one is needed."""
        return negation(self.any_of([negation(arg) for arg in args]))

    def parity(self, args: Sequence[int]) -> int:
        """Return a literal for the XOR of the arguments, built as a balanced tree of two-input gates."""
        level = [arg for arg in args if arg not in (FALSE, TRUE)]
        while len(level) > 1:
            odd_one_out = [level.pop()] if len(level) % 2 else []
            level = [self.add("xor", level[i : i + 2]) for i in range(0, len(level), 2)] + odd_one_out
        return negated_if(level[0] if level else FALSE, args.count(TRUE) % 2)

    def goal(self, required: Mapping[str, bool]) -> int:
        """Return a literal that is true when the named outputs have the given values."""
        return self.all_of([negated_if(self.outputs[name], not value) for name, value in required.items()])

    def asserted_clauses(self, goal: int) -> list[tuple[int, ...]]:
        """Return clauses that together say that `goal` is true. Its conjunctions are split up, to any depth."""
        clauses: list[tuple[int, ...]] = []
        first_gate = self.first_gate
        pending, seen = [goal], {TRUE}
        while pending:
            literal = pending.pop()
            if literal in seen:
                continue
            seen.add(literal)
            signal = variable_of(literal)
            op, args = self.gates[signal - first_gate] if signal >= first_gate else ("input", ())
            if op != "or":
                clauses.append(() if literal == FALSE else (literal,))
            elif is_negated(literal):
                pending += map(negation, reversed(args))
            else:
                clauses.append(args)
        return clauses

    def fanouts(self, roots: Sequence[int]) -> list[int]:
        """Count how often each signal is read on the way to `roots`. A signal that they do not depend on gets 0."""
        uses = [0] * self.num_signals
        for root in roots:
            uses[variable_of(root)] += 1
        first_gate = self.first_gate
        for signal in reversed(range(first_gate, len(uses))):
            if uses[signal]:
                _, args = self.gates[signal - first_gate]
                for arg in args:
                    uses[variable_of(arg)] += 1
        return uses

    def evaluate(self, inputs: Sequence[int]) -> list[int]:
        """Return the value, 0 or 1, of every literal."""
        when_false, when_true = (0, 1), (1, 0)  # the values of a signal and of its negation
        values = [*when_false]  # the constant
        for bit in inputs:
            values += when_true if bit else when_false
        value_of = values.__getitem__
        for op, args in self.gates:
            if op == "or":
                holds = any(map(value_of, args))
            else:
                left, right = args
                holds = values[left] != values[right]
            values += when_true if holds else when_false
        return values


# The Tseitin encoding


def encode_circuit(circuit: Circuit, required: Mapping[str, bool]) -> Constraints:
    """Encode a circuit as constraints, so that it can be solved directly as a baseline for its board.

    There is one solution for each assignment that gives the required outputs. The inputs are the first variables.
    """
    network = Network.of(circuit)
    clauses, variables = tseitin_clauses(network, network.goal(required))
    renumbered = ([literal_of(variables[variable_of(old)], is_negated(old)) for old in clause] for clause in clauses)
    return from_clauses(len(variables), renumbered)


def tseitin_clauses(
    network: Network, goal: int, also_define: Iterable[int] = ()
) -> tuple[list[tuple[int, ...]], dict[int, int]]:
    """Return clauses over the network's literals that say that `goal` is true, and a variable for each signal in use.

    The variables count from 1, starting with the inputs. A gate that is only asserted needs no variable, so a CNF comes
    out as its own clauses. The literals in `also_define` get a variable in any case, even if they are constants.
    """
    clauses = network.asserted_clauses(goal)
    uses = network.fanouts([*also_define, *(literal for clause in clauses for literal in clause)])
    signals = list(network.inputs)
    for signal, (op, args) in enumerate(network.gates, network.first_gate):
        if uses[signal]:
            signals.append(signal)
            clauses += _gate_clauses(literal_of(signal), op, args)
    if uses[variable_of(TRUE)]:
        signals.append(variable_of(TRUE))
        clauses.append((TRUE,))
    return clauses, {signal: variable for variable, signal in enumerate(signals, 1)}


def _gate_clauses(output: int, op: str, args: Sequence[int]) -> list[tuple[int, ...]]:
    """Return clauses that hold exactly when the literal `output` has the value of the gate."""
    if op == "or":
        return [(negation(output), *args), *((output, negation(arg)) for arg in args)]
    # One clause for each pair of values: if the arguments have these values, the output is their XOR.
    left, right = args
    return [(negated_if(left, a), negated_if(right, b), negated_if(output, a == b)) for a, b in product((0, 1), (0, 1))]


# Tracing a network back to its circuit

NO_ORIGIN = -1


class OriginKind(IntEnum):
    """How a literal of a network relates to a signal of the source circuit."""

    SAME = 1  # it has the signal's value, for all inputs
    PIECE = 2  # it is a step on the way to that value
    CHECK = 3  # it helps to enforce that a variable has that value; with `NO_ORIGIN`, that all such variables do


class OriginLink(NamedTuple):
    """Links a literal to its `origin`: a signal of the circuit, or the number after the last signal for the goal."""

    literal: int
    origin_kind: OriginKind
    origin: int


@dataclass(frozen=True)
class Lineage:
    """What the literals of a network stand for in the circuit that it came from.

    Only the interactive page needs this, so a network has a lineage only on request. Code that translates such a
    network into another one has to translate the lineage too.

    Here the circuit's signal 2 is the negation of the network's signal 3, which a translation turns into signal 5:

    >>> lineage = Lineage([OriginLink(7, OriginKind.SAME, origin=2)])
    >>> [(link.literal, link.origin) for link in lineage.translated([(3, 10)]).links]
    [(11, 2)]
    """

    links: Sequence[OriginLink]

    @classmethod
    def of(cls, literals: Iterable[int]) -> "Lineage":
        """Build a lineage from the literal of each origin in turn. The network must have made its gates in that order.

        The signals between the newest one so far and an origin's own signal are then the pieces of that origin.
        """
        links, newest = [], 0
        for origin, literal in enumerate(literals):
            between = range(newest + 1, variable_of(literal))
            links += [OriginLink(literal_of(signal), OriginKind.PIECE, origin) for signal in between]
            links.append(OriginLink(literal, OriginKind.SAME, origin))
            newest = max(newest, variable_of(literal))
        return cls(links)

    def translated(self, copies: Iterable[tuple[int, int]], checks: Iterable[tuple[int | None, int]] = ()) -> "Lineage":
        """Return the lineage of a network that was translated from this one.

        Each of `copies` pairs a signal of this network with an equal literal of the new one. Each of `checks` pairs a
        signal of this network, or None for all of them, with a new literal that checks the variable for that signal.
        """
        by_signal = self._by_signal()
        links = [
            link._replace(literal=negated_if(copy, is_negated(link.literal)))
            for signal, copy in [(variable_of(FALSE), FALSE), *copies]
            for link in by_signal[signal]
        ]
        for checked, literal in checks:
            known = [] if checked is None else by_signal[checked]
            links.append(OriginLink(literal, OriginKind.CHECK, known[0].origin if known else NO_ORIGIN))
        return Lineage(links)

    def with_pieces(self, pieces: Iterable[tuple[int, int]]) -> "Lineage":
        """Add pairs of a signal and a literal that belongs to it without helping to compute it."""
        by_signal = self._by_signal()
        added = (
            OriginLink(piece, OriginKind.PIECE, one.origin) for whole, piece in pieces for one in by_signal[whole][:1]
        )
        return Lineage([*self.links, *added])

    def _by_signal(self) -> defaultdict[int, list[OriginLink]]:
        by_signal = defaultdict(list)
        for link in self.links:
            by_signal[variable_of(link.literal)].append(link)
        return by_signal
