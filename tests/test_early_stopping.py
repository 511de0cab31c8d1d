"""`stop_after` skips the same sizes in whatever order trials end, and a skipped trial is not a measurement."""

import json
import signal
from collections import Counter, defaultdict
from concurrent.futures import Future
from contextlib import contextmanager
from random import Random

import pandas as pd
import pytest
from conftest import owned, wait_for
from shared_sandbox import shared_sandbox  # noqa: F401

from pipeline import load_results
from pipeline.experiment import dispatch, driver
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.plan import Plan
from pipeline.experiment.sandbox import BatchResult
from pipeline.generators import GENERATORS
from pipeline.records.folder import Store, read_completion
from pipeline.records.writer import open_writer

SIZES = [3, 4, 5, 6, 7, 8]
GROWING_WALLS = "generator=wall", "generators.wall.length=range(3,9)", "presolve=false", "limits.timeout_s=1"


class ScriptedPool:
    """A cluster whose batches end in a random order, partly done, with outcomes that the test has chosen."""

    def __init__(self, random, finishes, slots, dies_after):
        self._random, self._finishes, self._slots, self._left = random, finishes, slots, dies_after
        self._out, self.hosts = [], []

    @contextmanager
    def start(self, terms):
        self._limits = terms.limits
        yield self

    def submit(self, jobs):
        self._out.append((Future(), jobs))
        return self._out[-1][0]

    def slots(self):
        if self._out:
            self._left -= 1
            if self._left < 0:
                raise KeyboardInterrupt
            future, jobs = self._out.pop(self._random.randrange(min(self._slots, len(self._out))))
            future.set_result(self._report(jobs))
        return self._slots

    def _report(self, jobs):
        report = BatchResult(seconds=self._random.choice([0.01, 2]))
        for job in jobs:
            report.rows.instances += [job.recipe.blank_row(self._limits)] * (job.known is None)
            for trial in job.trials:
                if len(report.rows) and self._random.random() < 0.2:
                    return report
                row = trial.blank_row(job.recipe, self._limits)
                row.wall_s, row.termination = 1.0, "finished" if self._finishes(job.recipe, trial) else "timeout"
                report.rows.trials.append(row)
        return report


def given_up_sizes(finished, patience):
    """Return the sizes to skip. `finished` says for each size whether any trial would finish there."""
    marks = "".join("y" if finished[size] else "n" for size in SIZES)
    return set(SIZES[marks.index("n" * patience) + patience :]) if "n" * patience in marks else set()


def test_whatever_the_order_and_interruptions_the_same_sizes_are_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_TICK_S", 0)
    monkeypatch.setattr(driver, "run_self_test", dict)
    axes = {"backend": ["cadical", "glucose"], "layout": ["paper", "compact"], "samples": 2, "repetitions": 2}
    base = settings_of(compose({"experiment": "blank", "generators.kcnf.variables": SIZES[::-1], **axes}))
    plan, tally = Plan(base), Counter()
    for seed in range(12):
        random, store = Random(seed), Store(tmp_path / str(seed))
        patience, slots = random.choice([1, 1, 2]), random.choice([1, 2, 9])

        def finishes(recipe, trial, seed=seed):
            is_hard = Random(f"{seed} {recipe.layout} {trial.backend} {recipe.parameters}").random() < 0.35
            return not is_hard and Random(f"{seed} {trial.trial_id}").random() < 0.6

        truth = defaultdict(lambda: defaultdict(bool))
        for recipe, trials in map(plan.item, range(plan.num_instances)):
            for trial in trials:
                truth[recipe.layout, trial.backend][recipe.labels.size_value] |= finishes(recipe, trial)
        for dies_after in (random.randrange(30), random.randrange(30), 10**6, 0):  # the last has nothing left to do
            pool = ScriptedPool(random, finishes, slots, dies_after)
            plan.settings = base.model_copy(update={"stop_after": patience, "cluster": pool})
            with open_writer(store) as writer:
                try:
                    driver.execute(plan, driver.prepare(plan, writer), writer)
                except KeyboardInterrupt:
                    assert 0 < dies_after < 30 or not read_completion(store).is_finished
        results = load_results(store.folder)
        assert len(store.read("trials")) == len(results.trials) == plan.num_trials
        assert len(store.read("instances")) == len(results.instances) == plan.num_instances
        assert read_completion(store).run["complete"] and not read_completion(store).discrepancies()
        for line, rows in results.table.groupby(["layout", "backend"]):
            beyond_reach, is_skipped = given_up_sizes(truth[line], patience), rows["termination"] == "skipped"
            ahead = set(rows["size_value"][~is_skipped]) & beyond_reach
            assert set(rows["size_value"][is_skipped]) <= beyond_reach
            assert ahead <= ({min(beyond_reach)} if slots > 1 and beyond_reach else set())
            assert set(rows["termination_instance"][~is_skipped]) == {"finished"}
            tally.update(skipped=int(is_skipped.sum()), ahead=len(ahead))
    assert tally["skipped"] > 100 and tally["ahead"] > 0


@pytest.mark.parametrize(
    ("first_sample", "second_sample", "stop_after", "expected"),
    [
        ("ftffff", "ftffff", 1, "ftssss ftssss"),
        ("ftffff", "ftffff", 2, "ftffff ftffff"),
        ("ftftft", "ftftft", 2, "ftftft ftftft"),  # the sizes must be in a row
        ("tftttf", "tftttf", 2, "tfttss tfttss"),
        ("tftttf", "tftttf", 3, "tfttts tfttts"),
        ("ftttff", "tfttff", 1, "fttsss tftsss"),  # one finished sample keeps a size alive
        ("tfffff", "tfffff", 1, "tsssss tsssss"),
    ],
)
def test_the_skipped_sizes_are_those_worked_out_by_hand(
    tmp_path, monkeypatch, first_sample, second_sample, stop_after, expected
):
    """A letter for each size: f is finished, t is a timeout and s is skipped."""
    monkeypatch.setattr(dispatch, "_TICK_S", 0)
    monkeypatch.setattr(driver, "run_self_test", dict)

    def finishes(recipe, trial):
        return (first_sample, second_sample)[recipe.sample][SIZES.index(recipe.labels.size_value)] == "f"

    config = {"experiment": "blank", "generators.kcnf.variables": SIZES, "samples": 2, "stop_after": stop_after}
    plan = Plan(
        settings_of(compose(config)).model_copy(update={"cluster": ScriptedPool(Random(0), finishes, 1, 10**6)})
    )
    with open_writer(Store(tmp_path)) as writer:
        driver.execute(plan, driver.prepare(plan, writer), writer)
    samples = load_results(tmp_path).table.sort_values("size_value").groupby("sample")["termination"]
    assert " ".join(endings.str[0].str.cat() for _, endings in samples) == expected


def endings(results):
    """Return, for each backend, the first letters of its trials' terminations."""
    table = results.table
    return {backend: "".join(rows["termination"].str[0]) for backend, rows in table.groupby("backend")}


def test_each_setup_gives_up_alone_and_a_skip_is_never_shown_as_a_timeout(sweeplab):
    study = *GROWING_WALLS, "backend=faulty,cadical", "backends.faulty={fault:hang,only_at:'4+6+7+8'}"
    done = sweeplab.run(*study, "stop_after=1", "report=true")
    assert endings(done.results) == {"faulty": "ftssss", "cadical": "ffffff"}
    assert done.summary["complete"] and done.summary["terminations"]["timeout"] == 1 and "4 skipped" in done.out
    skipped = done.results.trials.query("termination == 'skipped'")
    assert skipped["wall_s"].isna().all() and skipped["error"].str.contains("after size 4").all()
    tables = {
        name: pd.read_csv(sweeplab.folder / f"out/report/tables/{name}.csv", index_col="setup")
        for name in ("frontier", "par2", "outcomes")
    }
    assert tables["frontier"].loc["faulty raw", "all solved up to":].tolist() == [3, 3, 4, 5]
    assert tables["outcomes"].loc["faulty raw", ["timeout", "skipped"]].tolist() == [1, 4]
    ranked = tables["par2"].loc["faulty raw"]
    assert ranked["skipped"] == 4 and not any("at best" in column for column in ranked.index)

    assert sweeplab.run(*study, "stop_after=1").results.trials.equals(done.results.trials)
    assert endings(sweeplab.run(*study, "stop_after=2").results)["faulty"] == "ftftts"
    assert endings(sweeplab.run(*study).results)["faulty"] == "ftfttt"
    assert len(pd.read_parquet(sweeplab.folder / "out/trials")) == 12


def test_an_instance_that_no_setup_reaches_is_not_built_until_a_higher_limit_lets_one(sweeplab):
    study = *GROWING_WALLS, "backend=faulty", "backends.faulty={delay_s:1.5,only_at:'4'}", "stop_after=1"
    before = sweeplab.run(*study)
    assert before.results.table["termination_instance"].str[0].str.cat() == "ffssss"
    after = sweeplab.run(*study, "limits.timeout_s=30")
    assert endings(after.results) == {"faulty": "ffffff"} and after.results.instances["rows"].notna().all()
    assert Counter(after.results.trials["termination"]) == {"finished": 6, "timeout": 1}


def test_real_workers_stay_busy_on_one_series_and_a_killed_run_resumes(sweeplab):
    (sweeplab.folder / "gauge").mkdir()
    slow = f"backends.faulty={{fault:refuse,only_at:'7+8+9+10',delay_s:0,pause_s:1.2,gauge:'{sweeplab.folder}/gauge'}}"
    study = (
        *GROWING_WALLS,
        "generators.wall.length=range(3,11)",
        "limits.timeout_s=30",
        "backend=faulty",
        slow,
        "stop_after=1",
    )
    on_dask = *study, "cluster=local", "cluster.workers=2"
    with owned(sweeplab.start(*sweeplab.run_arguments(*on_dask))) as run:
        wait_for(lambda: any(path.read_text() == "2" for path in sweeplab.folder.glob("gauge/*.seen")))
        wait_for(lambda: list(sweeplab.folder.glob("out/trials/2*")))
        run.send_signal(signal.SIGKILL)
    assert endings(sweeplab.run(*study).results)["faulty"] in ("ffffrsss", "ffffrrss")  # one size may have run ahead


@pytest.mark.parametrize(
    ("overrides", "options", "sizes"),
    [
        (["generator=played", "generators.played={rows:[4,5],cols:6}"], "cols+rows", [24, 30]),
        (["generators.kcnf={variables:[5,9],ratio:[1,2],zip:[variables,ratio]}"], "ratio+variables", [5, 9]),
        (["generator=factoring", "generators.factoring.bits=4,6"], "bits", [4, 6]),
        (["generator=factoring", "generators.factoring.number=15,77"], "number", [15, 77]),
    ],
)
def test_a_series_is_what_differs_only_in_its_declared_size(overrides, options, sizes):
    families = Plan(settings_of(compose(["experiment=blank", *overrides]))).families
    assert [(one.labels.size_options, one.labels.size_value) for one in families] == [(options, size) for size in sizes]
    assert len({one.series for one in families}) == 1


def test_every_generator_of_ours_declares_a_size_and_one_without_is_never_skipped(sweeplab):
    families = Plan(settings_of(compose({"experiment": "blank", "generator": list(GENERATORS.built_in)}))).families
    assert all(one.labels.size_value for one in families)
    done = sweeplab.run(
        "generator=strip",
        "generators.strip.length=1,2,3",
        "backend=faulty",
        "backends.faulty.fault=refuse",
        "stop_after=1",
        "presolve=false",
        status=3,
    )
    assert set(done.results.trials["termination"]) == {"refused"} and "strip that have no size option" in done.err
    assert json.loads(sweeplab.in_process("status", "out", "--json").out)["done_trials"] == 3
