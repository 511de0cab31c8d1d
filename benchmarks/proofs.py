"""Measure the writing and checking of proofs, with the installed checker.

`corpus` and `perturbed` have no ratio to meet, but each of their proofs must be accepted.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, product
from pathlib import Path

import harness
import numpy as np
from harness import best, main, peak_bytes, report, timed

from pipeline import Board, InputError, LimitError, check, read_circuit, reduce, solve
from pipeline.generators import grids
from pipeline.generators.circuits import kcnf
from pipeline.process.child import on_new_thread
from pipeline.solving.presolve import patterns

GRIDS = 10_000
_NOISE = 1.05  # the same code, set against itself, comes out at up to 1.04
# Whether malloc hands memory back between two solves depends on the heap's layout, and moves either side by 15%.
_STEADY_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_TIME_PLAIN_SOLVES = """
import sys, time, timeit
start = time.perf_counter()
from pipeline import solve
print(time.perf_counter() - start)
from pipeline import generate, read_circuit, reduce
boards = [reduce(read_circuit(sys.argv[1]), layout=layout).board for layout in ("paper", "compact")]
for board in [*boards, generate("scattered", rows=100, cols=100)]:
    print(min(timeit.repeat(lambda: solve(board), number=1, repeat=8)))
"""
_FIGURES = "time to write", "time to check", "bytes of the proof", "memory to write", "memory to check"


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def _solve(board: Board, proof: Path | None = None) -> None:
    patterns.analyse.cache_clear()
    assert solve(board, proof=proof).answer == "inconsistent"


def _times(board: Board, repeats: int = 3) -> tuple[float, float, int]:
    """Return the seconds to solve with a proof, the seconds to check it, and its size in bytes."""
    with _folder() as folder:
        writing, checking = best(partial(_solve, board, folder), repeats), best(partial(check, board, folder), repeats)
        return writing, checking, (folder / "proof.drat").stat().st_size


def _peak(work: Callable[[], object]) -> int:
    """Called from a main thread, the work would go into a fork of its own, where its memory is not seen."""
    return peak_bytes(partial(on_new_thread, work))


def uuf50() -> None:
    """Compare with Kissat on the direct encoding without a proof, with or without the total, whichever is quicker."""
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
    """Measure growth for about ten times the cells, on random 3-CNF with so many clauses that the search stays short.

    Paper boards miss some targets. Most of the time goes to the checker, which is another project's. With more
    variables, the covered cells also grow faster than the cells, because crossings fill more of a wider board.
    """
    for name, layout, sizes in [
        ("compact, more variables", "compact", ((50, 8), (160, 8))),
        ("paper, more clauses", "paper", ((40, 6), (40, 54))),
        ("paper, more variables", "paper", ((37, 8), (142, 8))),
    ]:
        small, large = (reduce(kcnf(0, variables=n, ratio=ratio).subject, layout=layout).board for n, ratio in sizes)
        cells, covered = large.cells.size / small.cells.size, large.num_unrevealed / small.num_unrevealed
        print(f"     {name}: {cells:.1f}x the cells, and {covered:.1f}x the covered ones")
        for figure, before, after in zip(_FIGURES, _figures(small), _figures(large), strict=True):
            report(f"{name}, {figure}", after / before, f"{before:.3g} to {after:.3g}", at_most=13)


def _figures(board: Board) -> tuple[float, ...]:
    with _folder() as folder:
        peaks = _peak(partial(_solve, board, folder)), _peak(partial(check, board, folder))
    return *_times(board, 2), *peaks


def without_proof() -> None:
    """Compare solving without a proof with the release before proofs, whose checkout `SWEEPLAB_BEFORE` names.

    The two take turns, in new processes. A solve that forks also starts a reaper process, which that release did not.
    That fixed cost has nothing to do with proofs, but it is not subtracted here.
    """
    if not (before := os.environ.get("SWEEPLAB_BEFORE")):
        print("     without_proof is left out: set SWEEPLAB_BEFORE to the checkout of an earlier release")
        return
    formula = harness.corpus("circuits/satlib/uuf50-01.stripped.cnf")

    def seconds(checkout: str | Path) -> list[float]:
        command = [sys.executable, "-c", _TIME_PLAIN_SOLVES, formula]
        return list(map(float, subprocess.check_output(command, cwd=checkout, env=os.environ | _STEADY_HEAP).split()))

    old, new = np.min([[seconds(before), seconds(Path(__file__).parent.parent)] for _ in range(10)], axis=0)
    for name, then, now in zip(("import", "paper uuf50", "compact uuf50", "100 x 100 grid"), old, new, strict=True):
        report(
            f"no proof, {name}, over the earlier release", now / then, f"{then:.4f} s to {now:.4f} s", at_most=_NOISE
        )


def _compact_board(path: Path) -> Board | None:
    """Build a file's board with every output asserted. A sequential circuit is unrolled to three frames."""
    for options in ({}, {"frames": 3}):
        try:
            with warnings.catch_warnings(action="ignore"):
                return reduce(read_circuit(path, **options), layout="compact").board
        except InputError as error:
            refusal = error
    print(f"     not read: {refusal}")
    return None


def corpus() -> None:
    """Write and check a proof for every circuit file that is found unsatisfiable within ten seconds."""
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
    main(uuf50, growth, without_proof, corpus, perturbed)
