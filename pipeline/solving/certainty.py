"""The certain cells of a board, held to placements that are found on the way.

Presolve removes the cells that are functions of others, and they come back as gates. A circuit's board has many: a few
for each two wires that cross. So its presolved variables are settled first. That makes most gates constant, simulation
shows most others to be undecided, and only the rest are searched.
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Ints
from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.logic import is_negated, variable_of
from pipeline.model.board import Board
from pipeline.model.constraints import Clues, placement_of, satisfied
from pipeline.solving.auto.preparing import after_presolve
from pipeline.solving.backbone import UNDECIDED, Witness, backbone
from pipeline.solving.counting.exhaustive import exhaustive_chances, is_small
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.engine import Presolved
from pipeline.solving.presolve.trail import with_definitions
from pipeline.solving.sampling import without_undecided_gates
from pipeline.verification.placements import verify

_MAX_CERTIFICATE_CELLS = 10**9
_FEW_VARIABLES = 14  # whose assignments can all be tried
_VERIFIED = 2  # without a certificate, later solutions are held only to the presolved rows


class Certainties(NamedTuple):
    """For each covered cell 0 or 1 if it is certain, else -1; and on request, placements that show the others."""

    fixed: Ints
    certificate: list[Bools] | None


def certain_values(board: Board, clues: Clues, presolve: bool, meter: Meter, certificate: bool) -> Certainties | None:
    """None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> Certainties | None:
        placements = _Placements(board, clues, reduced, meter, certificate)
        problem = reduced.problem
        if not certificate and (problem.is_clausal() or not len(problem.system)):
            fixed = _gates_last(reduced, meter, placements.check)
        else:
            with meter.stage("encode"):
                problem, literals, _ = with_definitions(reduced)
            fixed = _of_literals(literals, backbone(problem, meter, placements.check, certificate, may_give_up))
        return None if fixed is None else placements.held_to(fixed)

    return after_presolve(clues, presolve, meter, work)


def _gates_last(reduced: Presolved, meter: Meter, witness: Witness) -> Ints | None:
    samples: list[Bools] = []

    def keep(values: Bools) -> None:
        witness(values)
        samples.append(values)

    if (settled := backbone(reduced.problem, meter, keep)) is None:
        return None
    with meter.stage("encode"):
        problem, literals, gates = with_definitions(reduced, settled)
    if gates and len(settled) <= _FEW_VARIABLES and is_small(reduced.problem, gates):
        with meter.stage("solve"):
            chances = exhaustive_chances(reduced.problem, gates)
        assert chances is not None
        return _of_literals(literals, np.where(chances.true == 0, 0, np.where(chances.false == 0, 1, UNDECIDED)))
    fixed = np.pad(settled, (0, len(gates)), constant_values=UNDECIDED)
    with meter.stage("solve"):
        rest = without_undecided_gates(problem, gates, reduced.problem, samples)
    if len(rest.system) == len(reduced.problem.system):
        return _of_literals(literals, fixed)
    is_settled, values = fixed != UNDECIDED, fixed == 1
    given = rest.given(is_settled, values)

    def witness_in_full(more: Bools) -> None:
        witness(np.where(is_settled, values, more))

    found = None if given is None else backbone(given, meter, witness_in_full)
    if found is None:
        raise VerificationError("the rows have a solution, but not together with the definitions of their gates")
    return _of_literals(literals, found)


def _of_literals(literals: Ints, by_variable: Ints | None) -> Ints | None:
    if by_variable is None:
        return None
    values = np.concatenate([np.zeros(1, np.int8), by_variable]).take(variable_of(literals))
    return np.where(values == UNDECIDED, UNDECIDED, values ^ is_negated(literals).astype(np.int8))


class _Placements:
    """Turns solutions into placements, and has them verified."""

    def __init__(self, board: Board, clues: Clues, reduced: Presolved, meter: Meter, certificate: bool) -> None:
        self._board, self._clues, self._reduced, self._meter = board, clues, reduced, meter
        self._seen = np.zeros((2, clues.num_variables), bool)  # as safe, and as a mine
        self._certificate: list[Bools] | None = [] if certificate else None
        self._verified = 0

    def check(self, values: Bools) -> None:
        seen, certificate, system = self._seen, self._certificate, self._reduced.problem.system
        with self._meter.stage("verify"):
            if certificate is None and self._verified == _VERIFIED:
                if not satisfied(system, values):
                    raise VerificationError("a solution that was found on the way breaks a row")
                return
            self._verified += 1
            cells = self._reduced.expand(values[: system.num_variables])
            placement = placement_of(self._board, self._clues, cells)
            verify(self._board, placement)
            if certificate is not None and (not certificate or not np.where(cells, seen[1], seen[0]).all()):
                certificate.append(placement)
                if len(certificate) * placement.size > _MAX_CERTIFICATE_CELLS:
                    raise LimitError(f"the certificate would have more than {_MAX_CERTIFICATE_CELLS:,} cells")
            seen[0] |= ~cells
            seen[1] |= cells

    def held_to(self, fixed: Ints) -> Certainties:
        seen = self._seen
        refuted = (seen[1] & (fixed == 0)) | (seen[0] & (fixed == 1))
        if refuted.any() or (self._certificate is not None and not seen[:, fixed == UNDECIDED].all()):
            raise VerificationError("the certain cells do not fit the placements that were found")
        return Certainties(fixed, self._certificate)
