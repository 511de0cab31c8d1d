"""The routed layout as a plugin. Numba is imported with the first plan, so that a report can do without it."""

from pipeline.model.network import Network
from pipeline.reduction.compact import LAYOUT as COMPACT
from pipeline.reduction.compact import builder as compact
from pipeline.reduction.layouts import Layout, SizeFormula
from pipeline.reduction.plan import FloorPlan
from pipeline.reduction.routed import tiles
from pipeline.reduction.routed.netlist import netlist_of

# Gates placed in two dimensions, and wires routed between them.
#
# In the order to read them:
#
#     layout        the way in: the attempts, and when the compact board is taken instead
#     tiles         what a site can hold, and why the total is fixed
#     netlist       the circuit as two-input gates
#       nets          and as a `hypergraph` of them
#     placement     orders the gates on a plane, by `pairing` and `annealing`
#     spreading     sizes the grid, and gives each gate a site
#     grid          sites, edges and their prices
#     routing       rounds of `negotiation`, and `widening` when those stall
#       mending       one net's new wires
#       maze          one new way
#     sites         a routing as stamps, with the help of `ports`, `catalogue` and `outline`
#     compiled      how the inner loops are compiled


def _plan(network: Network, goal: int, free: bool) -> FloorPlan:
    from pipeline.reduction.routed import builder

    builder.warm_up()
    return builder.plan(network, goal, free)


def _warm_up() -> None:
    from pipeline.reduction.routed import builder

    builder.warm_up()


def _least_cells(network: Network, goal: int, free: bool) -> int:
    """The board is either the compact one or a grid with a white site for each gate, so every other site at most.

    Sites take the fewest cells in a single row, because the board's rim is cut off.
    """
    fallback = compact.least_cells(network, goal, free)
    sites = max(1, 2 * len(netlist_of(network, goal, free).gates) - 1)
    return min(fallback, (tiles.PITCH - 1) * (tiles.PITCH * sites - 1))


LAYOUT = Layout(
    _plan,
    tiles=tiles.ALL,
    parts=COMPACT.parts,
    quantities={
        "routed": "1, or 0 if the board is the compact layout's, and then the rest are 0 too",
        "gates": "gates of two inputs",
        "xors": "those of them that are XORs",
        "ports": "cells that two tiles share: the length of all wires",
        "sites": "places for a tile, used or not",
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
    _warm_up=_warm_up,
    _least_cells=_least_cells,
)
