"""How often the report calls solvers different, on simulated times: equal ones, and ones that do differ.

Each study goes through the report's own pooling and tests. An instance has a hardness that all solvers share, each
solver seed adds noise of one of several shapes, and a time above the limit is a timeout.
"""

import numpy as np
from harness import main, report

from pipeline.analysis.data import Data, prepare_data
from pipeline.analysis.sections.ranking import compare_setups, rank_setups
from pipeline.core.proportions import Proportion, describe_share
from pipeline.experiment.job import Limits, Recipe, Trial
from pipeline.records.reader import results_from_rows

STUDIES = 2000
# The logarithm of the factor by which a solver seed changes the time.
NOISES = {
    "log-normal": lambda random, size: random.normal(0, 1, size),
    "exponential": lambda random, size: np.log(random.exponential(1, size)),
    "rare outliers": lambda random, size: random.normal(0, 0.1, size) + 4 * (random.random(size) < 0.1),
}
# The instances, each solver's number of seeds, the noise, and the time limit as a multiple of the median hardness.
DESIGNS = [
    (7, (1, 1), "log-normal", 1000),
    (30, (1, 1), "log-normal", 1),
    (30, (5, 5), "exponential", 3),
    (20, (1, 5), "rare outliers", 4),
    (200, (1, 5), "exponential", 1000),
    (30, (3, 3, 3, 3), "log-normal", 3),
]


def _rows(instances: int, seeds: tuple[int, ...], limit: float) -> Data:
    limits, recipes = Limits(timeout_s=limit), [Recipe(str(n), "g", "{}", None, n, n, "") for n in range(instances)]
    setups = [(f"solver{number}", f'{{"seed":{seed}}}') for number, own in enumerate(seeds) for seed in range(own)]
    trials = [
        Trial(f"{recipe.instance_id}{setup}", "solve", *setup, False, 0, "").blank_row(recipe, limits)
        for recipe in recipes
        for setup in setups
    ]
    return prepare_data(results_from_rows([recipe.blank_row(limits) for recipe in recipes], trials))


def _share_called_different(
    design: tuple[int, tuple[int, ...], str, float], slowdown: float, studies: int
) -> Proportion:
    instances, seeds, noise, limit = design
    rows, random, called = _rows(instances, seeds, limit), np.random.default_rng(0), 0
    factors = np.where(rows.trials["backend"] == "solver0", slowdown, 1)
    for _ in range(studies):
        logs = random.normal(0, 1, instances)[rows.trials["instance"]] + NOISES[noise](random, len(factors))
        seconds = factors * np.exp(logs)
        endings = np.where(seconds < limit, "finished", "timeout")
        data = Data(rows.instances, rows.trials.assign(wall_s=np.minimum(seconds, limit), termination=endings), [])
        called += any(pair.log_ratio.is_significant for pair in compare_setups(data, rank_setups(data)))
    return Proportion.of_successes(called, studies)


def _describe(design: tuple[int, tuple[int, ...], str, float]) -> str:
    return "{} instances, seeds {}, {} noise, limit {}".format(*design)


def equal_solvers() -> None:
    for design in DESIGNS:
        share = _share_called_different(design, 1, STUDIES)
        report(
            f"% called different, {_describe(design)}",
            100 * share.mean,
            describe_share(share.mean, share.interval),
            at_most=5,
        )


def one_slower() -> None:
    for design in DESIGNS:
        share = _share_called_different(design, 2, STUDIES // 10)
        report(
            f"% found twice as slow, {_describe(design)}", 100 * share.mean, describe_share(share.mean, share.interval)
        )


if __name__ == "__main__":
    main(equal_solvers, one_slower)
