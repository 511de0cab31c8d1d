"""Tests specific to the compact layout. test_reduction.py checks the properties that all layouts share."""

import hashlib
from collections import Counter
from itertools import pairwise
from random import Random

import oracles
import pytest

from pipeline import Circuit, VerificationError, count, read_circuit, reduce, solve, verify
from pipeline.generators import circuits
from pipeline.model.constraints import extract_clues
from pipeline.model.network import Network
from pipeline.reduction.compact.placement import place
from pipeline.reduction.reducer import check_forward
from pipeline.reduction.scheduling import build_steps
from pipeline.solving.presolve.engine import presolve
from pipeline.verification.methods import Goal
from pipeline.verification.references import Reference


def compact(circuit, **options):
    return reduce(circuit, layout="compact", **options)


@pytest.mark.parametrize("buckets", [256, 3])
def test_crowded_boards_keep_the_bijection_the_total_and_the_size_bound(monkeypatch, buckets):
    """The circuits are large enough for shared bands, reused tracks and reordered tracks."""
    monkeypatch.setattr("pipeline.reduction.compact.placement._MAX_BUCKETS", buckets)
    random = Random(25)
    for seed in range(20):
        options = {"variables": random.randint(3, 6), "gates": random.randint(8, 40), "outputs": random.randint(1, 3)}
        circuit = circuits.dag(seed, max_fanin=random.choice([2, 3, 12]), **options).subject
        reduction = compact(circuit, free=seed % 3 == 0)
        board, sizes = reduction.board, reduction.sizes
        placements = [oracles.placement(board, mines) for mines in oracles.sat_solutions(board)]
        wanted = oracles.assignments(circuit) if reduction.free else oracles.models(circuit)
        assert sorted(tuple(reduction.inputs(p).values()) for p in placements) == wanted
        assert all(p.sum() == board.mines for p in placements)
        assert sizes["bands"] <= 2 * sizes["steps"] and sizes["tracks"] <= 1.5 * max(1, sizes["live"])
        check_forward(reduction, {name: random.random() < 0.5 for name in circuit.inputs})


def test_a_placement_gives_no_site_to_two_steps_and_no_track_to_two_live_signals():
    random = Random(27)
    for seed in range(60):
        circuit = circuits.dag(seed, variables=random.randint(2, 8), gates=random.randint(5, 40), outputs=3).subject
        network = Network.of(circuit)
        _, steps = build_steps(network, network.goal(dict.fromkeys(circuit.outputs, True)), free=seed % 2 == 0)
        placement = place(steps)
        assert Counter(placement.steps) == Counter(steps)
        covered, bands_of = [], {}
        for step, band in zip(placement.steps, placement.band_of, strict=True):
            tracks = [placement.track_of[signal] for signal in step.signals]
            assert len(set(tracks)) == len(tracks)
            covered += [(band, track) for track in range(min(tracks), max(tracks) + 1)]
            for signal in step.signals:
                bands_of.setdefault(signal, []).append(band)
        assert len(set(covered)) == len(covered)
        for step, band in zip(placement.steps, placement.band_of, strict=True):
            assert step.result is None or band == min(bands_of[step.result])
        lives = sorted((placement.track_of[signal], min(bands), max(bands)) for signal, bands in bands_of.items())
        for (track, _, last), (next_track, next_first, _) in pairwise(lives):
            assert track != next_track or last < next_first


def test_the_board_is_the_same_every_time():
    cells = compact(circuits.multiplier(0, bits=4).subject).board.cells
    assert hashlib.sha256(cells.tobytes()).hexdigest()[:16] == "a11e40e2c888ba4b"


def test_small_circuits_are_smaller_than_on_the_published_plan():
    assert compact(read_circuit("a | b")).board.cells.shape == (5, 10)
    assert compact(read_circuit("(a & b) | (~a & c)")).board.cells.size < 27 * 63 / 4


def test_a_chain_of_gates_far_past_the_recursion_limit_builds():
    chain = Circuit("abc", [(("and", "or")[i % 2], [i + 2, i % 2]) for i in range(11_000)], {"out": 11_002})
    reduction = compact(chain)
    assert reduction.board.cols < 40
    check_forward(reduction, {"a": True, "b": False, "c": True})


def test_a_free_cnf_is_not_much_wider_than_its_variables():
    assert compact(circuits.kcnf(0, variables=30).subject, free=True).sizes["live"] < 40


def test_presolve_does_as_well_as_on_the_paper_board():
    circuit = circuits.multiplier(0, bits=4).subject
    paper, ours = (presolve(extract_clues(reduce(circuit, layout=name).board)).problem for name in ("paper", "compact"))
    assert ours.total is None and ours.system.num_variables <= 1.25 * paper.system.num_variables


@pytest.mark.parametrize("name", ["c17", "c432", "c499", "c1908", "c7552"])
def test_iscas_inputs_map_forward_and_show_their_outputs(corpus, name):
    circuit, random = read_circuit(corpus / f"circuits/iscas85/{name}.bench"), Random(26)
    bits = [random.random() < 0.5 for _ in circuit.inputs]
    inputs, outputs = dict(zip(circuit.inputs, bits, strict=True)), oracles.outputs(circuit, bits)
    reduction = compact(circuit, required=outputs)
    verify(reduction.board, reduction.placement(inputs))
    for _ in range(3):
        other = {name: value ^ (random.random() < 0.3) for name, value in inputs.items()}
        check_forward(reduction, other)
        if circuit.evaluate(other) != outputs:
            with pytest.raises(VerificationError, match="flagged"):
                verify(reduction.board, reduction.placement(other))
    if name in ("c17", "c432"):
        assert count(reduction.board) == Reference(Goal(circuit, outputs), 60).count([]).solutions > 0
        assert circuit.evaluate(reduction.inputs(solve(reduction.board).placement)) == outputs
