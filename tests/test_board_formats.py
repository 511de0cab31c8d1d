"""Reading and writing boards in each format, and exporting them for other solvers."""

import json
import os
import re
import warnings
import zlib
from random import Random

import highspy
import numpy as np
import oracles
import psutil
import pyscipopt
import pytest
from pysat.formula import CNF
from pysat.solvers import Solver

from pipeline import (
    Board,
    FormatWarning,
    InputError,
    LimitError,
    count,
    read_board,
    read_circuit,
    reduce,
    solve,
    write_board,
)
from pipeline.cli import main
from pipeline.experiment.files import FileReadOptions
from pipeline.formats.boards import files as boards
from pipeline.formats.io import Source

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.FormatWarning")
GADGET = oracles.board("F3F ?5? F3F")
PATTERN = oracles.board("1?? 12? 01?")


def parse(text, format=None, **options):
    return boards.parse_board(Source("f", text if isinstance(text, bytes) else text.encode()), format, **options)


@pytest.mark.parametrize("suffix", ["mine", "txt", "csv", "json", "swb", "mine.gz", "swb.xz"])
def test_boards_round_trip(tmp_path, suffix):
    random, path = Random(13), tmp_path / f"board.{suffix}"
    for _ in range(50):
        board = oracles.random_board(random)
        if (board.mines or 0) > board.cells.size or any(need < 0 for _, need in oracles.equations(board)):
            continue
        board = board.with_mines(None) if suffix == "json" else board
        write_board(board, path)
        assert read_board(path) == board
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def awkward_board(random):
    """Return a board that is easy to misread: a single row or column, only digits, or a side like labels or a size."""
    height, width = random.choice([1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 10, 12], 2)
    symbols = [range(-2, 9), range(9), range(4), [0, 1], [1], [-1], [-2, 0]][random.integers(7)]
    cells = random.choice(symbols, (height, width))
    sizes = [[height - 1, width, 1], [width, height - 1, 0], [height - 2, width], [height - 3, width, 1], [1, 1, 1] * 4]
    for side in (cells[0], cells[:, 0], cells[0, 1:], cells[1:, 0], cells[:, -1], cells[-1]):
        series = np.arange(len(side)) + random.integers(2)
        if random.random() < 0.3:
            values = [series, series, series[::-1], sizes[random.integers(len(sizes))]][random.integers(4)][: len(side)]
            side[: len(values)] = np.clip(values, 0, 8)
    return Board(cells, int(random.integers(cells.size + 1)) if random.random() < 0.5 else None)


@pytest.mark.parametrize("format", ["mine", "text", "csv", "json", "swb"])
def test_whatever_is_written_reads_back_with_no_option(format):
    random = np.random.default_rng(26)
    for board in (awkward_board(random) for _ in range(300)):
        if format == "json":  # which refuses a clue that is lower than the flags around it
            board = Board(np.maximum(board.cells, Board.COVERED))
        content = b"".join(boards.WRITERS[format](board))
        with warnings.catch_warnings(action="error"):
            assert FileReadOptions().subject(Source("no suffix", content)) == board, content


@pytest.mark.parametrize(
    ("text", "board"),
    [
        ("Grid:\n  1 ? ?\n  1 2 ?\n  0 1 ?\n", PATTERN),
        ("      col0  col1  col2\nrow0:  \u2691   3   \u2691\nrow1:  #in  5  #out\nrow2:  \u2691  3  \u2691\n", GADGET),
        ("# a comment\n\u2691 3 \u2691\n#x 5 #out\n\u2691 3 \u2691\n", GADGET),
        ("F3F\n#5#\nF3F\n", GADGET),
        ("###\n# 3 x 3\n1??\n12?\n01?\n#\n", PATTERN),
        ("3\n3\n1..\n12.\n01. \n# Problem 0\n", PATTERN),
        ("1xx\n12x\n.1x\n", PATTERN),
        ("1x1\n111\n...\n", oracles.board("1?1 111 000")),
        ("111\n1x1\n111\n", oracles.board("111 1?1 111")),
        ("3x2\n000\n000\n", oracles.board("000 000")),
        ("*3*\nx5x\n*3*", GADGET),
        ("B3B\n959\nB3B", GADGET),
        ("   \n11 \nB9 ", oracles.board("000 110 F?0")),
        ('My board,,\n"1","?","?"\n1,2,?\n0,1,?\n,,\n', PATTERN),
        ("1;h;h\n1;2;h\n0;1;h\n", PATTERN),
        ("11\t3\t11\n10\t5\t10\n11\t3\t11\n", GADGET),
        ("Saved game\n3X3X5\no3f\nI 5 ?\nF,3,F\n", GADGET.with_mines(5)),
    ],
)
def test_each_notation_is_detected_from_its_content(text, board):
    assert parse(text) == board


def test_a_format_settles_an_ambiguous_file():
    assert parse("1.\n..\n", "hakank") == oracles.board("1? ??")
    assert parse("1.\n..\n", "minesweepr") == oracles.board("10 00")
    assert parse("19\n99\n", "ctf") == oracles.board("1? ??")
    assert parse("0,1,2,3\n?,?,?,?\n", "csv", labels="none") == oracles.board("0123 ????")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.\n..\n", "line 1: '.' is ambiguous: use --format hakank"),
        ("1??\n19?\n", "line 2: '9' in column 2 .* --format ctf"),
        ("B 3 B\n9 5 9\nB 3 B\n", "line 1: spaces could be"),
        ("0,1,2,3\n?,?,?,?\n", "line 1: this grid is ambiguous: use --labels none"),
        ("1,,?\n1,2,?\n", "line 1: an empty cell"),
        ("1,12,?\n", "line 1: '12' is not a cell"),
        ("1??\n12\n01?\n", "line 2: this row has 2 cells"),
        ("1?z?\n12??\n", "line 1: 'z' in column 3"),
        ("#z#1\n12##\n", "line 1: 'z' in column 2"),
        ("NaN,?,?,0\n1,2,?,F\n", "line 1: 'NaN' is not a cell"),
        ("1??\nnotes\n", "line 2: 'n'"),
        ("3x3x1\nHHH\nH1H\n", "line 3: the file ends after 2 of its 3 rows"),
        ("3x1x1\nHHH\nH1H\n", "line 3: this is row 2"),
        ("99999999x99999999x1\nH\n", "line 1: .* past the limit"),
        ("3\n3\n1..\n", "line 3: the file ends"),
        ("9x9:r10,u,abc", "no layout yet"),
        ("9x9:1,1,m00", "needs 21"),
        ("2x2:0,0,u8", "on a mine"),
        ("2x2:0,0,u1\n2x2:0,0,u2\n", "--game 1 to 2"),
        ("Width: 2\nHeight: 1\nMines: 2\nBoard:\n*0\n", "line 3: the header says 2 mines"),
        ('{"rows":30000,"cols":30000,"revealed":[],"unrevealed":[]}', "far too few cells"),
        ('{"rows":1,"cols":2,"revealed":[[0,0,1]],"unrevealed":[[0,0]]}', "listed twice"),
        ('{"rows":1,"cols":1,"revealed":[],"unrevealed":[[0,1]]}', r"unrevealed\[0\]"),
        ('{"rows":1,"cols":1,"revealed":[],"unrevealed":[[0,0]],"mines":1}', "'mines', which is not supported"),
        ('{"rows":1,"rows":1}', "the same key twice"),
        ('{"rows":1,"cols":1,"revealed":0,"unrevealed":[]}', "revealed must be a list"),
        ('{"rows":1,"cols":2,"revealed":[[0,0,8]],"unrevealed":[]}', "counts more cells than it touches"),
        ("{7,3}x0\n", "at least one tile"),
        ("", "no rows"),
    ],
)
def test_a_bad_or_ambiguous_board_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize("rows", [1, 9])
def test_an_swb_file_with_a_right_checksum_must_still_have_its_size(rows):
    content = bytearray(b"".join(boards.WRITERS["swb"](GADGET))[:-4])
    content[8] = rows
    with pytest.raises(InputError, match="does not match the size in the header"):
        parse(bytes(content) + zlib.crc32(content).to_bytes(4, "little"))


def board_file(*sections, rows=2):
    header = f"# MINESWEEPER-BOARD v0.1\n# Render: ascii\n\nauthor: A: B\nrows: {rows}\ncolumns: 4\nmines: 1\n"
    return "\n".join([header + "game_mode: classic\n", *sections])


REAL = "[real]\n*100\n1100\n"
VIEW = "[view]\n" + "\u2b1c1\ufe0f\u20e3\u2b1c\u2b1c\n" * 2


@pytest.mark.parametrize(
    ("text", "options", "solutions"),
    [
        (board_file(REAL, VIEW), {}, 4),
        (board_file(REAL, VIEW), {"game": 2}, 4),
        (board_file(REAL, VIEW), {"game": 1, "click": (0, 3)}, 2),
        (board_file(REAL), {"click": (1, 0)}, 3),
        (board_file("[view]\nU1UU\n", rows=1), {}, 2),
        (board_file("[view]\n?1UU\nU1UU\n"), {}, 4),
        *((board_file(f"[view]\n{mine}1UU\nU1UU\n"), {}, 1) for mine in "FX@"),
        (board_file(VIEW) + board_file("[view]\nU1UU\n", rows=1), {"game": 2}, 2),
        ("3x1x1\nh1h\nGame created by some editor vsn 1\n", {}, 2),
        ("4x1x2\nh1hM\nGame created by Minesweeper Explorer vsn 1\n", {}, 2),
        ("3x1x1\nm1h\nGame created by Minesweeper Coach vsn 1\nSeed = 7 (Java)\n", {}, 2),
        ("3x1x1\nH1H\nMSG:a forced guess\n", {}, 2),
        ("3x1x1\nM1h\nGame created by an editor\n" * 2, {"game": 1}, 1),
    ],
)
def test_files_of_other_programs_keep_their_cells_and_total(text, options, solutions):
    board = parse(text, **options)
    assert board.mines is not None and len(oracles.brute_solutions(board)) == solutions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3x1x2\nM1H\n", "line 2: M is ambiguous"),
        (board_file("[view]\n#1UU\nU1UU\n"), "line 11: .* a wrongly flagged cell"),
        (board_file("[view]\nU1UU\n"), "line 11: the file ends after 1 of its 2 rows"),
        (board_file(VIEW).replace("mines", "bombs"), "no 'mines:' line"),
        (board_file(VIEW) * 2, "2 boards .* --game"),
        (board_file("[real]\n*1*1\n1111\n"), "does not match the mines"),
    ],
)
def test_files_of_other_programs_are_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.avf", b"4\x9a\x11\x02\x07\x03\x01\x05[0|\0", "AVF"),
        ("a.MVF", b"\x11M\0\x01", "MVF"),
        ("a.evf", b"\x03\0\x80\0", "EVF"),
        ("a.rmv", b"*rmv\0\x01", "RMV"),
        ("download", b"*rmv\0\x01", "RMV"),
        ("download", b"\x11M\0\x01\x02", "MVF"),
    ],
)
def test_a_binary_replay_is_refused_with_advice_to_convert_it(tmp_path, capsys, name, content, format):
    (tmp_path / name).write_bytes(content)
    assert main(["count", str(tmp_path / name)]) == 2
    assert re.search(f"binary replay .*{format}.* RAWVF", capsys.readouterr().err)


def test_a_layout_opens_its_first_click():
    layout = "Width: 4\nHeight: 2\nMines: 1\nBoard:\n000*\n0000\n"
    opened = oracles.board("001? 001?", 1)
    with pytest.warns(FormatWarning, match=r"\[0, 0\] was opened"):
        assert parse(layout) == parse(bytes([4, 2, 0, 1, 3, 0])) == opened
    assert parse(layout + "0.0 lr (50 20)\n") == parse(layout, click=(1, 3)) == oracles.board("???? ???1", 1)
    assert read_board("4x2:0,1,u10") == opened


def test_layouts_round_trip():
    random = np.random.default_rng(14)
    for _ in range(50):
        mines = random.random(random.integers(1, 9, 2)) < 0.3
        mines[0, 0], (height, width) = False, mines.shape
        pairs, digits = np.argwhere(mines)[:, ::-1], np.packbits(mines).tobytes().hex()[: -(-mines.size // 4)]
        rows = "\n".join(map("".join, np.where(mines, "*", "0")))
        board = parse(bytes([width, height, 0, len(pairs), *pairs.flat]), "mbf", click=(0, 0))
        assert board == parse(f"{width}x{height}:0,0,u{digits}")
        assert board == parse(f"Width:{width}\nHeight:{height}\nMines:{len(pairs)}\nBoard:\n{rows}", click=(0, 0))
        assert all(sum(mines[cell] for cell in cells) == need for cells, need in oracles.equations(board))


def test_a_note_says_what_a_format_cannot_hold(tmp_path):
    for board, name, message in (
        (GADGET, "b.json", "flags"),
        (GADGET, "b.mine", "no mine total"),
    ):
        with pytest.warns(FormatWarning, match=message):
            write_board(board, tmp_path / name)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "b.json").write_text("old")
    with pytest.raises(InputError, match="cannot hold"):
        write_board(oracles.board("F0"), tmp_path / "b.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("b.json", "old")]


def test_dimacs_export_has_exactly_the_boards_solutions(tmp_path):
    random = Random(15)
    for board in [oracles.board("????? ??2?? ?????", 7), *(oracles.random_board(random, 8) for _ in range(100))]:
        write_board(board, tmp_path / "b.cnf")
        cnf = CNF(from_file=str(tmp_path / "b.cnf"))
        cells = {
            int(v): (int(r), int(c)) for v, r, c in (x.split()[2:] for x in cnf.comments if x.startswith("c cell"))
        }
        with Solver(bootstrap_with=cnf.clauses + [[v, -v] for v in cells]) as solver:
            found = [frozenset(cells[v] for v in model if v in cells) for model in solver.enum_models()]
        assert sorted(found, key=sorted) == sorted(oracles.brute_solutions(board), key=sorted)


def scip_solution(path):
    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.optimize()
    return {v.name for v in model.getVars() if model.getVal(v) > 0.5} if model.getStatus() == "optimal" else None


def highs_solution(path):
    model = highspy.Highs()
    model.silent()
    assert model.readModel(str(path)) == highspy.HighsStatus.kOk
    model.run()
    if model.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    return {
        name for name, value in zip(model.getLp().col_names_, model.getSolution().col_value, strict=True) if value > 0.5
    }


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("opb", scip_solution),
        ("lp", scip_solution),
        ("mps", scip_solution),
        ("lp", highs_solution),
        ("mps", highs_solution),
    ],
)
def test_an_independent_reader_solves_each_export(tmp_path, suffix, reader):
    random, path = Random(16), tmp_path / f"b.{suffix}"
    for board in (oracles.random_board(random) for _ in range(25)):
        write_board(board, path)
        chosen, solutions = reader(path), oracles.brute_solutions(board)
        assert (chosen is not None) == bool(solutions)
        if solutions:
            legend = re.findall(r"cell (\d+) (\d+) (\d+)", path.read_text())
            cells = {f"x{v}": (int(r), int(c)) for v, r, c in legend}
            assert {cells.get(name) or tuple(map(int, name.split("_")[1:])) for name in chosen} in solutions


def test_the_json_export_of_an_asserted_board_is_exact_without_flags(tmp_path):
    write_board(reduce(read_circuit("a | b")).board, tmp_path / "b.json")
    data = json.loads((tmp_path / "b.json").read_text())["data"]
    covered = {tuple(cell) for cell in data["unrevealed"]}
    for mines in oracles.sat_solutions(reduce(read_circuit("a | b"), free=True).board.with_mines(None)):
        around = [
            sum((r + dr, c + dc) in mines & covered for dr in (-1, 0, 1) for dc in (-1, 0, 1))
            for r, c, _ in data["revealed"]
        ]
        assert (around == [clue for _, _, clue in data["revealed"]]) == ((7, 37) in mines)


def test_a_total_is_kept_or_the_conversion_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.mine").write_text("4x1x1\nH1HH\n")
    for name in ("b.txt", "b.csv", "b.swb"):
        assert main(["convert", "b.mine", name]) == 0 and count(read_board(name)) == 2
    assert main(["convert", "b.mine", "b.json"]) == main(["generate", "played", "-o", "b.json"]) == 2
    assert capsys.readouterr().err.count("--ignore-total") == 2
    with pytest.raises(InputError, match=r"with_mines\(None\)"):
        write_board(read_board("b.mine"), "b.json")
    assert not (tmp_path / "b.json").exists()
    assert main(["convert", "b.mine", "b.json", "--ignore-total"]) == 0 and count(read_board("b.json")) == 4


def test_json_may_drop_only_the_total_that_a_layout_guarantees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["reduce", "a | b", "-o", "r.json"]) == main(["reduce", "a | b", "-o", "r.mine"]) == 0
    assert main(["convert", "r.mine", "c.json"]) == 0
    assert count(read_board("r.json")) == count(read_board("c.json")) == 3
    assert main(["convert", "r.mine", "c.json", "--mines", str(read_board("r.mine").mines + 1)]) == 2
    board = reduce(read_circuit("a | b")).board
    write_board(board, "p.json")
    assert count(read_board("p.json")) == 3
    with pytest.raises(InputError, match="cannot hold the mine total"):
        write_board(board.with_mines(board.mines + 1), "p.json")


@pytest.mark.parametrize(
    ("name", "cell", "side", "message"),
    [
        ("b.json", 0, 14_000, "too many"),
        ("b.json", Board.FLAG, 2001, "too many"),
        ("b.cnf", Board.COVERED, 2001, "memory"),
    ],
)
def test_an_impossible_size_is_refused_before_it_is_written(tmp_path, monkeypatch, name, cell, side, message):
    memory = psutil.virtual_memory()._replace(total=2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    cells = np.full((side, side), cell, np.int8) if cell else np.zeros((side, side), np.int8)
    with pytest.raises(LimitError, match=message):
        write_board(Board(cells, 7 if name == "b.cnf" else None), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_convert_stops_at_its_timeout_and_leaves_no_file(sweeplab):
    os.mkfifo(sweeplab.folder / "never.mine")
    assert "time" in sweeplab("convert", "never.mine", "b.cnf", "--timeout", 0.5, status=3).err
    assert not list(sweeplab.folder.glob("*b.cnf*"))


def test_convert_works_in_a_pipe(sweeplab):
    done = sweeplab("convert", "-", "-", "--to", "csv", "--timeout", 600, stdin="2x1x1\nH1\n")
    assert (done.out, done.err) == ("Mines: 1\n?,1\n", "")
    sweeplab("convert", "a ^ b", "c.bench")
    assert "is a circuit" in sweeplab("convert", "c.bench", "b.mine", status=2).err
    assert "no board format ends in .xls" in sweeplab("convert", "-", "b.xls", status=2).err


def test_every_outside_board_reads_and_is_consistent(corpus):
    folder = corpus / "boards"
    for path in [*folder.glob("hakank/*"), *folder.glob("mbf/*"), *folder.glob("rawvf/*"), *folder.glob("mine/*")]:
        assert solve(read_board(path)).answer == "consistent", path
    games = [read_board(folder / "tatham/game_ids.txt", game=number) for number in range(1, 16)]
    assert [game.mines for game in games] == [10] * 5 + [40] * 5 + [99] * 5
    ctf = read_board(folder / "gctf2023/gameboard.txt.xz")
    assert (ctf.rows, ctf.cols, ctf.num_unrevealed, ctf.num_flags) == (1632, 3600, 188_016, 85_553)
