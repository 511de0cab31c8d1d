"""Pairs off the nodes of a graph, those that share the most small nets first."""

import numpy as np
from scipy.sparse import csr_array

from pipeline.core.arrays import Ints
from pipeline.reduction.routed.hypergraph import Hypergraph

_MAX_PINS = 24  # a larger net says little about which of its nodes belong together
_FULL_PULL = 5040  # of a net of two pins


def paired(graph: Hypergraph) -> Ints:
    """The number of each node's pair. Of an odd number of nodes, one stays alone."""
    pull = _pulls(graph)
    partner = [-1] * graph.num_nodes
    _match(pull, partner)
    alone = np.flatnonzero(np.array(partner) < 0)
    if len(alone) > 1:
        among_them = [-1] * len(alone)
        _match(pull[alone] @ pull[:, alone], among_them)  # through a neighbour that they share
        for node, other in zip(alone.tolist(), among_them, strict=True):
            partner[node] = int(alone[other]) if other >= 0 else -1
    rest = [node for node, other in enumerate(partner) if other < 0]
    for one, other in zip(rest[::2], rest[1::2], strict=False):
        partner[one], partner[other] = other, one
    lower = [node if other < 0 else min(node, other) for node, other in enumerate(partner)]
    return np.unique(lower, return_inverse=True)[1]


def _pulls(graph: Hypergraph) -> csr_array:
    sizes, nets = np.diff(graph.first_pin), graph.net_of_pin
    weights = np.where(sizes <= _MAX_PINS, _FULL_PULL // np.maximum(1, sizes - 1), 0)
    is_counted = weights[nets] > 0
    places, shape = (nets[is_counted], graph.pins[is_counted]), (graph.num_nets, graph.num_nodes)
    members = csr_array((np.ones(len(places[0]), np.int64), places), shape)
    return (members.T @ csr_array((weights[places[0]], places), shape)).tocsr()


def _match(pull: csr_array, partner: list[int]) -> None:
    entries = pull.tocoo()
    is_upper = entries.row < entries.col
    ones, others, strengths = entries.row[is_upper], entries.col[is_upper], entries.data[is_upper]
    order = np.lexsort((others, ones, -strengths))
    for one, other in zip(ones[order].tolist(), others[order].tolist(), strict=True):
        if partner[one] < 0 and partner[other] < 0:
            partner[one], partner[other] = other, one
