"""Which nodes each net joins, in the flat arrays that kernels read. A node is a gate, or a cluster of gates."""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints


class Hypergraph(NamedTuple):
    """Net n joins `pins[first_pin[n] : first_pin[n + 1]]`. Node v is on `nets[first_net[v] : first_net[v + 1]]`."""

    first_pin: Ints
    pins: Ints
    first_net: Ints
    nets: Ints

    @property
    def num_nodes(self) -> int:
        return len(self.first_net) - 1

    @property
    def num_nets(self) -> int:
        return len(self.first_pin) - 1

    @property
    def net_of_pin(self) -> Ints:
        return np.repeat(np.arange(self.num_nets), np.diff(self.first_pin))


def hypergraph_of(nets: Ints, nodes: Ints, num_nodes: int) -> Hypergraph:
    """From a net and a node for each pin. The nets are numbered from 0 with no gap. Equal pins count once."""
    nets, nodes = np.divmod(np.unique(nets.astype(np.int64) * num_nodes + nodes), num_nodes)
    by_node = np.argsort(nodes, kind="stable")
    return Hypergraph(
        _firsts(np.bincount(nets)), nodes, _firsts(np.bincount(nodes, minlength=num_nodes)), nets[by_node]
    )


def merged(graph: Hypergraph, cluster_of: Ints) -> Hypergraph:
    """The graph of the clusters, without the nets that lie within one."""
    clusters = int(cluster_of.max()) + 1
    whole = hypergraph_of(graph.net_of_pin, cluster_of[graph.pins], clusters)
    is_kept = np.diff(whole.first_pin) > 1
    nets = whole.net_of_pin
    return hypergraph_of((np.cumsum(is_kept) - 1)[nets[is_kept[nets]]], whole.pins[is_kept[nets]], clusters)


def _firsts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
