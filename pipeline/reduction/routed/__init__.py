"""The routed layout: gates are placed on a plane, and wires are routed between them.

Its modules, in the order to read them:

    builder      runs the stages below, and turns the result into tiles
    tiles        what a site can hold, and why the number of mines is fixed
    netlist      the circuit as two-input gates, and as a hypergraph
    placement    gives each gate a site, by simulated annealing
    routing      finds the wires, by negotiated congestion
    maze         the routing grid, and the rerouting of one net by A* search

A circuit must get the same board on every machine. So the compiled loops use integers, and only those floating-point
operations that IEEE 754 defines to the last bit.
"""

from pipeline.reduction.compact import LAYOUT as COMPACT
from pipeline.reduction.layouts import Layout, SizeFormula, deferred
from pipeline.reduction.routed import tiles

_BUILDER = "pipeline.reduction.routed.builder"

LAYOUT = Layout(
    deferred(_BUILDER, "plan"),
    tiles=tiles.ALL,
    parts=COMPACT.parts,
    quantities={
        "routed": "1 for a routed board, or 0 for the compact layout's board, whose other quantities are 0 too",
        "gates": "gates of two inputs",
        "xors": "the XORs among those gates",
        "ports": "cells that two tiles share: the length of all wires",
        "sites": "places for a tile, including unused ones",
    },
    formulas=(
        SizeFormula(
            "area",
            "16 * sites + area * (1 - routed)",
            text="16 sites, if routed",
            source="restates our code",
            kind="upper bound",
        ),
    ),
    one_solution=True,
    fixed_total=True,
    _warm_up=deferred(_BUILDER, "warm_up"),
    _min_cells=deferred("pipeline.reduction.routed.netlist", "min_cells"),  # which needs no Numba
)
