"""The product outside its checkout, and the workflow around it."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from conftest import ROOT, search_path
from packaging.tags import platform_tags

GANAK_PLATFORMS = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["sweeplab"]["ganak-platforms"])
WANTS_GANAK = os.environ.get("SWEEPLAB_WITHOUT_GANAK", "") in ("", "0")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.long
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_with_its_own_configs(tmp_path, origin):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("pipeline", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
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
    (installed,) = metadata.distributions(path=[str(site)])
    assert ("pyganak>=2.9" in installed.requires) == bool(GANAK_PLATFORMS & set(platform_tags()) and WANTS_GANAK)
    assert ("Tag: py3-none-any" in installed.read_text("WHEEL")) != ("pyganak>=2.9" in installed.requires)
    shutil.rmtree(source)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": search_path(site)}}
    assert str(site) in call(sys.executable, "-c", "import pipeline.conf as c; print(c.__file__)", **options)
    call(site / "bin/sweeplab", "run", "generator=played", "samples=1", "backend=cadical", "cluster=serial", **options)
    assert (tmp_path / "results/demo/report/report.html").exists()


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a glibc")
def test_an_install_on_an_old_glibc_asks_for_pyganak_only_as_an_extra(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in ("pipeline", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("*.*"))  # the folders will do
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "_manylinux.py").write_text("def manylinux_compatible(major, minor, arch):\n    return minor <= 28\n")
    call(sys.executable, "-m", "pip", "--python", venv, "install", "--quiet", "--no-deps", source)
    (installed,) = metadata.distributions(path=[str(site)])
    assert [one for one in installed.requires if "pyganak" in one] == ['pyganak>=2.9; extra == "ganak"']
    assert "numpy>=2.0" in installed.requires and "Tag: py3-none-any" in installed.read_text("WHEEL")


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
