"""How fast files are read, and that time and memory grow linearly."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import best, corpus, main, peak_bytes, report

from pipeline import Board, FormatWarning, read_board, read_circuit, write_board
from pipeline.formats.limits import MAX_BOARD_BYTES
from pipeline.formats.streams import read_source
from pipeline.generators.circuits import dag

warnings.simplefilter("ignore", FormatWarning)
CTF = "boards/gctf2023/gameboard.txt.xz"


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


def _growth(name: str, small: Callable[[], object], large: Callable[[], object]) -> None:
    memory = peak_bytes(large) / peak_bytes(small)
    report(f"10x the {name}, time", best(large, 2) / best(small, 3), f"memory {memory:.1f}x")


def growth() -> None:
    from pipeline.formats.circuits import bench

    cells = np.maximum(read_board(corpus(CTF)).cells, Board.COVERED)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, rows in (("mine", 1632), ("csv", 1632), ("json", 50)):
            paths = [Path(folder, f"{copies}.{suffix}") for copies in (1, 10)]
            for copies, path in zip((1, 10), paths, strict=True):
                write_board(Board(np.tile(cells[:rows], (copies, 1))), path)
            _growth(f"cells in .{suffix}", *(partial(read_board, path) for path in paths))
        paths = [Path(folder, f"{gates}.bench") for gates in (30_000, 300_000)]
        for path in paths:
            path.write_bytes(b"".join(bench.write(dag(0, gates=int(path.stem)).subject)))
        _growth("gates in .bench", *(partial(read_circuit, path) for path in paths))


if __name__ == "__main__":
    main(boards, growth)
