"""Checks what a layout claims against the circuit and the rules of the game. No claim is taken on trust.

There are three kinds of claim: the placement for some inputs, the sizes n, l and h, and the solutions of a tile.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import VerificationError
from pipeline.model.board import COVERED, FLAG, Board, Cell
from pipeline.model.circuit import satisfies
from pipeline.verification.methods import Goal
from pipeline.verification.placements import verify
from pipeline.verification.proofs import clue_clauses


class Witness(NamedTuple):
    """A layout's `placement` for one assignment of the `inputs`, and the inputs that it has `read_back` from that.

    The `asserted` flags hold a mine exactly when the goal is met, or always if the board is `free`. Those that are
    `unpaired` take a mine from the total when they hold none. The `output` cell holds one exactly when the goal is met.
    """

    board: Board
    free: bool
    inputs: Mapping[str, bool]
    placement: Bools
    read_back: Mapping[str, bool]
    asserted: Sequence[Cell]
    unpaired: Sequence[Cell]
    output: Cell | None


def check_witness(goal: Goal, witness: Witness) -> None:
    """Check a witness. With the asserted flags removed, its placement must fit every clue and the total."""
    placement, cells = witness.placement, witness.board.cells.copy()
    for place in witness.asserted:
        if cells[place] != FLAG:
            raise VerificationError(f"cell {list(place)} should assert the output, but has no flag")
        cells[place] = COVERED
    missing = sum(not placement[place] for place in witness.unpaired)
    total = witness.board.mines
    verify(Board(cells, None if total is None else max(0, total - missing)), placement)
    if witness.read_back != dict(witness.inputs):
        raise VerificationError("the placement does not map back to the inputs it was made from")
    is_met = satisfies(goal.circuit, witness.inputs, goal.required)
    if all(placement[place] for place in witness.asserted) != (is_met or witness.free):
        raise VerificationError("the asserted cells disagree with the circuit")
    if witness.output is not None and placement[witness.output] != is_met:
        raise VerificationError("the output cell disagrees with the circuit")


def check_inputs(goal: Goal, inputs: Mapping[str, bool]) -> None:
    """Check that the inputs read from a solution of the goal's board meet the goal."""
    if not satisfies(goal.circuit, inputs, goal.required):
        raise VerificationError("the inputs read from the placement do not satisfy the circuit")


# The inputs of the published size formulas
#
# The paper layout takes a tree of two-input ORs with negations on its edges. Negations cost nothing, so AND and OR have
# the same size. Any other circuit becomes such a tree by the rules below. This code follows them with arithmetic
# alone, and lays nothing out:
#
# 1. Constants are folded away, and an XOR of many operands becomes a balanced tree of two-input XORs.
# 2. A gate that is read more than once becomes a variable. XOR reads each operand twice.
# 3. Each such variable adds two clauses that define it, and the conjunction of those is joined to the goal.


class Dimensions(NamedTuple):
    """The numbers of variables (n), literal occurrences (l) and layers of gates (h)."""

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
    """A node or its negation, or the constant `value` if `node` is None."""

    node: int | None
    value: bool = False


_LEAF = _Tree(leaves=1, height=0)


def compute_dimensions(goal: Goal) -> Dimensions:
    """Work out the n, l and h of the paper layout's formula.

    >>> from pipeline.model.circuit import Circuit
    >>> circuit = Circuit(["a", "b"], [("and", [0, 1]), ("not", [0]), ("or", [2, 3])], {"out": 4})
    >>> compute_dimensions(Goal(circuit, {"out": True}))
    Dimensions(n=2, l=3, h=2)
    """
    nodes, root = _fold_constants(goal)
    reads = _count_reads(nodes, root)
    variables = len(goal.circuit.inputs)
    trees: dict[int, _Tree] = dict.fromkeys(range(variables), _LEAF)
    definitions: list[_Tree] = []
    for number, node in enumerate(nodes):
        if not node.operands or not reads[number]:
            continue
        tree = _join(trees[operand] for operand in node.operands)
        if node.is_xor:  # (a AND NOT b) OR (NOT a AND b)
            tree = _join([tree, tree])
        if reads[number] > 1:  # (NOT variable OR tree) AND (variable OR NOT tree)
            variables += 1
            definitions += 2 * [_join([_LEAF, tree])]
            tree = _LEAF
        trees[number] = tree
    if not variables:  # the plan needs a column, so it gets one variable that is defined as true
        variables, definitions = 1, [_LEAF]
    whole = _join([_LEAF, _LEAF]) if root is None else trees[root]  # a constant is x OR NOT x, or its negation
    if definitions:
        whole = _join([_join(definitions), whole])
    return Dimensions(n=variables, l=whole.leaves, h=max(1, whole.height))


def _join(parts: Iterable[_Tree]) -> _Tree:
    """Return the lowest binary tree over the parts. Kraft's inequality gives its height from theirs."""
    leaves = room = 0
    for part in parts:
        leaves += part.leaves
        room += 2**part.height
    return _Tree(leaves, height=(room - 1).bit_length())


def _fold_constants(goal: Goal) -> tuple[list[_Node], int | None]:
    """Return the nodes, inputs first, and the number of the goal's node, which is None if the goal is constant."""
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


def _count_reads(nodes: list[_Node], root: int | None) -> Counter[int]:
    """Count how often each node is read on the way to the root."""
    reads = Counter([] if root is None else [root])
    for number in reversed(range(len(nodes))):
        if reads[number]:
            for operand in nodes[number].operands:
                reads[operand] += 2 if nodes[number].is_xor else 1
    return reads


# The solutions of tiles


class DrawnSolutions(NamedTuple):
    """Some covered `cells`, as rows of [row, col], and a row of `solutions` for each way that they may hold mines."""

    cells: Ints
    solutions: Ints

    def admits(self, placement: Bools) -> bool:
        return bool((self.solutions == placement[tuple(self.cells.T)]).all(axis=1).any())


class ExtraSolutionSearch:
    """Searches a small board for solutions that its tiles do not declare. It uses a SAT solver, and so misses none.

    The board's mine total is ignored, because a layout's clues must work without it.
    """

    def __init__(self, board: Board) -> None:
        from pysat.solvers import Solver

        self._board = board.with_mines(None)
        self._is_covered = board.cells == COVERED
        self._variables = self._is_covered.cumsum().reshape(board.cells.shape)
        self._spare = count(board.num_unrevealed + 1)
        self._solver = Solver(name="minisat22")
        for block in clue_clauses(board):
            self._solver.append_formula(block.tolist())

    def undrawn(self, groups: Sequence[DrawnSolutions], given: Iterable[tuple[Cell, bool]]) -> Bools | None:
        """Return a solution with the `given` cells in which some group has none of its drawn solutions, or None."""
        query, *selectors = islice(self._spare, len(groups) + 1)
        self._solver.add_clause([-query, *selectors])
        for selector, (cells, solutions) in zip(selectors, groups, strict=True):
            opposites = self._variables[tuple(cells.T)] * (1 - 2 * solutions.astype(np.int64))
            self._solver.append_formula([-selector, *differs] for differs in opposites.tolist())
        assumed = [int(self._variables[place]) * (1 if mine else -1) for place, mine in given]
        if not self._solver.solve([query, *assumed]):
            return None
        placement = self._board.cells == FLAG
        placement[self._is_covered] = np.array(self._solver.get_model()[: self._board.num_unrevealed]) > 0
        verify(self._board, placement)
        return placement


def remove_flags(board: Board, flags: Collection[Cell]) -> Board:
    """Return the board with these flags as covered cells, and without a total."""
    cells = board.cells.copy()
    for place in flags:
        cells[place] = COVERED
    return Board(cells)


def find_unforced_flag(board: Board, asserted: Collection[Cell]) -> Bools | None:
    """Return a placement that fits the clues and the `asserted` flags but leaves another flag empty, or None."""
    flags = np.argwhere(board.cells == FLAG)
    bare = Board(np.where(board.cells == FLAG, COVERED, board.cells))
    return ExtraSolutionSearch(bare).undrawn(
        [DrawnSolutions(flags, np.ones((1, len(flags)), np.int8))], [(place, True) for place in asserted]
    )
