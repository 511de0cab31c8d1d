"""The manual's examples run, and what it lists is what the product has.

Blocks marked `bash` and `python` run in order, a page in an empty folder. One that starts with a file name as
a comment is written to that file. Blocks marked `sh` need a cluster or a checkout, and are not run here.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, search_path

import pipeline
from pipeline.cli import COMMANDS
from pipeline.core.plugins import tuning_options
from pipeline.experiment.config.compose import compose
from pipeline.formats.boards import files as boards
from pipeline.formats.circuits import files as circuits
from pipeline.generators import GENERATORS
from pipeline.records.folder import SCHEMAS
from pipeline.solving.backends import BACKENDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(bash|python|toml)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.long
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    site = str(tmp_path / "site")  # where `pip install` puts an example package, instead of into our environment
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": search_path(site)}
    for language, code in blocks(page):
        if name := re.match(r"# (\w+\.(?:py|toml))\n", code):
            (tmp_path / name[1]).write_text(code)
            continue
        code = code.replace("pip install ", f"pip install --target {shlex.quote(site)} ")
        command = ["bash", "-euc", code] if language == "bash" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stdout + done.stderr
        for promised in re.findall(r"# prints (.+)", code):
            assert promised in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', page.read_text())
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-").strip("`") for h in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            ]


def test_the_manuals_columns_are_the_rows_fields():
    """If this fails, run docs/columns.py."""
    page = (ROOT / "docs/results.md").read_text()
    assert runpy.run_path(ROOT / "docs/columns.py")["rewritten"](page) == page
    assert all(f"`{name}`" in page for schema in SCHEMAS.values() for name in schema.names)


def test_the_manual_names_everything_that_is_public():
    config = compose([])
    limits = [f"limits.{key}" for key in config.pop("limits")]
    experiments = [path.stem for path in (ROOT / "conf/experiment").iterdir()]
    for page, names in {
        "../README": COMMANDS,
        "experiments": [*config, *limits, *GENERATORS.built_in, *config["generators"]["files"], *experiments],
        "backends": [
            *BACKENDS.ours,
            *(o for b in BACKENDS.built_in for o in tuning_options(BACKENDS.load(b))),
        ],
        "formats": [*boards.READERS, *boards.WRITERS],
        "circuits": [*circuits.READERS, *circuits.WRITERS],
        "extending": pipeline.__all__,
        "clusters": {key for kind in ("local", "remote", "slurm") for key in compose([f"cluster={kind}"])["cluster"]}
        - {"kind"},
    }.items():
        text = (ROOT / "docs" / f"{page}.md").read_text()
        assert [name for name in names if not re.search(rf"[`.]{re.escape(name)}[`.=]", text)] == [], page


def test_the_script_that_draws_the_figures_imports():
    assert callable(runpy.run_path(ROOT / "docs/figures/draw.py")["photograph"])
