"""Compare the routed layout with the compact one, in cells, time to lay out and time to solve.

Outputs are planted, except that a CNF formula has its clauses asserted. No time includes Numba's compilation. An "aim"
is a more ambitious goal than the target, and missing it does not fail the script.
"""

from functools import cache, partial
from statistics import geometric_mean

from harness import best, best_in_turns, cold_solve, corpus, main, report, timed

from pipeline import Board, Circuit, Reduction, generate, read_circuit, reduce
from pipeline.generators import circuits
from pipeline.model.circuit import Builder
from pipeline.reduction.layouts import layout_named

ISCAS = "c432", "c499", "c880", "c1355", "c1908", "c6288", "c7552"
_CNF = "circuits/satlib/uf50-01.cnf"
_RANDOM_CNFS = {f"3-CNF of {variables} variables": variables for variables in (100, 200)}
_ASSERTED = _CNF, *_RANDOM_CNFS  # planted, a formula would only have to be false
_SMALL_BITS, _LARGE_BITS = 16, 50  # of multipliers, with ten times the gates in the second
_SOLVING_ROUNDS = 15


@cache
def _circuit(name: str) -> Circuit:
    if name in _RANDOM_CNFS:
        return generate("kcnf", variables=_RANDOM_CNFS[name])
    return read_circuit(corpus(f"circuits/iscas85/{name}.bench" if name in ISCAS else name))


def _reduce(circuit: Circuit, layout: str, planted: int | None = 0) -> Reduction:
    return reduce(circuit, layout=layout, planted=planted)


@cache
def _both_boards(circuit_name: str) -> tuple[Board, Board, float]:
    """Return the routed board, the compact one, and the seconds that the first took."""
    circuit, planted = _circuit(circuit_name), None if circuit_name in _ASSERTED else 0
    seconds, routed = timed(partial(_reduce, circuit, "routed", planted))
    return routed.board, _reduce(circuit, "compact", planted).board, seconds


def _gain(name: str) -> float:
    routed, compact, seconds = _both_boards(name)
    gain = compact.cells.size / routed.cells.size
    print(f"     {name}: {routed.cells.size:,} against {compact.cells.size:,} cells, {gain:.2f}x, in {seconds:.1f} s")
    return gain


def iscas() -> None:
    report("ISCAS-85, times smaller", geometric_mean(map(_gain, ISCAS)), "geometric mean; aim 5", at_least=2.5)
    report("c6288, thousands of cells", _both_boards("c6288")[0].cells.size / 1e3, "aim 400", at_most=900)


def sine() -> None:
    """Measure the EPFL circuit `sin`, whose area is limited by the length of its wires."""
    name = "harder/epfl/sin.aig"
    _gain(name)
    report("sin, millions of cells", _both_boards(name)[0].cells.size / 1e6, "aim 3", at_most=7)


def others() -> None:
    """Report the circuits on which routing gains less. These have no target."""
    for name in ("circuits/epfl/adder.aig", "harder/epfl/i2c.aig", *_ASSERTED):
        _gain(name)


def speed() -> None:
    """Both times are of the whole of `reduce`. The routed one includes the compact plan, which it has to beat."""
    ours, theirs = (best(partial(_reduce, _circuit("c6288"), layout), 3) for layout in ("routed", "compact"))
    report("c6288, time over compact's", ours / theirs, f"{ours:.2f} s against {theirs:.2f} s; aim 20", at_most=100)


def _multiplier(bits: int) -> Circuit:
    builder = Builder(f"{word}[{bit}]" for word in "ab" for bit in range(bits))
    product = circuits._multiply(builder, range(bits), range(bits, 2 * bits))
    return builder.finish({f"y[{bit}]": signal for bit, signal in enumerate(product)})


def scaling() -> None:
    """The larger multiplier can take less time per gate, partly because a large netlist starts on a roomier grid."""
    (small_s, small), (large_s, large) = (
        timed(partial(_reduce, _multiplier(bits), "routed")) for bits in (_SMALL_BITS, _LARGE_BITS)
    )
    gates, cells = large.sizes["gates"] / small.sizes["gates"], large.board.cells.size / small.board.cells.size
    detail = f"{gates:.1f}x the gates and {cells:.1f}x the cells: {large_s:.1f} s against {small_s:.1f} s; aim 15"
    report("multipliers, times the time", large_s / small_s, detail, at_most=30)


def solving() -> None:
    """Time from array to verified answer. The compact board is timed with and without its total; the faster counts.

    Small boards can miss the target. There, presolve's time goes on distinct patterns and on folding gates, not on
    cells, and a routed board has more kinds of tile.
    """
    boards = {name: _both_boards(name)[:2] for name in (*ISCAS, _CNF)}
    factoring = generate("factoring", number=1022117)
    boards["factoring 1022117"] = tuple(reduce(factoring, layout=name).board for name in ("routed", "compact"))
    for name, (routed, compact) in boards.items():
        rivals = routed, compact, compact.with_mines(None)
        ours, *compact_times = best_in_turns([partial(cold_solve, board) for board in rivals], _SOLVING_ROUNDS)
        theirs = min(compact_times)
        report(
            f"{name}, solving, routed over compact", ours / theirs, f"{ours:.3f} s against {theirs:.3f} s", at_most=1
        )


if __name__ == "__main__":
    print(
        f"Numba's kernels are ready after {timed(layout_named('routed')._warm_up)[0]:.1f} s, which no figure includes"
    )
    main(iscas, sine, others, speed, scaling, solving)
