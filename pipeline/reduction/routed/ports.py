"""The ports of a finished routing: which wiring tile joins them at each site, and which way up each holds its net.

A site's wires and its colour choose its tile. The tiles then say which ports of a net are equal and which opposite.
That splits each net's ports in two, found as the connected components of a graph of the ports and their negations.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.core.arrays import Ints, groups
from pipeline.core.logic import literal_of, negation
from pipeline.reduction.routed.catalogue import NO_NET, WiringForm, pattern_of, wiring_forms
from pipeline.reduction.routed.grid import FREE, Routing

_DIGITS = 5  # for a side: no net, or the first of the four sides that has the same


class AlikeSites(NamedTuple):
    form: WiringForm
    sites: Ints


class Ports:
    """They go by the numbers of their edges. `net` has each one's, or `NO_NET`.

    `is_inverted` is 1 where a port is opposite to the first of its net. `wiring` has the used sites without a gate.
    """

    def __init__(self, routing: Routing) -> None:
        self._grid = routing.grid
        self.net = np.full(len(routing.grid.users), NO_NET)
        for net, ports in enumerate(routing.ports):
            self.net[ports] = net
        self.used = np.flatnonzero(self.net != NO_NET)
        self.wiring = list(self._wiring_by_form())
        self.is_inverted = self._inversions()

    def around(self, sites: Ints) -> Ints:
        """A row for each side."""
        return np.array([2 * sites, 2 * sites + 1, 2 * (sites - 1), 2 * (sites - self._grid.width) + 1])

    def _wiring_by_form(self) -> Iterator[AlikeSites]:
        sites = np.flatnonzero(self._grid.gate_at == FREE)
        nets = self.net[self.around(sites)]
        is_black = np.sum(np.divmod(sites, self._grid.width), axis=0) % 2
        looks = is_black
        for net in nets:
            looks = _DIGITS * looks + np.where(net == NO_NET, 0, 1 + (nets == net).argmax(axis=0))
        for _, chosen in groups(looks):
            example = nets[:, chosen[0]].tolist()
            if set(example) != {NO_NET}:
                yield AlikeSites(wiring_forms(bool(is_black[chosen[0]]))[pattern_of(example)], sites[chosen])

    def _inversions(self) -> Ints:
        links: list[Ints] = []
        for (_, leads), sites in self.wiring:
            ports = self.around(sites)
            for lead in leads:
                first = next(other for other in leads if other.is_q == lead.is_q)
                ends = np.array([literal_of(ports[one.side], one.is_negated) for one in (first, lead)])
                links += ends, negation(ends)
        ones, others = np.hstack(links)
        nodes = literal_of(len(self.net))
        component = connected_components(coo_array((np.ones(len(ones), bool), (ones, others)), (nodes, nodes)))[1]
        first_of_net = self.used[np.unique(self.net[self.used], return_index=True)[1]]
        return (component[::2] != component[literal_of(first_of_net)][self.net]).astype(np.int64)
