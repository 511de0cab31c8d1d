"""How a layout is declared, the language of its size formulas, and the registry of layouts by name.

A `Layout` lists its tiles, guarantees and size formulas, and has the function that plans a board. Each built-in layout
is a package: `__init__.py` has the declaration, `tiles.py` the gadgets, and `builder.py` the planning code.

Two rules keep those apart. A builder never imports this module or a declaration, so it cannot see the size formulas
that its boards are checked against. A declaration names its builder through `deferred`, so reading it stays cheap.
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from typing import Any, Literal, get_args

import numpy as np

from pipeline.core.errors import InputError, Outputs, unknown
from pipeline.core.plugins import Registry
from pipeline.model.network import Network
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.tile import Tile

FormulaKind = Literal["exact", "upper bound", "compared"]

# The quantities that are counted directly on every board and circuit, without asking the layout.
MEASURED = ("rows", "cols", "area", "num_unrevealed", "num_flags", "hidden_mines", "num_inputs", "circuit_size")
MAX_PARTS = 12  # pictures have this many tints

_MAX_FORMULA_LENGTH = 400  # in characters, which also bounds the depth of nesting
_MAX_NUMBER = 2**31
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FUNCTIONS = {"min": np.minimum, "max": np.maximum}
_ALLOWED = "whole numbers, names, brackets, +, -, *, // by a number, ==, min(a, b) and max(a, b)"

LAYOUTS = Registry(
    "layout",
    {name: f"pipeline.reduction.{name}:LAYOUT" for name in ("paper", "compact", "kaye", "routed")},
    function_of=lambda layout: layout.plan,
)


def evaluate_formula(text: str, values: Mapping[str, Any]) -> Any:
    """Evaluate a size formula over numbers or columns. Raises `InputError` if the text is anything but arithmetic.

    Formulas are also read from stored results, so the text is interpreted here and never run by Python.

    >>> evaluate_formula("2 * (a + 1) // 4 + (a == 3)", {"a": 3})
    3
    """
    if len(text) > _MAX_FORMULA_LENGTH:
        raise InputError(f"a formula may have at most {_MAX_FORMULA_LENGTH} characters")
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
    """Return the names that a formula uses, in the order of their first use. Raises as `evaluate_formula` does.

    >>> names_in("max(a, b) - 1")
    ['a', 'b']
    """
    used: dict[str, int] = defaultdict(int)
    evaluate_formula(text, used)
    return list(used)


@dataclass(frozen=True)
class SizeFormula:
    """A claim that a measured `quantity` equals, or is at most, an `expression`, such as "3 + 6 * gates".

    The measured quantities are `rows`, `cols`, `area`, `num_unrevealed`, `num_flags`, `hidden_mines`, `num_inputs` and
    `circuit_size`. The expression may use those and the layout's own, with whole numbers, `+`, `-`, `*`, `//` by a
    number, `==`, `min` and `max`. A run checks a formula of the kind `exact` or `upper bound`. One of the kind
    `compared` is shown, but cannot fail. The claim applies to the listed values of `outputs`. The report prints
    `source` and `text`.
    """

    quantity: str
    expression: str
    _: KW_ONLY
    kind: FormulaKind = "exact"
    source: str = "its layout"
    outputs: Sequence[str] = tuple(Outputs)
    text: str = ""

    def __post_init__(self) -> None:
        names_in(self.expression)  # rejects an invalid expression
        if self.quantity not in MEASURED:
            raise unknown("measured quantity", self.quantity, MEASURED)
        if self.kind not in get_args(FormulaKind):
            raise unknown("kind of formula", self.kind, get_args(FormulaKind))
        for value in self.outputs:
            if value not in tuple(Outputs):
                raise unknown("value of outputs", value, map(str, Outputs))


@dataclass(frozen=True, eq=False)
class Layout:
    """A construction of boards. `plan(network, goal, free)` returns the `FloorPlan` for one circuit.

    `goal` is the literal that is true when the outputs are as required. If `free` is true, every input must have a
    placement. `parts` names up to twelve roles of tiles, for pictures. `quantities` maps the name of each size that a
    plan reports to its meaning. `plan` may raise `LimitError` to refuse a circuit. Runs check the guarantees
    `one_solution` and `fixed_total`, and `sweeplab tiles` checks `implied_flags`.

    A layout that has `plan_inference(network, goal)` guarantees a sound reduction to inference: on that free board, no
    cell is certain if the goal is satisfiable, and the output cell is safe if it is not. Runs check this too.
    """

    plan: Callable[[Network, int, bool], FloorPlan]
    _: KW_ONLY
    tiles: Sequence[Tile]
    parts: Sequence[str]
    quantities: Mapping[str, str] = field(default_factory=dict)
    formulas: Sequence[SizeFormula] = ()
    one_solution: bool = False
    fixed_total: bool = False
    implied_flags: bool = False
    plan_inference: Callable[[Network, int], FloorPlan] | None = None
    # One-off work, such as importing and compiling, that a run does before it starts timing.
    _warm_up: Callable[[], object] = field(default=lambda: None, repr=False)
    # A quick lower bound on the cells of a board, for a layout that plans slowly. It may change the network.
    _min_cells: Callable[[Network, int, bool], int] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if len(self.parts) > MAX_PARTS:
            raise InputError(f"a layout may have at most {MAX_PARTS} parts, not {len(self.parts)}")
        for name in self.quantities:
            if name in MEASURED or not name.isidentifier():
                raise InputError(
                    f"{name!r} cannot name a layout's quantity: use a single word that is not the name of a measured"
                    " quantity"
                )
        for formula in self.formulas:
            self._check_formula(formula)
        for tile in self.tiles:
            if self.one_solution and tile.is_ambiguous:
                raise InputError(
                    f"tile {tile.name!r} has two solutions for the same inputs, but the layout declares one_solution"
                )

    def _check_formula(self, formula: SizeFormula) -> None:
        known = [*self.quantities, *MEASURED]
        for name in (formula.quantity, *names_in(formula.expression)):
            if name not in known:
                raise InputError(f"the formula for {formula.quantity}: {unknown('quantity', name, known)}")
            if name == "hidden_mines" and not self.fixed_total:
                raise InputError("a formula can use hidden_mines only if the layout declares fixed_total")


def deferred(module: str, function: str) -> Callable[..., Any]:
    """Return a stand-in for a function, which imports the function's module only when it is called."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(import_module(module), function)(*args, **kwargs)

    call.__module__ = module  # so that the rows of a plugin which reuses the function depend on that module
    return call


def layout_named(name: str) -> Layout:
    """Return a built-in layout, or one that another package lists as an entry point."""
    try:
        layout = LAYOUTS.entry(name)
    except InputError as error:
        if name not in LAYOUTS.names() or repr(name) in str(error):
            raise
        raise InputError(f"layout {name!r}: {error}") from None
    if not isinstance(layout, Layout):
        raise InputError(f"the entry point of layout {name!r} must name a pipeline.Layout, not {type(layout).__name__}")
    return layout


def require_inference(name: str) -> Callable[[Network, int], FloorPlan]:
    """Return a layout's `plan_inference`, or refuse the layout."""
    if (plan := layout_named(name).plan_inference) is None:
        raise InputError(
            f"the layout {name!r} does not guarantee a sound reduction to inference, so its boards could have certain"
            " cells although the circuit is satisfiable; the layout 'paper' does"
        )
    return plan
