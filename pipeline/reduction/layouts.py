"""What a layout declares about itself. All else that sweeplab does with it follows from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args

from pipeline.core.errors import InputError, unknown
from pipeline.core.outcomes import Outputs
from pipeline.core.plugins import Registry
from pipeline.model.network import Network
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.size_expressions import names_in
from pipeline.reduction.tile import Tile

FormulaKind = Literal["exact", "upper bound", "compared"]

# What is counted on every board and circuit, whatever the layout says.
MEASURED = ("rows", "cols", "area", "num_unrevealed", "num_flags", "hidden_mines", "num_inputs", "circuit_size")
MAX_PARTS = 12  # as many as a picture has tints for


@dataclass(frozen=True)
class SizeFormula:
    """A claim that the measured `quantity` is given by an `expression`, such as "3 + 6 * gates".

    One of kind `exact` or `upper bound` must hold, and one of kind `compared` is only reported. It speaks of the boards
    with one of these `outputs`. The report says whose it is by `source`, and writes it as `text` if that is given.
    """

    quantity: str
    expression: str
    _: KW_ONLY
    kind: FormulaKind = "exact"
    source: str = "its layout"
    outputs: Sequence[str] = tuple(Outputs)
    text: str = ""

    def __post_init__(self) -> None:
        names_in(self.expression)
        if self.quantity not in MEASURED:
            raise unknown("measured quantity", self.quantity, MEASURED)
        if self.kind not in get_args(FormulaKind):
            raise unknown("kind of formula", self.kind, get_args(FormulaKind))
        for asked in self.outputs:
            if asked not in tuple(Outputs):
                raise unknown("value of outputs", asked, map(str, Outputs))


@dataclass(frozen=True, eq=False)
class Layout:
    """A way to turn circuits into boards: `plan(network, goal, free)` gives the `FloorPlan` for one circuit.

    `tiles` are its gadgets, and `parts` name the jobs that they do, for pictures. `quantities` has the name and the
    meaning of each size that its plans give, and its `formulas` may use those.

    Its guarantees each bring a check. `one_solution`: an assignment has no more than one placement. `fixed_total`: all
    placements have as many mines, so boards carry a total. `implied_flags`: the clues imply each flag that asserts
    nothing.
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
    _warm_up: Callable[[], None] = field(default=lambda: None, repr=False)  # work that no timing should include
    # A quick lower bound on the cells of a plan's board, for a layout whose plans are slow. It may change the network.
    _least_cells: Callable[[Network, int, bool], int] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if len(self.parts) > MAX_PARTS:
            raise InputError(f"a layout has at most {MAX_PARTS} parts, not {len(self.parts)}")
        for name in self.quantities:
            if name in MEASURED or not name.isidentifier():
                raise InputError(f"a layout's quantity must be one word, and none of those measured: not {name!r}")
        for formula in self.formulas:
            self._check(formula)
        for tile in self.tiles if self.one_solution else ():
            if tile.has_choices:
                raise InputError(f"tile {tile.name!r} has two solutions for the same inputs, against one_solution")

    def _check(self, formula: SizeFormula) -> None:
        known = [*self.quantities, *MEASURED]
        for name in (formula.quantity, *names_in(formula.expression)):
            if name not in known:
                raise InputError(f"the formula for {formula.quantity}: {unknown('quantity', name, known)}")
            if name == "hidden_mines" and not self.fixed_total:
                raise InputError("a formula can use hidden_mines only if fixed_total is promised")


# The layouts by name: ours, and those that other packages list as entry points.


LAYOUTS = Registry(
    "layout",
    {name: f"pipeline.reduction.{name}:LAYOUT" for name in ("paper", "compact", "kaye", "routed")},
    function_of=lambda layout: layout.plan,
)


def layout_named(name: str) -> Layout:
    try:
        layout = LAYOUTS.entry(name)
    except InputError as error:
        if name not in LAYOUTS.names() or repr(name) in str(error):
            raise
        raise InputError(f"layout {name!r}: {error}") from None
    if not isinstance(layout, Layout):
        raise InputError(f"the entry point of layout {name!r} must name a pipeline.Layout, not {type(layout).__name__}")
    return layout
