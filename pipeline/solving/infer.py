"""Which covered cells are certainly safe, or certainly mines?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_
from random import Random
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, low_bits, places_of
from pipeline.core.errors import LimitError, VerificationError, unknown
from pipeline.core.files import PathLike
from pipeline.model.board import FLAG, Board
from pipeline.model.constraints import Clues, extract_clues, is_satisfied, placement_of, restrict_constraints
from pipeline.model.logic import SumOfProducts, is_negated, literal_of, negation, variable_of
from pipeline.solving import settings
from pipeline.solving.auto import after_presolve
from pipeline.solving.backbone import UNDECIDED, Witness, backbone
from pipeline.solving.count import Route, cell_chances, checked_memory, exhaustive_chances, is_small
from pipeline.solving.interrupts import run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.positions import position_of
from pipeline.solving.presolve.engine import Presolved
from pipeline.solving.presolve.trail import define_cells
from pipeline.solving.problem import Problem
from pipeline.solving.proofs.drat import ProofSize
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.solving.solve import Consistency
from pipeline.verification.placements import check_probability_sums, verify

# Settles most of the gates of a presolved circuit's board by simulation, so that search is left with few.
#
# A gate that is true in one solution and false in another is undecided, and nothing more need be known of it. From a few
# solutions of the presolved clauses, hundreds follow by flipping variables at random wherever no clause breaks. Each bit
# of a Python integer is one such sample, so all of them go through a clause or a gate at once.
#
# Invariant: the gates that are kept include all that they are functions of, so they have the same values as before.


# A variable is drawn evenly; then seldom true and seldom false, which a wide OR or AND needs; then true, and false.
_EVEN, _LOPSIDED, _LOPSIDED_DRAWS = 384, 64, 4
_SAMPLES = _EVEN + 2 * _LOPSIDED + 2
_ALL = low_bits(_SAMPLES)
_SWEEPS = 3


def without_undecided_gates(
    defined: Problem, gates: Sequence[SumOfProducts], presolved: Problem, solutions: Sequence[Bools]
) -> Problem:
    """`defined`, with no rows for the gates that are seen to be undecided and that no other gate needs.

    `solutions` are of the `presolved` problem, whose variables come before the gates.
    """
    if not gates:
        return defined
    samples = _through_gates(_varied(presolved, solutions), gates)
    first = 1 + presolved.system.num_variables  # as a variable of literals
    is_needed = [samples[literal_of(variable)] in (0, _ALL) for variable in range(first + len(gates))]
    for variable in reversed(range(first, len(is_needed))):
        if is_needed[variable]:
            for literal in (literal for cube in gates[variable - first] for literal in cube):
                is_needed[variable_of(literal)] = True
    is_kept = np.array(is_needed[1:])
    is_kept[: first - 1] = True
    system = defined.system
    last_of_row = np.maximum.reduceat(system.variables, system.starts[:-1])  # a gate comes after its inputs
    rows = np.flatnonzero(is_kept[last_of_row])
    return Problem(restrict_constraints(system, rows, np.arange(system.num_variables)), defined.total)


def _varied(problem: Problem, solutions: Sequence[Bools]) -> list[int]:
    """For each literal, the samples in which it is true. Each sample is a solution."""
    in_turn = np.array(solutions)[np.arange(_SAMPLES) % len(solutions)]
    samples = [0, _ALL]
    for values in np.packbits(in_turn.T, axis=1, bitorder="little"):
        true = int.from_bytes(values.tobytes(), "little")
        samples += true, true ^ _ALL
    clauses_of = _clauses_by_variable(problem)
    random = Random(0)
    for _ in range(_SWEEPS if len(problem.system) else 1):
        for variable, clauses in clauses_of.items():
            literal = literal_of(variable)
            samples[literal] = _drawn(random)
            for own, others in clauses:
                is_only_hope = _ALL ^ reduce(or_, map(samples.__getitem__, others), 0)
                if own == literal:
                    samples[literal] |= is_only_hope
                else:
                    samples[literal] &= ~is_only_hope
            samples[negation(literal)] = samples[literal] ^ _ALL
    return samples


def _clauses_by_variable(problem: Problem) -> dict[int, list[tuple[int, list[int]]]]:
    """For each variable that only clauses constrain: in each of them, its own literal and the others."""
    weightless = np.flatnonzero(problem.weights() == 0).tolist()
    clauses_of: dict[int, list[tuple[int, list[int]]]] = {column + 1: [] for column in weightless}
    for columns, weights, low, high in problem.system.rows():
        negations = weights.count(-1)
        has_unit_weights = negations + weights.count(1) == len(weights)
        is_clause = has_unit_weights and (low, high) == (1 - negations, len(weights) - negations)
        literals = [literal_of(column + 1, weight < 0) for column, weight in zip(columns, weights, strict=True)]
        for literal in literals:
            if not is_clause:
                clauses_of.pop(variable_of(literal), None)
            elif variable_of(literal) in clauses_of:
                clauses_of[variable_of(literal)].append((literal, [other for other in literals if other != literal]))
    return clauses_of


def _through_gates(samples: list[int], gates: Sequence[SumOfProducts]) -> list[int]:
    for cubes in gates:
        true = 0
        for cube in cubes:
            product = _ALL
            for literal in cube:
                product &= samples[literal]
            true |= product
        samples += true, true ^ _ALL
    return samples


def _drawn(random: Random) -> int:
    rare = reduce(and_, (random.getrandbits(_LOPSIDED) for _ in range(_LOPSIDED_DRAWS)))
    lopsided = rare << _LOPSIDED | rare ^ low_bits(_LOPSIDED)
    return (random.getrandbits(_EVEN) << 2 * _LOPSIDED | lopsided) << 2 | 0b01


# The certain cells of a board, held to placements that are found on the way.
#
# Presolve removes the cells that are functions of others, and they come back as gates. A circuit's board has many: a few
# for each two wires that cross. So its presolved variables are settled first. That makes most gates constant, simulation
# shows most others to be undecided, and only the rest are searched.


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
                problem, literals, _ = define_cells(reduced)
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
        problem, literals, gates = define_cells(reduced, settled)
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
                if not is_satisfied(system, values):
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


_ALMOST_ONE = np.nextafter(1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Inference:
    """`safe` and `mines` are the certain covered cells, as rows of [row, col]; empty if the board is inconsistent.

    On request, and for a consistent board: `probabilities` has the board's shape, with NaN at clues and 1 at
    flags, and is exactly 0 or 1 only where a cell is certain. `certificate` holds verified placements in which
    every other covered cell is both safe and a mine.

    `error_bound` is None if the probabilities are ratios of exact counts, rounded once. Otherwise they come from
    floating point, and none is further than that from the truth. The certain cells are exact either way.
    """

    answer: Consistency
    safe: Ints
    mines: Ints
    probabilities: Floats | None
    certificate: list[Bools] | None
    figures: Mapping[str, float]
    error_bound: float | None = None

    @property
    def inferable(self) -> bool:
        """The decision problem: is any covered cell certain?"""
        return bool(len(self.safe) or len(self.mines))


def infer(
    board: Board,
    *,
    probabilities: bool = False,
    certificate: bool = False,
    presolve: bool = True,
    timeout: float | None = None,
    arithmetic: settings.Arithmetic = "auto",
    memory_mb: int = settings.DEFAULT_MEMORY_MB,
    proof: PathLike | None = None,
) -> Inference:
    """Find every certain cell, with the mine total part of the reasoning.

    With the `arithmetic` `auto`, probabilities are `exact` where that takes a few seconds and at most `memory_mb`, and
    else `float`.

    A proof of all the certain cells, or that the board is inconsistent, goes into the folder `proof`, for `check`. One
    that is out of reach raises `LimitError`.

    >>> infer(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1)).safe.tolist()
    [[0, 3]]
    """
    if arithmetic not in settings.ARITHMETICS:
        raise unknown("arithmetic", arithmetic, settings.ARITHMETICS)
    how = presolve, Meter(), arithmetic, checked_memory(memory_mb)
    request = None if proof is None else ProofRequest.of(proof, presolve, timeout)
    result = run_user_call(timeout, lambda: run_inference(board, probabilities, certificate, *how))
    if request is not None:
        prove_inference(result, board, request)
    return result


def prove_inference(result: Inference, board: Board, request: ProofRequest) -> ProofSize:
    if result.answer == "inconsistent":
        return request.of_inconsistency(board)
    return request.of_certain_cells(board, result.safe, result.mines)


def run_inference(
    board: Board,
    probabilities: bool,
    certificate: bool,
    presolve: bool,
    meter: Meter,
    arithmetic: settings.Arithmetic = "auto",
    memory_mb: int = settings.DEFAULT_MEMORY_MB,
) -> Inference:
    if probabilities:
        result = _with_probabilities(board, presolve, meter, arithmetic, memory_mb)
        if not certificate:
            return result
        searched = _searched(board, presolve, meter, certificate=True)
        is_same = np.array_equal(searched.safe, result.safe) and np.array_equal(searched.mines, result.mines)
        if searched.answer != result.answer or not is_same:
            raise VerificationError("counting and search disagree on which cells are certain")
        return replace(result, certificate=searched.certificate)
    short = _of_position(board, meter) if presolve and not certificate else None
    return short or _searched(board, presolve, meter, certificate)


def _of_position(board: Board, meter: Meter) -> Inference | None:
    with meter.stage("solve"):
        if (position := position_of(board)) is None:
            return None
        meter.figures |= position.figures
        if (placement := position.placement()) is None:
            return _inconsistent(meter)
        safe, mines = position.certain()
    with meter.stage("verify"):
        verify(board, placement)
        if _mines_at(safe, placement) or _mines_at(mines, placement) < len(mines):
            raise VerificationError("the certain cells do not fit the placement that was found")
    return Inference("consistent", safe, mines, None, None, meter.figures)


def _mines_at(places: Ints, placement: Bools) -> int:
    return int(np.count_nonzero(placement.take(places[:, 0] * placement.shape[1] + places[:, 1]))) if len(places) else 0


def _searched(board: Board, presolve: bool, meter: Meter, certificate: bool) -> Inference:
    with meter.stage("extract"):
        clues = extract_clues(board)
    if (found := certain_values(board, clues, presolve, meter, certificate)) is None:
        return _inconsistent(meter)
    safe, mines = (places_of(clues.cells[found.fixed == value], board.cols) for value in (0, 1))
    return Inference("consistent", safe, mines, None, found.certificate, meter.figures)


def _with_probabilities(
    board: Board, presolve: bool, meter: Meter, arithmetic: settings.Arithmetic, memory_mb: int
) -> Inference:
    with meter.stage("solve"):
        position = position_of(board) if presolve and arithmetic != "float" else None
        if position:
            meter.routes.add(Route.DECOMPOSITION)
            meter.figures |= position.figures
            if not position.is_consistent:
                return _inconsistent(meter)
            grid, error_bound = position.probabilities(), None
            safe, mines = position.certain()
    if not position:
        with meter.stage("extract"):
            clues = extract_clues(board)
        if (chances := cell_chances(clues, presolve, meter, arithmetic, memory_mb)) is None:
            return _inconsistent(meter)
        grid, error_bound = np.where(board.cells == FLAG, 1.0, np.nan), chances.error_bound
        grid.reshape(-1)[clues.cells] = np.where(chances.false == 0, 1.0, np.minimum(chances.true, _ALMOST_ONE))
        safe, mines = (places_of(clues.cells[chance == 0], board.cols) for chance in (chances.true, chances.false))
    with meter.stage("verify"):
        check_probability_sums(board, grid, error_bound or 0.0)
    return Inference("consistent", safe, mines, grid, None, meter.figures, error_bound)


def _inconsistent(meter: Meter) -> Inference:
    nothing = np.empty((0, 2), np.intp)
    return Inference("inconsistent", nothing, nothing, None, None, meter.figures)
