"""Shrink a failing circuit or board to a small example that still fails."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import SweeplabError
from pipeline.model.board import COVERED, FLAG, Board
from pipeline.model.circuit import Circuit, Gate
from pipeline.model.game import neighbour_counts
from pipeline.model.tiling import HyperbolicBoard
from pipeline.solving.solve import solve

_MAX_CANDIDATES = 2000  # of each kind, in one step of shrinking a circuit


def shrink(subject: Any, fails: Callable[[Any], bool], seconds: float) -> tuple[Any, bool]:
    """Make a circuit or board smaller, one step at a time, for as long as it still `fails`.

    Return the smallest one found in `seconds`, and whether it is minimal, which means that no further step fails.
    """
    stop = time.monotonic() + seconds
    smaller = _smaller_boards if isinstance(subject, Board) else _smaller_circuits
    while True:
        for candidate in smaller(subject):
            if time.monotonic() > stop:
                return subject, False
            if fails(candidate):
                subject = candidate
                break
        else:
            return subject, True


def _size(circuit: Circuit) -> int:
    return len(circuit.inputs) + len(circuit.outputs) + sum(1 + len(args) for _, args in circuit.gates)


def _rewrite(circuit: Circuit, outputs: dict[str, int], changes: dict[int, Gate | int]) -> Circuit:
    """Return the circuit with some signals replaced by a gate or an earlier signal, and unused logic removed."""
    first = len(circuit.inputs)
    logic = dict(enumerate(circuit.gates, first)) | changes
    used = set(outputs.values())
    for signal in sorted(logic, reverse=True):
        if signal in used:
            used.update([entry] if isinstance(entry := logic[signal], int) else entry[1])
    inputs = [signal for signal in range(first) if signal in used and signal not in logic]
    number = {signal: place for place, signal in enumerate(inputs)}
    gates: list[Gate] = []
    for signal in sorted(used & logic.keys()):
        if isinstance(entry := logic[signal], int):
            number[signal] = number[entry]
        else:
            number[signal] = len(inputs) + len(gates)
            gates.append((entry[0], tuple(number[arg] for arg in entry[1])))
    return Circuit([circuit.inputs[i] for i in inputs], gates, {name: number[s] for name, s in outputs.items()})


def _smaller_circuits(circuit: Circuit) -> list[Circuit]:
    """Return candidates, smallest first, that merge two inputs, bypass or narrow a gate, or keep a single output."""
    outputs, first = dict(circuit.outputs), len(circuit.inputs)
    changes: list[dict[int, Gate | int]] = [{}]
    changes += [{signal: signal - 1} for signal in range(1, first)]
    for signal, (op, args) in enumerate(circuit.gates, first):
        changes += [{signal: arg} for arg in args]
        if op != "not" and len(args) > 2:
            halves = args[: len(args) // 2], args[len(args) // 2 :]
            changes += [
                {signal: (op, rest)} for rest in (*halves, *(args[:i] + args[i + 1 :] for i in range(len(args))))
            ]
    found = [_rewrite(circuit, outputs, change) for change in changes[:_MAX_CANDIDATES]]
    found += [
        _rewrite(circuit, {"out": signal}, {}) for signal in range(min(_MAX_CANDIDATES, first + len(circuit.gates)))
    ]
    distinct = {repr(vars(one)): one for one in found if _size(one) < _size(circuit)}
    return sorted(distinct.values(), key=_size)


def _some_placement(board: Board) -> Bools:
    """Return a placement, or else the flags. A backend may be faulty, but `solve` checks what it returns."""
    for backend in ("cadical", "decomposition"):
        with suppress(SweeplabError):
            if (placement := solve(board, backend=backend, presolve=False, timeout=5).placement) is not None:
                return placement
    return board.cells == FLAG


def _with_cells(board: Board, cells: Ints, mines: int | None) -> Board:
    return (
        HyperbolicBoard(board.p, board.q, cells, mines) if isinstance(board, HyperbolicBoard) else Board(cells, mines)
    )


def _smaller_boards(board: Board) -> Iterator[Board]:
    """Yield the board without its total, then cropped, then with one clue covered or one mine flagged.

    Cropping lowers the clues by the mines that are cut off, so that a consistent board stays consistent.
    """
    if board.mines is not None:
        yield board.with_mines(None)
    mines, is_disc = _some_placement(board), isinstance(board, HyperbolicBoard)
    rows, cols = board.cells.shape
    windows: list[Any] = [np.s_[:, : cols - cut] for cut in (cols // 2, 1) if 0 < cut < cols]
    windows += [np.s_[:, cut:] for cut in (cols // 2, 1) if 0 < cut < cols and not is_disc]
    windows += [w for cut in (rows // 2, 1) if 0 < cut < rows for w in (np.s_[: rows - cut], np.s_[cut:])]
    for window in windows:
        lost = mines.copy()
        lost[window] = False
        if isinstance(board, HyperbolicBoard):
            touching = np.append(lost, False)[board.neighbours].sum(axis=1)
        else:
            touching = neighbour_counts(lost)
        cells = np.where(board.cells >= 0, np.maximum(board.cells - touching, 0), board.cells)[window]
        yield _with_cells(board, cells, board.mines and max(0, board.mines - int(lost.sum())))
    for chosen, value in ((board.cells >= 0, COVERED), (mines & (board.cells == COVERED), FLAG)):
        for cell in np.argwhere(chosen).tolist():
            cells = board.cells.copy()
            cells[tuple(cell)] = value
            yield _with_cells(board, cells, board.mines)
