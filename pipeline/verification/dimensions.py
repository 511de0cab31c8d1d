"""A circuit's n, l and h: the inputs of the published size formulas, worked out without laying anything out.

The floor plan takes a tree of two-input ORs with negations on its edges. Negations cost nothing, so AND and OR have
the same size. docs/construction.md says how any other circuit becomes such a tree, and this module follows that
text with arithmetic alone:

1. Constants are folded away, and an XOR of many operands becomes a balanced tree of two-input XORs.
2. A gate that is read more than once becomes a variable. XOR reads each operand twice.
3. Each such variable adds two clauses that define it, and the conjunction of those is joined to the goal.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.verification.rules import Goal


class Dimensions(NamedTuple):
    """Variables, literal occurrences, and layers of gates."""

    n: int
    l: int
    h: int


class _Tree(NamedTuple):
    leaves: int
    height: int


class _Node(NamedTuple):
    """An input, or a gate that survives folding. `operands` are the numbers of earlier nodes."""

    operands: tuple[int, ...] = ()
    is_xor: bool = False


class _Signal(NamedTuple):
    """A node, up to negation; or, if that is None, the constant `value`."""

    node: int | None
    value: bool = False


_LEAF = _Tree(leaves=1, height=0)


def dimensions(goal: Goal) -> Dimensions:
    """
    >>> from pipeline.model.circuit import Circuit
    >>> circuit = Circuit(["a", "b"], [("and", [0, 1]), ("not", [0]), ("or", [2, 3])], {"out": 4})
    >>> dimensions(Goal(circuit, {"out": True}))
    Dimensions(n=2, l=3, h=2)
    """
    nodes, root = _folded(goal)
    reads = _reads(nodes, root)
    variables = len(goal.circuit.inputs)
    trees: dict[int, _Tree] = dict.fromkeys(range(variables), _LEAF)
    definitions: list[_Tree] = []
    for number, node in enumerate(nodes):
        if not node.operands or not reads[number]:
            continue
        tree = _joined(trees[operand] for operand in node.operands)
        if node.is_xor:  # (a AND NOT b) OR (NOT a AND b)
            tree = _joined([tree, tree])
        if reads[number] > 1:  # (NOT variable OR tree) AND (variable OR NOT tree)
            variables += 1
            definitions += 2 * [_joined([_LEAF, tree])]
            tree = _LEAF
        trees[number] = tree
    if not variables:  # the plan needs a column, so it gets one variable that is defined as true
        variables, definitions = 1, [_LEAF]
    whole = _joined([_LEAF, _LEAF]) if root is None else trees[root]  # a constant is x OR NOT x, or its negation
    if definitions:
        whole = _joined([_joined(definitions), whole])
    return Dimensions(n=variables, l=whole.leaves, h=max(1, whole.height))


def _joined(parts: Iterable[_Tree]) -> _Tree:
    """The lowest binary tree over the parts. By Kraft's inequality, height h will do once 2^h reaches their sum."""
    leaves = room = 0
    for part in parts:
        leaves += part.leaves
        room += 2**part.height
    return _Tree(leaves, height=(room - 1).bit_length())


def _folded(goal: Goal) -> tuple[list[_Node], int | None]:
    """The nodes, inputs first, and the one that is the goal; None if the goal is a constant."""
    nodes = [_Node() for _ in goal.circuit.inputs]

    def add(operands: list[int], is_xor: bool) -> int:
        if len(operands) == 1:
            return operands[0]
        nodes.append(_Node(tuple(operands), is_xor))
        return len(nodes) - 1

    def gate(operator: str, operands: list[_Signal]) -> _Signal:
        if operator == "not":
            return _Signal(operands[0].node, not operands[0].value)
        varying = [operand.node for operand in operands if operand.node is not None]
        constants = [operand.value for operand in operands if operand.node is None]
        if operator == "xor":
            while len(varying) > 1:
                varying = [add(varying[first : first + 2], is_xor=True) for first in range(0, len(varying), 2)]
            return _Signal(varying[0]) if varying else _Signal(None, sum(constants) % 2 == 1)
        deciding = operator == "or"  # the value of an operand that settles the gate alone
        if deciding in constants:
            return _Signal(None, deciding)
        return _Signal(add(varying, is_xor=False)) if varying else _Signal(None, not deciding)

    signals = [_Signal(number) for number in range(len(nodes))]
    for operator, operands in goal.circuit.gates:
        signals.append(gate(operator, [signals[operand] for operand in operands]))
    outputs = [(signals[goal.circuit.outputs[name]], wanted) for name, wanted in goal.required.items()]
    return nodes, gate("and", [output if wanted else gate("not", [output]) for output, wanted in outputs]).node


def _reads(nodes: list[_Node], root: int | None) -> Counter[int]:
    """How often each node is read on the way to the root."""
    reads = Counter([] if root is None else [root])
    for number in reversed(range(len(nodes))):
        if reads[number]:
            for operand in nodes[number].operands:
                reads[operand] += 2 if nodes[number].is_xor else 1
    return reads
