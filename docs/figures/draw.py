"""Draws the manual's PNG figures: python docs/figures/draw.py. The SVG diagrams are written by hand."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from pipeline.cli import main
from pipeline.reduction.layouts import LAYOUTS

HERE = Path(__file__).parent
MUX = "(a & b) | (~a & c)"
ADDER = "module adder(input [1:0] a, b, output [2:0] sum); assign sum = a + b; endmodule"
# For each plot: the tutorial that shows it, which of that tutorial's shell blocks make it, and where they leave it.
PLOTS = {
    "measured_vs_predicted": ("size-table", slice(1), "overhead/report/figures/measured_vs_predicted.png"),
    "scaling": ("scaling", slice(2), "growth/report/figures/scaling.png"),
    "cactus": ("solver", slice(4), "solvers/report/figures/cactus.png"),
    "density": ("play", slice(-1, None), "density/report/figures/play_density.png"),
    "trend": ("nightly", slice(3), "trend/figures/times.png"),
}


def sweeplab(*arguments: object) -> None:
    if main(list(map(str, arguments))):
        raise SystemExit(1)


@contextmanager
def photographed(page_file: Path, name: str) -> Iterator[Page]:
    """Open a page in Chromium, and take its picture when the block ends."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 640})
        page.goto(page_file.as_uri())
        yield page
        page.evaluate("new Promise(requestAnimationFrame)")
        page.screenshot(path=HERE / f"{name}.png")
        browser.close()


def draw_pages(folder: str) -> None:
    circuit, board, page_file = (Path(folder, f"factor.{suffix}") for suffix in ("bench", "mine", "html"))
    sweeplab("generate", "factoring", "--option", "number=143", "-o", circuit)
    sweeplab("reduce", circuit, "-o", board, "--layout", "compact")
    sweeplab("render", board, "-o", page_file)
    with photographed(page_file, "page") as page:  # solved, with one wire lit
        page.click("body[data-ready] #solve")
        page.reload()  # which keeps the inputs, and drops the marks on what they changed
        page.wait_for_selector("body[data-ready]")
        page.fill("#search", "b[1]")
        for key in ("Enter", *"++++", "ArrowRight"):
            page.keyboard.press(key)
    sweeplab("reduce", "(a | b) & ~a", "--inference", "-o", board := Path(folder, "second.mine"))
    sweeplab("render", board, "--playable", "-o", page_file)
    with photographed(page_file, "playable") as page:  # after a move that was not certain
        page.wait_for_selector("body[data-ready]")
        while "Not certain" not in page.inner_text("#verdict"):
            for key in ("ArrowRight", "Enter"):
                page.keyboard.press(key)
        page.keyboard.press("0")


def copy_plots(folder: str) -> None:
    for name, (tutorial, chosen, path) in PLOTS.items():
        blocks = re.findall(r"^```bash\n(.*?)^```", (HERE / f"../tutorials/{tutorial}.md").read_text(), re.M | re.S)
        subprocess.run(["bash", "-euc", "".join(blocks[chosen])], cwd=folder, check=True)
        shutil.copy(Path(folder, "results", path), HERE / f"{name}.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        board, adder = Path(folder, "board"), Path(folder, "adder.v")
        adder.write_text(ADDER)
        sweeplab("tiles", "paper", "-o", HERE / "paper_tiles.png", "--samples", 1)
        for layout in LAYOUTS.ours:
            name, subject = ("adder", [adder, "--assert", "sum=5"]) if layout == "routed" else ("mux", [MUX])
            sweeplab("reduce", *subject, "-o", board, "--layout", layout)
            sweeplab("render", board, "-o", HERE / f"{layout}_{name}.png", "--parts", "--solution")
        sweeplab("generate", "played", "--seed", 3, "-o", board)
        sweeplab("render", board, "-o", HERE / "probabilities.png", "--probabilities")
        sweeplab("generate", "hyperbolic", "--option", "tiles=617", "--option", "density=0.25", "-o", board)
        sweeplab("render", board, "-o", HERE / "hyperbolic.png", "--infer")
        draw_pages(folder)
        copy_plots(folder)
