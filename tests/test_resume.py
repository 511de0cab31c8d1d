"""Locating a few stored rows in a plan gives the same pending work as hashing every planned id."""

import shutil
from random import Random

import pytest
from conftest import ROOT

from pipeline.experiment import resume
from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.job import Limits
from pipeline.experiment.plan import Plan
from pipeline.experiment.resume import PendingWork
from pipeline.records.folder import Store
from pipeline.records.writer import open_writer


def locate_stored(plan, store):
    return resume._locate_stored(plan, store, resume._StoredRows(plan, store))


def describe_pending(plan, store):
    found = PendingWork(plan, store)
    frontiers = {
        key: [(one.needed_below, one.skipped_from) for one in series.frontiers] for key, series in found.series.items()
    }
    numbers = +found.counts, found.num_trials, found.num_instances, found.num_unmeasured
    return numbers, frontiers, found.stale_instances, found.retiring_trials, list(map(found.job, found.indices.data))


def compare_methods(plan, store, monkeypatch):
    """Check that both methods agree. Return the counts, and whether the quick method left any index out."""
    with monkeypatch.context() as patch:
        patch.setattr(resume, "_MAX_STORED_SHARE", float("inf"))
        quick, is_quick = describe_pending(plan, store), len(locate_stored(plan, store)) < plan.num_instances
        patch.setattr(resume, "_locate_stored", lambda *_: range(plan.num_instances))
        assert quick == describe_pending(plan, store)
    return quick[0][0], is_quick


def random_plan(random, base):
    some = {name: random.sample(getattr(base, name), random.choice([1, 2, 2])) for name in ("seeds", "backends")}
    others = {
        "samples": random.choice([1, 1, 3]),
        "fixed_samples": random.choice([0, 2]),
        "stop_after": random.choice([None, 1, 1]),
        "reuse_stale": random.random() < 0.3,
        "all_limits": base.all_limits._replace(of_trials=Limits(timeout_s=random.choice([1.0, 2.0]))),
        "exclusions": random.choice([[], [{"layout": ["paper"], "backend": ["glucose"]}]]),
    }
    return Plan(base.model_copy(update=some | others))


def store_some(random, plan, store, seen):
    with open_writer(store) as writer:
        for sha256 in plan.files.digests:
            writer.keep_input(sha256, plan.files.content(sha256))
        is_hard = random.random() < 0.4  # then the smallest size is all there, and none of it has finished
        for recipe, trials in map(plan.item, range(plan.num_instances)):
            has_failed = is_hard and recipe.labels.size_value == 3
            if not has_failed and random.random() > 0.3:
                continue
            instance = recipe.blank_row(plan.settings.limits)
            instance.run_seed = random.choice([instance.run_seed, None])  # as from an early release
            rows = {recipe.instance_id: instance}
            for trial in trials if has_failed else trials[: random.choice([1, 2])]:
                row = rows[trial.trial_id] = trial.blank_row(recipe, plan.settings.limits)
                row.termination = "timeout" if has_failed else random.choice(["finished", "timeout", "skipped"])
                row.wall_s = None if row.termination == "skipped" else 1.0
            for key in (key for key in rows if key not in seen):
                if not is_hard and random.random() < 0.2:
                    rows[key].fingerprint = "other code"
                writer.add("instances" if key == recipe.instance_id else "trials", [rows[key]])
            seen.update(rows)
        writer.flush()


def test_locating_rows_agrees_with_hashing_every_id(tmp_path, monkeypatch):
    (tmp_path / "f.cnf").write_text("p cnf 2 1\n1 2 0\n")
    axes = {"backend": ["cadical", "glucose"], "layout": ["paper", "compact"], "outputs": ["asserted", "planted"]}
    subjects = {"generators.kcnf.variables": [3, 4, 5], "generators.files.glob": str(tmp_path / "f.cnf")}
    base = settings_of(
        compose({"experiment": "blank", "generator": ["kcnf", "files"], "seed": [1, 2]} | axes | subjects)
    )
    random, statuses, quick = Random(0), set(), 0
    plans = [random_plan(random, base) for _ in range(8)]
    for case in range(24):
        store, seen = Store(tmp_path / str(case)), set()
        for plan in random.sample(plans, random.choice([1, 3])):
            store_some(random, plan, store, seen)
        if case % 8 == 0:  # which leaves trials without their instances
            store.shards("instances")[1].write_bytes(b"damaged")
        for plan in random.sample(plans, 2):
            counts, is_quick = compare_methods(plan, store, monkeypatch)
            statuses, quick = statuses | set(counts), quick + is_quick
    assert quick > 30 and len(statuses) == 10


@pytest.mark.parametrize("name", ["format1", "format1_evidence"])
def test_the_rows_of_released_formats_are_found(tmp_path, name):
    store = Store(shutil.copytree(ROOT / "tests/data" / name, tmp_path / "old"))
    config, found = store.runs()[0]["config"], 0
    stored = set(store.read("instances")["instance_id"].to_pylist())
    for generator in set(store.read("instances")["generator"].to_pylist()) - {"files"}:
        options = {f"generators.{generator}.{key}": value for key, value in config["generators"][generator].items()}
        axes = {"generator": generator, "seed": config["seed"], "layout": config["layout"], "samples": 40}
        plan = Plan(settings_of(compose({"experiment": "blank"} | axes | options)))
        indices = {index for index in range(plan.num_instances) if plan.ids(index).instance_id in stored}
        assert indices <= set(locate_stored(plan, store)) != set(range(plan.num_instances))
        found += len(indices)
    assert found
