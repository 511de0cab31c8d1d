"""Measure how fast files are read, and whether time and memory grow linearly.

The baseline for a board is to read one byte for each cell, and map it through a NumPy table.
"""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import best, corpus, main, peak_bytes, report, timed

from pipeline import Board, FormatWarning, read_board, read_circuit, write_board
from pipeline.formats.boards.files import WRITERS
from pipeline.formats.io import MAX_BOARD_BYTES, read_source
from pipeline.generators.circuits import dag

warnings.simplefilter("ignore", FormatWarning)
CTF = "boards/gctf2023/gameboard.txt.xz"
MAX_GROWTH = 13  # times the time, for 10 times the size
ROUNDS = 5


def _mapped(path: Path) -> object:
    return np.arange(256, dtype=np.uint8)[np.frombuffer(path.read_bytes(), np.uint8)]


def boards() -> None:
    board = read_board(corpus(CTF))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("ctf.txt", "b.mine", "b.txt", "b.csv", "b.swb")]
        paths[0].write_bytes(read_source(corpus(CTF), MAX_BOARD_BYTES).data)
        for path in paths[1:]:
            write_board(board, path)
        floor = best(partial(_mapped, paths[1]))
        for path in paths:
            seconds = best(partial(read_board, path))
            detail = f"{seconds * 1e3:.0f} ms against {floor * 1e3:.1f} ms to map one byte per cell"
            report(f"reading {board.cells.size:,} cells from {path.name}", seconds / floor, detail, at_most=20)


def _written(format: str, cells: np.ndarray) -> bytes:
    return b"".join(WRITERS[format](Board(cells)))


def _respelt(cells: np.ndarray, old: bytes, new: bytes) -> bytes:
    return _written("text", cells).translate(bytes.maketrans(old, new))


def _layout(cells: np.ndarray, safe: bytes) -> bytes:
    return _respelt(cells, b"012345678?F", safe * 9 + b"**")


def _labelled(cells: np.ndarray) -> bytes:
    header = b"".join(b",%d" % col for col in range(cells.shape[1]))
    return b"\n".join([header, *(b"%d,%s" % pair for pair in enumerate(_written("csv", cells).split()))])


def _rawvf(cells: np.ndarray) -> bytes:
    return b"Height: %d\nWidth: %d\nMines: %d\nBoard:\n" % (*cells.shape, (cells < 0).sum()) + _layout(cells, b"0")


def _tatham(cells: np.ndarray) -> bytes:
    return b"%dx%d:u" % cells.shape[::-1] + np.packbits(cells < 0).tobytes().hex().encode()


def _hyperbolic(cells: np.ndarray) -> bytes:
    return b"{7,3}x%d\n" % cells.size + _written("csv", cells).replace(b"8", b"7")


# Each with the rows of the CTF board in its smaller file. MBF is left out: it holds at most 255 x 255 cells.
FORMATS: dict[str, tuple[int, Callable[[np.ndarray], bytes]]] = {
    "mine": (1632, partial(_written, "mine")),
    "text": (1632, partial(_written, "text")),
    "csv": (1632, partial(_written, "csv")),
    "swb": (1632, partial(_written, "swb")),
    "ctf": (1632, lambda cells: _respelt(cells, b"?F0", b"9B ")),
    "hakank": (1632, lambda cells: b"%d\n%d\n" % cells.shape + _respelt(cells, b"?", b".")),
    "minesweepr": (1632, lambda cells: _respelt(cells, b"?F0", b"x*.")),
    "labelled csv": (400, _labelled),
    "json": (50, partial(_written, "json")),
    "hyperbolic": (26, _hyperbolic),
    "layout": (26, lambda cells: _layout(cells, b".")),
    "rawvf": (26, _rawvf),
    "tatham": (26, _tatham),
}


def _growth(name: str, small: Callable[[], object], large: Callable[[], object]) -> None:
    """The two take turns, so that a busy spell of the machine slows both."""
    memory = peak_bytes(large) / max(peak_bytes(small), 1)
    small_s, large_s = np.min([(best(small, 3), timed(large)[0]) for _ in range(ROUNDS)], axis=0)
    detail = f"{small_s * 1e3:.0f} ms and {large_s * 1e3:.0f} ms, memory {memory:.1f}x"
    report(f"10x the {name}, time", large_s / small_s, detail, at_most=MAX_GROWTH)


def board_growth() -> None:
    """Read part of the CTF board, and ten copies of that part, in each format.

    The fastest formats can miss the target before any parsing. The smaller file is loaded into memory that the process
    has used before, while the larger needs fresh pages from the kernel.
    """
    cells = read_board(corpus(CTF)).cells
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("small", "large")]
        for name, (rows, write) in FORMATS.items():
            part = cells[(len(cells) - rows) // 2 :][:rows]
            part = np.maximum(part, Board.COVERED) if name == "json" else part  # JSON has no flags
            for copies, path in zip((1, 10), paths, strict=True):
                path.write_bytes(write(np.tile(part, (copies, 1))))
            _growth(f"cells in {name}", *(partial(read_board, path) for path in paths))


def circuit_growth() -> None:
    """Read two random netlists. No other circuit format than `.bench` is measured.

    The larger has longer names, so more than ten times the bytes, and its table of names outgrows the processor cache.
    """
    from pipeline.formats.circuits import bench

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{gates}.bench") for gates in (30_000, 300_000)]
        for path in paths:
            path.write_bytes(b"".join(bench.write(dag(0, gates=int(path.stem)).subject)))
        _growth("gates in .bench", *(partial(read_circuit, path) for path in paths))


if __name__ == "__main__":
    main(boards, board_growth, circuit_growth)
