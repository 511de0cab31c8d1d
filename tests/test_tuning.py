"""Tuning options and seeds of the backends: each is accepted, reaches the solver, and keeps the answers right."""

from random import Random
from typing import Literal, get_args, get_origin

import pytest
from oracles import brute_solutions, random_board

from pipeline import generate, reduce, solve
from pipeline.core.plugins import tuning_options
from pipeline.solving.backends import BACKENDS

TUNABLE = ["cadical", "kissat", "glucose", "minicard", "highs", "cpsat"]


def extremes(hint):
    """Return the values at both ends of an option's range, or all its values if it has no range."""
    if hint is bool:
        return [False, True]
    return get_args(hint) if get_origin(hint) is Literal else [get_args(hint)[1].low, get_args(hint)[1].high]


@pytest.mark.parametrize("backend", TUNABLE)
def test_every_option_at_both_ends_of_its_range_gives_right_answers(backend):
    random = Random(64)
    for name, hint in tuning_options(BACKENDS.load(backend)).items():
        for value in extremes(hint):
            for board in (random_board(random) for _ in range(12 if name == "seed" else 3)):
                found = solve(board, backend=backend, options={name: value}, presolve=False)
                assert (found.placement is not None) == bool(brute_solutions(board)), (name, value)


@pytest.mark.parametrize("backend", TUNABLE)
def test_a_seed_changes_the_search_and_repeats_it(backend):
    variables = 120 if backend == "cpsat" else 40  # its presolve alone settles smaller ones
    board = reduce(generate("kcnf", variables=variables, ratio=4.1, planted=backend != "cpsat"), layout="compact").board
    found = [solve(board, backend=backend, options={"seed": seed}).placement.tobytes() for seed in (0, 1, 2, 0)]
    assert found[0] == found[-1] and len(set(found)) > 1


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("cadical", [{"phase": False}, {"stabilizeonly": True}]),
        ("glucose", [{"rnd_freq": 0.5}, {"rnd_freq": 0.5, "rnd_init_act": True}]),
        ("cpsat", [{"cp_model_presolve": False}, {"cp_model_presolve": False, "cp_model_probing_level": 0}]),
    ],
)
def test_options_reach_the_solver(backend, options):
    board = reduce(generate("kcnf", variables=70, ratio=5), layout="compact").board
    decisions = [solve(board, backend=backend, options=one).figures["decisions"] for one in ({}, *options)]
    assert len(set(decisions)) == len(decisions)


def test_the_solver_seeds_of_a_sweep_are_pooled_into_one_setup(sweeplab):
    sweeplab.run("generators.kcnf.variables=4", "backends.cadical.seed=[null,1,2]", "layout=compact")
    header = (sweeplab.folder / "out/report/tables/instances.csv").read_text().splitlines()[0].split(",")
    assert [name for name in header if name.endswith("answer")] == ["cadical: answer"]
