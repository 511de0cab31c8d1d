"""The product outside its checkout, and the workflow around it."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, search_path


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_with_its_own_configs(tmp_path, origin):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("pipeline", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = sys.executable, "-m", "pip", "--quiet"
    if origin == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (target,) = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["-c", "user.name=x", "-c", "user.email=x@x", "commit", "-m", "x"]):
            call("git", *command, cwd=source)
        target = f"git+file://{source}"
    call(*pip, "install", "--no-deps", "--target", site, target)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"}

    assert files(site / "pipeline") == files(source / "pipeline") | {"conf" / p for p in files(source / "conf")}
    shutil.rmtree(source)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search_path(site)}}
    assert str(site) in call(sys.executable, "-c", "import pipeline.conf as c; print(c.__file__)", **options)
    call(site / "bin/sweeplab", "run", "generator=played", "samples=1", "backend=cadical", "cluster=serial", **options)
    assert (tmp_path / "results/demo/report/report.html").exists()


@pytest.mark.long
def test_snakemake_takes_each_experiment_to_tables_and_figures_and_never_touches_shards(tmp_path):
    small = "cluster=serial generator=tree generators.tree.literals=[2,5] generators.tree.variables=3 samples=1"
    small += " fixed_samples=0 layout=paper task=solve backend=cadical presolve=true"
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "-d", tmp_path, "--cores", 1]
    config = "--config", f"overrides={small}"
    call(*command, *config)
    reports = [*tmp_path.glob("results/*/report"), *tmp_path.glob("results/nightly/*/report")]
    assert len(reports) == 3
    for report in reports:
        assert (report / "tables/overhead.tex").exists() and (report / "figures/measured_vs_predicted.pdf").exists()
    shards = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/overhead/*/*.parquet")}
    call(*command, "overhead", "--forceall", *config)
    assert shards and shards == {path: path.stat().st_mtime_ns for path in shards}
