"""Playable pages, in Chromium and Firefox, and the playable form of a `.mine` file."""

import json
import re
from itertools import cycle
from random import Random
from time import time

import numpy as np
import oracles
import pytest
from conftest import headless_browser, watched_page
from reader import Reader

from pipeline import Board, InputError, generate, infer, read_board, read_circuit, reduce, render
from pipeline.model.game import Game
from pipeline.pictures import page as pages

_SIZES = cycle([20, 21, 22])  # `look_at` waits for the address to change


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with headless_browser(request.param) as browser:
        yield browser


@pytest.fixture(scope="module")
def desktop(browser):
    with watched_page(browser, viewport={"width": 900, "height": 600}) as page:
        yield page


@pytest.fixture
def reader(desktop, tmp_path):
    return Reader(desktop, tmp_path)


def verdict_of(reader):
    """What the page says once its search has ended."""
    return reader.text("#verdict[aria-busy=false]")


def open_with(reader, folder, board, **constants):
    """Open a playable page whose scripts have other values for these constants."""
    text = render(board, playable=True).content.decode()
    for name, value in constants.items():
        text, count = re.subn(rf"const {name} = \w+", f"const {name} = {value}", text)
        assert count == 1
    (path := folder / f"{'_'.join(constants)}.html").write_text(text)
    return reader.visit(path)


def check_hint(reader, safe, mines):
    """Ask for a hint, and check it against the certain cells."""
    reader.press("h")
    verdict = verdict_of(reader)
    if certain := safe.tolist() or mines.tolist():
        assert list(reader.cell()) in certain
        assert verdict.startswith(f"{list(reader.cell())} is certainly {'safe' if len(safe) else 'a mine'}.")
    else:
        assert verdict.startswith("No cell is certain.")


def click(reader, cell, button="left"):
    reader.look_at(*cell, next(_SIZES))
    reader.page.mouse.click(*reader.point_of(*cell), button=button)
    return verdict_of(reader)


def shown_mines(reader, board):
    reader.look_at(board.rows // 2, board.cols // 2, next(_SIZES))
    covered = oracles.covered_cells(board)
    return {cell for cell, report in zip(covered, reader.reports(covered), strict=True) if "] mine" in report}


def test_each_move_is_right_exactly_if_it_is_certain_and_is_otherwise_refuted_by_a_placement(reader):
    random, outcomes = Random(1), []
    while len(outcomes) < 40:
        board = oracles.random_board(random)
        if not (solutions := oracles.brute_solutions(board)) or len(solutions) == 1:
            continue
        reader.open(board, playable=True)
        for cell in random.sample(covered := oracles.covered_cells(board), min(3, len(covered))):
            for button, is_mine in (("left", False), ("right", True)):
                verdict, is_certain = click(reader, cell, button), all((cell in one) == is_mine for one in solutions)
                refusal = "Not certain." if any((cell in one) == is_mine for one in solutions) else "Wrong."
                assert verdict.startswith(("Right.", "You have won.") if is_certain else refusal), (board, cell)
                if not is_certain:
                    mines = shown_mines(reader, board)
                    assert mines in solutions and (cell in mines) != is_mine
                outcomes.append(is_certain)
                reader.press("u")
    assert 0 < sum(outcomes) < len(outcomes)


def test_a_game_is_played_to_its_end_by_keyboard_with_the_mines_of_its_file(reader, tmp_path):
    (path := tmp_path / "game.mine").write_text("3x2x1\n1HH\nMHH\n")
    reader.open(read_board(path), playable=True)
    assert not shown_mines(reader, read_board(path)) and reader.page.is_disabled("#undo")
    click(reader, (1, 0))
    reader.press("g")
    assert reader.text("#verdict").startswith("A mine.")
    reader.page.click("#undo")
    click(reader, (0, 1), "right")
    reader.press("g", "Enter")
    assert verdict_of(reader).startswith("[0, 1] has your flag.")
    click(reader, (1, 0))
    reader.press("Escape")
    reader.press("ArrowRight", "ArrowRight", "Enter")
    assert reader.text("#verdict").startswith("You have won.") and reader.page.is_disabled("#hint")
    assert click(reader, (1, 0)).startswith("You have won.")


def test_an_inference_board_has_a_hint_exactly_if_its_formula_is_unsatisfiable(reader):
    reader.open(reduce(read_circuit("(a & b) | (~a & c)"), inference=True), playable=True).press("h")
    assert verdict_of(reader).startswith("No cell is certain.")
    board = reduce(read_circuit("(a | b) & ~a & ~b"), inference=True).board
    found = infer(board)
    check_hint(reader.open(board, playable=True), found.safe, found.mines)
    board = reduce(generate("pigeonhole", holes=4), inference=True).board  # with 16,606 covered cells
    found = infer(board)
    check_hint(reader.open(board, playable=True), found.safe, found.mines)


def test_hints_are_certain_in_each_position_of_a_game_and_again_as_it_is_undone(reader):
    game, answers = Game(oracles.board("?????? ?????? ?F??F? ?????? F??F??").cells == Board.FLAG), []
    game.open(0, 2)
    board = game.position()
    board.mine_layout = game.mines
    reader.open(board, playable=True)
    while len((found := infer(game.position())).safe):
        answers.append((found.safe, found.mines))
        check_hint(reader, *answers[-1])
        game.open(*reader.cell())
        reader.press("Enter")
    assert len(answers) > 3
    for answer in reversed(answers):
        reader.press("u")
        check_hint(reader, *answer)
    assert reader.page.is_disabled("#undo")


def test_hints_on_expert_positions_are_certain_cells(reader):
    for seed in range(5):
        board = generate("played", seed=seed, rows=16, cols=30, density=0.206)
        found = infer(board)
        check_hint(reader.open(board, playable=True), found.safe, found.mines)


@pytest.mark.long
def test_hints_on_the_expert_positions_of_the_corpus_agree_with_ms_toollib(reader, corpus):
    data = json.loads((corpus / "boards/expert100.json").read_text())
    for position, chances in zip(np.array(data["positions"]), np.array(data["ms_toollib_probabilities"]), strict=True):
        is_covered = position == 10
        reader.open(Board(np.where(is_covered, Board.COVERED, position), 99), playable=True)
        check_hint(reader, *(np.argwhere(is_covered & (abs(chances - value) < 1e-12)) for value in (0, 1)))


def test_a_long_search_lets_the_reader_act_and_never_answers_once_it_is_abandoned(reader, tmp_path):
    open_with(reader, tmp_path, oracles.board("1?1?? 111??", 2), STEPS_PER_SLICE=1)
    assert click(reader, (0, 3)).startswith("Right.")
    reader.press("u")
    # Both keys come in one turn of the event loop, so the search cannot end in between. The page's timers come first.
    verdicts = reader.page.evaluate(
        """async () => {
          const press = (key) => {
            board.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
            return verdict.textContent.trim();
          };
          const seen = ["h", "Escape", "Enter", "u"].map(press);
          for (let turn = 0; turn < 100; turn++) await new Promise((done) => setTimeout(done));
          return [...seen, verdict.textContent.trim()];
        }"""
    )
    searching, stopped = "Searching… Undo stops the search.", "This is the position again."
    assert verdicts == [searching, stopped, searching, stopped, stopped] and "0 moves" in reader.text("#score")


@pytest.mark.parametrize("limit", ["STEPS_PER_REQUEST", "MAX_COUNTED_CELLS"])
def test_a_search_that_gives_up_claims_nothing_and_holds_the_move_back(reader, tmp_path, limit):
    board = oracles.board("?1?1?", 1)  # only the total says that the ends are safe
    open_with(reader, tmp_path, board, **{limit: 0}).press("h")
    assert verdict_of(reader) == "The search gave up. The page cannot tell whether a cell is certain."
    assert click(reader, (0, 0)).startswith("The search gave up. The page cannot tell whether [0, 0] is certainly safe")
    assert "0 moves" in reader.text("#score") and not shown_mines(reader, board)
    reader.press("g")
    assert "cannot tell whether that move was certain" in verdict_of(reader) and "1 move" in reader.text("#score")


def test_the_marks_on_a_refuted_move_leave_the_cells_around_it_alone(reader):
    def beside_the_cell():
        (x, y), box = reader.point_of(1, 1), reader.canvas
        return reader.page.evaluate(
            """async (area) => {
              await new Promise(requestAnimationFrame);
              return [...board.getContext("2d").getImageData(...area).data];
            }""",
            [round(x - box["x"]) - 10, round(y - box["y"]) - 30, 20, 17],
        )

    reader.open(oracles.board("111 1?1 111"), playable=True).look_at(1, 1, 20)
    before = beside_the_cell()
    reader.page.mouse.click(*reader.point_of(1, 1))
    assert reader.marked("failure", (1, 1), reach=10) and beside_the_cell() == before


def test_a_click_on_a_small_cell_only_zooms_in_and_the_next_one_in_that_spot_plays_it(reader):
    board = reduce(read_circuit("(a | b) & ~a"), inference=True).board
    reader.open(board, playable=True).look_at(16, 30, 8)
    for words in ("Open a cell", "[16, 37] could be a mine"):
        reader.page.mouse.click(*reader.point_of(16, 37))
        assert words in verdict_of(reader)


def test_past_the_limit_the_page_says_that_it_has_no_help(reader, monkeypatch):
    monkeypatch.setattr(pages, "MAX_HELPED_CELLS", 2)
    with pytest.warns(UserWarning, match="no help"):
        reader.open(oracles.board("1?? ???", 1), playable=True)
    assert "the limit is 2" in reader.text("#notices") and reader.page.is_hidden("#hint")


def test_a_finger_flags_in_flag_mode_or_by_a_long_press_and_otherwise_opens(browser, tmp_path):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot tap in an unpatched Firefox")
    with watched_page(browser, viewport={"width": 375, "height": 553}, has_touch=True, is_mobile=True) as page:
        phone = Reader(page, tmp_path).open(oracles.board("1?1?? 111??", 2), playable=True)
        phone.look_at(0, 2, 30)
        for cell, words in (((0, 1), "certainly a mine"), ((0, 3), "certainly safe")):
            page.tap("#flagging")
            page.touchscreen.tap(*phone.point_of(*cell))
            assert words in phone.text("#verdict") and phone.is_in_sight("#verdict")
        page.tap("#undo")
        touch, (x, y) = page.context.new_cdp_session(page), phone.point_of(0, 3)
        for kind, points, seconds in (("touchStart", [{"x": x, "y": y}], 0), ("touchEnd", [], 1)):  # a long press
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": time() + seconds})
        assert verdict_of(phone).startswith("Wrong. [0, 3] is certainly safe") and "1 refuted" in phone.text("#score")


def test_enter_flags_in_flag_mode(reader):
    reader.open(oracles.board("1?1?? 111??", 2), playable=True)
    assert click(reader, (0, 1)).startswith("Wrong.")
    reader.page.click("#flagging")
    reader.page.click("#undo")
    reader.press("Enter")
    assert verdict_of(reader) == "Right. [0, 1] is certainly a mine."


def test_a_playable_file_reads_back_as_its_position_and_is_not_converted_in_place(sweeplab):
    sweeplab.in_process("reduce", "a & b", "--inference", "-o", "b.mine")
    sweeplab.in_process("convert", "b.mine", "game.mine", "--playable")
    board, game = (read_board(sweeplab.folder / name) for name in ("b.mine", "game.mine"))
    _, *rows = (sweeplab.folder / "game.mine").read_text().split()
    mines = frozenset(map(tuple, np.argwhere(np.array(list(map(list, rows))) == "M").tolist()))
    assert game == board and mines in oracles.sat_solutions(board)
    assert "mine layout would be lost" in sweeplab.in_process("convert", "game.mine", "game.mine", status=2).err


def test_m_is_a_flag_only_under_the_java_editors_footer(tmp_path):
    def read(text):
        (tmp_path / "b.mine").write_text(text)
        return read_board(tmp_path / "b.mine").cells[1, 0]

    assert read("3x2x1\n1HH\nMHH\n") == read("3x2x1\n\t# a comment\n1HH\nMHH\n") == Board.COVERED
    assert read("3x2x1\n1HH\nMHH\nGame created by Minesweeper Coach\n") == Board.FLAG
    # The last two are the Java programs' files without their footer. Their mines do match the clues and the total.
    for text in ("3x2x2\n1HH\nMHH\n", "3x2x1\n1hh\nMhh\n", "3x2x2\n1hm\nMhh\n"):
        with pytest.raises(InputError, match="M is ambiguous"):
            read(text)


def test_the_mines_of_a_saved_game_are_kept_if_they_fit_its_clues_and_total(tmp_path):
    (path := tmp_path / "b.mine").write_text("3x2x2\n1HH\n?H?\n3x2x2\n1HH\nMHM\n3x2x3\n1HH\n?H?\n")
    saved, written, position = (read_board(path, game=game) for game in (1, 2, 3))
    assert saved == written == oracles.board("1?? ???", 2) == position.with_mines(2) and position.mine_layout is None
    assert np.argwhere(saved.mine_layout).tolist() == np.argwhere(written.mine_layout).tolist() == [[1, 0], [1, 2]]
