"""A circuit's boards never change, because stored results and published figures depend on them.

The digests in data/golden_boards.json come from a release. If one differs, fix the code and not the file.
"""

import hashlib
import json
from pathlib import Path

import pytest

from pipeline import reduce
from pipeline.generators.circuits import adder, dag, factoring, kcnf, multiplier, parity, pigeonhole, tree

DIGESTS = Path(__file__).parent / "data/golden_boards.json"

# Each generator with its options. A case's seed is its place in its own list, so new cases go at the end.
CASES = {
    tree: [
        {"variables": 1, "literals": 1},
        {"variables": 2, "literals": 2},
        {"variables": 9, "literals": 4},
        {"variables": 5, "literals": 12},
        {"variables": 8, "literals": 40},
        {"variables": 30, "literals": 150},
        {"variables": 6, "literals": 16, "shape": "balanced"},
        {"variables": 6, "literals": 16, "shape": "skewed"},
    ],
    dag: [
        {"variables": 1, "gates": 3},
        {"variables": 2, "gates": 8},
        {"variables": 4, "gates": 15, "outputs": 3},
        {"variables": 6, "gates": 40, "max_fanin": 3},
        {"variables": 6, "gates": 40, "max_fanin": 12, "outputs": 2},
        {"variables": 12, "gates": 30, "max_fanin": 20, "xor_share": 0},
        {"variables": 12, "gates": 120, "outputs": 20},
    ],
    kcnf: [
        {"variables": 3, "ratio": 1},
        {"variables": 6, "k": 2},
        {"variables": 8, "k": 5, "ratio": 2},
        {"variables": 20},
        {"variables": 16, "k": 14, "ratio": 1},
        {"variables": 300, "ratio": 0.3},
        {"variables": 10, "planted": True},
    ],
    parity: [{"bits": 1}, {"bits": 2}, {"bits": 5, "faulty": True}, {"bits": 16}],
    adder: [{"bits": 1}, {"bits": 2, "faulty": True}, {"bits": 4}, {"bits": 8, "faulty": True}],
    multiplier: [{"bits": 1}, {"bits": 2}, {"bits": 3, "faulty": True}, {"bits": 4}],
    factoring: [{"number": 2}, {"number": 15}, {"number": 97}, {"bits": 8}],
    pigeonhole: [{"holes": 1}, {"holes": 2, "spare_pigeon": False}, {"holes": 3}, {"holes": 5}],
}
# Large enough for the compact layout's limits on effort to apply. Their paper boards would take too long.
COMPACT_ONLY = [(multiplier, 0, {"bits": 7}), (kcnf, 0, {"variables": 500, "ratio": 1.5})]
RECIPES = [(generator, seed, options) for generator, cases in CASES.items() for seed, options in enumerate(cases)]
RECIPES += COMPACT_ONLY


def name_of(recipe):
    generator, seed, options = recipe
    return " ".join([generator.__name__, f"seed={seed}", *(f"{key}={value}" for key, value in options.items())])


def digest(board):
    rows, cols = board.cells.shape
    return hashlib.sha256(f"{rows} {cols} {board.mines}\n".encode() + board.cells.astype("int8").tobytes()).hexdigest()


def digests(generator, seed, options):
    circuit = generator(seed, **options).subject
    layouts = ["compact"] if (generator, seed, options) in COMPACT_ONLY else ["paper", "compact"]
    return {
        f"{layout} {outputs}": digest(reduce(circuit, layout=layout, free=outputs == "free").board)
        for layout in layouts
        for outputs in ("asserted", "free")
    }


@pytest.mark.parametrize("recipe", RECIPES, ids=name_of)
def test_the_boards_are_those_of_the_release(recipe):
    assert digests(*recipe) == json.loads(DIGESTS.read_text())[name_of(recipe)]
