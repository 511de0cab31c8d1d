"""A cell that is traced to a signal of the circuit holds that signal for every input."""

from random import Random

import numpy as np
import oracles
import pytest
from layouts import WITH_PLUGINS, plugin_layouts  # noqa: F401

from pipeline import Circuit, generate, read_circuit, reduce
from pipeline.model.network import NO_ORIGIN, OriginKind
from pipeline.reduction.layouts import LAYOUTS
from pipeline.reduction.reducer import plan_board
from pipeline.reduction.tracing import NO_RESULT, NOT_CARRIED, Area, ambiguous_states, result_table, trace_wiring

pytestmark = pytest.mark.usefixtures("plugin_layouts")
P, Q, ALWAYS = 0b1010, 0b1100, 0b1111
TRACEABLE = "paper", "compact", "kaye", "routed"  # these record more lineage than a layout is required to


class Traced:
    def __init__(self, circuit, layout, required=None, free=False):
        self.circuit, self.required = circuit, required or dict.fromkeys(circuit.outputs, True)
        self.plan = plan = plan_board(circuit, layout, self.required, free, traced=True)
        self.goal = len(circuit.inputs) + len(circuit.gates)
        self.wiring = trace_wiring(plan, Area(0, 0, plan.rows, plan.cols), self.goal + 1)

    def cells(self):
        """Yield each cell that belongs to a single wire, and the literal that it holds."""
        for group in self.wiring.copies:
            tile, literals = group.tile, {P: group.p, Q: group.q, result_table(group.tile): group.result}
            for (row, col), table, is_ambiguous in zip(
                tile.covered, tile.tables.tolist(), ambiguous_states(tile), strict=True
            ):
                for flip in (0, 1):
                    if not is_ambiguous and (held := literals.get(table ^ ALWAYS * flip)) is not None:
                        yield from zip(group.rows + row, group.cols + col, (held ^ flip).tolist(), strict=True)

    def roles(self):
        """Return the kind and origin of each wire on the board, except the constant."""
        wires = {literal >> 1 for _, _, literal in self.cells()} - {0}
        return {wire: (self.wiring.kinships[wire], self.wiring.origins[wire]) for wire in wires}

    def values(self, bits):
        values = oracles.signals(self.circuit, bits)
        met = all(values[self.circuit.outputs[name]] == wanted for name, wanted in self.required.items())
        return [*values, met]


@pytest.mark.parametrize("layout", WITH_PLUGINS)
def test_a_named_cell_holds_its_signal_for_every_input(layout):
    named_gates = 0
    for seed in range(40):
        random = Random(seed)
        circuit = oracles.random_circuit(random)
        required = {name: random.getrandbits(1) for name in circuit.outputs}
        traced = Traced(circuit, layout, required=required, free=seed % 2 == 0)
        reduction = reduce(circuit, layout=layout, required=required, free=seed % 2 == 0)
        carriers = traced.wiring.carriers.tolist()
        claims = [
            (row, col, origin, (literal ^ carrier) & 1)
            for row, col, literal in traced.cells()
            for origin, carrier in enumerate(carriers)
            if carrier >> 1 == literal >> 1
        ]
        rows, cols, origins, negated = np.array(claims, int).reshape(-1, 4).T
        assert set(origins) >= set(range(len(circuit.inputs)))
        named_gates += len(set(origins)) - len(circuit.inputs)
        for bits in oracles.assignments(circuit):
            placement = reduction.placement(dict(zip(circuit.inputs, bits, strict=True)))
            values = np.array(traced.values(bits), int)
            assert np.array_equal(placement[rows, cols], values[origins] ^ negated), seed
            assert all(values[origin] == carrier for origin, carrier in enumerate(carriers) if carrier in (0, 1))
    assert named_gates > 40


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("layout", TRACEABLE)
def test_every_wire_is_matched_to_the_circuit(layout, free):
    wide = read_circuit(" | ".join(f"(a{n} & b{n})" for n in range(15)))  # which is cut into a chain
    for circuit in (generate("factoring", number=35), generate("kcnf", variables=6), generate("dag", seed=2), wide):
        assert all(origin_kind for origin_kind, _ in Traced(circuit, layout, free=free).roles().values())


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("layout", ["paper", "compact", "kaye"])  # the routed layout makes their common piece once
def test_ors_that_begin_alike_keep_their_own_pieces(layout, free):
    circuit = Circuit("abcd", [("or", [0, 1, 2]), ("or", [0, 1, 3])], {"y": 4, "z": 5})
    traced = Traced(circuit, layout, free=free)
    roles = traced.roles()
    results = [result >> 1 for group in traced.wiring.copies for result in group.result if result != NO_RESULT]
    for gate in (4, 5):  # two junctions each: one for a piece, and one for the whole
        assert sorted(roles[wire][0] for wire in results if roles[wire][1] == gate) == [
            OriginKind.SAME,
            OriginKind.PIECE,
        ]


@pytest.mark.parametrize("layout", LAYOUTS.ours)
def test_the_insides_of_an_xor_are_pieces_of_it_and_not_of_its_reader(layout):
    circuit = Circuit("abcd", [("xor", [0, 1, 2]), ("or", [4, 3])], {"y": 5})
    pieces = [
        origin for origin_kind, origin in Traced(circuit, layout).roles().values() if origin_kind == OriginKind.PIECE
    ]
    assert pieces.count(4) > pieces.count(5) and set(pieces) <= {4, 5}


def test_the_definitions_of_a_paper_board_are_checks_of_their_gate():
    circuit = Circuit("abc", [("and", [0, 1]), ("or", [3, 2]), ("and", [3, 4])], {"y": 5})
    checks = [
        origin for origin_kind, origin in Traced(circuit, "paper").roles().values() if origin_kind == OriginKind.CHECK
    ]
    assert sorted(checks) == [NO_ORIGIN, 3, 3]


@pytest.mark.parametrize("layout", TRACEABLE)
def test_a_gate_that_nothing_needs_is_not_taken_for_a_constant(layout):
    traced = Traced(Circuit("ab", [("and", [0, 1]), ("or", [0, 1])], {"y": 3}), layout)
    assert traced.wiring.carriers[2] == NOT_CARRIED


def test_reducing_keeps_no_lineage_and_a_plan_without_one_still_has_its_inputs():
    plan = reduce(read_circuit("(a ^ b) & c"), layout="paper")._plan
    assert [network._lineage for network, _ in plan.logic] == [None, None]
    carriers = trace_wiring(plan, Area(0, 0, plan.rows, plan.cols), 6).carriers
    assert carriers.tolist() == [2, 4, 6, *[NOT_CARRIED] * 3]


def test_equal_gates_that_the_routed_layout_makes_once_are_both_on_its_wire():
    gates = [("xor", [0, 1]), ("xor", [1, 0]), ("xor", [4, 2]), ("xor", [5, 3])]
    traced = Traced(Circuit("abcd", gates, {"y": 6, "z": 7}), "routed")
    first, second = traced.wiring.carriers[4:6]
    assert traced.plan.sizes["gates"] == 3 and first == second and traced.wiring.on_board[first >> 1]
