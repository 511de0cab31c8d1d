"""Compare the areas of the compact and Kaye layouts with the paper layout's and minesat's, and time Kaye boards.

Areas are measured with asserted outputs. The published floor plan is for trees, so the paper board of an ISCAS-85
circuit is our own extension to shared gates, and its ratio says nothing about the published construction.

The overhead experiment often finds larger ratios on random trees. That is partly because the compact layout folds
repeated and contradictory operands, while the paper layout lays out every literal.
"""

from functools import partial
from statistics import geometric_mean

from harness import best, cold_solve, corpus, main, report

from pipeline import Circuit, read_circuit, reduce, solve
from pipeline.generators.circuits import kcnf, tree
from pipeline.reduction.reducer import plan_board

_MINESAT_FORMULAS = {"a | b": (30, 43), "(a & b) | (~a & c)": (66, 106)}
_MINESAT_C17 = 96, 167


def _areas(circuit: Circuit) -> tuple[int, int]:
    """Return the cells of the paper board, which is only planned, and of the compact one, which is built."""
    paper = plan_board(circuit, "paper", dict.fromkeys(circuit.outputs, True), False)
    return paper.rows * paper.cols, reduce(circuit, layout="compact").board.cells.size


def cnf() -> None:
    for path in sorted(corpus("circuits/satlib").glob("u*f50-0[123].*cnf")):
        circuit = read_circuit(path)
        paper, compact = _areas(circuit)
        ours, theirs = (best(partial(solve, reduce(circuit, layout=name).board)) for name in ("compact", "paper"))
        detail = f"{compact:,} against {paper:,} cells; solved in {ours:.3f} s against {theirs:.3f} s"
        report(f"{path.name}, times smaller", paper / compact, detail, at_least=6)


def iscas() -> None:
    ratios = []
    for path in sorted(corpus("circuits/iscas85").iterdir(), key=lambda path: int(path.stem[1:])):
        paper, compact = _areas(read_circuit(path))
        ratios.append(paper / compact)
        print(f"     {path.stem}: {compact:,} against {paper:,} cells, {ratios[-1]:.1f}x")
    report("ISCAS-85, times smaller", geometric_mean(ratios), "geometric mean", at_least=15)


def c6288() -> None:
    path = corpus("circuits/iscas85/c6288.bench")
    circuit = read_circuit(path)
    floor = best(lambda: read_circuit(path).evaluate(dict.fromkeys(circuit.inputs, True)))
    report("c6288, millions of cells", _areas(circuit)[1] / 1e6, "compact", at_most=6)
    seconds = best(partial(reduce, circuit, layout="compact"), 3)
    report("c6288, seconds to build", seconds, f"{floor:.3f} s to read and evaluate", at_most=max(2, 10 * floor))


def small() -> None:
    for formula in ("a | b", "(a & b) | (~a & c)"):
        paper, compact = _areas(read_circuit(formula))
        report(f"{formula}, cells", compact, f"paper: {paper:,}", at_most=paper - 1)


def minesat() -> None:
    """Compare with the sizes that were measured on minesat's own boards. Each output of c17 is taken alone."""
    c17 = read_circuit(corpus("circuits/iscas85/c17.bench"))
    cases = [(text, read_circuit(text), None, size) for text, size in _MINESAT_FORMULAS.items()]
    cases += [(f"c17, output {name}", c17, {name: True}, _MINESAT_C17) for name in c17.outputs]
    for name, circuit, required, (rows, cols) in cases:
        board = reduce(circuit, layout="kaye", required=required).board
        detail = f"{board.rows} x {board.cols} against {rows} x {cols}"
        report(f"{name}, kaye over minesat", board.cells.size / (rows * cols), detail, at_most=1)


def kaye_presolve() -> None:
    """Time from array to verified answer. The paper board is timed with and without its total; the faster counts.

    On a small board, presolve's time goes on its passes and distinct patterns, not on cells. So c432 can miss the
    target, because its paper board has several times as many cells to spread that time over.
    """
    files = "satlib/uf20-01.cnf", "satlib/uuf50-01.stripped.cnf", "iscas85/c432.bench", "iscas85/c1355.bench"
    circuits = {name: read_circuit(corpus(f"circuits/{name}")) for name in files}
    circuits["3-CNF of 100 variables"] = kcnf(0, variables=100).subject
    circuits["a formula of 1,000 literals"] = tree(0, variables=60, literals=1000).subject
    for name, circuit in circuits.items():
        planted = None if "cnf" in name.lower() else 0
        kaye, paper = (reduce(circuit, layout=layout, planted=planted).board for layout in ("kaye", "paper"))
        ours = best(partial(cold_solve, kaye)) / kaye.cells.size
        theirs = min(best(partial(cold_solve, board)) for board in (paper, paper.with_mines(None))) / paper.cells.size
        detail = f"{ours * 1e9:.0f} ns against {theirs * 1e9:.0f} ns, on {kaye.cells.size:,} cells"
        report(f"{name}, time per cell, kaye over paper", ours / theirs, detail, at_most=3)


if __name__ == "__main__":
    main(cnf, iscas, c6288, small, minesat, kaye_presolve)
