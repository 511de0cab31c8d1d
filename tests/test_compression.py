import bz2
import gzip
import lzma
from functools import partial
from random import Random

import oracles
import pytest

from pipeline import InputError, read_board, read_circuit, write_board
from pipeline.formats import io

PACKERS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "lzma": partial(lzma.compress, format=lzma.FORMAT_ALONE),
}
UNPACKERS = {"gz": gzip.decompress, "xz": lzma.decompress, "bz2": bz2.decompress, "lzma": lzma.decompress}
every_packing = pytest.mark.parametrize("packing", PACKERS)


@every_packing
def test_boards_and_circuits_are_read_whatever_their_name(tmp_path, packing):
    (tmp_path / "board").write_bytes(PACKERS[packing](b"2x1x1\nH1\n"))
    (tmp_path / "circuit").write_bytes(PACKERS[packing](b"p cnf 2 1\n1 -2 0\n"))
    assert read_board(tmp_path / "board") == oracles.board("?1", 1)
    assert read_circuit(tmp_path / "circuit").evaluate({"x1": False, "x2": True}) == {"out": False}


@every_packing
def test_the_name_chooses_the_packing_and_the_format(tmp_path, packing):
    path = tmp_path / f"b.csv.{packing}"
    write_board(oracles.board("?1"), path)
    assert UNPACKERS[packing](path.read_bytes()) == b"?,1\n"
    assert path.read_bytes()[:3] == PACKERS[packing](b"")[:3]


@every_packing
def test_content_past_the_limit_is_refused(monkeypatch, packing):
    monkeypatch.setattr(io, "_PIECE", 1024)
    content = bytes(5 * 10**6) + Random(1).randbytes(10**5)
    data = PACKERS[packing](content)
    assert io.decompress("f", data, len(content)).data == content
    with pytest.raises(InputError, match="larger than the limit"):
        io.decompress("f", data, len(content) - 1)


@every_packing
def test_no_stream_of_a_file_is_dropped_in_silence(packing):
    first, second = PACKERS[packing](b"1?\n"), PACKERS[packing](b"??\n")
    assert io.decompress("f", first + second + bytes(4), 100).data == b"1?\n??\n"
    for damaged in (first[:-3], first + second[:-3], first + b"\xff" + second[1:]):
        with pytest.raises(InputError, match="damaged or cut short"):
            io.decompress("f", damaged, 100)


def test_text_that_starts_like_bzip2_is_text():
    assert io.decompress("f", b"BZh1 & a", 100).data == b"BZh1 & a"
