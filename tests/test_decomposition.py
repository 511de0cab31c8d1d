"""The `decomposition` backend agrees with enumeration, reports the least-degree width, and obeys `max_work`."""

from itertools import combinations, product
from random import Random

import numpy as np
import pytest

from pipeline import LimitError, Meter, generate, solve
from pipeline.model.constraints import from_rows, is_satisfied
from pipeline.solving.backends import decomposition as backend
from pipeline.solving.problem import decide

VARIABLES = 13
ASSIGNMENTS = np.array(list(product((0, 1), repeat=VARIABLES)), np.int8)


def random_rows(random):
    """Return weighted rows that are often satisfiable. Half of the time, the last one is long enough to be a total."""
    planted, rows = [random.randrange(2) for _ in range(VARIABLES)], []
    lengths = [random.randint(1, 6) for _ in range(random.randint(0, 9))]
    for length in [*lengths, random.choice([4, 9, 11, VARIABLES])]:
        variables = random.sample(range(VARIABLES), length)
        palette = random.choice([[1], [1], [1, -1], [2, 3, -2]])
        weights = [random.choice(palette) for _ in variables]
        need = sum(w * planted[v] for v, w in zip(variables, weights, strict=True))
        need += random.choice([-1, 1]) * (random.random() < (0.6 if length > 10 else 0.1))
        rows.append((variables, weights, need, need + random.choice([0, 0, 0, 1])))
    return rows


def has_solution(rows):
    remaining = ASSIGNMENTS
    for variables, weights, low, high in rows:
        sums = remaining[:, variables] @ weights
        remaining = remaining[(low <= sums) & (sums <= high)]
    return len(remaining) > 0


def all_equal(count):
    """Return rows that make every two of the variables equal. Their graph is a clique, but their tables are tiny."""
    return from_rows(count, [(pair, [1, -1], 0, 0) for pair in combinations(range(count), 2)])


@pytest.mark.parametrize("key_bits", [backend.KEY_BITS, 0], ids=["machine integers", "long keys"])
def test_weighted_rows_and_totals_agree_with_enumeration(key_bits, monkeypatch):
    monkeypatch.setattr(backend, "KEY_BITS", key_bits)
    random, answers = Random(key_bits), set()
    for _ in range(120):
        rows = random_rows(random)
        system = from_rows(VARIABLES, rows)
        values = decide(system, backend.decomposition, Meter())
        assert is_satisfied(system, values) if has_solution(rows) else values is None
        answers.add(values is None)
    assert answers == {False, True}


def test_a_bag_may_be_wider_than_a_machine_integer():
    meter = Meter()
    values = decide(all_equal(70), backend.decomposition, meter)
    assert len(set(values)) == 1 and meter.figures["width"] == 69


@pytest.mark.parametrize(("generator", "width"), [("hyperbolic", 6), ("square", 38)])
def test_the_width_is_that_of_the_least_degree_heuristic(generator, width):
    """Studies publish these widths, so they must not depend on how the tables are merged."""
    board = generate(generator, tiles=1024).with_mines(None)
    assert solve(board, backend="decomposition", presolve=False).figures["width"] == width


def test_max_work_is_the_number_of_entries_in_the_tables_of_the_bags():
    # Each of the nine bags that join two rows of this chain has two entries.
    chain, meter = from_rows(11, [([v, v + 1], [1, 1], 1, 1) for v in range(10)]), Meter()
    assert is_satisfied(chain, backend.decomposition(chain, Meter(), max_work=18))
    with pytest.raises(LimitError, match="has width 1, and its tables are too large"):
        backend.decomposition(chain, meter, max_work=17)
    assert meter.figures["width"] == 1


def test_the_steps_towards_the_table_of_a_bag_are_not_charged_to_max_work():
    # The 44 merges make at least two entries each, but they complete fewer than ten bags.
    assert backend.decomposition(all_equal(10), Meter(), max_work=20) is not None
    with pytest.raises(LimitError):
        backend.decomposition(all_equal(10), Meter(), max_work=10)


def test_a_long_row_that_is_not_the_total_is_refused():
    rows = [(range(70), [1] * 70, 35, 35), ([0, 1], [1, 1], 1, 1)]
    with pytest.raises(LimitError, match="tables are too large"):
        backend.decomposition(from_rows(70, rows), Meter())


def test_the_elimination_stops_at_a_hopeless_width(monkeypatch):
    monkeypatch.setattr(backend, "_MAX_WIDTH", 4)
    with pytest.raises(LimitError, match="has width over 4"):
        backend.decomposition(all_equal(6), Meter())
