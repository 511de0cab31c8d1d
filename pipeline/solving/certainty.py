"""The certain cells of a board, held to every placement that is found on the way."""

from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.base.errors import LimitError, VerificationError
from pipeline.base.literals import is_negated, variable_of
from pipeline.boards.board import Board
from pipeline.constraints.clues import Clues, placement_of
from pipeline.solving.auto.choosing import solution
from pipeline.solving.auto.preparing import after_presolve
from pipeline.solving.backbone import narrow_backbone, show_every_cell, wide_backbone
from pipeline.solving.diagram.building import TooWide
from pipeline.solving.interrupts import interruptible, is_quick, sheltered
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.definitions import with_definitions
from pipeline.solving.presolve.presolved import Presolved
from pipeline.solving.sampling import without_undecided_gates
from pipeline.verification.placements import verify

_MAX_CERTIFICATE_CELLS = 10**9
_MANY_GATES = 100


class Certainties(NamedTuple):
    """For each covered cell 0 or 1 if it is certain, else -1; and on request, placements that show the others."""

    fixed: Ints
    certificate: list[Bools] | None


def certain_values(board: Board, clues: Clues, presolve: bool, meter: Meter, certificate: bool) -> Certainties | None:
    """None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> Certainties | None:
        with meter.stage("encode"):
            problem, literals, gates = with_definitions(reduced)
        is_free = reduced.problem.free()
        if len(gates) >= _MANY_GATES and is_free.any() and not certificate:
            if (first := solution(reduced.problem, meter, may_give_up)) is None:
                return None
            with meter.stage("solve"):
                problem = without_undecided_gates(problem, gates, first, is_free)
        witness, quick = (
            _Witness(board, clues, reduced, literals, meter, certificate),
            is_quick(problem.system, board.cells.size),
        )
        try:
            fixed = narrow_backbone(problem, meter, witness)
        except TooWide as wide:
            if may_give_up:
                raise
            is_wide = problem.components_with(wide.cut)

            def search() -> Certainties | None:
                return witness.concluded(wide_backbone(problem, is_wide, meter, witness, certificate))

        else:
            if fixed is None or not certificate:
                return witness.concluded(fixed)

            def search() -> Certainties | None:
                show_every_cell(problem, fixed, meter, witness)
                return witness.concluded(fixed)

        return interruptible(lambda: sheltered(search), quick, meter)

    return after_presolve(clues, presolve, meter, work)


class _Witness:
    """Is called with solutions, and verifies each on the board. Cell i holds a mine if `literals[i]` is true."""

    def __init__(
        self, board: Board, clues: Clues, reduced: Presolved, literals: Ints, meter: Meter, certificate: bool
    ) -> None:
        self._board, self._clues, self._reduced, self._meter = board, clues, reduced, meter
        self._variables, self._negated = variable_of(literals).astype(np.intp), is_negated(literals).astype(bool)
        self._seen = np.zeros((2, clues.num_variables), bool)  # as safe, and as a mine
        self._placements: list[Bools] | None = [] if certificate else None

    def __call__(self, values: Bools) -> None:
        seen, placements = self._seen, self._placements
        with self._meter.stage("verify"):
            cells = self._reduced.expand(values[: self._reduced.problem.system.num_variables])
            placement = placement_of(self._board, self._clues, cells)
            verify(self._board, placement)
            if placements is not None and (not placements or not np.where(cells, seen[1], seen[0]).all()):
                placements.append(placement)
                if len(placements) * placement.size > _MAX_CERTIFICATE_CELLS:
                    raise LimitError(f"the certificate would have more than {_MAX_CERTIFICATE_CELLS:,} cells")
            seen[0] |= ~cells
            seen[1] |= cells

    def concluded(self, by_variable: Ints | None) -> Certainties | None:
        if by_variable is None:
            return None
        values = np.concatenate([np.zeros(1, np.int8), by_variable]).take(self._variables)
        fixed, seen = np.where(values < 0, -1, values ^ self._negated), self._seen
        refuted = (seen[1] & (fixed == 0)) | (seen[0] & (fixed == 1))
        if refuted.any() or (self._placements is not None and not seen[:, fixed < 0].all()):
            raise VerificationError("the certain cells do not fit the placements that were found")
        return Certainties(fixed, self._placements)
