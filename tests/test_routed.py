"""Tests specific to the routed layout. test_reduction.py checks the properties that all layouts share."""

import os
import subprocess
import sys
from itertools import permutations, product
from random import Random

import numpy as np
import oracles
import pytest

from pipeline import Circuit, count, generate, read_circuit, reduce, solve, verify
from pipeline.core.compiled import new_rng
from pipeline.experiment import instance
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.model.board import cells_sha256
from pipeline.model.network import Network
from pipeline.reduction.routed import builder, routing, tiles
from pipeline.reduction.routed.netlist import build_netlist, build_nets
from pipeline.reduction.routed.placement import _pair_nodes, place_gates
from pipeline.reduction.tile_checks import find_tile_flaw, isolate_tile
from pipeline.workflows.tiles import inspect_layout

ADDER = generate("adder", bits=2)


@pytest.fixture
def one_attempt(monkeypatch):
    """Route a small circuit once instead of four times."""
    monkeypatch.setattr(builder, "_FILLS", builder._FILLS[:1])


@pytest.fixture
def always_routed(monkeypatch, one_attempt):
    """Use the routed board even where the compact one is smaller."""
    plan = builder.plan
    monkeypatch.setattr(builder, "plan", lambda *asked: builder._plan_routed(*asked) or plan(*asked))


def iscas_case(corpus, name):
    """Return a circuit, random inputs, and the outputs that those give."""
    circuit, random = read_circuit(corpus / f"circuits/iscas85/{name}.bench"), Random(5)
    inputs = {name: random.random() < 0.5 for name in circuit.inputs}
    return circuit, inputs, oracles.outputs(circuit, inputs.values())


def netlist_of(circuit, required):
    network = Network.of(circuit)
    return build_netlist(network, network.goal(required), False)


def graph_of(circuit):
    return build_nets(netlist_of(circuit, dict.fromkeys(circuit.outputs, True)).gates).graph


@pytest.mark.parametrize("tile", tiles.ALL, ids=lambda tile: tile.name)
def test_a_tile_has_exactly_its_drawn_solutions_and_a_constant_count_for_its_colour(tile):
    isolated = isolate_tile(tile)
    drawn = {frozenset(map(tuple, isolated.cells[mines > 0].tolist())) for mines in isolated.solutions}
    assert set(oracles.brute_solutions(isolated.board)) == drawn and not any(
        map(find_tile_flaw, tiles.orientations(tile))
    )
    is_inside = ((tile.covered > 0) & (tile.covered < 4)).all(axis=1)
    if tile in tiles.ON_BLACK:
        assert len(set(tile.mines.sum(axis=1))) == 1
    if tile in tiles.ON_WHITE or tile not in tiles.ON_BLACK:
        assert len(set(tile.mines[:, is_inside].sum(axis=1))) == 1


def test_there_is_a_tile_for_every_way_that_wires_can_meet():
    for nets in product([tiles.NO_NET, 1, 2], repeat=4):
        if 1 in nets and 1 not in (nets.count(1), nets.count(2)):
            assert all(tiles.pattern_of(nets) in tiles.wiring_forms(is_black) for is_black in (False, True))
    negations = [None, *product((False, True), repeat=2)]
    assert set(tiles.gate_forms()) == {(*sides, n) for sides in permutations(range(4), 3) for n in negations}


def test_the_gates_compute_what_the_circuit_does_and_what_their_literals_say():
    random, xors = Random(2), 0
    for _ in range(400):
        circuit, free = oracles.random_circuit(random, max_gates=14), random.random() < 0.5
        network = Network.of(circuit)
        netlist = build_netlist(network, network.goal(dict.fromkeys(circuit.outputs, True)), free)
        xors += sum(gate.is_xor for gate in netlist.gates)
        for bits in oracles.assignments(circuit):
            named = network.evaluate(bits)
            values = dict(enumerate(named[: 2 * network.first_gate]))
            for is_xor, (a, b), result in netlist.gates:
                values[result] = values[a] ^ values[b] if is_xor else values[a] | values[b]
                values[result ^ 1] = 1 - values[result]
                assert values[result] == named[result] and 0 != a // 2 != b // 2 != 0
            holds = all(oracles.outputs(circuit, bits).values())
            assert all(values[root] for root in netlist.roots) == holds and netlist.remaining.verdict in (None, holds)
    assert xors > 50


@pytest.mark.parametrize("free", [False, True])
def test_routed_boards_have_one_solution_per_model_and_a_fixed_total(always_routed, free):
    random, routed = Random(3), 0
    for seed in range(0, 72, 3):
        circuit = generate("dag", seed=seed, variables=5, gates=seed + 2, outputs=2)
        circuit = oracles.random_circuit(random, max_inputs=7, max_gates=12) if seed % 2 else circuit
        reduction = reduce(circuit, layout="routed", free=free)
        board, models = reduction.board, oracles.models(circuit)
        routed += reduction.sizes["routed"]
        placements = [oracles.placement(board, mines) for mines in oracles.sat_solutions(board)]
        read = [tuple(reduction.inputs(placement).values()) for placement in placements]
        assert sorted(read) == (oracles.assignments(circuit) if free else models)
        for bits, placement in zip(read, placements, strict=True):
            assert placement.sum() == board.mines and (not free or placement[reduction.output_cell] == (bits in models))
            assert np.array_equal(reduction.placement(dict(zip(circuit.inputs, bits, strict=True))), placement)
    assert routed > 8


def test_inputs_that_nothing_reads_get_room_however_many_they_are(always_routed):
    circuit = Circuit([f"x{n}" for n in range(60)], [("xor", (0, 1)), ("not", (2,))], {"out": 60, "pinned": 61})
    reduction = reduce(circuit, layout="routed")
    assert reduction.sizes["routed"] and count(reduction.board) == count(reduction.board.with_mines(None)) == 2**58


def test_every_tile_is_checked_among_its_neighbours(always_routed):
    found = inspect_layout("routed", samples=16)
    assert not any(found.flaws.values()) and all(found.tiles[tile.name].is_used for tile in tiles.ALL)


def test_a_board_is_the_compact_one_unless_routing_makes_it_smaller(one_attempt):
    kinds = set()
    for seed, free in product(range(6), (False, True)):
        circuit = generate("kcnf", seed=seed, variables=5, ratio=2) if seed % 2 else generate("dag", seed=seed, gates=9)
        ours, compact = (reduce(circuit, layout=name, free=free) for name in ("routed", "compact"))
        kinds.add(ours.sizes["routed"])
        if ours.sizes["routed"]:
            assert ours.board.cells.size < compact.board.cells.size
        else:
            assert ours.board == compact.board
    assert kinds == {0, 1}


def test_the_command_says_when_the_board_is_the_compact_one(sweeplab):
    for formula, is_compact in (("a | b", True), ("a ^ b ^ c", False)):
        err = sweeplab.in_process("reduce", formula, "--layout", "routed", "-o", "b.mine").err
        assert ("the compact layout is used" in err) == is_compact


def test_a_grid_that_is_far_too_small_is_widened_until_the_nets_fit_or_the_limit_is_reached(always_routed, monkeypatch):
    circuit = generate("kcnf", variables=9, ratio=3, planted=True)
    graph = graph_of(circuit)
    tight = place_gates(graph, 3.0, new_rng(0))
    sites = tight.shape[0] * tight.shape[1]
    assert routing.route(graph, tight, sites, new_rng(0)) is None

    monkeypatch.setattr(builder, "_FILLS", (3.0,))
    reduction = reduce(circuit, layout="routed")
    assert reduction.sizes["sites"] > 1.5 * sites
    assert count(reduction.board) == len(oracles.models(circuit)) > 0


def test_an_overloaded_grid_is_given_up_after_a_few_rounds(monkeypatch):
    graph, rounds, reroute = graph_of(generate("kcnf", variables=30)), [], routing._reroute_conflicts
    tight = place_gates(graph, 2.0, new_rng(0))
    monkeypatch.setattr(routing, "_reroute_conflicts", lambda *given: rounds.append(reroute(*given)))
    assert routing.route(graph, tight, tight.shape[0] * tight.shape[1], new_rng(0)) is None
    assert 0 < len(rounds) < routing._PATIENCE / 2


def test_a_half_used_pool_of_edges_is_replaced_and_keeps_the_wires():
    graph = graph_of(generate("parity", bits=4, faulty=True))
    before = routing.route(graph, place_gates(graph, 0.9, new_rng(0)), 10_000, new_rng(0))
    before.wires.end[0] = len(before.wires.pool) // 2
    after = routing._compact_pool(before)
    assert after.wires.end[0] == before.wires.length.sum() and all(map(np.array_equal, after.edges, before.edges))


def test_clustering_pairs_the_gates_that_share_a_net():
    circuit = Circuit("abcdef", [("xor", (0, 1)), ("xor", (3, 4)), ("xor", (6, 2)), ("xor", (7, 5))], {"y": 8, "z": 9})
    assert _pair_nodes(graph_of(circuit)).tolist() == [0, 1, 0, 1]


def test_a_net_of_hundreds_of_gates_is_routed(always_routed):
    inputs = [f"x{n}" for n in range(201)]
    circuit = Circuit(inputs, [("xor", (0, n)) for n in range(1, 201)], {f"y{n}": 201 + n for n in range(200)})
    reduction = reduce(circuit, layout="routed")
    assert reduction.sizes["gates"] == 200 and count(reduction.board) == 2


def test_solving_a_routed_multiplier_finds_the_factors(one_attempt):
    reduction = reduce(generate("factoring", number=143), layout="routed")
    bits = reduction.inputs(solve(reduction.board).placement)
    words = {sum(value << int(name[2:-1]) for name, value in bits.items() if name[0] == word) for word in "ab"}
    assert words == {11, 13} and reduction.sizes["routed"]


@pytest.mark.parametrize(("name", "xors"), [("c432", 18), ("c1355", 80), ("c6288", 450)])
def test_the_xors_of_iscas_circuits_are_found(corpus, name, xors):
    """c1355 and c6288 have no XOR gates: they spell them out in other gates."""
    circuit, _, required = iscas_case(corpus, name)
    netlist = netlist_of(circuit, required)
    assert sum(gate.is_xor for gate in netlist.gates) >= xors


@pytest.mark.parametrize("name", ["c432", "c1355"])
def test_iscas_boards_map_both_ways_and_are_far_smaller_than_compact_ones(corpus, name):
    circuit, inputs, required = iscas_case(corpus, name)
    reduction, compact = (reduce(circuit, layout=name, required=required) for name in ("routed", "compact"))
    verify(reduction.board, reduction.placement(inputs))
    assert oracles.outputs(circuit, reduction.inputs(solve(reduction.board).placement).values()) == required
    assert compact.board.cells.size > 5 * reduction.board.cells.size


def test_a_circuit_always_gets_the_same_board():
    """The second is large enough to be placed in clusters."""
    circuits = ADDER, generate("factoring", number=1022117)
    digests = [cells_sha256(reduce(circuit, layout="routed").board)[:16] for circuit in circuits]
    assert digests == ["a78378e6ffc50187", "46d1e969c2693aff"]


def test_the_kernels_give_the_same_board_as_plain_python_which_checks_every_index(one_attempt):
    script = """if True:
        from pipeline import generate, reduce
        from pipeline.reduction.routed import builder
        builder._FILLS, builder.warm_up = builder._FILLS[:1], lambda: None
        print(reduce(generate("adder", bits=2), layout="routed").board.cells.tolist())
    """
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONHASHSEED": "7"}
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], env=plain, capture_output=True, text=True)
    compiled = reduce(ADDER, layout="routed")
    assert compiled.sizes["routed"] and done.stdout.strip() == str(compiled.board.cells.tolist()), done.stderr


def test_a_run_compiles_nothing_within_a_timed_stage():
    script = """if True:
        from pipeline import generate, reduce
        from pipeline.reduction.layouts import layout_named
        layout_named("routed")._warm_up()
        from pipeline.reduction.routed import placement, routing
        kernels = placement._anneal, routing._reroute_conflicts, routing._move_gates
        before = [list(kernel.signatures) for kernel in kernels]
        reduce(generate("multiplier", bits=2), layout="routed")
        assert before == [kernel.signatures for kernel in kernels] and all(before), before
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_most_nightly_circuits_get_a_routed_board():
    plan = Plan(settings_of(compose(["experiment=nightly", "seed=1", "layout=routed"])))
    recipes = [recipe for recipe, _ in map(plan.item, plan.order()[:60].tolist()) if recipe.layout]
    routed = [reduce(instance.generate(recipe).subject, layout="routed").sizes["routed"] for recipe in recipes]
    assert sum(routed) > len(routed) / 2, (sum(routed), len(routed))
