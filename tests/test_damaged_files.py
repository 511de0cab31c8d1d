"""Every reader, on files as people save them and on damaged files, which must give a value or an `InputError`."""

import gzip
import lzma
from contextlib import suppress
from random import Random

import oracles
import pytest

from pipeline import InputError
from pipeline.experiment.files import FileReadOptions
from pipeline.formats.boards.files import WRITERS
from pipeline.formats.io import decompress

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.FormatWarning")
TEXTS = [
    ("dimacs", "c hi\np cnf 3 2\n1 -2 0\n2 3 0\n%\n0\n"),
    ("bench", "INPUT(a)\nINPUT(b)\nOUTPUT(y)\ny = NAND(t, b)\nt = LUT 0x6 (a, b)\nz = gnd\n"),
    ("blif", ".model m\n.inputs a \\\n b\n.outputs y\n.names a b y\n1- 0\n-1 0\n.end\n"),
    ("aiger", "aag 3 2 0 1 1\n2\n4\n7\n6 2 5\ni0 a\no0 y\nc\nhello\n"),
    ("formula", "(a & b) | ~(c ^ 1)\n"),
    (
        "json",
        '{"type":"CircuitSAT","variant":{},\n"data":{"circuit":{"assignments":[{"outputs":["y"],"expr":{"op":{"Or":'
        '[{"op":{"Const":true}},{"op":{"Not":{"op":{"Var":"b"}}}}]}}}]},"variables":["b","y"]}}\n',
    ),
    ("json", '{"type":"Minesweeper","data":{"rows":1,"cols":3,\n"revealed":[[0,1,1]],"unrevealed":[[0,0]]}}\n'),
    ("mine", "3x2x2\nH2F\nH21\n"),
    ("text", "row0: \u2691 2 #a\nrow1: 1 2 #\n"),
    ("csv", "1,?,F\n10,2,1\n"),
    ("hakank", "2\n3\n1..\n.2.\n# end\n"),
    ("minesweepr", ".1x\n.1*\n"),
    ("hyperbolic", "{5,4}x11x9\n9 H H F H H\nH H H H ?\n"),
    ("csv", "Mines: 2\n,A,B\n1,1,?\n2,?,?\n"),
    ("text", "board = [[1, 10],\n [10, 11]]\n"),
    ("board", "# MINESWEEPER-BOARD\nrows: 1\ncolumns: 3\nmines: 1\n[view]\nU1U\n"),
    ("ctf", " 19\n 1B\n"),
    ("rawvf", "Width: 3\nHeight: 2\nMines: 1\nSquareSize: 16\nBoard:\n00*\n000\n0.0 lr (1 1)\n"),
    ("tatham", "9x9:1,1,u000000000000000000018\n"),
    ("tatham", "7x4:0,0,m07FA650\n"),
]
SAMPLES = [(format, text.encode()) for format, text in TEXTS] + [
    ("aiger", b"aig 3 2 0 1 1\n7\n\x01\x03i0 a\n"),
    ("mbf", bytes([4, 3, 0, 2, 3, 0, 3, 2])),
    ("swb", b"".join(WRITERS["swb"](oracles.board("F3F ?5? F3F", 5)))),
    ("mine", gzip.compress(b"2x1x1\nH1\n", mtime=0)),
    ("mine", lzma.compress(b"2x1x1\nH1\n")),
]
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "comment": lambda text: "# caf\u00e9, 2026\n".encode("latin-1" if text.isascii() else "utf-8") + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


def parse(data, format):
    return FileReadOptions(format=format).subject(decompress("f", data, 10**6))


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them_read_like_clean_ones(save):
    for format, text in TEXTS:
        assert parse(save(text), format if format == "formula" else None) == parse(text.encode(), format), format


@pytest.mark.parametrize(("format", "sample"), SAMPLES, ids=[format for format, _ in SAMPLES])
def test_damage_gives_a_value_or_our_own_error(format, sample):
    random, refused = Random(17), 0
    pieces = [b"", b"0", b"-1", b"9" * 5000, b"\n", b" ", b"\0", b"\xff", b"\xc2\xb2", b"[", b"null", b"1e9", b"#"]
    parse(sample, format)
    for _ in range(200):
        data = bytearray(sample)
        for _ in range(random.randint(1, 3)):
            at, other = random.randint(0, len(data)), random.randint(0, len(sample))
            piece = random.choice([random.choice(pieces), random.randbytes(1), sample[other : other + 6]])
            data[at : at + random.choice([0, 1, 1, 4, 999])] = piece
        with suppress(InputError):
            parse(bytes(data), None)
        try:
            parse(bytes(data), format)
        except InputError as error:
            assert str(error).startswith("f") and len(str(error)) < 400
            refused += 1
    assert refused > 20
