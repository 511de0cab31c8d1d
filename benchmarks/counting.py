"""Time probabilities against ms_toollib, and counting and inference against solving.

Both programs run in this process, and our time includes the check of the probabilities. The 100 expert positions are
simulated.
"""

import json
from functools import partial
from statistics import median

import numpy as np
from harness import best, corpus, main, report

from pipeline import Board, count, infer, read_board, read_circuit, reduce, solve


def expert() -> None:
    """Each program gets the position in its own format. The time of a position is its best of five.

    The first four positions come before `infer` loads its compiled code, and so take the general method.
    """
    import ms_toollib

    ours, theirs = [], []
    for position in json.loads(corpus("boards/expert100.json").read_text())["positions"]:
        board = Board(np.where(np.array(position) == 10, Board.COVERED, position), 99)
        ours.append(best(partial(infer, board, probabilities=True)))
        theirs.append(best(partial(ms_toollib.cal_probability_onboard, position, 99)))
    detail = f"{median(ours) * 1e3:.2f} ms against {median(theirs) * 1e3:.2f} ms"
    detail += f"; slowest {max(ours) * 1e3:.1f} ms against {max(theirs) * 1e3:.1f} ms"
    detail += f"; all {sum(ours) * 1e3:.0f} ms against {sum(theirs) * 1e3:.0f} ms"
    report("expert100 probabilities, median over ms_toollib's", median(ours) / median(theirs), detail, at_most=0.25)


def circuit_boards() -> None:
    """Use pyrtlsweeper's boards, and the paper boards of `uf20`. A time under a second always meets the target."""
    boards = {path.name: read_board(path) for path in sorted(corpus("boards/mine").iterdir())}
    boards |= {path.name: reduce(read_circuit(path)).board for path in sorted(corpus("circuits/satlib").glob("uf20*"))}
    for name, board in boards.items():
        solving = best(partial(solve, board), 3)
        for question in (count, infer):
            seconds = best(partial(question, board), 3)
            detail = f"{seconds / solving:.1f}x the {solving:.3f} s to solve"
            report(f"{question.__name__} on {name}, seconds", seconds, detail, at_most=max(1, 3 * solving))


if __name__ == "__main__":
    main(expert, circuit_boards)
