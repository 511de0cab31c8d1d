"""Plain grids as spreadsheets, programs and people write them are read correctly, or refused with cause and remedy."""

import csv
import io
import json
import pprint
import re
import warnings
from contextlib import suppress
from random import Random
from string import ascii_uppercase

import numpy as np
import oracles
import pandas as pd
import pytest

from pipeline import Board, InputError, count, read_board, write_board
from pipeline.formats.boards import rows
from pipeline.formats.boards.files import WRITERS, parse_board
from pipeline.formats.io import Source

EIGHT = oracles.board("01?? 12?? F2??")
FOUR = oracles.board("01? 12? ???")
OTHER = oracles.board("1?? ??? ??1")
KEYCAP, SQUARE, BLACK, FLAG, BOMB = "\ufe0f\u20e3", "\u2b1c", "\u2b1b", "\U0001f6a9", "\U0001f4a3"


def read(text, **options):
    """Return the board, and the notes as one string."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        board = parse_board(Source("f", text if isinstance(text, bytes) else text.encode()), **options)
    return board, "\n".join(str(warning.message) for warning in caught)


def refusal(text, **options):
    with pytest.raises(InputError) as caught:
        read(text, **options)
    return str(caught.value)


def remedies(message):
    """Return each option that a message suggests, as keywords."""
    found = re.findall(r"--(format|labels|game) (\w+)", message)
    return [{name: int(value) if value.isdigit() else value} for name, value in found]


def emoji(text):
    return re.sub(r"\d", rf"\g<0>{KEYCAP}", text).replace("?", SQUARE).replace("F", FLAG).replace("*", BOMB)


def symbols(board):
    return [[{-1: "?", -2: "F"}.get(cell, str(cell)) for cell in row] for row in board.cells.tolist()]


def codes(board):
    return np.choose(np.clip(-board.cells, 0, 2), [board.cells, 10, 11]).astype(int)


def random_boards(seed, number, least=2):
    random = np.random.default_rng(seed)
    for _ in range(number):
        cells = random.choice([-2, -1, -1, -1, 0, 0, 1, 1, 2, 3, 8], random.integers(least, 14, 2))
        cells[-1, -2:] = 0, Board.COVERED  # without a 0, a dash or a square could be one
        cells[0, 0] = random.choice([-2, -1, 2])  # so that no side counts up
        cells[0, 1] = random.choice([-2, -1])
        yield Board(cells)


@pytest.mark.parametrize(
    ("text", "solutions"),
    [
        (",A,B,C,D\n1,0,1,?,?\n2,1,2,?,?\n3,F,2,?,?\n", 8),
        ('"","V1","V2","V3","V4"\n"1",0,1,10,10\n"2",1,2,10,10\n"3",11,2,10,10\n', 8),
        (",0,1,2,3\n0,0,1,?,?\n1,1,2,?,?\n2,F,2,?,?\n", 8),
        ("0.0,1.0,10.0,10.0\n1.0,2.0,10.0,10.0\n11.0,2.0,10.0,10.0\n", 8),
        ("[[0, 1, 10, 10], [1, 2, 10, 10], [11, 2, 10, 10]]\n", 8),
        (emoji("01??\n12??\nF2??\n"), 8),
        ("```\n01??\n12??\nF2??\n```\n", 8),
        ("1 | 0 1 ?\n2 | 1 2 ?\n3 | ? ? ?\n", 4),
        ("0 1 -\n1 2 -\n- - -\n", 4),
    ],
)
def test_what_is_clear_is_read_without_a_note(text, solutions):
    board, notes = read(text)
    assert (count(board), notes) == (solutions, "")


def saved(array, **options):
    stream = io.StringIO()
    np.savetxt(stream, array, **options)
    return stream.getvalue()


def sheet(board, corner="", **options):
    stream = io.StringIO()
    lines = [[number, *row] for number, row in enumerate(symbols(board), 1)]
    csv.writer(stream, **options).writerows([[corner, *ascii_uppercase[: board.cols]], *lines])
    return stream.getvalue()


def lettered(board):
    return pd.DataFrame(symbols(board), columns=list(ascii_uppercase[: board.cols]))


def as_r(board):
    columns = [f"V{number + 1}" for number in range(board.cols)]
    return pd.DataFrame(codes(board), index=[str(number + 1) for number in range(board.rows)], columns=columns)


PROGRAMS = {
    "to_csv": lambda b: pd.DataFrame(symbols(b)).to_csv(),
    "to_csv of codes": lambda b: pd.DataFrame(codes(b)).to_csv(),
    "to_csv of floats": lambda b: pd.DataFrame(codes(b) * 1.0).to_csv(),
    "to_csv with tabs": lambda b: pd.DataFrame(symbols(b)).to_csv(sep="\t"),
    "to_csv with decimal commas": lambda b: pd.DataFrame(codes(b) * 1.0).to_csv(sep=";", decimal=","),
    "to_csv with bare decimal commas": lambda b: pd.DataFrame(codes(b) * 1.0).to_csv(
        sep=";", decimal=",", header=False, index=False
    ),
    "to_csv with a named index": lambda b: pd.DataFrame(symbols(b)).to_csv(index_label="row"),
    "to_csv with no corner": lambda b: pd.DataFrame(symbols(b)).to_csv(index_label=False),
    "to_csv of a window": lambda b: pd.DataFrame(symbols(b), range(5, 5 + b.rows), range(7, 7 + b.cols)).to_csv(),
    "to_csv with lettered rows": lambda b: pd.DataFrame(symbols(b), list(ascii_uppercase[: b.rows])).to_csv(),
    "to_csv with letters only": lambda b: lettered(b).to_csv(index=False),
    "to_string": lambda b: pd.DataFrame(symbols(b)).to_string(),
    "to_string with a named index": lambda b: pd.DataFrame(symbols(b)).rename_axis("row").to_string(),
    "to_string with its size": lambda b: pd.DataFrame(codes(b)).to_string(show_dimensions=True),
    "to_string with letters": lambda b: lettered(b).to_string(),
    "as R's write.csv": lambda b: as_r(b).to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "as R's write.table": lambda b: as_r(b).to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "as R prints a matrix": lambda b: pd.DataFrame(
        codes(b), [f"[{n + 1},]" for n in range(b.rows)], [f"[,{n + 1}]" for n in range(b.cols)]
    ).to_string(),
    "sheet": sheet,
    "sheet with a corner": lambda b: sheet(b, "row no."),
    "sheet in quotes": lambda b: sheet(b, delimiter=";", quoting=csv.QUOTE_ALL),
    "savetxt": lambda b: saved(codes(b)),
    "savetxt with a header": lambda b: saved(codes(b), fmt="%.1f", delimiter=",", header="my board"),
    "savetxt of cells": lambda b: saved(b.cells, fmt="%d"),
    "array": lambda b: str(codes(b)),
    "array of floats": lambda b: str(codes(b) * 1.0),
    "array's repr": lambda b: repr(codes(b).astype(np.float32)),
    "array of cells": lambda b: repr(b.cells),
    "array of strings": lambda b: "board = np." + repr(np.array(symbols(b))),
    "list": lambda b: str(symbols(b)),
    "list of scalars": lambda b: str([list(row) for row in codes(b)]),
    "list of strings": lambda b: pprint.pformat(["".join(row) for row in symbols(b)], width=30),
    "tuples": lambda b: str(tuple(map(tuple, codes(b).tolist()))),
    "a list on each line": lambda b: "\n".join(map(str, codes(b).tolist())),
    "source code": lambda b: "BOARD = [  # mine\n" + "".join(f"    {row},  # a [row]\n" for row in symbols(b)) + "]\n",
    "json": lambda b: json.dumps(codes(b).tolist(), indent=2),
    "emoji": lambda b: emoji("\n".join(map("".join, symbols(b)))),
    "dashes": lambda b: "\n".join(map(" ".join, symbols(b))).replace("?", "-"),
    "unspaced dashes": lambda b: "\n".join(map("".join, symbols(b))).replace("?", "-"),
    "size line": lambda b: f"{b.rows} {b.cols}\n" + sheet(b),
}


@pytest.mark.parametrize("write", PROGRAMS.values(), ids=PROGRAMS)
def test_what_programs_write_reads_as_the_board(write):
    for board in random_boards(1, 10):
        text = write(board)
        assert read(text)[0] == board, text
        assert read(f"Here it is:\n```text\n{text}\n```\nAny ideas?\n")[0] == board, text


@pytest.mark.parametrize(("header", "index"), [(True, False), (False, True), (True, True), (False, False)])
def test_labels_are_dropped_or_named_and_the_option_settles_them(header, index):
    sides = {(True, False): "top", (False, True): "left", (True, True): "both", (False, False): "none"}[header, index]
    for board in random_boards(2, 15):
        for separator in ",\t ":
            text = pd.DataFrame(symbols(board)).to_csv(header=header, index=index, sep=separator)
            assert read(text, labels=sides) == (board, "")
            try:
                assert read(text) == (board, ""), text
            except InputError as error:
                assert {"labels": sides} in remedies(str(error)), text


def test_labels_that_could_be_clues_are_refused_whichever_reading_has_solutions():
    random = Random(3)
    for board in random_boards(3, 50):
        cells, start, side = board.cells[:8, :8].copy(), random.randrange(2), random.choice(["top", "left"])
        edge = cells[0] if side == "top" else cells[:, 0]
        cells[-1, -1] = Board.COVERED
        edge[:] = range(start, start + len(edge))
        text = "\n".join(map(",".join, symbols(Board(cells))))
        assert {"labels": side} in remedies(refusal(text)) and {"labels": "none"} in remedies(refusal(text))
        assert read(text, labels="none")[0] == Board(cells)
        assert read(text, labels=side)[0] == Board(cells[1:] if side == "top" else cells[:, 1:])


@pytest.mark.parametrize(
    ("text", "board"),
    [
        ("| | A | B | C |\n|--|--|--|--|\n| 1 | 0 | 1 | ? |\n| 2 | 1 | 2 | ? |\n| 3 | ? | ? | ? |\n", FOUR),
        ("+---+---+---+\n| 0 | 1 | ? |\n+---+---+---+\n| 1 | 2 | ? |\n| ? | ? | ? |\n+---+---+---+\n", FOUR),
        ("\u250c\u2500\u2510\n\u250201?\u2502\n\u250212?\u2502\n\u2502???\u2502\n\u2514\u2500\u2518\n", FOUR),
        ("    1 2 3\n  -------\n1 | 0 1 ?\n2 | 1 2 ?\n3 | ? ? ?\n", FOUR),
        ("  a b c\n3 0 1 ? 3\n2 1 2 ? 2\n1 ? ? ? 1\n  a b c\n", FOUR),
        ("  012\n0 01?\n1 12?\n2 ???\n", FOUR),
        ("1: 01?\n2: 12?\n3: ???\n", FOUR),
        ("A 0 1 ?\nB 1 2 ?\nC ? ? ?\n", FOUR),
        ("My game\n,left,middle,right\n1,0,1,?\n2,1,2,?\n3,?,?,?\n", FOUR),
        ("name,Column 1,Column 2,Column 3\nnorth,0,1,?\nmiddle,1,2,?\nsouth,?,?,?\n", FOUR),
        (",A,B,C\n1,0,1,9\n2,1,2,9\n3,B,9,9\n", oracles.board("01? 12? F??")),
        ("1, B, 9\n1, 2, 9\n", oracles.board("1F? 12?")),
        ("2\n4\n0,1,2,3\n1,.,.,.\n", oracles.board("0123 1???")),
        ("2\n2\n1 .\n0 0\n", oracles.board("1? 00")),
        ("Is 3 F safe?\n2;?;2\nF;2;1\n", oracles.board("2?2 F21")),
        ("Beginner 9x9\n1xxxx.\n1xxxx.\n", oracles.board("1????0 1????0")),
        ("0E-01,1E+00,1.0E+01\n1,2,?\n?,?,?\n", FOUR),
        (" 19\n129\n999\n99B\n  \n", oracles.board("01? 12? ??? ??F")),
        ("3x3x2\n01x\n12x\nxxx\n", FOUR.with_mines(2)),
        ("3x3 2\n01?\n12?\n???\n", FOUR.with_mines(2)),
        ("   0  1  2\n-- -- -- --\n0  0  1  ?\n1  1  2  ?\n2  ?  ?  ?\n", FOUR),
        ("3 3\n01?\n12?\n???\n", FOUR),
        ("3\n3\n0 1 x\n1 2 x\nx x x\n", FOUR),
        ("3 3 2\n01?\n12?\n???\n", FOUR.with_mines(2)),
        ("4,3,5\n0,1,?,?\n1,2,?,?\nF,2,?,?\n", EIGHT.with_mines(5)),
        ("3 4\n5\n01??\n12??\nF2??\n", EIGHT.with_mines(5)),
        ("2\n0 1 x\n1 2 x\nx x x\n", FOUR.with_mines(2)),
        ("Mines: 2\n01?\n12?\n???\n", FOUR.with_mines(2)),
        ("rows=3, cols=3, mines=2\n\n01?\n12?\n???\n", FOUR.with_mines(2)),
        ("01?\n12?\n???\n\n2 mines\n", FOUR.with_mines(2)),
        ("Mines left: 2\n01?\n12?\n???\n", FOUR),
        ("Board 3 x 3\n0 1 ?\n1 2 ?\n? ? ?\n", FOUR),
        ("---\n01?\n12?\n???\n", FOUR),
        ("- - -\n1 1 1\n0 0 0\n", oracles.board("??? 111 000")),
        ("1 1 1\n1 x 1\n1 1 1\n", oracles.board("111 1?1 111")),
        ("3 x 3\n0 1 H\n1 2 H\nH H H\n", FOUR),
        ("```\n3x3x2\n01H\n12H\nHHH\n```\n", FOUR.with_mines(2)),
        ("[[10], [1]]", oracles.board("? 1")),
        ("3 3 2\n[[0, 1, 10], [1, 2, 10], [10, 10, 10]]\n", FOUR.with_mines(2)),
        ("['01?',\n '12?',\n '???']\n// the end\n", FOUR),
        ("-\n1\n0\n", oracles.board("? 1 0")),
        ("1.0e+01\n1.0e+00\n", oracles.board("? 1")),
        ("x,0,1,2\n0,0,1,?\n1,1,2,?\n2,?,?,?\n", FOUR),
        ("3 3\n1 0 1 ?\n2 1 2 ?\n3 ? ? ?\n", FOUR),
        ("Position: 2 rows x 3 columns\n1 0 1\n2 1 ?\n", oracles.board("101 21?")),
        ("1 | 0 1 ? | 1\n2 | 1 2 ? | 2\n3 | ? ? ? | 3\n", FOUR),
        ("1 | ? ? 1\n2 | 1 ? 2\n", oracles.board("??1 1?2")),
        ("1 1?\n2 10\n", oracles.board("1? 10")),
        (",A\n1,10\n2,1\n", oracles.board("? 1")),
        (" 0,0;1,0;10,0 \n 1,0;2,0;10,0 \n 10,0;10,0;10,0 \n", FOUR),
        ("01?\n\n12?\n\n???\n\n", FOUR),
        ("3 3\n01?\n12?\n\n???\n", FOUR),
        ("1: 01?\n2: 12?\n\n3: ???\n", FOUR),
        ("Rows: 3\n01?\n12?\n\n???\n", FOUR),
        ("32x\n3x1\n181\n", oracles.board("32? 3?1 181")),
        ("Mines: 2\n3x3\n01?\n12?\n???\n", FOUR.with_mines(2)),
    ],
)
def test_what_people_write_reads_as_the_board(text, board):
    found, notes = read(text)
    assert found == board
    assert "--labels" not in notes and "--game" not in notes


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        ("1 0 1 ? ?\n2 1 2 ? ?\n3 F 2 ? ?\n", "labels", {"left": EIGHT, "none": "101?? 212?? 3F2??"}),
        ("3 0 1 ?\n2 1 2 ?\n1 ? ? ?\n", "labels", {"left": FOUR, "none": "301? 212? 1???"}),
        ("0,1,2\n0,1,?\n1,2,?\n?,?,?\n", "labels", {"top": FOUR, "none": "012 01? 12? ???"}),
        ("0123\n01??\n12??\nF2??\n", "labels", {"top": EIGHT, "none": "0123 01?? 12?? F2??"}),
        ("0 0 1 2\n0 0 1 ?\n1 1 2 ?\n2 ? ? ?\n", "labels", {"both": FOUR, "none": "0012 001? 112? 2???"}),
        ("3 3 2\n0 1 ?\n1 2 ?\n? ? ?\n", "labels", {"top": FOUR.with_mines(2), "none": "332 01? 12? ???"}),
        ("Game\n3 3 2\n0 1 ?\n1 2 ?\n? ? ?\n", "labels", {"top": FOUR.with_mines(2), "none": "332 01? 12? ???"}),
        ("2,2\n1,?\n?,?\n", "labels", {"top": "1? ??", "none": "22 1? ??"}),
        ("3x3\n01x\n12x\nxxx\n", "labels", {"top": FOUR, "none": "3?3 01? 12? ???"}),
        ("01?\n12?\n???\n\n1??\n???\n??1\n", "game", {1: FOUR, "all": "01? 12? ??? 1?? ??? ??1"}),
        ("01?\n12?\n???\n# next\n1??\n???\n??1\n", "game", {1: FOUR, "all": "01? 12? ??? 1?? ??? ??1"}),
        ("01?\n12?\n???\n---\n1??\n???\n??1\n", "game", {1: FOUR, "all": "01? 12? ??? 1?? ??? ??1"}),
        ("1?\n\n??\n\n\n?2\n\n??\n", "game", {1: "1? ??", "all": "1? ?? ?2 ??"}),
        ("1 2\n1 ?\n1 2\n? 1\n", "game", {1: "12 1?", "all": "12 1? 12 ?1"}),
        ("x...\n....\n", "format", {"layout": oracles.board("?100 ?100", 1), "minesweepr": "?000 0000"}),
        ("1 0 0 0\n1 0 0 0\n", "format", {"layout": oracles.board("?200 ?200", 2), "text": "1000 1000"}),
        ("-1 0 0\n0 0 0\n", "format", {"layout": oracles.board("?10 ?10", 1), "text": "?00 000"}),
        ("-1F\n-11\n", "format", {"minesweepr": "01F 011", "hakank": "?1F ?11"}),
        (emoji("?1F\n?11\n"), "format", {"minesweepr": "01F 011", "text": "?1F ?11"}),
        ("0 1 ?\n1 2 ?\n- - -\n", "format", {"text": "01? 12?", "hakank": FOUR, "minesweepr": "01? 12? 000"}),
        (" 1..\n 1..\n 1..\n", "format", {"minesolve": "01?? 01?? 01??", "hakank": "1?? 1?? 1??"}),
        ("..1 \n..1 \n", "format", {"minesolve": "??10 ??10"}),
        ("    \n11  \n.1  \n", "format", {"minesolve": "0000 1100 ?100"}),
        ("..1 1.\n..1 1.\n", "format", {"minesolve": "??101? ??101?"}),
    ],
)
def test_an_ambiguous_grid_is_refused_and_each_option_gives_its_reading(text, option, readings):
    suggested = remedies(refusal(text))
    for value, board in readings.items():
        assert {option: value} in suggested
        chosen, _ = read(text, **{"labels": "none", option: value})  # a small grid often has ambiguous labels too
        assert chosen == (oracles.board(board) if isinstance(board, str) else board)


@pytest.mark.parametrize("labels", ["top", "both"])
def test_labels_on_top_do_not_hide_a_damaged_first_row(labels):
    assert "line 2: 'z'" in refusal(",A,B,C\n1,0,z,?\n2,1,2,?\n", labels=labels)


def test_a_layout_with_wrong_clues_is_not_blamed_on_a_size_line():
    assert "does not match the mines" in refusal("919\n929\n", format="layout")


def test_the_first_format_suggested_keeps_spaces_as_zeros():
    assert remedies(refusal(" 1..\n 1..\n 1..\n"))[0] == {"format": "minesolve"}


def test_minus_one_is_covered_whether_or_not_the_clues_fit_a_layout():
    for text, cells in (("-1 1 0\n1 1 0\n", "?10 110"), ("-1 1 0\n-1 1 0\n", "?10 ?10")):
        board, notes = read(text)
        assert board == oracles.board(cells) and "-1 was read as a covered" in notes
    assert read("-1 1 0\n1 1 0\n", format="layout")[0] == oracles.board("?10 ?10", 1)


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("Mines: 2\n{}\n\nMines: 3\n{}\n", (2, 3)),
        ("{}\nMines: 2\n{}\nMines: 3\n", (2, 3)),
        ("{}\nMines: 2\n\n{}\n", (2, None)),
        ("Mines: 2\n{}\n\n{}\n", (2, None)),
        ("{}\nMines: 3\n{}\n", (None, 3)),
        ("Mines: 2\n\n{}\n\n{}\n", (2, 2)),
        ("rows: 3\nmines: 2\n[first]\n{}\n[second]\n{}\n", (2, 2)),
    ],
)
def test_each_board_of_a_file_keeps_its_total(text, totals):
    text = text.format("01?\n12?\n???", "1??\n???\n??1")
    assert [read(text, game=game)[0] for game in (1, 2)] == [FOUR.with_mines(totals[0]), OTHER.with_mines(totals[1])]


@pytest.mark.parametrize(
    ("text", "cause", "board"),
    [
        ("0,about 1,?,?\n1,2,?,?\nF,2,?,?\n", "line 1: 'about 1' is not a cell", oracles.board("12?? F2??")),
        ("0 about 1 ? ?\n1 2 ? ?\nF 2 ? ?\n", "line 1: 'about' is not a cell", oracles.board("12?? F2??")),
        ("one,two,?,n/a\n1,2,?,?\nF,2,?,?\n", "line 1: 'one' is not a cell", oracles.board("12?? F2??")),
        ("Ol??\n12??\nF2??\n", "line 1: 'O' in column 1", oracles.board("12?? F2??")),
        ("01?? (unsure)\n12??\nF2??\n", "line 1: '.unsure.' is not a cell", oracles.board("12?? F2??")),
        ("Board 1\n1 ?\n? ?\n", "line 1: 'Board' is not a cell", oracles.board("1? ??")),
        ("1 | 0 1 ?\n2 | 1 2 ?\n4 | ? ? ?\n", "line 1: the first column is set apart", FOUR),
        ("10\n" + "1 ?\n" * 5, "line 1: '10' is too short", oracles.board("1? " * 5)),
        (",0,1,2\n0,0,1,?\n1,1,2,?\n5,?,?,?\n", "line 1: .* row labels skip", FOUR),
        ("north,0,1,?\nmid,1,2,?\nsouth,?,?,?\n", "line 1: 'north' is not a cell", FOUR),
        ("3\n0 1 ?\n1 2 ?\n? ? ?\n", "line 1: '3' is too short", FOUR),
        ("2\n01?\n12?\n???\n", "line 1: '2' is too short .* --mines 2", FOUR),
        ("5 7\n01?\n12?\n???\n", "line 1: '5 7' is neither a row", FOUR),
        ("0 1 .\n1 2 .\n. . .\n", "line 1: '.' is ambiguous", FOUR),
        ("0 1 -\n1 2 ?\n? ? ?\n", "line 1: '-' is ambiguous", FOUR),
        ("3x4\n01??\n12??\nF2??\n", "line 1: the header should be WIDTHxHEIGHT", EIGHT),
        ("1\n1 3\n*..\n", "line 2: '1 3' is neither a row", oracles.board("?10", 1)),
        ("01?\n12?\n??9\n", "line 3: '9' in column 3", FOUR),
        ("01??\n12??\n*2??\n", "line 3: '.' in column 1", EIGHT),
        ("01x\n12?\n???\n", "line 1: 'x' in column 3", FOUR),
        ("01..\n12..\n*2..\n", "line 1: the cell in column 2 does not match the mines", EIGHT),
    ],
)
def test_a_refusal_names_the_cause_and_a_remedy_that_works(text, cause, board):
    message = refusal(text)
    assert re.search(cause, message)
    outcomes = []
    for option in remedies(message):
        with suppress(InputError):  # a remedy for what this file is not
            outcomes.append(read(text, **option)[0])
    assert board in outcomes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.0,1.5,10.0\n1.0,2.0,10.0\n", "line 1: '1.5' is not a cell"),
        ("#DIV/0!,1,?\n1,2,?\n", "line 1: '#DIV/0!' is not a cell"),
        (",1,10,10\n1,2,10,10\n11,2,10,10\n", "line 1: an empty cell"),
        (",A,B,C\n1,0,1,\n2,1,2,\n", "line 2: an empty cell"),
        ("0,1,?\n1,2,?\nTotal,3,\n", "line 3: 'Total' is not a cell"),
        ("[[0, 1], [1, None]]", "line 1: 'None' is not a cell"),
        ("[[0, 1],\n [1]]", "line 2: this row has 1 cells"),
        ("[[0, 1],\n [1, 10]", "cut short"),
        ("[['1', ' '], ['?', '?']]", "an empty cell"),
        (str(np.zeros((40, 40), int)), "left out in printing"),
        (pd.DataFrame(np.zeros((40, 40), int)).to_string(max_rows=6, max_cols=6), "left out in printing"),
        (pd.DataFrame([[1, None, 10], [1, 2, 10]]).to_csv(), "line 2: an empty cell"),
        (",A,B,C\n1,0,1,?\n2,1,2\n3,?,?,?\n", "line 3: this row has 2 cells"),
        (",A,B,C\n1,0,z,?\n2,1,2,?\n", "line 2: 'z'"),
        ("4 3\n01?\n12?\n???\n", "line 4: the file ends after 3 of its 4 rows"),
        ("01?\n12?\nThanks!\n", "line 3: .* start it with //"),
        ("3x1\n1.H\n", "line 2: '.' in column 2 is not a cell; under this header, write H"),
        ("0,1,?\n0,1,\n0,1,?\n", r"line 2: an empty cell could be covered or a zero; write \? or 0$"),
        ("['01\n\";\"', '12?']", "line 1: .* is not a cell"),
        ("01?\n\v\nhello\n", "line 3: "),
        ("z 01?\n2 12?\n3 ???\n", "line 1: 'z' is not a cell"),
        ("row0: 0z?\nrow1: 12?\nrow2: ???\n", "line 1: .* is not a cell"),
        ("Mines: 99\n01?\n12?\n", "line 1: 'Mines: 99' is neither a row nor the size or total"),
        ("Rows: 3\n01?\n12?\n", "line 1: 'Rows: 3' is neither a row nor the size or total"),
        ("#1?\n12?\n", "line 1: this line is ambiguous"),
        ("0 1 u\n1 2 u\n", "line 1: 'u' is not a cell"),
        (emoji("01?\n12") + BLACK, "line 1: it is not clear what"),
        ("Mines: 3\n*..\n...\n", "the total is given as 3 mines, but the layout has 1"),
        ("Mines: 3\n01?\n12?\nMines: 2\n", r"line 4: the file gives different mine totals: \[2, 3\]"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_grid_is_refused_with_the_true_cause(text, cause):
    assert re.search(cause, refusal(text))


def written(format, board):
    return b"".join(WRITERS[format](board)).decode()


@pytest.mark.parametrize(
    "write",
    [
        lambda b: written("mine", b),
        lambda b: "Next game\n" + written("mine", b),
        lambda b: written("json", b),
        lambda b: written("text", b) + "\n",
        lambda b: "Next game\n" + written("csv", b),
        lambda b: f"{b.rows} {b.cols}\n" + written("text", b),
        lambda b: f"{b.rows}\n{b.cols}\n" + written("text", b).replace("?", "."),
        lambda b: pd.DataFrame(symbols(b)).to_csv() + "\n",
        lambda b: f"```\n{written('text', b)}```\n",
        lambda b: repr(codes(b)) + "\n",
    ],
)
@pytest.mark.filterwarnings("ignore::pipeline.FormatWarning")
def test_game_chooses_among_the_boards_of_a_file(write):
    boards = [FOUR, oracles.board("1???? ????2"), OTHER]
    text = "".join(map(write, boards))
    assert re.search("there are 3 boards .* --game 1 to 3", refusal(text))
    assert [read(text, game=number)[0] for number in (1, 2, 3)] == boards
    assert "--game 1 to 3" in refusal(text, game=4)
    assert read(write(FOUR), game=1)[0] == FOUR
    assert "only one board" in refusal(write(FOUR), game=2)


def test_game_chooses_among_layouts_and_hyperbolic_boards():
    rawvf = "Width: 3\nHeight: 1\nMines: 1\nBoard:\n{}\n0.0 start\n"
    for text in (rawvf.format("*00") + rawvf.format("00*"), "1 3\n*..\n1 3\n..*\n0 0\n"):
        assert "there are 2 boards" in refusal(text)
        assert [read(text, game=n)[0] for n in (1, 2)] == [oracles.board("?10", 1), oracles.board("01?", 1)]
    discs = "{5,4}x2\n1 H\n{5,4}x3\n2 H H\n"
    assert "there are 2 boards (lines 1, 3)" in refusal(discs)
    assert read(discs, game=2)[0].cells.tolist() == [[2, -1, -1]]


def test_a_fault_in_a_later_board_has_its_own_line():
    assert "line 5: 'z'" in refusal("2x1\nH1\n\n2x1\nHz\n", game=2)


def test_a_full_layout_reads_as_its_game_id_does():
    random = np.random.default_rng(4)
    for _ in range(20):
        mines = random.random(random.integers(3, 12, 2)) < 0.25
        mines[0, 0], mines[-1, -1], (height, width) = False, True, mines.shape
        digits = np.packbits(mines).tobytes().hex()[: -(-mines.size // 4)]
        board = read(f"{width}x{height}:0,0,u{digits}")[0]
        assert board.mines == mines.sum()
        assert read(f"{width}x{height}:0,0,{digits}")[0] == read(f"{width}x{height}:{digits}", click=(0, 0))[0] == board
        clues = [
            [str(mines[max(r - 1, 0) : r + 2, max(c - 1, 0) : c + 2].sum()) for c in range(width)]
            for r in range(height)
        ]
        for safe in (".", "0", "-", clues):
            grid = np.where(mines, "*", safe)
            for text in ("\n".join(map("".join, grid)), pd.DataFrame(grid).to_csv(), str(grid.tolist())):
                assert read(text, click=(0, 0))[0] == board, text
        assert read(emoji("\n".join(map("".join, np.where(mines, "*", "?")))), click=(0, 0))[0] == board


def test_a_delimiter_after_every_row_does_not_make_labels():
    assert read("0;1;3;\n1;?;?;\n1;1;?;\n")[0] == oracles.board("013 1?? 11?")


def test_stars_and_dots_are_a_full_layout():
    text = "*...\n..*.\n....\n"
    board, notes = read(text)
    assert board.mines == 2 and "mine layout with 2 mines" in notes
    assert read(text, format="minesweepr")[0] == oracles.board("F000 00F0 0000")


def test_options_that_do_not_apply_are_refused():
    assert "applies only to a plain grid" in refusal("2x1\nH1\n", labels="top")
    assert "did you mean 'left'" in refusal("1?\n", labels="lef")
    assert "leaves no cells" in refusal("1?\n", labels="top")
    assert "leaves no cells" in refusal("1?\n??\n", labels="left")


@pytest.mark.parametrize("format", ["mine", "text", "csv", "ctf"])
def test_the_fast_path_agrees_with_the_general_reader(monkeypatch, format):
    def outcome(text):
        try:
            return read(text)
        except InputError as error:
            return str(error)

    random, texts = Random(5), []
    for board in random_boards(5, 40, least=9):
        text = (
            written("text", board).translate(str.maketrans("?F0", "9B ")) if format == "ctf" else written(format, board)
        )
        text = random.choice(["", "Mines: 7\n"]) + text if format in ("text", "csv") else text
        at = random.randrange(len(text))
        texts += [text, text[:-1], text[:at] + random.choice("9x#.,; \n0") + text[at + 1 :]]
    monkeypatch.setattr(rows, "BAND_CELLS", 200)
    quick = list(map(outcome, texts))
    monkeypatch.setattr(rows, "parse_rectangle", lambda *_: None)
    assert quick == list(map(outcome, texts))


@pytest.mark.parametrize("name", ["b.mine", "b.swb"])
def test_a_file_of_megabytes_is_read_whole(tmp_path, name):
    board = Board(np.random.default_rng(6).integers(-2, 9, (2100, 2100), np.int8), 7)
    board.cells[500:1500] = 0
    write_board(board, tmp_path / name)
    assert read_board(tmp_path / name) == board


def test_the_commands_take_the_same_options(sweeplab):
    text = "1 0 1 ? ?\n2 1 2 ? ?\n3 F 2 ? ?\n"
    assert "--labels left" in sweeplab("count", "-", stdin=text, status=2).err
    done = sweeplab("count", "-", "--labels", "left", "--game", 2, stdin=f"1 ? ?\n2 ? ?\n\n{text}")
    assert (done.out, done.err) == ("8\n", "")
