"""Search for boards on which the default method is slow, or counting takes much memory, and print the worst cases.

The boards come from `sweep.py`. The default method is compared with every built-in backend, with and without presolve,
and all answers must agree. `solve` and `infer` are also compared with `count`, which gets only `LIMIT_S`. The memory of
a count that takes longer is not seen, so `heavy_counts` runs a few to their end.

The targets against `count` are missed where it has less to do:

- On small boards, `solve` and `infer` find and verify a placement, while `count` has nothing to verify.
- On a huge board with few clues, `infer` may have to list nearly every cell as certain.
- On a circuit's board, `infer` must settle the cells that presolve removed.

Every timing runs in a fork, with all libraries loaded and presolve's cache of patterns emptied. All groups together
take most of an hour. Set VERBOSE to see each case as it is done.
"""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

import sweep
from harness import best, main, report, timed

from pipeline import Board, Circuit, LimitError, count, generate, infer, reduce, solve
from pipeline.process import limits
from pipeline.process.child import within
from pipeline.solving.backends import BACKENDS
from pipeline.solving.presolve import patterns

LIMIT_S, DEFAULT_METHOD_LIMIT_S = 10, 60
NEGLIGIBLE_S = 0.02
SHORT_S, REPEATS = 0.1, 3
LONG_S = 0.5  # a shorter timing is repeated once, since a fork's first run pays for its pages
FORK_S = 0.03
SHOWN = 5


class Timing(NamedTuple):
    """`seconds` is infinite for work that was refused, or was not done in time."""

    seconds: float
    is_consistent: bool | None = None
    peak_mb: float = 0.0  # of the whole process; 0 if it was not done in time


class Finding(NamedTuple):
    value: float
    detail: str


def timing(question: Callable[[], bool], limit_s: float) -> Timing:
    def cold() -> bool:
        patterns.analyse.cache_clear()
        return question()

    def measured() -> Timing:
        limits.reset_peak()
        try:
            seconds, answer = timed(cold)
        except LimitError:
            return Timing(math.inf, None, limits.peak_bytes() / limits.MB)
        if seconds < LONG_S:
            seconds = min(seconds, best(cold, REPEATS if seconds < SHORT_S else 1))
        return Timing(seconds, answer, limits.peak_bytes() / limits.MB)

    try:
        return within(limit_s + FORK_S + max(REPEATS * min(limit_s, SHORT_S), min(limit_s, LONG_S)), measured)
    except LimitError:
        return Timing(math.inf)


def solving(board: Board, **how: object) -> bool:
    return solve(board, **how).answer == "consistent"


def counting(board: Board) -> bool:
    return count(board) > 0


def inferring(board: Board) -> bool:
    return infer(board).answer == "consistent"


def fastest_backend(board: Board, default: Timing) -> tuple[float, str]:
    """Return the time and the name of the fastest backend. Each is stopped once it is slower than the best so far."""
    seconds, name = math.inf, "none"
    for presolve, backend in product((False, True), BACKENDS.built_in):
        rival = timing(
            partial(solving, board, backend=backend, presolve=presolve), min(seconds, default.seconds, LIMIT_S)
        )
        assert len({rival.is_consistent, default.is_consistent} - {None}) <= 1, f"{backend} disagrees"
        if rival.seconds < min(seconds, LIMIT_S):
            seconds, name = rival.seconds, backend + " raw" * (not presolve)
    return seconds, name


def survey(group: str, cases: Iterable[sweep.Case]) -> None:
    for backend in BACKENDS.built_in:
        solve(Board([[Board.COVERED, 1, Board.COVERED]]), backend=backend, presolve=False)
    for question in (count, infer):
        question(sweep.lattice(9, 0.3), presolve=False)
    found: dict[str, list[Finding]] = {name: [] for name in ("default", "solve", "infer", "memory", "slowest")}
    for name, board in cases:
        default = timing(partial(solving, board), DEFAULT_METHOD_LIMIT_S)
        rival_s, rival = fastest_backend(board, default) if default.seconds > NEGLIGIBLE_S else (math.inf, "none")
        counted = timing(partial(counting, board), LIMIT_S)
        inferred = timing(partial(inferring, board), DEFAULT_METHOD_LIMIT_S)
        assert len({one.is_consistent for one in (default, counted, inferred)} - {None}) <= 1, name
        times = f"solve {default.seconds:.3g} s, infer {inferred.seconds:.3g} s, count {counted.seconds:.3g} s"
        detail = f"{name}: {times}" + f", {rival} {rival_s:.3g} s" * (rival_s < math.inf)
        if os.environ.get("VERBOSE"):
            print(f"     {detail}", flush=True)
        if default.seconds > rival_s + NEGLIGIBLE_S:
            found["default"].append(Finding(default.seconds / rival_s, detail))
        if counted.seconds < math.inf:
            found["solve"].append(Finding(default.seconds / counted.seconds, detail))
            found["infer"].append(Finding(inferred.seconds / counted.seconds, detail))
        if board.mines is not None and counted.peak_mb:
            found["memory"].append(Finding(counted.peak_mb, detail))
        found["slowest"].append(Finding(max(default.seconds, inferred.seconds), detail))
    print(f"{group}: {len(found['slowest'])} cases")
    _report_worst("the default over the best backend, where it is 20 ms behind", found["default"], 3)
    _report_worst("solve over count", found["solve"], 2)
    _report_worst("infer over count", found["infer"], 2)
    _report_worst("count with a total, MB", found["memory"], 1024)
    _report_worst("solve or infer, seconds", found["slowest"], None)


def _report_worst(what: str, findings: list[Finding], at_most: float | None) -> None:
    if not findings:
        print(f"ok   {what}: no such case")
        return
    worst, *others = ranked = sorted(findings, reverse=True)
    over = f", {sum(one.value > at_most for one in ranked)} over" if at_most else ""
    summary = f"median {ranked[len(ranked) // 2].value:.3g} of {len(ranked)}{over}"
    report(what, worst.value, f"{summary}\n       {worst.value:.3g}  {worst.detail}", at_most=at_most)
    for value, detail in others[: SHOWN - 1]:
        print(f"       {value:.3g}  {detail}", flush=True)


def small() -> None:
    survey("9 x 9 to 50 x 50", sweep.small())


def medium() -> None:
    survey("100 x 100 and 300 x 300", sweep.medium())


def large() -> None:
    survey("1000 x 1000", sweep.large())


def wide() -> None:
    survey("lattices and hyperbolic boards", sweep.wide())


def heavy_counts() -> None:
    """Measure counts just below and just above the memory limit, without a time limit."""
    for side, density, revealed in (
        (300, 0.5, 0.5),
        (500, 0.2, 0.3),
        (600, 0.2, 0.3),
        (1000, 0.1, 0.3),
        (1000, 0.2, 0.1),
    ):
        board = generate("scattered", rows=side, cols=side, density=density, revealed=revealed)
        counted = timing(partial(counting, board), math.inf)
        outcome = f"answered in {counted.seconds:.3g} s" if counted.seconds < math.inf else "refused"
        report(
            f"count on {side} x {side}, density {density}, {revealed} revealed, MB",
            counted.peak_mb,
            outcome,
            at_most=1024,
        )


def circuits() -> None:
    survey("circuits", sweep.circuits())


def xor() -> None:
    """Time inference on one XOR gate with all the inputs, and on a chain of two-input gates."""
    shapes = {
        "gate": lambda n: [("xor", range(n))],
        "chain": lambda n: [("xor", (n + i - 2 if i > 1 else 0, i)) for i in range(1, n)],
    }
    for (shape, gates_of), free in product(shapes.items(), (False, True)):
        seconds = []
        for n in (1000, 10_000):
            gates = gates_of(n)
            circuit = Circuit([f"x{i}" for i in range(n)], gates, {"out": n + len(gates) - 1})
            board = reduce(circuit, layout="compact", free=free).board
            seconds.append(min(timing(partial(infer, board), DEFAULT_METHOD_LIMIT_S).seconds for _ in range(REPEATS)))
        work = f"infer on a{' free' * free} XOR {shape}, 10,000 inputs over 1,000"
        report(work, seconds[1] / seconds[0], f"{seconds[1]:.3g} s against {seconds[0]:.3g} s", at_most=15)


if __name__ == "__main__":
    main(small, medium, large, wide, circuits, xor, heavy_counts)
