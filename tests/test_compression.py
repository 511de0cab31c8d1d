"""Compressed files: detected by content, written by name, limited in size, and never read in part."""

import bz2
import gzip
import lzma
import tracemalloc
from functools import partial
from random import Random

import oracles
import pytest

from pipeline import InputError, read_board, read_circuit, write_board
from pipeline.formats import io

COMPRESS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "lzma": partial(lzma.compress, format=lzma.FORMAT_ALONE),
}
DECOMPRESS = {"gz": gzip.decompress, "xz": lzma.decompress, "bz2": bz2.decompress, "lzma": lzma.decompress}
every_compression = pytest.mark.parametrize("compression", COMPRESS)


@every_compression
def test_boards_and_circuits_are_read_whatever_their_name(tmp_path, compression):
    (tmp_path / "board").write_bytes(COMPRESS[compression](b"2x1x1\nH1\n"))
    (tmp_path / "circuit").write_bytes(COMPRESS[compression](b"p cnf 2 1\n1 -2 0\n"))
    assert read_board(tmp_path / "board") == oracles.board("?1", 1)
    assert read_circuit(tmp_path / "circuit").evaluate({"x1": False, "x2": True}) == {"out": False}


@every_compression
def test_the_name_chooses_the_compression_and_the_format(tmp_path, compression):
    path = tmp_path / f"b.csv.{compression}"
    write_board(oracles.board("?1"), path)
    assert DECOMPRESS[compression](path.read_bytes()) == b"?,1\n"
    assert path.read_bytes()[:3] == COMPRESS[compression](b"")[:3]


@every_compression
def test_content_past_the_limit_is_refused(compression):
    content = bytes(5 * 10**6) + Random(1).randbytes(10**5)
    data = COMPRESS[compression](content)
    assert io.decompress("f", data, len(content)).data == content
    with pytest.raises(InputError, match="larger than the limit"):
        io.decompress("f", data, len(content) - 1)


def test_oversized_content_is_refused_without_being_held_in_memory():
    data = gzip.compress(bytes(10**6)) * 101
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="larger than the limit"):
            io.decompress("f", data, 10**8)
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**7
    finally:
        tracemalloc.stop()


@every_compression
def test_no_stream_of_a_file_is_dropped_silently(compression):
    first, second = COMPRESS[compression](b"1?\n"), COMPRESS[compression](b"??\n")
    assert io.decompress("f", first + second + bytes(4), 100).data == b"1?\n??\n"
    for damaged in (first[:-3], first + second[:-3], first + b"\xff" + second[1:]):
        with pytest.raises(InputError, match="damaged or cut short"):
            io.decompress("f", damaged, 100)


def test_text_that_starts_like_bzip2_is_text():
    assert io.decompress("f", b"BZh1 & a", 100).data == b"BZh1 & a"
