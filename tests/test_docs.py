"""The manual's examples run and print what it shows, its links resolve, and its generated pages are up to date.

The `bash` and `python` blocks of a page run in order, in a folder of their own. Blocks marked `sh` are not run. If a
`text` block follows, its lines must appear in the output. There, `...` stands for any text, and so does a decimal
number for any other. A comment `# prints "TEXT"` promises one piece of output. An HTML comment before a block may say:

    <!-- test: status=0,1 -->   the exit statuses that are allowed
    <!-- test: lines=3 -->      how many of the shown lines do not depend on the machine's speed
    <!-- test: slurm -->        the block needs a SLURM cluster
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, search_path

from pipeline.experiment.config.compose import compose
from pipeline.formats.boards import files as boards
from pipeline.formats.circuits import files as circuits

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(
    r"^(?:<!-- test: ([^\n]*) -->\n)?```(bash|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)


def name_of(page):
    return str(page.relative_to(ROOT))


def shown_lines(text):
    """Return a pattern for each line of shown output. A line that continues a wrapped one belongs to that one."""
    lines = [" ".join(line.split()) for line in re.sub(r"\n {9}(?=\S)(?!trial)", " ", text).splitlines()]
    escaped = [re.escape(line).replace(r"\.\.\.", ".*") for line in lines if line != "..."]
    return [re.sub(r"\d+\\\.\d*[1-9]\d*", r"[\\d.e-]+", line) for line in escaped]


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=name_of)
def test_the_examples_run(page, tmp_path):
    for folder in ("docs/examples", "results/reference"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    site = str(tmp_path / "site")  # where `pip install` puts an example package, instead of into our environment
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": search_path(site)}
    for comment, language, code, shown in EXAMPLE.findall(page.read_text()):
        options = dict(word.partition("=")[::2] for word in comment.split())
        if "slurm" in options and not os.environ.get("SWEEPLAB_TEST_SLURM"):
            pytest.skip("the rest of this page needs SLURM")
        code = code.replace("pip install ", f"pip install --target {shlex.quote(site)} ")
        command = ["bash", "-euc", code] if language == "bash" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert str(done.returncode) in options.get("status", "0").split(","), code + done.stdout
        for promised in re.findall(r'# prints "(.+)"', code):
            assert promised in done.stdout
        printed = [" ".join(line.split()) for line in done.stdout.splitlines()]
        for pattern in shown_lines(shown)[: int(options.get("lines", 1000))]:
            assert any(re.fullmatch(pattern, line) for line in printed), f"{pattern}\n{done.stdout}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), anchor
    for path in re.findall(r"`(?:python )?((?:\w+/)+\w+\.py|docs/[\w/]+)`", text):
        assert (ROOT / path).exists() or (ROOT / "pipeline" / path).exists(), path


def test_the_generated_pages_are_up_to_date(tmp_path):
    """If this fails, run docs/generate.py. It runs in a new process here, which has none of the tests' plugins."""
    for folder in ("docs/reference", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    subprocess.run([sys.executable, shutil.copy(DOCS / "generate.py", tmp_path / "docs")], check=True)
    for page in (DOCS / "reference").iterdir():
        assert (tmp_path / "docs/reference" / page.name).read_text() == page.read_text()


def test_the_reference_names_every_config_key_and_format():
    config = compose([])
    clusters = [compose([f"cluster={kind}"])["cluster"] for kind in ("local", "remote", "slurm")]
    sections = [f"limits.{key}" for key in config.pop("limits")] + [path.stem for path in ROOT.glob("conf/*s/*.yaml")]
    del config["generators"], config["backends"]
    for page, names in {
        "config": [*config, *sections, *(key for keys in clusters for key in keys if key != "kind")],
        "boards": [*boards.READERS, *boards.WRITERS],
        "circuits": [*circuits.READERS, *circuits.WRITERS],
    }.items():
        text = (DOCS / "reference" / f"{page}.md").read_text()
        assert [name for name in names if not re.search(rf"`{re.escape(name)}[`=]", text)] == [], page


def test_the_script_that_draws_the_figures_imports():
    assert callable(runpy.run_path(DOCS / "figures/draw.py")["draw_pages"])
