"""A layout whose boards grow with the circuit's wiring: gates on a plane, and wires that bend, fork and cross.

`netlist` turns the circuit into two-input gates. `placement` orders them on a plane, `spreading` sizes the grid and
gives each a site, and `routing` finds the wires. `sites` then chooses the tiles. Small circuits get several attempts.
If none is smaller than the compact layout's board, that board is taken.

Invariant: the inputs decide every covered cell, and the asserted cells all hold mines exactly when the goal is true.
The random numbers are seeded and the effort is set by the circuit's size, so a circuit always gets the same board.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import prod

from pipeline.core.logic import FALSE, TRUE, literal_of
from pipeline.core.progress import announce
from pipeline.model.network import Network
from pipeline.reduction.compact import layout as compact
from pipeline.reduction.plan import FloorPlan, Probe
from pipeline.reduction.routed import tiles
from pipeline.reduction.routed.compiled import new_dice
from pipeline.reduction.routed.grid import Routing
from pipeline.reduction.routed.hypergraph import Hypergraph
from pipeline.reduction.routed.netlist import netlist_of
from pipeline.reduction.routed.nets import nets_of
from pipeline.reduction.routed.placement import placed
from pipeline.reduction.routed.routing import routed
from pipeline.reduction.routed.sites import TiledSites
from pipeline.reduction.routed.spreading import spread

MAX_SITES = 4_000_000  # past which routing would take hours, and gigabytes

# Boards depend on these, and a circuit must keep its board.
_EFFORT = 1000  # gates placed, over all attempts
_FILLS = (0.92, 0.92, 1.0, 1.1)  # one for each attempt: how crowded a grid it starts with
_LARGE_FILL, _LARGE = 0.82, 2500  # from so many gates, a crowded grid would take too long
_HOPELESS = 1.5  # times the sites allowed: if the first attempt starts with so many, no other is made
_SPARE_SITES = 12  # a tiny grid may have empty rows and columns, which are cut off


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    fallback = compact.plan(network, goal, free)
    max_cells = fallback.rows * fallback.cols - 1
    floor = routed_plan(network, goal, free, max_cells // tiles.PITCH**2 + _SPARE_SITES)
    if floor is not None and floor.rows * floor.cols <= max_cells:
        return floor
    return replace(fallback, sizes=dict.fromkeys(("routed", "gates", "xors", "ports", "sites"), 0))


def routed_plan(network: Network, goal: int, free: bool, max_sites: int = MAX_SITES) -> FloorPlan | None:
    """None if the circuit folds to no gate or to a constant, or if no attempt keeps within `max_sites`."""
    netlist = netlist_of(network, goal, free)
    if not netlist.gates or not {FALSE, TRUE}.isdisjoint(netlist.roots):
        return None
    nets = nets_of(netlist.gates)
    routing = min(_routings(nets.graph, min(max_sites, MAX_SITES)), key=lambda one: prod(one.used_shape), default=None)
    if routing is None:
        return None
    sites = TiledSites(network, netlist, nets, routing)
    roots = [sites.cell_of[root] for root in netlist.roots]
    return FloorPlan(
        rows=sites.outline.rows,
        cols=sites.outline.cols,
        stamps=sites.stamps,
        inputs=[Probe(*sites.cell_of[literal_of(signal)], when=True) for signal in network.inputs],
        output=roots[0] if free else None,
        asserted=[] if free else roots,
        sizes={
            "routed": 1,
            "gates": len(netlist.gates),
            "xors": len(nets.spare_of),
            "ports": len(sites.ports.used),
            "sites": sites.outline.sites,
        },
        _remains=netlist.remains,
    )


def _routings(graph: Hypergraph, max_sites: int) -> Iterator[Routing]:
    """Each may take no more sites than the one before."""
    fills = _FILLS[: max(1, _EFFORT // graph.num_nodes)] if graph.num_nodes < _LARGE else (_LARGE_FILL,)
    for seed, fill in enumerate(fills):
        dice = new_dice(seed)
        start = spread(graph, placed(graph, fill, dice), fill)
        if not seed and prod(start.shape) > _HOPELESS * max_sites:
            return
        if (routing := routed(graph, start, max_sites, dice)) is not None:
            max_sites = prod(routing.shape)
            yield routing


@cache
def warm_up() -> None:
    """Compiles the kernels, or loads them, on a circuit just hard enough to call each."""
    before = announce("preparing the router, which takes longer the first time")
    network = Network(num_inputs=3)
    a, b, c = map(literal_of, network.inputs)
    routed_plan(network, network.any_of([network.parity([a, b, c]), network.all_of([a, b, c])]), free=False)
    announce(before)
