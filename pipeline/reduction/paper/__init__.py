"""The paper layout: Thieme and Basten's published construction, and the size formulas that it is checked against."""

from functools import partial
from importlib import import_module
from typing import Any

from pipeline.core.errors import Outputs
from pipeline.reduction.layouts import Layout, SizeFormula, deferred
from pipeline.reduction.paper import tiles

_BUILDER = "pipeline.reduction.paper.builder"

PUBLISHED_SOURCE = "published"  # the CircuitSAT to Minesweeper rule of problem-reductions, after Thieme and Basten
ASSERTING_OUTPUTS = Outputs.ASSERTED, Outputs.PLANTED  # the boards on which the output cell is a flag
_PUBLISHED: dict[str, Any] = {"source": PUBLISHED_SOURCE, "outputs": (*ASSERTING_OUTPUTS, Outputs.FREE)}
_INFERENCE: dict[str, Any] = {"source": "ours, for inference", "outputs": (Outputs.INFERENCE,)}
# The published expression for num_unrevealed. Splits come in pairs that hold five mines.
# The published num_revealed is area - num_unrevealed - num_flags. That holds on any board, so it is not listed below.
E = "2 * l + 3 * g_or + 2 * (g_wire + w_norm + w_inv) + 3 * crossings + 5 * splits // 2"

LAYOUT = Layout(
    deferred(_BUILDER, "plan"),
    tiles=tiles.ALL,
    parts=("variable", "crossing", "balance", "inversion", "wiring", "gate", "output", "fresh variable"),
    quantities={
        "n": "variables",
        "l": "literal occurrences",
        "h": "gate layers",
        "g_or": "OR gates",
        "g_wire": "wire gates",
        "w_norm": "wires, not counting balance wires",
        "w_inv": "inverters",
        "crossings": "crossings",
        "splits": "splits",
        "displacement_mines": "hidden mines in displacement pieces",
        "fresh": "variables that are read once and have no column",
    },
    formulas=(
        SizeFormula("rows", "3 + 6 * l", text="3 + 6l", **_PUBLISHED),
        SizeFormula("cols", "11 + 6 * n + 17 * h", text="11 + 6n + 17h", **_PUBLISHED),
        SizeFormula("area", "(3 + 6 * l) * (11 + 6 * n + 17 * h)", text="(3 + 6l)(11 + 6n + 17h)", **_PUBLISHED),
        SizeFormula("num_unrevealed", E, text="E", source=PUBLISHED_SOURCE, kind="compared", outputs=ASSERTING_OUTPUTS),
        SizeFormula("hidden_mines", E, text="E", source="our reading", kind="compared", outputs=ASSERTING_OUTPUTS),
        SizeFormula(
            "hidden_mines",
            f"{E} + displacement_mines",
            text="E + displacement_mines",
            source="ours",
            outputs=ASSERTING_OUTPUTS,
        ),
        # A free board lacks the output's flag. If gates became variables, it has one for their definitions instead.
        SizeFormula(
            "hidden_mines",
            f"{E} + displacement_mines + (n == num_inputs)",
            text="E + displacement_mines + [n = num_inputs], if free",
            source="ours",
            outputs=[Outputs.FREE],
        ),
        SizeFormula("rows", "3 + 6 * (l + fresh)", text="3 + 6(l + fresh)", **_INFERENCE),
        SizeFormula("cols", "11 + 6 * n + 17 * h", text="11 + 6n + 17h", **_INFERENCE),
        SizeFormula("hidden_mines", f"{E} + displacement_mines + 1", text="E + displacement_mines + 1", **_INFERENCE),
        # This one uses nothing that the layout reports. An XOR is the largest gate, with 12 literals and up to 4 fresh
        # variables, and the goal's own conjuncts add at most 4 leaves for each signal.
        SizeFormula(
            "rows",
            "3 + 120 * circuit_size + 24 * num_inputs",
            text="3 + 120 circuit_size + 24 num_inputs",
            kind="upper bound",
            **_INFERENCE,
        ),
    ),
    one_solution=True,
    fixed_total=True,
    implied_flags=True,
    plan_inference=deferred(_BUILDER, "plan_inference"),
    _warm_up=partial(import_module, _BUILDER),
)
