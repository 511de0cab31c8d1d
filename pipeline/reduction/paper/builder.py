"""Plans the boards of the Thieme-Basten construction.

The construction takes a formula: a tree of two-input ORs with negations on its edges. `_Formula` makes one from the
circuit, and `_Floor` lays it out. Each variable runs down a column. Each leaf has a row of tiles, which splits off its
variable and carries it east. There, layers of OR gates join neighbouring rows until only the root is left:

    variables | balance | inversion | gate layer 1 | wiring | ... | gate layer h | final inverter

The size follows from the widths of the tiles, so comparing it with the published formulas is an independent check.

Invariant: every horizontal wire that carries a literal to a gate ends in a port that holds the literal's negation,
which is what an OR gate takes in and gives out.

x1 OR x2 has two variables, two leaves and one gate layer. The output lies between the leaves' rows, 4 and 10:

>>> network = Network(num_inputs=2)
>>> floor = plan(network, network.any_of([literal_of(1), literal_of(2)]), free=False)
>>> (floor.rows, floor.cols), floor.output
((15, 40), (7, 37))
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import BAND_CELLS, Ints, groups
from pipeline.model.logic import FALSE, TRUE, column_of, is_negated, literal_of, negated_if, negation, variable_of
from pipeline.model.network import Lineage, Network
from pipeline.reduction.paper import inference, tiles
from pipeline.reduction.plan import FloorPlan, Probe, Stamps, TileCounts, count_copies

_FIRST_VARIABLE = literal_of(1)

_TOP_MARGIN = 2  # rows above the first tile: the flags of an unconnected port, and the clues that imply them
_BOTTOM_MARGIN = 1  # the same below, where the gap after the last tile is one of the two rows
_GAP = 1  # the line of cells between neighbouring tiles
_PITCH = tiles.CROSSING.width + _GAP  # of the square tiles, across and down
_TO_PORT = tiles.CROSSING.width // 2  # cells along a square tile's side, from the corner to the port
_BALANCE_TILES = 2  # in each row
_INVERSION_TILES = 1
_GATE_WIDTH = tiles.OR_GATE.width + _GAP
_WIRING_WIDTH = _PITCH + tiles.displacement(0).width + _GAP
_TO_GATE_EXIT = tiles.OR_GATE.height // 2  # rows from an OR gate's top to its east port
_NOT_P_ROW, _NOT_P_COL = 1, 2  # the cell of an OR gate that holds a mine when its first operand is false

# The variables' tiles are made in batches, so that temporary arrays fit the cache and stay small next to the board.
_MAX_BATCH_TILES = BAND_CELLS // 8
_BASE_BATCH_TILES = 4096
_BATCHES = 16


def plan(network: Network, goal: int, free: bool) -> FloorPlan:
    formula = _Formula(network, goal)
    floor = _Floor(formula)
    output = floor.output_cell()
    if not free:
        asserted = [output]
    elif formula.has_definitions:
        asserted = [floor.definitions_cell()]  # the definitions must hold even when the output is free
    else:
        asserted = []
    return floor.plan([(network, formula.variables)], asserted)


def plan_inference(network: Network, goal: int) -> FloorPlan:
    """Plan a free board on which some cell is certain exactly if the goal is unsatisfiable. `inference` says why."""
    rewritten = inference.rewrite(network, goal)
    formula = _Formula(rewritten.network, rewritten.goal, unfolds=True)
    return _Floor(formula, rewritten.fresh).plan(
        [(network, rewritten.sources), (rewritten.network, formula.variables)], []
    )


class _Formula:
    """A network's goal as the literal `root` of `tree`, a network of two-input ORs.

    Unfolding every gate that is read twice would take exponential space. Such a gate becomes a variable instead, and
    its definition is conjoined as an equivalence. So does a gate that feeds an XOR, since the OR form reads it twice.
    With `unfolds`, shared gates are repeated instead.

    The tree's inputs are the variables, and `variables` has the network's literal for each. `heights` and `leaves` give
    the size of the unfolded subtree under each signal of the tree. If `has_definitions`, the first operand of the
    root's gate is true when some definition is violated.

    Invariant: the definitions give each assignment of the inputs exactly one extension to all variables, and under that
    extension the root has the goal's value.

    x1 XOR x2 is NOT (NOT x1 OR x2) OR NOT (x1 OR NOT x2), with four leaves under two layers of gates:

    >>> network = Network(num_inputs=2)
    >>> formula = _Formula(network, network.parity([literal_of(1), literal_of(2)]))
    >>> top = variable_of(formula.root)
    >>> len(formula.variables), formula.leaves[top], formula.heights[top]
    (2, 4, 2)
    """

    def __init__(self, network: Network, goal: int, unfolds: bool = False) -> None:
        reads = _count_reads(network, goal)
        gates = range(network.first_gate, network.num_signals)
        shared_gates = [signal for signal in gates if reads[signal] > 1 and not unfolds]
        self.variables = [literal_of(signal) for signal in (*network.inputs, *shared_gates)]
        definitions = []  # clauses, as literals of the tree
        if not self.variables:
            # The floor plan needs a variable, so the constant becomes one.
            self.variables, definitions = [TRUE], [_FIRST_VARIABLE]
        self.tree = Network(len(self.variables))
        self.heights = [0] * self.tree.first_gate
        self.leaves = [1] * self.tree.first_gate

        # The tree's literal for each signal of the network.
        self._in_tree = {variable_of(source): literal_of(number) for number, source in enumerate(self.variables, 1)}
        defined = []  # each shared gate, and the literal that its variable must equal
        for signal, (op, args) in enumerate(network.gates, network.first_gate):
            if not reads[signal]:
                continue
            operands = [self._translate(arg) for arg in args]
            value = self._xor(*operands) if op == "xor" else self._any(operands)
            if signal in self._in_tree:
                variable = self._in_tree[signal]
                definitions += [self._or(negation(variable), value), self._or(variable, negation(value))]
                defined.append((signal, value))
            else:
                self._in_tree[signal] = value

        if goal in (FALSE, TRUE):
            always = self._or(_FIRST_VARIABLE, negation(_FIRST_VARIABLE))
            self.root = always if goal == TRUE else negation(always)
        else:
            self.root = self._translate(goal)
        self.has_definitions = bool(definitions)
        violated = None
        if definitions:
            violated = self._any([negation(clause) for clause in definitions])
            self.root = negation(self._or(violated, negation(self.root)))
        if network._lineage is not None:
            self.tree._lineage = self._translate_lineage(network._lineage, goal, defined, definitions, violated)

    def _translate_lineage(
        self, given: Lineage, goal: int, defined: list[tuple[int, int]], definitions: list[int], violated: int | None
    ) -> Lineage:
        """A shared gate is in the tree twice, as its variable and as its definition. The goal is also the root."""
        root = variable_of(goal), negated_if(self.root, is_negated(goal))
        copies = [copy for copy in (*self._in_tree.items(), *defined, root) if copy[0] != variable_of(FALSE)]
        checks: list[tuple[int | None, int]] = [] if violated is None else [(None, violated)]
        for number, (signal, _) in enumerate(defined):
            checks += [(signal, clause) for clause in definitions[2 * number : 2 * number + 2]]
        return given.translated(copies, checks)

    def _translate(self, literal: int) -> int:
        return negated_if(self._in_tree[variable_of(literal)], is_negated(literal))

    def _or(self, left: int, right: int) -> int:
        left_signal, right_signal = variable_of(left), variable_of(right)
        self.heights.append(1 + max(self.heights[left_signal], self.heights[right_signal]))
        self.leaves.append(self.leaves[left_signal] + self.leaves[right_signal])
        return self.tree.add("or", (left, right))

    def _xor(self, a: int, b: int) -> int:
        only_a = negation(self._or(negation(a), b))
        only_b = negation(self._or(a, negation(b)))
        return self._or(only_a, only_b)

    def _any(self, operands: Sequence[int]) -> int:
        """Build an OR tree of the least height by always joining the two lowest subtrees, the earlier on the left."""
        subtrees = list(operands)  # a joined subtree takes the place of its left half
        lowest = sorted((self.heights[variable_of(literal)], place) for place, literal in enumerate(subtrees))
        while len(lowest) > 1:
            (_, one), (_, other) = heapq.heappop(lowest), heapq.heappop(lowest)
            left, right = (one, other) if one < other else (other, one)
            joined = subtrees[left] = self._or(subtrees[left], subtrees[right])
            heapq.heappush(lowest, (self.heights[variable_of(joined)], left))
        return subtrees[0]


def _count_reads(network: Network, goal: int) -> list[int]:
    """Return how often each signal is read on the way to the goal, once the XORs are expanded into ORs."""
    reads = network.fanouts([goal])
    for signal, (op, args) in enumerate(network.gates, network.first_gate):
        if op == "xor" and reads[signal]:
            for arg in args:
                reads[variable_of(arg)] += 1
    return reads


class _TreeEdges(NamedTuple):
    """An entry for each node of the unfolded tree, with its leaves in order from top to bottom."""

    literal: Ints  # as its parent reads it
    layer: Ints  # of its gate; 0 for a leaf
    parent_layer: Ints
    exit_row: Ints  # where it leaves its gate
    port_row: Ints  # where it enters its parent's gate


class _Floor:
    """The positions of the tiles for a formula of l leaves and height h, with n variables that have a column.

    The formula's last `fresh` variables occur once each, so they need no column: the wire begins in the leaf's row.
    """

    def __init__(self, formula: _Formula, fresh: int = 0) -> None:
        self.formula, self.fresh = formula, fresh
        self.top = top = variable_of(formula.root)
        self.n = len(formula.variables) - fresh
        self.l = formula.leaves[top]
        self.h = max(1, formula.heights[top])
        self.final_col = self._layer_col(self.h) + _GATE_WIDTH
        tree = formula.tree
        self._operands = {signal: args for signal, (_, args) in enumerate(tree.gates, tree.first_gate)}
        self._root_row = self._exit_row(top, first_leaf=0)

    def plan(self, logic: list[tuple[Network, list[int]]], asserted: list[tuple[int, int]]) -> FloorPlan:
        """`logic` leads from the circuit's network to the formula."""
        (network, _), *_ = logic
        return FloorPlan(
            rows=_TOP_MARGIN + _PITCH * self.l + _BOTTOM_MARGIN,
            cols=self.final_col + tiles.FINAL_INVERTER.width,
            stamps=self.stamps,
            logic=[*logic, (self.formula.tree, [])],
            inputs=[Probe(_TOP_MARGIN, _PITCH * column + _TO_PORT, when=False) for column in range(network.num_inputs)],
            output=self.output_cell(),
            asserted=asserted,
            sizes=self.sizes,
        )

    def output_cell(self) -> tuple[int, int]:
        """Return the final inverter's west cell, which holds the root's signal, or for a negation its east cell."""
        if is_negated(self.formula.root):
            return self._root_row, self.final_col + tiles.FINAL_INVERTER.width - 1
        return self._root_row, self.final_col

    def definitions_cell(self) -> tuple[int, int]:
        """Return the cell of the root's gate that holds a mine when all definitions hold."""
        return self._root_row - _TO_GATE_EXIT + _NOT_P_ROW, self._layer_col(self.h) + _NOT_P_COL

    def sizes(self, counts: TileCounts) -> dict[str, int]:
        """Return n, l, h and the tile counts, under the names that the published expression gives them."""
        count = partial(count_copies, counts)
        displacements = [(tile, number) for (_, tile), number in counts.items() if tile.name == "displacement"]
        return {
            "n": self.n,
            "l": self.l - self.fresh,
            "h": self.h,
            "g_or": count("OR gate"),
            "g_wire": count("wire gate"),
            "w_norm": count("wire", "vertical wire") - counts["balance", tiles.WIRE],
            "w_inv": count("inverter"),
            "crossings": count("crossing"),
            "splits": count("split"),
            "displacement_mines": sum(int(tile.mines[0].sum()) * number for tile, number in displacements),
            "fresh": self.fresh,
        }

    def stamps(self) -> Iterator[Stamps]:
        edges = self._edges()
        yield from self._leaf_rows(edges.literal[edges.layer == 0])
        for layer in range(1, self.h + 1):
            yield from self._gate_layer(edges, layer)
            if layer < self.h:
                yield from self._wiring_after(edges, layer)
        arriving = literal_of(self.top, negated=True)
        yield Stamps(tiles.FINAL_INVERTER, "output", self._root_row, self.final_col, arriving)

    def _layer_col(self, layer: int) -> int:
        """Return the first column of a gate layer. Layers count from 1."""
        first = _PITCH * (self.n + _BALANCE_TILES + _INVERSION_TILES)
        return first + (layer - 1) * (_GATE_WIDTH + _WIRING_WIDTH)

    def _exit_row(self, signal: int, first_leaf: int) -> int:
        """Return the row of a node. A gate lies between the last leaf of one operand and the first of the other."""
        if signal not in self._operands:
            return _leaf_row(first_leaf)
        upper, _ = self._operands[signal]
        return _leaf_row(first_leaf + self.formula.leaves[variable_of(upper)]) - _TO_GATE_EXIT

    def _edges(self) -> _TreeEdges:
        heights, leaves = self.formula.heights, self.formula.leaves
        edges = []
        # The final inverter is the root's parent. It gives both polarities, so it reads the plain signal.
        pending = [(literal_of(self.top), 0, self.h + 1, self._root_row)]
        while pending:
            literal, first_leaf, parent_layer, port_row = pending.pop()
            signal = variable_of(literal)
            layer, exit_row = heights[signal], self._exit_row(signal, first_leaf)
            edges.append((literal, layer, parent_layer, exit_row, port_row))
            if signal in self._operands:
                upper, lower = self._operands[signal]
                first_lower_leaf = first_leaf + leaves[variable_of(upper)]
                pending.append((lower, first_lower_leaf, layer, exit_row + _TO_GATE_EXIT))
                pending.append((upper, first_leaf, layer, exit_row - _TO_GATE_EXIT))
        return _TreeEdges(*np.array(edges).T)

    def _leaf_rows(self, leaves: Ints) -> Iterator[Stamps]:
        """Yield everything west of the first gate layer."""
        tops = _TOP_MARGIN + _PITCH * np.arange(self.l)
        carried = leaves.copy()
        yield from self._variable_columns(column_of(leaves), tops, carried)

        # A second split, opposite to the first, makes a row's mines constant. It swaps places with a wire in every
        # other row, so that its north and south ports face no other split.
        has_column = column_of(leaves) < self.n
        rows = np.flatnonzero(has_column)
        wire_first, in_row = rows % 2, carried[rows]
        split_first = 1 - wire_first
        yield Stamps(tiles.SPLIT, "balance", tops[rows], _PITCH * (self.n + wire_first), in_row)
        yield Stamps(
            tiles.WIRE, "balance", tops[rows], _PITCH * (self.n + split_first), negated_if(in_row, split_first)
        )

        col = _PITCH * (self.n + _BALANCE_TILES)
        for part, own in (("inversion", has_column), ("fresh variable", ~has_column)):
            yield from _fix_polarity(part, tops[own] + _TO_PORT, col, negation(carried[own]), negation(leaves[own]))

    def _variable_columns(self, own_columns: Ints, tops: Ints, carried: Ints) -> Iterator[Stamps]:
        """Yield the tiles by which each row splits off its own column and crosses the later ones.

        For each row that has a column, `carried` is set to the literal of its last port. A split inverts its column, so
        that depends on how many rows above have read the column.
        """
        columns = np.arange(self.n)
        above_batch = literal_of(columns + 1)
        batch_tiles = min(_MAX_BATCH_TILES, _BASE_BATCH_TILES + self.l * self.n // _BATCHES)
        batch_rows = max(1, batch_tiles // max(1, self.n))
        for start in range(0, self.l, batch_rows):
            batch = slice(start, start + batch_rows)
            own, rows = own_columns[batch], tops[batch]
            is_split = columns == own[:, None]
            leaving = negated_if(above_batch, np.logical_xor.accumulate(is_split, axis=0))
            entering = negated_if(leaving, is_split)
            above_batch = leaving[-1]
            in_row, splits = carried[batch], own < self.n
            in_row[splits] = leaving[is_split]
            yield Stamps(tiles.SPLIT, "variable", rows[splits], _PITCH * own[splits], negation(in_row[splits]))
            row, column = np.nonzero(columns < own[:, None])
            yield Stamps(tiles.VERTICAL_WIRE, "variable", rows[row], _PITCH * column, entering[row, column])
            row, column = np.nonzero(columns > own[:, None])
            yield Stamps(tiles.CROSSING, "crossing", rows[row], _PITCH * column, in_row[row], entering[row, column])

    def _gate_layer(self, edges: _TreeEdges, layer: int) -> Iterator[Stamps]:
        """Yield the layer's OR gates, and a wire gate for each signal that passes through to a later layer."""
        col = self._layer_col(layer)
        gates = np.flatnonzero(edges.layer == layer)
        if len(gates):
            p, q = np.array([self._operands[signal] for signal in variable_of(edges.literal[gates]).tolist()]).T
            yield Stamps(tiles.OR_GATE, "gate", edges.exit_row[gates] - _TO_GATE_EXIT, col, p, q)
        passing = (edges.layer < layer) & (layer < edges.parent_layer)
        yield Stamps(tiles.WIRE_GATE, "gate", edges.port_row[passing], col, negation(edges.literal[passing]))

    def _wiring_after(self, edges: _TreeEdges, layer: int) -> Iterator[Stamps]:
        """Yield the wiring that gives each gate's result the polarity and row of its parent. Others go straight on."""
        col = self._layer_col(layer) + _GATE_WIDTH
        passing = (edges.layer <= layer) & (layer < edges.parent_layer)
        literal, port_row = edges.literal[passing], edges.port_row[passing]
        from_gate = edges.layer[passing] == layer
        wanted = negation(literal)
        arriving = np.where(from_gate, literal_of(variable_of(literal), negated=True), wanted)
        rows = np.where(from_gate, edges.exit_row[passing], port_row)
        yield from _fix_polarity("wiring", rows, col, arriving, wanted)
        yield from _displace(rows, port_row, col + _PITCH, wanted)


def _leaf_row(leaf: int) -> int:
    return _TOP_MARGIN + _PITCH * leaf + _TO_PORT


def _fix_polarity(part: str, rows: Ints, col: int, arriving: Ints, wanted: Ints) -> Iterator[Stamps]:
    """Yield a wire or an inverter for each row, whichever turns the literal `arriving` into `wanted`."""
    for tile, chosen in ((tiles.WIRE, arriving == wanted), (tiles.INVERTER, arriving != wanted)):
        yield Stamps(tile, part, rows[chosen] - _TO_PORT, col, arriving[chosen])


def _displace(entries: Ints, exits: Ints, col: int, literals: Ints) -> Iterator[Stamps]:
    """Yield the displacements that take each literal from its entry row to its exit row."""
    tops = np.minimum(entries, exits)
    for steps, chosen in groups((exits - entries) // tiles.DISPLACEMENT_ROWS):
        yield Stamps(tiles.displacement(steps), "wiring", tops[chosen], col, literals[chosen])
