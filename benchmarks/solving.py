"""Time solving and reduction against their baselines.

A solve is timed from the array to the verified answer, with presolve's pattern cache emptied. Its baseline is our own
vectorised direct encoding without presolve, on Kissat for `uuf50` and on CaDiCaL for the Google CTF board. A board
costs far more than an easy source formula, because every cell must be read and presolved.
"""

import hashlib
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from harness import best, cold_solve, corpus, main, peak_bytes, report, timed

from pipeline import Circuit, Meter, read_board, read_circuit, reduce, solve
from pipeline.generators.circuits import kcnf
from pipeline.model import network
from pipeline.model.constraints import Clues, extract_clues
from pipeline.solving.backends import configure_backend
from pipeline.solving.presolve import patterns
from pipeline.solving.presolve.engine import presolve
from pipeline.solving.problem import decide

CTF_HASH = "d8675fca837faa20bc0f3a7ad10e9d2682fa0c35c40872938f1d45e5ed97ab27"


def uuf50() -> None:
    """Compare with Kissat without presolve, with or without the mine total, whichever is quicker."""
    for path in sorted(corpus("circuits/satlib").glob("uuf50-*.stripped.cnf")):
        board = reduce(read_circuit(path)).board
        runs = [timed(partial(solve, one, backend="kissat", presolve=False)) for one in (board, board.with_mines(None))]
        assert all(solution.answer == cold_solve(board).answer == "inconsistent" for _, solution in runs)
        raw = min(seconds for seconds, _ in runs)
        seconds = best(partial(cold_solve, board))
        report(f"{path.name}, speed-up", raw / seconds, f"{seconds:.3f} s against {raw:.1f} s", at_least=600)


def _source_seconds(circuit: Circuit) -> tuple[float, bool]:
    """Return how long the circuit's own clauses take to solve, and whether they are satisfiable."""
    system = network.encode_circuit(circuit, {"out": True})
    seconds, values = timed(partial(decide, system, configure_backend("cadical"), Meter()))
    return seconds, values is not None


def board_over_source() -> None:
    """Compare boards with their source formulas, on easy random 3-CNF at the threshold. Report medians of five."""
    for variables in (50, 100, 150, 200):
        circuits = [kcnf(seed, variables=variables).subject for seed in range(5)]
        sources = [min(_source_seconds(circuit) for _ in range(2)) for circuit in circuits]
        for layout in ("paper", "compact"):
            times, ratios = [], []
            for circuit, (source, satisfiable) in zip(circuits, sources, strict=True):
                work = partial(cold_solve, reduce(circuit, layout=layout).board)
                seconds, solution = timed(work)
                assert satisfiable == (solution.placement is not None)
                times.append(min(seconds, best(work, 1)))
                ratios.append(times[-1] / source)
            detail = f"{median(times):.3f} s against {median(source for source, _ in sources):.4f} s"
            report(f"{variables} variables, {layout} board over source", median(ratios), detail)


def hard_formulas() -> None:
    """Make the same comparison on the first five random 3-CNF formulas whose source takes 5 s or more."""
    ratios: list[float] = []
    for seed in count():
        circuit = kcnf(seed, variables=260).subject
        source, satisfiable = _source_seconds(circuit)
        if source >= 5:
            seconds, solution = timed(partial(cold_solve, reduce(circuit).board))
            assert satisfiable == (solution.placement is not None)
            ratios.append(seconds / source)
            print(f"     seed {seed}: {solution.answer}, source {source:.1f} s, board {seconds:.1f} s", flush=True)
        if len(ratios) == 5:
            break
    report("hard formulas, board over source", median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}", at_most=3)


def ctf() -> None:
    board = read_board(corpus("boards/gctf2023/gameboard.txt.xz"))
    placement = cold_solve(board).placement
    assert placement is not None and hashlib.sha256(placement[23].tobytes()).hexdigest() == CTF_HASH
    raw, seconds = best(partial(solve, board, presolve=False), 3), best(partial(cold_solve, board))
    report("Google CTF, speed-up", raw / seconds, f"{seconds:.3f} s against {raw:.2f} s; hash matches", at_least=5)


def _formula(variables: int) -> Circuit:
    return kcnf(0, variables=variables, ratio=4, planted=True).subject


def _cold_presolve(clues: Clues) -> None:
    patterns.analyse.cache_clear()
    presolve(clues)


def large_board() -> None:
    """Compare reduction with one copy of the board's array, and measure growth for about ten times the cells."""
    circuits = _formula(97), _formula(333)
    small, large = (reduce(circuit).board for circuit in circuits)
    cells, growth = large.cells.size, large.cells.size / small.cells.size
    times = [best(partial(reduce, circuit)) for circuit in circuits]
    peaks = [peak_bytes(partial(reduce, circuit)) for circuit in circuits]
    copy = best(large.cells.copy)
    report(f"reducing to {cells:,} cells, copies", times[1] / copy, f"{times[1]:.3f} s; copy {copy:.4f} s", at_most=40)
    report("reducing, bytes per cell", peaks[1] / cells, "peak", at_most=3)
    report("solving, bytes per cell", 1 + peak_bytes(partial(solve, large)) / cells, "peak with the board", at_most=40)
    work = [partial(_cold_presolve, extract_clues(board)) for board in (small, large)]
    for name, (before, after) in {
        "reduction time": times,
        "reduction memory": peaks,
        "presolve time": [best(one, 3) for one in work],
        "presolve memory": [peak_bytes(one) for one in work],
    }.items():
        report(f"{growth:.1f}x the cells, {name}", after / before, f"{before:.3g} to {after:.3g}", at_most=13)


def c6288() -> None:
    circuit = read_circuit(corpus("circuits/iscas85/c6288.bench"))
    seconds, reduction = timed(partial(reduce, circuit))
    report("paper board of c6288, seconds", seconds, f"{reduction.board.cells.size:,} cells")


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "b.mine")
        path.write_text("3x3x2\nHHH\nH2H\nHHH\n")
        commands = [Path(sys.executable).with_name("sweeplab"), "solve", path], [sys.executable, "-c", "import numpy"]
        ours, floor = (best(partial(subprocess.run, c, check=True, capture_output=True), 10) for c in commands)
    report("solve on 3 x 3, over importing NumPy", ours / floor, f"{ours:.3f} s against {floor:.3f} s", at_most=6)


if __name__ == "__main__":
    main(uuf50, board_over_source, hard_formulas, ctf, large_board, c6288, start_up)
