"""Writing and checking proofs. `corpus` and `perturbed` have no ratio: each of their proofs has to be accepted."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, product
from pathlib import Path

import harness
from harness import best, main, peak_bytes, report, timed

from pipeline import Board, InputError, LimitError, check, read_circuit, reduce, solve
from pipeline.base.isolation.signals import on_new_thread
from pipeline.generators import grids
from pipeline.generators.circuits import kcnf
from pipeline.solving.presolve import patterns

GRIDS = 10_000


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _solve(board: Board, proof: Path | None = None) -> None:
    patterns.analyse.cache_clear()
    assert solve(board, proof=proof).answer == "inconsistent"


def _times(board: Board, repeats: int = 3) -> tuple[float, float, int]:
    """Seconds to solve with a proof and to check that, and its bytes."""
    with _folder() as folder:
        writing, checking = best(partial(_solve, board, folder), repeats), best(partial(check, board, folder), repeats)
        return writing, checking, (folder / "proof.drat").stat().st_size


def _peak(work: Callable[[], object]) -> int:
    """Called from a main thread, the work would go into a fork of its own, where its memory is not seen."""
    return peak_bytes(partial(on_new_thread, work))


def uuf50() -> None:
    """Kissat is timed with the total and without it, and the quicker counts."""
    for path in sorted(harness.corpus("circuits/satlib").glob("uuf50-*.stripped.cnf")):
        name, circuit = path.name.split(".")[0], read_circuit(path)
        paper, compact = (reduce(circuit, layout=layout).board for layout in ("paper", "compact"))
        raw = partial(solve, backend="kissat", presolve=False)
        kissat = min(timed(partial(raw, board))[0] for board in (paper, paper.with_mines(None)))
        plain, (writing, checking, size) = best(partial(_solve, paper)), _times(paper)
        both, small = writing + checking, sum(_times(compact)[:2])
        detail = f"{writing:.3f} s against {plain:.3f} s; {size:,} bytes"
        report(f"{name}, writing over the plain solve", writing / plain, detail, at_most=40)
        report(
            f"{name}, writing and checking over Kissat",
            both / kissat,
            f"{both:.2f} s against {kissat:.1f} s",
            at_most=1,
        )
        report(f"{name}, the same for compact over paper", small / both, f"{small:.2f} s", at_most=0.2)


def growth() -> None:
    """Paper boards of random 3-CNF, with so many clauses that the solver's own search stays a small part."""
    small, large = (reduce(kcnf(0, variables=variables, ratio=8).subject).board for variables in (37, 117))
    figures = []
    for board in (small, large):
        with _folder() as folder:
            peaks = _peak(partial(_solve, board, folder)), _peak(partial(check, board, folder))
        figures.append((*_times(board, 2), *peaks))
    names = "time to write", "time to check", "bytes of the proof", "memory to write", "memory to check"
    for name, before, after in zip(names, *figures, strict=True):
        work = f"{large.cells.size / small.cells.size:.1f}x the cells, {name}"
        report(work, after / before, f"{before:.3g} to {after:.3g}", at_most=13)


def _compact_board(path: Path) -> Board | None:
    """With every output asserted, and three frames of a sequential circuit."""
    for options in ({}, {"frames": 3}):
        try:
            with warnings.catch_warnings(action="ignore"):
                return reduce(read_circuit(path, **options), layout="compact").board
        except InputError as error:
            refusal = error
    print(f"     not read: {refusal}")
    return None


def corpus() -> None:
    """Every circuit file that is found unsatisfiable within ten seconds."""
    proved = 0
    for path in sorted([*harness.corpus("circuits").glob("*/*"), *harness.corpus("harder").glob("*/*")]):
        try:
            if (board := _compact_board(path)) is None or solve(board, timeout=10).answer == "consistent":
                continue
        except LimitError as error:
            print(f"     {path.name}: {error}")
            continue
        writing, checking, size = _times(board, 1)
        print(
            f"     {path.name}: {board.cells.size:,} cells, {size:,} bytes, {writing:.2f} s + {checking:.2f} s",
            flush=True,
        )
        proved += 1
    report("unsatisfiable files with a checked proof", proved, "all that were found", at_least=1)


def perturbed() -> None:
    sizes = (5, 5), (9, 9), (16, 16), (16, 30)
    shapes = cycle(product(sizes, (0.15, 0.25), (0.3, 0.5, 0.7), (True, False)))
    proved = with_total = 0
    with _folder() as folder:
        for seed, ((rows, cols), density, revealed, total) in zip(count(), shapes):
            board = grids.perturbed(seed, rows=rows, cols=cols, density=density, revealed=revealed, total=total).subject
            if solve(board, proof=folder).answer == "inconsistent":
                shown = check(board, folder)
                assert shown.answer == "inconsistent"
                proved, with_total = proved + 1, with_total + shown.uses_total
            if proved == GRIDS:
                break
    report("inconsistent grids with a checked proof", proved, f"of {seed + 1:,} grids; {with_total} need the total")


if __name__ == "__main__":
    main(uuf50, growth, corpus, perturbed)
