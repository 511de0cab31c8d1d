"""The built-in generators: their seeds, known answers and size limits."""

import hashlib
import inspect
from pathlib import Path

import numpy as np
import oracles
import pytest
import yaml
from hardware import command

from pipeline import Board, InputError, generate, generators, solve
from pipeline.core.plugins import declared_options, validate_options
from pipeline.generators import GENERATORS, circuits, grids
from pipeline.model.circuit import Builder
from pipeline.solving.backends import BACKENDS


def content(instance):
    subject = instance.subject
    if isinstance(subject, Board):
        return repr((subject.cells.tolist(), subject.mines))
    return repr({part: getattr(subject, part) for part in ("inputs", "gates", "outputs")})


@pytest.mark.parametrize("name", GENERATORS.built_in)
def test_a_seed_fixes_the_instance(name):
    generator = GENERATORS.load(name)
    options = {"faulty": True} if "faulty" in inspect.signature(generator).parameters else {}
    assert content(generator(1, **options)) == content(generator(1, **options))
    assert len({content(generator(seed, **options)) for seed in range(8)}) > 1


def test_seeded_output_is_pinned():
    """Published studies name a seed, so it must keep meaning the same instance."""
    names = ["tree", "dag", "kcnf", "parity", "adder", "multiplier", "pigeonhole", "scattered", "played", "perturbed"]
    text = "".join(content(GENERATORS.load(name)(7)) for name in names)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "d513080034b1fd4c"


@pytest.mark.parametrize("registry", [GENERATORS, BACKENDS], ids=["generators", "backends"])
def test_each_config_file_matches_its_functions_defaults(registry):
    for name in registry.built_in:
        config = yaml.safe_load((Path(__file__).parent.parent / "conf" / f"{registry.kind}s/{name}.yaml").read_text())
        assert config == {name: registry.load(name).__kwdefaults__ or {}}


@pytest.mark.parametrize("family", [circuits.parity, circuits.adder, circuits.multiplier])
@pytest.mark.parametrize("bits", [1, 2, 3, 4])
def test_a_miter_has_no_model_unless_faulty_and_then_one(family, bits):
    for faulty in (False, True):
        instance = family(bits, bits=bits, faulty=faulty)
        assert len(oracles.models(instance.subject)) == instance.consistent == faulty


def test_the_multiplier_multiplies():
    builder = Builder("abcdef")
    circuit = builder.finish(dict(enumerate(circuits._multiply(builder, [0, 1, 2], [3, 4, 5]))))
    for bits in oracles.assignments(circuit):
        a, b, product = (
            int(np.dot(w, 1 << np.arange(len(w))))
            for w in (bits[:3], bits[3:], [*oracles.outputs(circuit, bits).values()])
        )
        assert a * b == product


def test_pigeonhole_and_planted_formulas_have_their_known_answers():
    assert oracles.models(circuits.pigeonhole(0, holes=2).subject) == []
    assert len(oracles.models(circuits.pigeonhole(0, holes=3, spare_pigeon=False).subject)) == 6
    for seed in range(10):
        assert oracles.models(circuits.kcnf(seed, variables=5, ratio=20, planted=True).subject)


def test_factoring_has_a_model_exactly_for_composite_numbers():
    for number in range(2, 40):
        instance = circuits.factoring(0, number=number)
        assert bool(oracles.models(instance.subject)) == instance.consistent
        assert instance.consistent == (number not in (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37))


def test_dag_shares_gates():
    circuit = circuits.dag(0, gates=30).subject
    read = [arg for _, args in circuit.gates for arg in args if arg >= len(circuit.inputs)]
    assert len(read) > len(set(read))


def test_played_positions_have_no_covered_cell_beside_a_zero():
    for seed in range(10):
        board = grids.played(seed, rows=9, cols=12, density=0.15, revealed=0.4).subject
        zeros = Board(np.where(board.cells > 0, Board.FLAG, board.cells))
        assert not any(cells for cells, _ in oracles.equations(zeros))
        assert board.num_revealed >= 0.4 * (108 - board.mines) - 1
        assert solve(board).answer == "consistent"


def test_miscounted_differs_from_scattered_in_its_total():
    offsets = set()
    for seed in range(40):
        plain, changed = grids.scattered(seed).subject, grids.miscounted(seed).subject
        assert changed.with_mines(plain.mines) == plain
        offsets.add(changed.mines - plain.mines)
    assert offsets == {-2, -1, 1, 2}
    assert grids.miscounted(0, rows=1, cols=1, density=1.0).subject.mines == 0


def test_perturbed_differs_from_scattered_in_one_clue():
    for seed in range(10):
        plain, changed = grids.scattered(seed).subject, grids.perturbed(seed).subject
        assert np.abs(plain.cells - changed.cells).sum() == 1
        assert (plain.mines, plain.num_revealed) == (16, 32)


@pytest.mark.parametrize("name", GENERATORS.built_in)
@pytest.mark.parametrize("huge", [10**10, 1e299])
def test_no_option_can_ask_for_an_impossible_size(name, huge):
    function = GENERATORS.load(name)
    defaults = {option: default for option, (_, default) in declared_options(function).items()}
    numbers = [option for option, default in defaults.items() if type(default) in (int, float)]
    for changed in [*([option] for option in numbers), [option for option in numbers if type(defaults[option]) is int]]:
        with pytest.raises(InputError, match=r"past the limit of|at most|gates must be at least|needs k different"):
            validate_options(function, dict.fromkeys(changed, huge), name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tree", {"literals": 2000}),
        ("dag", {"gates": 2000}),
        ("kcnf", {"variables": 300}),
        ("parity", {"bits": 1000}),
        ("adder", {"bits": 200}),
        ("multiplier", {"bits": 20}),
        ("factoring", {"bits": 40}),
        ("factoring", {"number": 2**50 + 1}),
        ("pigeonhole", {"holes": 20}),
    ],
)
def test_the_estimated_number_of_signals_is_close(name, options):
    circuit, function = generate(name, options=options), GENERATORS.load(name)
    [estimate] = [fits.__wrapped__ for fits, message in function.conditions if "signals" in message]
    given = validate_options(function, options, name)
    estimated = estimate(**{option: given[option] for option in inspect.signature(estimate).parameters})
    assert estimated == pytest.approx(len(circuit.inputs) + len(circuit.gates), rel=0.1)


def test_an_impossible_size_is_refused_by_the_command_and_before_a_sweep(tmp_path, capsys):
    limit = f"past the limit of {generators.MAX_SIGNALS:,} signals"
    printed = command(capsys, "generate", "kcnf", "--option", "variables=100000000", "-o", tmp_path / "f.cnf", status=2)
    assert limit in printed.err and "variables=100000000" in printed.err
    sweep = "experiment=blank", "generator=pigeonhole", "generators.pigeonhole.holes=3,5000", f"output={tmp_path}/r"
    printed = command(capsys, "run", *sweep, "cluster=serial", status=2)
    assert limit in printed.err and "holes=5000" in printed.err
    assert not list(tmp_path.iterdir())
