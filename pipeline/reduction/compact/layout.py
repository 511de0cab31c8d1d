"""Our own layout: the circuit as a graph, with signals on tracks and gates along bands.

`steps` turns the circuit into a list of ORs. `placement` gives each signal a track and each step a band, with the help
of `orders`, `schedule` and `sorting`. `flows` and `sites` choose the tile at each site, and `lattice` says where on the
board that is.

Invariant: the inputs decide every covered cell, and the asserted cells all hold mines exactly when the goal is true.

x1 OR x2 is one band of two sites. The inputs are read at their north ports, and the last east port is asserted:

>>> from pipeline.core.logic import literal_of
>>> network = Network(num_inputs=2)
>>> floor = plan(network, network.any_of([literal_of(1), literal_of(2)]), free=False)
>>> (floor.rows, floor.cols), [(probe.row, probe.col) for probe in floor.inputs], floor.asserted
((5, 10), [(0, 1), (0, 7)], [(2, 9)])
"""

from math import prod

from pipeline.model.network import Network
from pipeline.reduction.compact.lattice import TO_PORT, board_shape, centre
from pipeline.reduction.compact.placement import place
from pipeline.reduction.compact.schedule import Placement
from pipeline.reduction.compact.sites import Sites
from pipeline.reduction.plan import FloorPlan, Probe
from pipeline.reduction.steps import remains_of, steps_of


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    network, steps = steps_of(network, goal, free)
    goal_signal = steps[-1].result if free else None
    placement = place(steps)
    sites = Sites(network, placement)
    rows, cols = board_shape(placement.bands, placement.tracks)
    asserted = _asserted_ports(placement)
    sizes = {"steps": len(steps), "live": placement.live, "bands": placement.bands, "tracks": placement.tracks}
    return FloorPlan(
        rows=rows,
        cols=cols,
        stamps=sites.stamps,
        logic=[(network, [])],
        inputs=[Probe(row - TO_PORT, col, when=True) for row, col in map(sites.start_of, network.inputs)],
        output=None if goal_signal is None else sites.start_of(goal_signal),
        asserted=asserted,
        sizes=sizes,
        _remains=remains_of(steps, free),
        unpaired=asserted,
    )


def least_cells(network: Network, goal: int, free: bool) -> int:
    """Each step covers a site of its own for each of its signals, and they take the fewest cells on a single track."""
    _, steps = steps_of(network, goal, free)
    return prod(board_shape(bands=sum(len(step.signals) for step in steps), tracks=1))


def _asserted_ports(placement: Placement) -> list[tuple[int, int]]:
    """The east port at the end of each asserted step."""
    ports = []
    for step, band in zip(placement.steps, placement.band_of, strict=True):
        if step.result is None:
            row, col = centre(band, max(placement.track_of[signal] for signal in step.signals))
            ports.append((row, col + TO_PORT))
    return ports
