"""A user's request for a proof of an answer that has been found."""

import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.core.arrays import Ints
from pipeline.core.errors import InputError, LimitError
from pipeline.core.files import PathLike
from pipeline.model.board import COVERED, Board
from pipeline.solving.interrupts import for_the_user, interruptible, sheltered
from pipeline.solving.proving.steps import Written

OUT_OF_TIME = "the timeout ran out"
MAX_QUICK_CELLS = 64  # with so few covered, neither writing a proof nor checking it is worth a fork


class Unproved(LimitError):
    """The answer is known, but its proof is out of reach."""

    def __init__(self, answer: str, reason: str) -> None:
        super().__init__(f"{answer}, but that is unproved: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class ProofRequest:
    """Make it before the answer is sought: the `timeout` covers both, and a useless folder is refused at once."""

    folder: Path
    presolve: bool
    timeout: float | None
    _since: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, folder: PathLike, presolve: bool, timeout: float | None) -> "ProofRequest":
        if os.fspath(folder) in ("", "-"):
            raise InputError("a proof needs the name of a folder, since it is two files")
        path = Path(folder)
        existing = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        if not existing.is_dir():
            raise InputError(f"cannot write a proof into {path}: {existing} is not a folder")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"cannot write a proof into {path}: {existing} may not be written to")
        return cls(path, presolve, timeout)

    def of_inconsistency(self, board: Board) -> Written:
        return self._write(board, None, "the board is inconsistent")

    def of_certain_cells(self, board: Board, safe: Ints, mines: Ints) -> Written:
        variables = np.cumsum(board.cells == COVERED, dtype=np.int32).reshape(board.cells.shape)
        certain = np.concatenate([-variables[tuple(safe.T)], variables[tuple(mines.T)]])
        return self._write(board, certain, f"{len(certain):,} cell(s) are certain")

    def _write(self, board: Board, certain: Ints | None, answer: str) -> Written:
        from pipeline.solving.proving import writer  # which loads the solvers

        seconds = None if self.timeout is None else self._since + self.timeout - time.monotonic()
        how = {"presolve": self.presolve, "patient": seconds is not None and seconds < math.inf}

        def work() -> Written:
            if certain is None:
                return writer.write_refutation(board, self.folder, **how)
            return writer.write_certainties(board, certain, self.folder, **how)

        if seconds is not None and seconds <= 0:
            raise Unproved(answer, OUT_OF_TIME)
        is_quick = board.num_unrevealed <= MAX_QUICK_CELLS
        try:
            return for_the_user(seconds, lambda: interruptible(lambda: sheltered(work), is_quick))
        except LimitError as error:
            is_late = self.timeout is not None and time.monotonic() >= self._since + self.timeout
            raise Unproved(answer, OUT_OF_TIME if is_late else str(error)) from None
