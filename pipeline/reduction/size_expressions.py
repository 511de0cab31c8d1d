"""An evaluator for the arithmetic in size formulas.

Formulas are also read from stored results, which are not trusted, so they are never passed to `eval`.

>>> evaluate_formula("2 * (a + 1) // 4 + (a == 3)", {"a": 3}), names_in("max(a, b) - 1")
(3, ['a', 'b'])
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipeline.core.errors import InputError

_MAX_LENGTH = 400  # this also bounds the depth of nesting
_MAX_NUMBER = 2**31
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS = {"min": np.minimum, "max": np.maximum}
_ALLOWED = "whole numbers, names, brackets, +, -, *, // by a number, ==, min(a, b) and max(a, b)"


def evaluate_formula(text: str, values: Mapping[str, Any]) -> Any:
    """Evaluate a formula on numbers or on whole columns. Raises `InputError` if it is anything but arithmetic."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"a formula has at most {_MAX_LENGTH} characters")
    refusal = InputError(f"the formula {text!r} may use only {_ALLOWED}")

    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)) if number < _MAX_NUMBER:
                return number
            case ast.Name(name):
                return values[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value_of(operand)
            case ast.BinOp(_, ast.FloorDiv(), divisor) if not (isinstance(divisor, ast.Constant) and divisor.value):
                raise refusal
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value_of(left), value_of(right))
            case ast.Compare(left, [ast.Eq()], [right]):
                return (value_of(left) == value_of(right)) * 1
            case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value_of(left), value_of(right))
        raise refusal

    try:
        return value_of(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, OverflowError):
        raise refusal from None


def names_in(text: str) -> list[str]:
    """Return the variables of a formula in the order of their first use. Raises `InputError` for a bad formula."""
    used: dict[str, int] = defaultdict(int)
    evaluate_formula(text, used)
    return list(used)
