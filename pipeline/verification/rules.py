"""A board or a circuit as rules for the reference methods, in the plainest encoding and with no simplification.

Literals are DIMACS: variable v from 1, and -v for its negation.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, product
from typing import NamedTuple

import numpy as np

from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit
from pipeline.model.tiling import HyperbolicBoard

Place = tuple[int, int]


class Goal(NamedTuple):
    """A circuit, and the values that its outputs must have."""

    circuit: Circuit
    required: Mapping[str, bool]


class Rule(NamedTuple):
    """At `least` and at `most` so many of the literals are true."""

    literals: Sequence[int]
    least: int
    most: int


class Rulebook(NamedTuple):
    variables: int
    rules: list[Rule]


def rules_of_board(board: Board) -> Rulebook:
    """Variable v is the v-th covered cell in row order, and is true if that holds a mine.

    >>> rules_of_board(Board([[COVERED, 2, FLAG, COVERED]], mines=2)).rules
    [Rule(literals=[1], least=1, most=1), Rule(literals=range(1, 3), least=1, most=1)]
    """
    variable = {place: number for number, place in enumerate(_places(board.cells == COVERED), 1)}
    flags = set(_places(board.cells == FLAG))
    rules = []
    for clue in _places(board.cells >= 0):
        around = _around(board, clue)
        hidden = int(board.cells[clue]) - len(flags.intersection(around))
        rules.append(Rule([variable[place] for place in around if place in variable], hidden, hidden))
    if board.mines is not None:
        hidden = board.mines - len(flags)
        rules.append(Rule(range(1, len(variable) + 1), hidden, hidden))
    return Rulebook(len(variable), rules)


def _places(chosen: np.typing.NDArray[np.bool_]) -> Iterator[Place]:
    return ((row, col) for row, col in np.argwhere(chosen).tolist())


def _around(board: Board, place: Place) -> list[Place]:
    """With the cell itself, and places off the board: neither is covered or flagged."""
    row, col = place
    if isinstance(board, HyperbolicBoard):
        return [(0, tile) for tile in board.neighbours[col].tolist()]
    return list(product((row - 1, row, row + 1), (col - 1, col, col + 1)))


def rules_of_goal(goal: Goal) -> Rulebook:
    """Clauses with one solution for each assignment that meets the goal: the inputs fix every other variable."""
    fresh = count(1)
    literal = [next(fresh) for _ in goal.circuit.inputs]  # for each signal
    false = next(fresh)
    clauses = [[-false]]

    def any_of(operands: list[int]) -> int:
        result = next(fresh)
        clauses.append([-result, *operands])
        clauses.extend([result, -operand] for operand in operands)
        return result

    def differ(a: int, b: int) -> int:
        result = next(fresh)
        clauses.extend([[-result, a, b], [-result, -a, -b], [result, -a, b], [result, a, -b]])
        return result

    for operator, signals in goal.circuit.gates:
        operands = [literal[signal] for signal in signals]
        if operator == "not":
            result = -operands[0]
        elif operator == "or":
            result = any_of(operands)
        elif operator == "and":
            result = -any_of([-operand for operand in operands])
        else:
            result = false
            for operand in operands:
                result = differ(result, operand)
        literal.append(result)
    for name, value in goal.required.items():
        output = literal[goal.circuit.outputs[name]]
        clauses.append([output if value else -output])
    return Rulebook(next(fresh) - 1, [Rule(clause, 1, len(clause)) for clause in clauses])
