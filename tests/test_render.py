"""Boards drawn for the terminal, as SVG and as PNG."""

import tracemalloc
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import oracles
import pytest
from PIL import Image

from pipeline import Board, Circuit, HyperbolicBoard, read_circuit, reduce, render
from pipeline.model import tiling
from pipeline.pictures import images, terminal
from pipeline.pictures.page import rank_risks
from pipeline.pictures.scene import CHANCE_STOPS, DISTANT, GREEN, LIGHT, PAPER, RED, Scene, clue_colour, css, window_of
from pipeline.reduction import tracing
from pipeline.reduction.layouts import LAYOUTS, layout_named

STRIP = "5x1x2\nH1HHF\n"
MUX = "(a & b) | (~a & c)"
HARD_NAMES = {
    "same start": [f"top.core.decoder.instruction_register[{bit}]" for bit in range(3)],
    "same ends": [f"top.core.{unit}.pipeline.stage_valid" for unit in ("left", "right")],
    "wide": ["W" * 12 + "1", "W" * 12 + "2"],
    "Chinese": [f"加法器的第{number}个输入信号的名称" for number in "一二三"],
}


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_the_terminal_shows_each_overlay(sweeplab):
    def drawn(*options):
        return sweeplab("render", "-", *options, stdin=STRIP).out.split()

    assert drawn() == [*"?1??F"] and drawn("--infer") == [*"?1?.F"] and drawn("--window", "0,1,9,2") == [*"1?"]
    assert drawn("--solution") in ([*"*1..F"], [*".1*.F"])
    assert drawn("--probabilities") == ["50%", "1", "50%", ".", "F"]
    board = oracles.board("?1")
    assert "38;2;0;0;230;48;2;236;236;236m 1" in terminal.draw(Scene(board, window_of(board, None)), 80, True)


def test_svg_and_png_show_the_same_cells(sweeplab):
    svg = sweeplab("render", "-", "--to", "svg", "--probabilities", stdin=STRIP).out
    assert texts(svg) == ["50", "1", "50"]
    sweeplab("render", "-", "-o", "b.png", "--probabilities", stdin=STRIP)
    cells = np.hsplit(np.asarray(Image.open(sweeplab.folder / "b.png")), 5)
    expected = CHANCE_STOPS[1], clue_colour(1), CHANCE_STOPS[1], GREEN, RED
    assert all((cell == colour).all(axis=2).any() for cell, colour in zip(cells, expected, strict=True))


@pytest.mark.parametrize("layout", LAYOUTS.ours)
def test_every_covered_cell_belongs_to_a_part(layout):
    reduction = reduce(read_circuit(MUX), layout=layout)
    whole = window_of(reduction.board, None)
    parts = tracing.part_map(reduction._plan, layout_named(layout).parts, whole, whole.shape)
    assert parts[reduction.board.cells == Board.COVERED].all()
    assert {"variable", "gate"} | ({"wiring"} if layout in ("kaye", "routed") else {"crossing", "output"}) <= {
        layout_named(layout).parts[n - 1] for n in np.unique(parts) if n
    }
    window = window_of(reduction.board, (3, 5, 9, 11))
    assert np.array_equal(
        tracing.part_map(reduction._plan, layout_named(layout).parts, window, window.shape), window.of(parts)
    )


def test_labels_stay_text(sweeplab):
    name = '</text>&"'
    (sweeplab.folder / "c.bench").write_text(f"INPUT({name})\nOUTPUT({name})\n")
    sweeplab("reduce", "c.bench", "-o", "<i>.mine")
    assert {f"~{name}", "output", "variable"} <= set(
        texts(sweeplab("render", "<i>.mine", "--to", "svg", "--parts").out)
    )


def boxes_and_texts(svg):
    """Yield the left and right edge of each tag's box, with its text."""
    nodes = list(ElementTree.fromstring(svg))
    for box, text in pairwise(nodes):
        if text.get("fill") == css(PAPER) and text.text:
            left, _, right, *_ = map(float, box.get("d")[1:-1].split())
            yield left, right, text.text


@pytest.mark.parametrize("names", HARD_NAMES.values(), ids=HARD_NAMES)
def test_long_and_wide_names_get_short_tags_that_differ_and_a_legend(names):
    reduction = reduce(Circuit(names, [("and", range(len(names)))], {"y": len(names)}))
    svg = render(reduction, format="svg", parts=True).content
    tags = list(boxes_and_texts(svg))
    assert len({text for _, _, text in tags}) == len(names) + 1
    assert all(right - left < 4 * 24 for left, right, _ in tags)  # under four cells
    assert all(name in "".join(texts(svg)) for name in names)


def test_tags_differ_however_alike_the_names_are():
    names = [f"{'x' * 30}{a}{'y' * 30}{b}{'z' * 30}" for a in "012" for b in "012"]
    names += [images.shorten(names[0], images.MAX_TAG_WIDTH)]
    tags = images.make_tags(names)
    assert len(set(tags.values())) == len(names) and tags[names[-1]] == names[-1]
    assert max(map(images.text_width, tags.values())) <= images.MAX_TAG_WIDTH


def test_a_png_tells_apart_letters_that_its_font_lacks():
    pictures = {render(reduce(Circuit([name], [], {"y": 0})), parts=True).content for name in "甲乙"}
    assert len(pictures) == 2


def test_labels_stay_inside_a_window():
    reduction = reduce(read_circuit("first & second_of_three & third"))
    window = 1, 8, 6, 5  # the second input's cell is on its left edge
    [(left, right, text)] = boxes_and_texts(render(reduction, format="svg", parts=True, window=window).content)
    assert 0 <= left < right <= 5 * 24 and text.startswith("~sec")
    lines = str(render(reduction, format="text", parts=True, window=window)).splitlines()
    assert lines[-1] == "~second_of_three [2, 8]"


def test_an_overview_takes_the_memory_of_the_picture_and_not_of_the_board(monkeypatch):
    monkeypatch.setattr(images, "_MAX_OVERVIEW_PIXELS", 10_000)
    cells = np.zeros((6000, 6000), np.int8)
    cells[:3000] = Board.COVERED
    scene = Scene(board := Board(cells), images.fit_window(window_of(board, None)))
    tracemalloc.start()
    images.draw(scene, images.PngPen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cells.size / 10
    assert scene.overview()[[0, -1], 0].tolist() == [list(DISTANT[Board.COVERED]), list(LIGHT)]
    assert (
        max(map(len, terminal.draw(Scene(board, terminal.fit_window(scene.window, 80)), 80, False).split("\n"))) == 80
    )


@pytest.mark.parametrize(("p", "q"), [(7, 3), (5, 4), (4, 5)])
def test_in_the_disc_tiles_touch_exactly_when_they_are_neighbours(p, q):
    """The geometry is an independent check of the adjacency, which is computed by counting."""
    board = HyperbolicBoard(p, q, [0] * 150)
    corners = images.tile_outlines(board)[1][:, ::6]
    assert np.abs(corners).max() < 1
    gaps = np.abs(corners[:, None, :, None] - corners[None, :, None, :]).min(axis=(2, 3))
    for tile, around in enumerate(tiling.neighbours(p, q, 150).tolist()):
        assert set(np.flatnonzero(gaps[tile] < 1e-9)) == {tile, *around} - {-1}


def test_bad_requests_get_a_message(sweeplab):
    for options, message in (
        (("-o", "b.gif"), "must end in .svg"),
        (("--window", "5,0,1,1"), "contains no cell"),
        (("--parts",), "which `sweeplab reduce` writes"),
    ):
        assert message in sweeplab("render", "-", *options, stdin=STRIP, status=2).err
    assert "inconsistent" in sweeplab("render", "-", "--solution", "--mines", 0, stdin=STRIP).err


def test_chances_from_floating_point_that_are_too_near_to_tell_apart_are_all_safest():
    board = oracles.board("????")
    scene = Scene(board, window_of(board, None), np.array([[0.1, 0.1 + 1e-12, 0.11, 0]]))
    exact, floating = (rank_risks(scene, bound) for bound in (None, 1e-9))
    assert (exact.safest, floating.safest, floating.certainly_safe) == (1, 2, 1)
    assert (floating.ranks.tolist(), floating.safest_rank) == ([[1, 2, 3, 0]], 2)
