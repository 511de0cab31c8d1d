"""The formula that the published floor plan lays out: a tree of two-input ORs with negated edges.

A gate that is read twice would have to be unfolded, which is exponential. It becomes a variable instead, and its
definition is conjoined as an equivalence; so does a gate that feeds an XOR, since the OR-only form reads it twice.

Invariant: the definitions leave each assignment of the inputs exactly one extension to all variables, and under that
extension the root has the goal's value.

x1 XOR x2 is NOT (NOT x1 OR x2) OR NOT (x1 OR NOT x2), with four leaves under two layers of gates:

>>> network = Network(num_inputs=2)
>>> formula = Formula(network, network.parity([literal_of(1), literal_of(2)]))
>>> top = variable_of(formula.root)
>>> len(formula.variables), formula.leaves[top], formula.heights[top]
(2, 4, 2)
"""

import heapq
from collections.abc import Sequence

from pipeline.core.logic import FALSE, TRUE, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Lineage, Network

_FIRST_VARIABLE = literal_of(1)


class Formula:
    """A network's goal as the literal `root` of `tree`.

    The tree's inputs are the variables, and `variables` names the network's literal behind each. `heights` and `leaves`
    give the size of the unfolded subtree under each of its signals. If it `has_definitions`, the first operand of the
    root's gate says that one of them is broken.
    """

    def __init__(self, network: Network, goal: int) -> None:
        reads = _reads(network, goal)
        shared_gates = [signal for signal in range(network.first_gate, network.num_signals) if reads[signal] > 1]
        self.variables = [literal_of(signal) for signal in (*network.inputs, *shared_gates)]
        definitions = []  # clauses, as literals of the tree
        if not self.variables:
            # The floor plan needs a variable, so the constant becomes one.
            self.variables, definitions = [TRUE], [_FIRST_VARIABLE]
        self.tree = Network(len(self.variables))
        self.heights = [0] * self.tree.first_gate
        self.leaves = [1] * self.tree.first_gate

        # The tree's literal for each signal of the network.
        self._in_tree = {variable_of(source): literal_of(number) for number, source in enumerate(self.variables, 1)}
        defined = []  # each shared gate, and the literal that its variable must equal
        for signal, (op, args) in enumerate(network.gates, network.first_gate):
            if not reads[signal]:
                continue
            operands = [self._translated(arg) for arg in args]
            value = self._xor(*operands) if op == "xor" else self._any(operands)
            if signal in self._in_tree:
                variable = self._in_tree[signal]
                definitions += [self._or(negation(variable), value), self._or(variable, negation(value))]
                defined.append((signal, value))
            else:
                self._in_tree[signal] = value

        if goal in (FALSE, TRUE):
            always = self._or(_FIRST_VARIABLE, negation(_FIRST_VARIABLE))
            self.root = always if goal == TRUE else negation(always)
        else:
            self.root = self._translated(goal)
        self.has_definitions = bool(definitions)
        some_broken = None
        if definitions:
            some_broken = self._any([negation(clause) for clause in definitions])
            self.root = negation(self._or(some_broken, negation(self.root)))
        if network._lineage is not None:
            self.tree._lineage = self._lineage(network._lineage, goal, defined, definitions, some_broken)

    def _lineage(
        self, given: Lineage, goal: int, defined: list[tuple[int, int]], definitions: list[int], some_broken: int | None
    ) -> Lineage:
        """A shared gate is in the tree twice, as its variable and as its definition. So is the goal, as the root."""
        root = variable_of(goal), negated_if(self.root, is_negated(goal))
        copies = [copy for copy in (*self._in_tree.items(), *defined, root) if copy[0] != variable_of(FALSE)]
        checks: list[tuple[int | None, int]] = [] if some_broken is None else [(None, some_broken)]
        for number, (signal, _) in enumerate(defined):
            checks += [(signal, clause) for clause in definitions[2 * number : 2 * number + 2]]
        return given.translated(copies, checks)

    def _translated(self, literal: int) -> int:
        return negated_if(self._in_tree[variable_of(literal)], is_negated(literal))

    def _or(self, left: int, right: int) -> int:
        left_signal, right_signal = variable_of(left), variable_of(right)
        self.heights.append(1 + max(self.heights[left_signal], self.heights[right_signal]))
        self.leaves.append(self.leaves[left_signal] + self.leaves[right_signal])
        return self.tree.add("or", (left, right))

    def _xor(self, a: int, b: int) -> int:
        only_a = negation(self._or(negation(a), b))
        only_b = negation(self._or(a, negation(b)))
        return self._or(only_a, only_b)

    def _any(self, operands: Sequence[int]) -> int:
        """Joining the two lowest subtrees first gives the least height. Of the two, the earlier stays on the left."""
        subtrees = list(operands)  # a joined subtree takes the place of its left half
        lowest = sorted((self.heights[variable_of(literal)], place) for place, literal in enumerate(subtrees))
        while len(lowest) > 1:
            (_, one), (_, other) = heapq.heappop(lowest), heapq.heappop(lowest)
            left, right = (one, other) if one < other else (other, one)
            joined = subtrees[left] = self._or(subtrees[left], subtrees[right])
            heapq.heappush(lowest, (self.heights[variable_of(joined)], left))
        return subtrees[0]


def _reads(network: Network, goal: int) -> list[int]:
    """How often each signal is read on the way to the goal, once the XORs are spelt out in ORs."""
    reads = network.fanouts([goal])
    for signal, (op, args) in enumerate(network.gates, network.first_gate):
        if op == "xor" and reads[signal]:
            for arg in args:
                reads[variable_of(arg)] += 1
    return reads
