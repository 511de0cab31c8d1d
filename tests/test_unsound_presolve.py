"""With an unsound step planted in any rule of presolve, the proof fails."""

import inspect
import textwrap
from contextlib import suppress
from functools import cache
from random import Random

import oracles
import pytest

from pipeline import VerificationError, reduce, solve
from pipeline.generators import circuits, grids
from pipeline.solving import interrupts, union_find
from pipeline.solving.presolve import clusters, engine, patterns, rows, rules
from pipeline.solving.proofs import writer
from pipeline.verification import proofs

# For each rule: the function, some of its source, and what takes its place.
FAULTS = {
    "forced cells": (rows.forced_literals, "(rows.low == rows.size)", "(rows.low >= rows.size - 1)"),
    "opposite cells": (rows.find_facts, "negation(second)", "second"),
    "merging": (union_find._hook, "negated_if(lower, is_negated(higher))", "lower"),
    "cancelling": (rows._cancel_opposites, "pairs += count_by_row(opposite)", "pairs += 2 * count_by_row(opposite)"),
    "chains of forced cells": (rules.propagate, "room[row] > 0", "room[row] > 1"),
    "sums of equations": (rules._add_equations, "left.low + right.low", "left.low + right.low + 1"),
    "equal cells of a cluster": (patterns._find_twins, "negated_if(twin, sign)", "literal_of(twin >> 1)"),
    "a cluster with no solution": (patterns.analyse.__wrapped__, "not solutions:", "solutions.bit_count() < 5:"),
    "the clauses that replace a cluster": (patterns._plan_removal, "in allowed.tolist()", "in allowed.tolist()[1:]"),
    "stamping a pattern": (
        clusters._apply_removal,
        "copies.instantiate(removal.clauses)",
        "copies.instantiate(removal.clauses)[:-1]",
    ),
    "folding gates": (
        engine.Engine._fold_gates,
        "changed |= self._simplify(labels)",
        "changed |= self._simplify(labels); self.rows.high[:] = self.rows.low",
    ),
    "the total": (clusters.RunningTotal.add, "self.target -= int(", "self.target += int("),
}


def plant(monkeypatch, function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    namespace = {}
    exec(source.replace(old, new, 1), function.__globals__, namespace)
    monkeypatch.setattr(function, "__code__", inspect.unwrap(namespace[function.__name__]).__code__)


@pytest.fixture(autouse=True)
def every_rule_without_forks(monkeypatch):
    monkeypatch.setattr(interrupts, "_MAX_QUICK_VARIABLES", 10**6)
    monkeypatch.setattr(writer, "is_regular", lambda _: True)
    monkeypatch.setattr(rules, "_MAX_FORCING_ROUNDS", 0)
    patterns.analyse.cache_clear()
    yield
    patterns.analyse.cache_clear()


@cache
def boards():
    """Return boards, each with whether it has a placement according to a solver that gets the raw clues."""
    random = Random(0)
    made = [grids.perturbed(seed, rows=8, cols=8, revealed=0.45).subject for seed in range(14, 26)]
    made += [grids.scattered(seed, rows=8, cols=8, revealed=0.45).subject for seed in range(6)]
    formulas = [circuits.kcnf(seed, variables=5, ratio=ratio).subject for seed in range(3) for ratio in (3, 8)]
    formulas += [oracles.random_circuit(random) for _ in range(6)]
    made += [reduce(circuit, layout="compact").board for circuit in formulas]
    return [(board, solve(board, backend="glucose", presolve=False).answer == "consistent") for board in made]


def is_called_inconsistent(board):
    with suppress(VerificationError):  # `solve` itself catches a wrong placement
        return solve(board, backend="cadical").answer == "inconsistent"
    return False


def is_proved(board, folder):
    with suppress(VerificationError):
        writer.write_refutation(board, folder)
        return proofs.check_proof(board, folder).inconsistent
    return False


def test_without_a_fault_exactly_the_inconsistent_boards_are_proved(tmp_path):
    assert [is_proved(board, tmp_path) for board, _ in boards()] == [not consistent for _, consistent in boards()]


@pytest.mark.parametrize("rule", FAULTS)
def test_an_unsound_step_gives_a_wrong_answer_and_no_proof_of_it(rule, monkeypatch, tmp_path):
    consistent = [board for board, has_placement in boards() if has_placement]
    patterns.analyse.cache_clear()
    plant(monkeypatch, *FAULTS[rule])
    wrongly_refuted = [board for board in consistent if is_called_inconsistent(board)]
    assert wrongly_refuted
    assert not any(is_proved(board, tmp_path) for board in wrongly_refuted)


@pytest.mark.parametrize("rule", [rule for rule in FAULTS if rule != "the total"])  # proofs presolve without the total
def test_an_unsound_step_fails_the_proof_even_of_a_right_answer(rule, monkeypatch, tmp_path):
    inconsistent = [board for board, has_placement in boards() if not has_placement]
    patterns.analyse.cache_clear()
    plant(monkeypatch, *FAULTS[rule])
    assert not all(is_proved(board, tmp_path) for board in inconsistent)
