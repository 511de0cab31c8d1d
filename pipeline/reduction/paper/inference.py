"""Rewrites a circuit as a formula whose free board has no certain cell unless the circuit is unsatisfiable.

Every covered cell of the paper layout shows a signal, or one of the four combinations of two signals in an OR gate or a
crossing. Only variables cross, and nothing is asserted, so all their combinations occur. What is left is to let every
gate see all four combinations of its operands.

A *read-once* formula, in which no variable occurs twice, does that by itself. So the goal is first cut into a
conjunction of read-once formulas. As in Plaisted and Greenbaum's encoding, a gate that is shared or would repeat a
variable becomes a new variable, and the implications that the goal needs of it are further conjuncts. Conjuncts without
a common variable are then packed into groups, and each group gets a *fresh* variable that occurs nowhere else:

    (a | b) & (~a | c) & (d | e)    ->    ((a | b) & (d | e) & y1)  &  ((~a | c) & y2)

A group is still read-once. A gate above the groups sees two true operands under a satisfying assignment, and the fresh
variables then make either or both of them false. If there is no such assignment, the output cell is certainly safe.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pipeline.model.logic import FALSE, TRUE, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Network

_Clause = tuple[int, ...]


class Conjunction(NamedTuple):
    """The formula, as the literal `goal` of a `network` of ORs. Its last inputs are the `fresh` variables.

    `sources` has a literal of the circuit's network for each input. With those values, `goal` is the circuit's goal.
    """

    network: Network
    goal: int
    sources: list[int]
    fresh: int


def rewrite(network: Network, goal: int) -> Conjunction:
    """Return the formula for a goal. A CNF keeps its own clauses.

    >>> network = Network(num_inputs=3)
    >>> a, b, c = map(literal_of, network.inputs)
    >>> formula = rewrite(network, network.all_of([network.any_of([a, b]), negation(a), c]))
    >>> formula.network.num_inputs, formula.fresh
    (5, 2)
    """
    cut = _ReadOnceCutter(network, goal)
    conjuncts = list(cut.conjuncts())
    variables = sorted({*network.inputs, *(variable for _, own in conjuncts for variable in own)})
    groups = _pack(conjuncts)
    result = Network(len(variables) + len(groups))
    numbers = {variable_of(FALSE): 0} | {variable: number for number, variable in enumerate(variables, 1)}
    numbers |= {cut.work.first_gate + index: result.first_gate + index for index in range(len(cut.work.gates))}

    def renumber(literal: int) -> int:  # a variable that is not used occurs only in gates that are not used either
        return literal_of(numbers.get(variable_of(literal), 0), is_negated(literal))

    result.gates += [(op, tuple(map(renumber, args))) for op, args in cut.work.gates]
    root = result.all_of(
        [
            result.all_of([*(result.any_of(list(map(renumber, clause))) for clause in group), literal_of(fresh)])
            for fresh, group in enumerate(groups, len(variables) + 1)
        ]
    )
    if network._lineage is not None:
        copies = [(signal, renumber(one)) for signal, one in cut.equal_literals() if variable_of(one) in numbers]
        copies += [(variable_of(goal), negated_if(root, is_negated(goal)))] * (variable_of(goal) >= network.first_gate)
        result._lineage = network._lineage.translated(copies)
    sources = [literal_of(variable) if variable < network.num_signals else FALSE for variable in variables]
    return Conjunction(result, root, sources + [TRUE] * len(groups), len(groups))


def _pack(conjuncts: Iterable[tuple[_Clause, list[int]]]) -> list[list[_Clause]]:
    """Put each conjunct into the first group that has none of its variables. There is at least one group."""
    groups: list[list[_Clause]] = [[]]
    groups_with = defaultdict[int, int](int)  # for each variable, a bit for each group that has it
    for clause, variables in conjuncts:
        taken = 0
        for variable in variables:
            taken |= groups_with[variable]
        first_free = ~taken & (taken + 1)
        if first_free.bit_length() > len(groups):
            groups.append([])
        groups[first_free.bit_length() - 1].append(clause)
        for variable in variables:
            groups_with[variable] |= first_free
    return groups


class _ReadOnceCutter:
    """Translates a network into `work`, in which every gate is a read-once formula.

    Input s of `work` is the variable for signal s of the network, and one more input is spare.
    """

    def __init__(self, network: Network, goal: int) -> None:
        self.work = Network(network.num_signals)
        self._values = {signal: literal_of(signal) for signal in range(network.first_gate)}  # as literals of `work`
        self._supports: dict[int, set[int]] = {}  # the variables under each gate of `work` that has no reader yet
        self._implied: dict[int, list[_Clause]] = {}  # what must hold if a new variable's literal is true
        self._bodies: dict[int, int] = {}  # the literal that each new variable stands for, unless that is an XOR
        clauses = network.asserted_clauses(goal)
        reads = network.fanouts([literal for clause in clauses for literal in clause])
        for signal, (op, args) in enumerate(network.gates, network.first_gate):
            if reads[signal]:
                self._values[signal] = self._xor(signal, *args) if op == "xor" else self._any(args)
            if reads[signal] > 1:
                self._make_variable(signal)
        self._asserted = [literal for literal in map(self._any, clauses) if literal != TRUE]
        if FALSE in self._asserted:  # a board has no constants
            self._asserted = [spare := literal_of(network.num_signals), negation(spare)]

    def conjuncts(self) -> Iterator[tuple[_Clause, list[int]]]:
        """Yield each conjunct with its variables: the goal's own, and the implications of each literal they need."""
        implications: list[tuple[int, _Clause]] = [(TRUE, (literal,)) for literal in self._asserted]
        for premise, clause in implications:  # the list grows
            pending, variables = list(clause), [] if premise == TRUE else [variable_of(premise)]
            while pending:
                literal = pending.pop()
                if (signal := variable_of(literal)) >= self.work.first_gate:
                    _, args = self.work.gates[signal - self.work.first_gate]
                    pending += (negated_if(arg, is_negated(literal)) for arg in args)
                else:
                    variables.append(signal)
                    implications += ((literal, implied) for implied in self._implied.pop(literal, ()))
            yield (negation(premise), *clause), variables

    def equal_literals(self) -> list[tuple[int, int]]:
        """Pair the network's signals with the literals of `work` that have their values."""
        return [*self._values.items(), *self._bodies.items()][1:]

    def _value(self, literal: int) -> int:
        return negated_if(self._values[variable_of(literal)], is_negated(literal))

    def _make_variable(self, signal: int) -> None:
        """Do nothing if the signal is a variable or a constant already."""
        if variable_of(body := self._values[signal]) >= self.work.first_gate:
            self._values[signal], self._bodies[signal] = literal_of(signal), body
            self._implied |= {literal_of(signal): [(body,)], literal_of(signal, negated=True): [(negation(body),)]}

    def _any(self, args: Sequence[int]) -> int:
        leaves = {value for value in map(self._value, args) if variable_of(value) < self.work.first_gate}
        if TRUE in leaves or not leaves.isdisjoint(map(negation, leaves)):
            return TRUE
        support = set(map(variable_of, leaves - {FALSE}))
        for arg in args:
            if (own := self._supports.pop(variable_of(self._value(arg)), None)) is None:
                continue
            if not own.isdisjoint(support):
                self._make_variable(variable_of(arg))
                own = {variable_of(arg)}
            smaller, support = sorted((support, own), key=len)
            support |= smaller
        result = self.work.any_of(list(dict.fromkeys(map(self._value, args))))
        if variable_of(result) >= self.work.first_gate:
            self._supports[variable_of(result)] = support
        return result

    def _xor(self, signal: int, *args: int) -> int:
        """An XOR reads each operand twice, so it and its operands are all variables."""
        for arg in args:
            self._make_variable(variable_of(arg))
        a, b = map(self._value, args)
        if variable_of(a) == variable_of(b) or {a, b} & {FALSE, TRUE}:
            return a ^ b  # on literals, that is the constant or the other operand, with the right sign
        for literal, other in ((literal_of(signal), b), (literal_of(signal, negated=True), negation(b))):
            self._implied[literal] = [(a, other), (negation(a), negation(other))]
        return literal_of(signal)
