"""`backend=auto` is the commands' default method, and the axes `arithmetic` and `thresholds` steer it."""

import json

import numpy as np
import pytest

from pipeline import Board, InputError, VerificationError, generate, reduce, solve
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.verification.references import InferredCells, Reference, check_every_cell


def trials_of(*overrides):
    plan = Plan(settings_of(compose(["experiment=blank", "task=[solve,count,probabilities]", *overrides])))
    return {(trial.task, trial.backend, trial.options): trial.trial_id for trial in plan.item(0)[1]}


def test_a_sweep_does_the_work_of_the_default_solve_and_confirms_it_with_another_library(sweeplab):
    formulas = "generator=kcnf", "generators.kcnf={variables:30,ratio:7}", "layout=compact"  # too large to simulate
    done = sweeplab.run(*formulas, "backend=[auto,cadical]")
    rows = done.results.table.set_index("backend")
    assert rows.loc["auto", ["answer", "verified", "verified_with"]].tolist() == ["inconsistent", True, "ortools"]
    (seed,) = done.results.instances["seed"]
    by_default = solve(reduce(generate("kcnf", seed=int(seed), variables=30, ratio=7), layout="compact").board)
    assert rows.loc["auto", "propagations"] == by_default.figures["propagations"] != rows.loc["cadical", "propagations"]


def test_arithmetic_and_thresholds_reach_only_the_trials_that_use_them_and_change_no_id():
    plain = trials_of()
    swept = trials_of("backend=[cadical,auto]", "arithmetic=[auto,float]", "thresholds=[default,low]")
    assert plain.items() < swept.items()
    assert {(task, *json.loads(options).values()) for task, _, options in swept.keys() - plain.keys()} == {
        ("solve",),
        ("solve", "low"),
        ("count", "low"),
        ("probabilities", "low"),
        ("probabilities", "float"),
        ("probabilities", "float", "low"),
    }
    assert trials_of("thresholds=[default,low]", "exclude=[{thresholds:low}]") == plain


@pytest.mark.parametrize("override", ["arithmetic=double", "thresholds=high", "backends.auto={encoding:direct}"])
def test_an_unknown_setting_for_auto_is_refused(override):
    with pytest.raises(InputError, match=r"double|high|encoding"):
        trials_of("backend=auto", override)


@pytest.mark.parametrize(
    ("error", "bound", "is_accepted"), [(1e-9, 2e-9, True), (1e-9, 5e-10, False), (0, 0.0, False), (0, 1e-3, False)]
)
def test_a_floating_point_probability_is_checked_against_its_own_error_bound(error, bound, is_accepted):
    """No float is exactly a third, and a bound of 0.001 is more than the manual allows."""
    board, none = Board([[Board.COVERED] * 3], mines=1), np.empty((0, 2), int)
    inferred = InferredCells(none, none, np.full((1, 3), 1 / 3 + error), bound)
    if is_accepted:
        assert check_every_cell(inferred, board, Reference(board, 10))
    else:
        with pytest.raises(VerificationError, match=r"within|error bound"):
            check_every_cell(inferred, board, Reference(board, 10))
