"""The page of a board, used with mouse, fingers and keyboard in Chromium, and in part in Firefox too."""

import re
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import oracles
import pytest
from conftest import headless_browser, watched_page
from layouts import WITH_PLUGINS, plugin_layouts  # noqa: F401
from reader import Reader

from pipeline import Board, Circuit, generate, infer, read_circuit, reduce, render, write_circuit
from pipeline.workflows import render as page_builder

DESKTOP = {"viewport": {"width": 900, "height": 600}}
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
HALF_ADDER = Circuit("ab", [("xor", [0, 1]), ("and", [0, 1])], {"sum": 2, "carry": 3})
# A NAND that is read twice, an XOR, a wide OR and a gate without a name.
MIXED = Circuit(
    "abc",
    [("and", [0, 1]), ("not", [3]), ("xor", [4, 2]), ("not", [0]), ("and", [6, 2]), ("or", [5, 7, 1]), ("and", [8, 4])],
    {"y": 9},
    names={"nand": 4, "odd": 5, "some": 8},
)
MANY = Circuit([f"input_{number}" for number in range(200)], [("or", range(200))], {"any": 200})
# None shares the Chromium of the other tests.
in_both_browsers = pytest.mark.parametrize("browser", [None, "firefox"], ids=["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def browser(request):
    with headless_browser(getattr(request, "param", None) or "chromium") as browser:
        yield browser


@pytest.fixture(scope="module")
def desktop(browser):
    with watched_page(browser, **DESKTOP) as page:
        yield page


@pytest.fixture
def reader(desktop, tmp_path):
    desktop.mouse.move(0, 0)
    return Reader(desktop, tmp_path)


@pytest.fixture(scope="module")
def phone_page(browser):
    with watched_page(browser, **PHONE) as page:
        yield page


@pytest.fixture
def phone(phone_page, tmp_path):
    return Reader(phone_page, tmp_path)


@pytest.fixture(scope="module")
def factoring():
    return reduce(generate("factoring", number=143), layout="compact")


def flags_without_a_mine(reduction, **numbers):
    inputs = {name: numbers[name[0]] >> int(name[2:-1]) & 1 for name in reduction.circuit.inputs}
    return list(map(tuple, np.argwhere((reduction.board.cells == Board.FLAG) & ~reduction.placement(inputs)).tolist()))


def test_each_output_is_shown_by_name_with_its_value_and_what_is_required(reader):
    reader.open(reduce(read_circuit("a & b"), required={"out": 0}))
    assert reader.rows("#outputs") == ["✓ out = 0 must be 0"] and reader.text("#verdict").startswith("A solution.")
    reader.control("a").click()
    reader.control("b").click()
    assert reader.rows("#outputs") == ["✗ out = 1 must be 0"] and reader.text("#verdict").startswith("Not a solution.")

    reader.open(reduce(HALF_ADDER, required={"carry": 1}, free=True))
    reader.control("a").click()
    assert reader.rows("#outputs") == ["✗ carry = 0 the goal is 1", "sum = 1 nothing required"]
    assert reader.text("#verdict") == "A solution. The outputs miss the goal, so the output cell is safe."
    reader.page.click("#solve")
    assert reader.rows("#outputs") == ["✓ carry = 1 the goal is 1", "sum = 0 nothing required"]
    assert "meet the goal" in reader.text("#verdict")


def test_pinned_bits_are_not_shown_as_whole_words(reader):
    inputs, outputs = ["a[0]", "a[1]"], {"y[0]": 2, "y[1]": 3}
    circuit = Circuit(inputs, [("not", [0]), ("not", [1]), ("or", [0, 1])], outputs, names={"inner": 4})
    reader.open(reduce(circuit, required={"a[1]": 1, "y[0]": 1, "inner": 1}, layout="compact")).press("s")
    assert reader.rows("#outputs") == ["✓ y = 1 must be 0bx1", "✓ a[1] = 1 must be 1", "✓ inner = 1 must be 1"]
    assert reader.control("a").input_value() == "2"


def test_a_miter_shows_what_each_of_its_circuits_gives(reader, sweeplab):
    for name, op in (("one.bench", "and"), ("other.bench", "or")):
        write_circuit(Circuit("ab", [(op, [0, 1])], {"y[0]": 0, "y[1]": 2}), sweeplab.folder / name)
    sweeplab.in_process("reduce", "one.bench", "--against", "other.bench", "-o", "m.mine", "--layout", "compact")
    sweeplab.in_process("render", "m.mine", "-o", "m.html")
    reader.visit(sweeplab.folder / "m.html").control("a").click()
    assert reader.rows("#outputs") == ["✓ differ = 1 must be 1", "first.y = 1 compared", "second.y = 3 compared"]


def test_failures_and_moved_cells_are_marked_at_every_zoom_and_the_list_leads_to_each(reader, factoring):
    reader.open(factoring)
    assert not reader.marked("moved")
    reader.enter(a=11, b=15)
    failed = flags_without_a_mine(factoring, a=11, b=15)
    assert len(failed) == 3 and "3 flags" in reader.text("#verdict") and reader.marked("moved") > 1000
    for number, cell in enumerate(failed):
        reader.page.locator(".failure-link").nth(number).click()
        box = reader.canvas
        assert reader.cell() == cell == reader.cell_under(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert reader.marked("moved") > 100
    reader.press("n")
    assert reader.cell() == failed[0]
    for size in (0.6, 4, 30):
        reader.look_at(*failed[1], size)
        assert reader.marked("failure", failed[1], reach=30) > 40
    reader.page.click("#solve")
    assert {reader.control(name).input_value() for name in "ab"} == {"11", "13"}
    assert reader.rows("#failures") == ["No flag or clue fails."] and not reader.marked("failure", failed[1], reach=2)


def test_the_page_counts_the_clues_and_the_total_itself(reader):
    reduction = reduce(read_circuit("a | b"))
    cells = reduction.board.cells.copy()
    cells[0, 0] += 1
    reader.open(replace(reduction, board=Board(cells))).control("a").click()
    assert reader.rows("#failures") == ["[0, 0] the clue does not fit"] and reader.page.is_disabled("#solve")
    mines = reduction.board.mines
    reader.open(replace(reduction, board=reduction.board.with_mines(mines + 1))).control("a").click()
    assert f"{mines} mines, not {mines + 1}" in reader.text("#verdict") and reader.page.is_disabled("#solve")


def test_a_second_click_in_the_same_spot_toggles_the_same_input(reader):
    wide = Circuit(["a", "b"], [], {f"y[{place}]": 0 for place in range(120)})  # whose value is 0, or two lines long
    reader.open(reduce(wide, layout="compact"))
    box = reader.control("a").bounding_box()
    for is_checked in (True, False):
        reader.page.mouse.click(box["x"] + 5, box["y"] + 5)
        assert reader.control("a").is_checked() == is_checked and reader.control("a").bounding_box() == box


def test_words_of_any_width_and_with_gaps_are_set_and_shown_exactly(reader):
    inputs = [*(f"w[{place}]" for place in range(70)), "g[0]", "g[3]", "r[0]", "r[1]"]
    outputs = {f"y[{place}]": place for place in range(70)}
    circuit = Circuit(inputs, [], outputs, places={"r[0]": 1, "r[1]": 0})
    reader.open(reduce(circuit, layout="compact", required={"y": 2**69 + 1})).enter(w=2**69 + 1, g="0b1000", r=2)
    assert reader.rows("#outputs") == [f"✓ y = {2**69 + 1} must be {2**69 + 1}"]
    reader.press("Escape")
    reader.find("y[69]")
    assert reader.rows("#chosen")[0].startswith("y[69] is 1 · output, must be 1 ")
    assert [reader.control(name).is_checked() for name in inputs[70:]] == [False, True, True, False]
    for text, complaint in (("2", "no bit for 2^1"), ("10", "largest is 9"), ("-1", "whole number")):
        reader.enter(g=text)
        assert complaint in reader.text(".complaint:not(:empty)") and reader.control("g[3]").is_checked()
    reader.control("g[0]").focus()
    reader.press("Space")
    assert reader.control("g").input_value() == "9"


def value_of(formula, values):
    """Evaluate a name or a formula. Python's bitwise operators have the same precedence as the page's."""
    return eval(formula, {}, values) & 1


def check_report(report, is_mine, values):
    """Check each claim of a report against the oracle's values. Return the names that it gave a value."""
    heading, *lines = report.split("\n")
    assert re.match(r"\[\d+, \d+\] (mine|safe) · part: \w+", heading)[1] == ("mine" if is_mine else "safe"), report
    claims = re.findall(r"«([^»]*)» is ([01])", report)
    for formula, value in claims:
        assert "…" in formula or "#" in formula or value_of(formula, values) == int(value), report
    stated = re.findall(r" is ([01])", report)
    if rule := re.match(r"A mine here means ([01])(: the cell carries its negation)?\.", lines[-1]):
        assert is_mine == (stated[0] == rule[1]) and bool(rule[2]) == (rule[1] == "0"), report
    elif "those two are" in lines[-1]:
        assert is_mine == (" and ".join(stated[-2:]) in lines[-1]), report
    elif "put a mine here" in lines[-1]:
        assert is_mine == ("always" in lines[-1]), report
    else:
        assert "solution" in lines[-1], report
    return {formula for formula, _ in claims}


@pytest.mark.usefixtures("plugin_layouts")
@pytest.mark.parametrize("layout", WITH_PLUGINS)
def test_every_covered_cell_reports_its_signal_correctly(reader, layout):
    reduction = reduce(MIXED, layout=layout, free=layout in ("paper", "borrowed"))
    reader.open(reduction)
    cells, named = oracles.covered_cells(reduction.board), set()
    for turn, bits in enumerate(oracles.assignments(MIXED)[1::2]):
        signals = oracles.signals(MIXED, bits)
        values = {
            name: int(signals[signal]) for name, signal in {"a": 0, "b": 1, "c": 2, "y": 9, **MIXED.names}.items()
        }
        placement = reduction.placement(dict(zip("abc", bits, strict=True)))
        reader.look_at(0, 0, 20, bits)
        assert reader.text("#verdict").startswith("A solution" if reduction.free or values["y"] else "Not a solution")
        some = cells[turn::4]
        for cell, report in zip(some, reader.reports(some), strict=True):
            assert report.startswith(str(list(cell)))
            named |= check_report(report, placement[cell], values)
    assert {"a", "b", "c", "nand", "~a & c"} <= named
    reader.press("s")
    assert oracles.outputs(MIXED, [reader.control(name).is_checked() for name in "abc"]) == {"y": True}


def test_a_cell_says_what_it_is_a_piece_of_and_when_it_is_left_open(reader):
    for layout, phrases in (
        (
            "paper",
            ["a piece of «odd»", "variable for «nand»", "Two wires meet", "no name in the file, and feeds «some»"],
        ),
        ("kaye", ["a piece of «some»", "do not determine the cell"]),
    ):
        reduction = reduce(MIXED, layout=layout)
        reader.open(reduction).look_at(0, 0, 20)
        reported = "\n".join(reader.reports(oracles.covered_cells(reduction.board)[::3]))
        assert [phrase for phrase in phrases if phrase not in reported] == []


def test_choosing_a_signal_lights_its_whole_wire_and_no_other(reader):
    reduction = reduce(read_circuit("(a & b) | (~a & c)"))
    placements = np.array(
        [reduction.placement(dict(zip("abc", bits, strict=True))) for bits in oracles.assignments(reduction.circuit)]
    )
    changes = placements != placements[0]

    def cells_that_follow(place):
        bit = np.array([bits[place] for bits in oracles.assignments(reduction.circuit)])
        return np.argwhere((changes == bit[:, None, None]).all(axis=0)).tolist()

    reader.open(reduction).look_at(13, 30, 6, bits=[1, 1, 0])
    reader.page.uncheck("#tint")
    reader.page.mouse.click(*reader.point_of(*cells_that_follow(0)[0]))
    assert reader.text("#chosen").startswith("a is 1 · input")
    assert [cell for cell in cells_that_follow(0)[::3] if not reader.marked("wire", cell)] == []
    assert not any(reader.marked("wire", cell) for cell in cells_that_follow(2)[::3])
    reader.press("Escape")
    assert not reader.marked("wire")


def test_search_finds_every_signal_and_explains_those_without_a_wire(reader):
    gates = [("or", [0, 1]), ("not", [3]), ("or", [3, 2]), ("or", []), ("and", [0, 6]), ("xor", [0, 1])]
    gates += [("and", [0, 1]), ("not", [9]), ("and", [1, 2]), ("or", [9, 11, 7]), ("and", [5, 12])]
    names = {"merged": 3, "zero": 7, "spare": 8, "both": 9, "twin": 9, "nand": 10, "NAND": 5}
    reader.open(reduce(Circuit("abc", gates, {"y": 13}, names=names), layout="compact"))
    for name, reported, is_lit in (
        ("b", "b is 0 · input", True),
        ("y", "output, must be 1", False),
        ("merg", "no wire of its own", False),
        ("zero", "0 for all inputs", False),
        ("spare", "No required output depends on it", False),
        ("twin", "The same as both, nand (negated)", True),
        ("nand", "nand is 1 · gate = ~both", True),
        ("b & c", "b & c is 0", True),
    ):
        reader.find(name)
        assert reported in reader.text("#chosen") and ("no wire" not in reader.text("#chosen")) == is_lit, name
    reader.find("nothing like it")
    assert reader.text("#matches") == "No name matches."


@pytest.mark.filterwarnings("ignore:the board is inconsistent")
def test_a_board_without_a_solution_says_so(reader):
    contradiction = read_circuit("(a ^ b) & (a | ~b) & (~a | b)")
    for board, options in (
        (reduce(contradiction), {}),
        (reduce(contradiction), {"solution": True}),
        (oracles.board("?2"), {"probabilities": True}),
    ):
        reader.open(board, **options)
        assert "This board is inconsistent" in reader.text("#notices")
        assert isinstance(board, Board) or reader.text("#solve:disabled") == "No solution exists"
    reader.open(reduce(contradiction, free=True))
    assert (reader.text("#notices"), reader.text("#offer")) == ("", "No inputs meet the goal.")


def test_a_hard_board_gets_its_page_and_no_claim_either_way(reader, factoring, monkeypatch):
    monkeypatch.setattr(page_builder, "_MAX_CONFLICTS", 1)
    reader.open(factoring)
    assert (reader.text("#solve:disabled"), reader.text("#notices")) == ("Search gave up", "")
    reader.open(factoring, solution=True)
    assert reader.text("#verdict").startswith("A solution") and reader.page.is_enabled("#solve")


def test_chances_are_exact_on_demand_and_only_the_safest_are_marked(reader):
    """Around the clue, one mine lies in 8 cells. The other 17 lie in 135, which also rounds to 13 per cent."""
    cells = np.full((12, 12), Board.COVERED)
    cells[1, 1] = 1
    reader.open(Board(cells, 18), probabilities=True).look_at(6, 6, 30)
    near, far = reader.reports([(0, 0), (5, 5)])
    assert "a safest guess" in near and f"mine: {1 / 8} " in near
    assert "safest" not in far and f"mine: {float(Fraction(17, 135))} " in far
    assert reader.marked("safest", (0, 0), reach=16) and not reader.marked("safest", (5, 5), reach=16)
    assert "8 cells with a chance of 0.125" in reader.text("#key") and reader.is_in_sight("#scale")
    reader.press("n", "n")
    assert reader.cell() == (0, 1)
    reader.open(Board(cells, 18), probabilities=True, window=(4, 4, 3, 3))
    assert "0.125; 0 in this window" in reader.text("#key") and not reader.marked("safest")


@pytest.mark.filterwarnings("ignore:the probabilities are in floating point")
def test_chances_from_floating_point_are_not_called_exact(reader, monkeypatch):
    monkeypatch.setattr(page_builder, "infer", partial(infer, arithmetic="float"))
    reader.open(oracles.board("?1? ???"), probabilities=True).press("n")
    chance, bound = map(float, re.search(r"mine: (\S+) ± (\S+)", reader.text("#cell")).groups())
    assert abs(chance - 1 / 5) <= bound < 1e-5 and "exact" not in reader.text("#key")


def test_certain_cells_report_the_values_of_their_signals(reader):
    reduction = reduce(read_circuit("~a & (b | c)"))
    reader.open(reduction, infer=True).find("a")
    assert "So it is 0 in every solution" in reader.text("#cell")
    reader.find("b")
    assert "covered" in reader.text("#cell") and " is " not in reader.text("#cell")


def test_a_window_keeps_its_labels_and_its_claims_inside(reader):
    reduction = reduce(read_circuit("first & second & third"))
    reader.open(reduction, window=(1, 7, 8, 4)).look_at(4, 8, 20)
    west, east = (reader.point_of(0, col)[0] - reader.canvas["x"] for col in (6.5, 10.5))
    painted = """async ([left, width]) => {
      await new Promise(requestAnimationFrame);
      return board.getContext("2d").getImageData(left, 0, width, board.height).data.some(Boolean);
    }"""
    strips = [0, west - 1], [west, east - west], [east + 1, 1000]
    assert [reader.page.evaluate(painted, strip) for strip in strips] == [False, True, False]
    assert reader.text("#verdict").startswith("Not a solution. 0 flags in this window")
    reader.find("out")
    assert "outside this window" in reader.text("#chosen")
    reader.press("s")
    assert reader.text("#verdict").startswith("This window fits.")


def test_the_mouse_zooms_about_its_point_and_drags_and_all_survives_a_reload(reader, factoring):
    reader.open(factoring).enter(a=11, b=13)
    mouse, start, beside = reader.page.mouse, reader.cell_under(610, 205), reader.cell_under(620, 205)
    mouse.move(610, 205)
    mouse.wheel(0, -900)
    reader.page.wait_for_url(re.compile("view="))
    assert reader.cell_under(620, 205) != beside and reader.cell_under(610, 205) == start
    mouse.down()
    mouse.move(540, 305, steps=2)
    mouse.up()
    assert "Click a cell" in reader.text("#chosen")  # a drag is no click
    corner = reader.cell_under(400, 100)
    reader.reload()
    assert (reader.cell_under(540, 305), reader.cell_under(400, 100)) == (start, corner)
    assert reader.control("b").input_value() == "13" and reader.text("#verdict").startswith("A solution")


@pytest.mark.parametrize("address", ["board={}&inputs=1x&view=NaN,1,0", "board=another&inputs=11&view=1,1,90"])
def test_an_invalid_address_is_ignored(reader, address):
    reader.open(reduce(HALF_ADDER))
    fitted = reader.picture()
    reader.page.wait_for_url(re.compile("board="))
    path, board = re.match(r"(.*)#board=(\w+)", reader.page.url).groups()
    reader.page.goto(f"{path}#{address.format(board)}")
    reader.reload()
    assert reader.picture() == fitted


def test_keys_work_from_the_start_and_reach_any_of_200_inputs_at_once(reader):
    reader.open(reduce(MANY, layout="compact"))
    pictures = [reader.picture()]
    for key in ("+", "ArrowRight", "-", "0"):
        reader.press(key)
        pictures.append(reader.picture())
    assert len(set(pictures)) == 4 and pictures[-1] == pictures[0]
    reader.find("input_157")
    reader.press("t")
    assert reader.control("input_157").is_checked() and "input_157 is 1" in reader.text("#cell")
    row, col = reader.cell()
    reader.press("Shift+ArrowDown", "Shift+ArrowRight")
    assert reader.cell() == (row + 1, col + 1)
    reader.press("]")
    assert "input_158 is 0" in reader.text("#cell")
    reader.press("Escape", "Shift+ArrowUp", "Enter")
    assert reader.text("#chosen").startswith(("input_", "any"))

    reader.control("input_0").focus()
    reader.press("ArrowDown", "Space", "Tab")
    assert reader.control("input_1").is_checked() and reader.page.locator("#tint:focus").count() == 1
    reader.control("input_199").click()
    assert all(map(reader.is_in_sight, ("#verdict", "#outputs .row", "#solve", "#search", "#fit")))


def test_on_a_phone_the_board_has_room_and_fingers_pinch_drag_and_tap(phone):
    phone.open(reduce(MANY, layout="compact"))
    assert phone.canvas["width"] == 390 and phone.canvas["height"] > 250
    phone.control("input_199").tap()
    assert all(map(phone.is_in_sight, ("#verdict", "#outputs .row", "#solve", "#search", "#fit", "canvas")))
    assert phone.page.evaluate("document.documentElement.scrollWidth") == 390

    def tapped(x, y):
        phone.page.touchscreen.tap(x, y)
        return phone.cell()

    phone.look_at(2, 601, 10)
    x, y = phone.point_of(2, 601)
    assert tapped(x + 60, y) == (2, 607) and phone.is_in_sight("#cell p") and "input_" in phone.text("#cell")
    phone.touch(*([(x - gap, y), (x + gap, y)] for gap in (30, 60, 90)))
    assert (tapped(x, y), tapped(x + 60, y)) == ((2, 601), (2, 603))
    phone.touch([(x, y)], [(x - 60, y)], [(x - 120, y)])
    assert phone.cell() == (2, 603) and tapped(x, y) == (2, 605)

    phone.page.tap("#clear")
    phone.page.tap("[data-tab=failures]")
    phone.page.tap(".failure-link")
    assert "flag, but no mine" in phone.text("#cell")
    phone.page.tap("#search")
    phone.page.keyboard.insert_text("_42")
    phone.page.tap("#matches li")
    assert "input_42 is 0" in phone.text("#cell")


def test_hostile_and_long_names_stay_text_and_stay_whole(phone, tmp_path):
    names = ["</script><b>&\"'x", "<img src=x onerror=a()>", "__proto__", "{{ 7 * 7 }}", "W" * 300, "甲乙丙" * 40]
    circuit = Circuit(names, [("and", range(6))], {"<!--": 6})
    render(reduce(circuit, layout="compact"), tmp_path / "<i>.html")
    phone.visit(tmp_path / "<i>.html")
    assert phone.rows("#inputs") == names and phone.text("h1") == "<i>" and "<!--" in phone.text("#outputs")
    for name in names:
        phone.find(name)
        assert name in phone.text("#chosen") and name in phone.text("#cell")
        assert phone.page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_page_works_in_a_notebooks_frame_which_has_no_address(reader):
    reader.page.goto("about:blank")
    reader.page.set_content(render(reduce(read_circuit("a & ~b")), format="html")._repr_html_())
    frame = reader.page.frame_locator("iframe")
    frame.locator("body[data-ready] #solve").click()
    assert frame.locator("#verdict").inner_text().startswith("A solution")
    assert frame.get_by_label("a", exact=True).is_checked()


@pytest.mark.parametrize("layout", ["paper", "compact", "kaye"])
def test_a_circuit_without_inputs_or_outputs_has_a_page(reader, layout):
    reader.open(reduce(Circuit([], [], {}), layout=layout)).press("]", "t", "n", "s", "Shift+ArrowUp", "Enter")
    assert reader.text("#verdict").startswith("A solution") and "no inputs" in reader.text("#inputs")


def test_an_inference_board_has_a_page_whose_inputs_give_solutions(reader):
    reader.open(reduce(MIXED, inference=True)).press("s")
    assert reader.text("#verdict").startswith("A solution.") and reader.rows("#outputs")[0].startswith("✓ y = 1")


@in_both_browsers
def test_a_page_says_why_it_has_no_circuit(reader, sweeplab):
    def notice(board):
        sweeplab.in_process("render", board, "-o", "b.html")
        return reader.visit(sweeplab.folder / "b.html").text("#notices")

    sweeplab.in_process("reduce", "a & b", "-o", "b.mine")
    assert notice("b.mine") == ""
    beside = sweeplab.folder / "b.mine.circuit.json"
    beside.write_text("{")
    assert "lacks its circuit: b.mine.circuit.json is unreadable" in notice("b.mine")
    beside.unlink()
    assert notice("b.mine") == ""
    assert "there was no b.mine.circuit.json beside the board" in reader.page.text_content("#keys")
    sweeplab.in_process("generate", "played", "-o", "game.mine")
    assert notice("game.mine") == ""


@in_both_browsers
def test_enter_lights_the_cell_after_a_button_was_used_and_a_typed_number_takes_effect(reader, factoring):
    reader.open(factoring).page.click("#solve")
    reader.enter(a=11)
    reader.control("b").fill("12")
    assert "A solution" not in reader.text("#verdict")
    reader.page.wait_for_selector("#verdict:has-text('Not a solution')")
    assert "✗ product = 132 must be 143" in reader.rows("#outputs") and reader.marked("moved")
    assert re.findall(r"no mine: (\S+) must be 1", reader.text("#failures")) == [
        "product[0]",
        "product[1]",
        "product[3]",
    ]
    reader.page.focus("#solve")
    reader.press("Shift+ArrowRight", "Enter")
    assert reader.control("b").input_value() == "12"


@in_both_browsers
@pytest.mark.parametrize("layout", ["paper", "compact", "routed", "kaye"])
def test_each_required_output_leads_to_the_flags_that_enforce_it(reader, layout):
    circuit = Circuit("abc", [("xor", [0, 1]), ("and", [1, 2]), ("or", [0, 2])], {"x": 3, "y": 4, "z": 5})
    reduction = reduce(circuit, layout=layout, required={"x": 1, "y": 0, "z": 1})
    reader.open(reduction)
    for name in "xyz":
        reader.find(name)
        assert "Enforced by" in reader.text("#chosen") and reduction.board.cells[reader.cell()] == Board.FLAG


@in_both_browsers
def test_the_next_safe_cell_is_a_safe_one(reader):
    reader.open(oracles.board("0??? ???? ????", 3), probabilities=True).page.click("#next-safest")
    assert reader.cell() in {(0, 1), (1, 0), (1, 1)}


@in_both_browsers
@pytest.mark.filterwarnings("ignore:the board is inconsistent")
def test_a_short_phone_has_room_for_the_inputs_under_a_notice_and_shows_each_report_from_its_top(browser, tmp_path):
    screen = PHONE if browser.browser_type.name == "chromium" else {}  # Playwright cannot emulate a phone in Firefox
    with watched_page(browser, **screen | {"viewport": {"width": 375, "height": 553}}) as page:
        phone = Reader(page, tmp_path).open(reduce(HALF_ADDER), solution=True)
        assert phone.text("#notices") and page.locator("#inputs").bounding_box()["height"] > 40
        (phone.control("a").tap if screen else phone.control("a").click)()
        assert phone.control("a").is_checked()
        phone.find("sum")
        assert page.locator("footer").evaluate("(box) => { box.scrollTop = 1000; return box.scrollTop; }") > 0
        phone.find("carry")
        assert phone.is_in_sight("#cell p")
