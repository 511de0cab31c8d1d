"""Infer which covered cells are certainly safe or certainly mines, with probabilities or a certificate on request.

If probabilities are wanted, the certain cells follow from them (see `count`). Otherwise they are the backbone of the
presolved problem (see `backbone`), and are checked against the placements that the search finds on the way.

Presolve removes the cells that are functions of others, and those come back here as *gates*: extra variables with the
clauses that define them.

A program that calls `infer` on one game position after another gets the same answers from the compiled code of the
players, which is many times faster but slow to load.
"""

import itertools
import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.core.arrays import Bools, Floats, Ints, low_bits, places_of
from pipeline.core.errors import LimitError, VerificationError, unknown
from pipeline.core.files import PathLike
from pipeline.model.board import FLAG, Board, require_board
from pipeline.model.constraints import Clues, extract_clues, is_satisfied, placement_of, restrict_constraints
from pipeline.model.logic import SumOfProducts, is_negated, literal_of, negation, variable_of
from pipeline.solving.backbone import UNDECIDED, Witness, find_backbone
from pipeline.solving.count import can_enumerate, cell_probabilities, exhaustive_probabilities, validate_memory
from pipeline.solving.interrupts import run_user_call
from pipeline.solving.meter import Meter
from pipeline.solving.presolve.trail import Presolved, define_cells
from pipeline.solving.problem import Problem
from pipeline.solving.settings import ARITHMETICS, DEFAULT_MEMORY_MB, Arithmetic
from pipeline.solving.solve import Consistency, request_proof, run_after_presolve
from pipeline.verification.placements import check_probability_sums, verify

if TYPE_CHECKING:
    from pipeline.solving.proofs.drat import ProofSize
    from pipeline.solving.proofs.writer import ProofRequest

_ALMOST_ONE = np.nextafter(1.0, 0.0)
_MAX_CERTIFICATE_CELLS = 10**9
_FEW_VARIABLES = 14  # with so few, trying every assignment is quicker than simulation and search
_MAX_VERIFIED = 2  # without a certificate, later solutions are checked only against the presolved rows

_MAX_POSITION_CELLS = 10_000
_CALLS_BEFORE_LOADING = 20
_positions_seen = itertools.count(1)
_NO_STAGES = dict.fromkeys(("extract_wall_s", "extract_cpu_s", "presolve_wall_s", "presolve_cpu_s"), 0.0)

# In the samples of a simulation, a variable is first drawn without bias. Then it is seldom true and seldom false, which
# a wide OR or AND needs. In the last two samples it is true and false.
_UNBIASED, _BIASED, _BIASED_DRAWS = 384, 64, 4
_SAMPLES = _UNBIASED + 2 * _BIASED + 2
_ALL = low_bits(_SAMPLES)
_RESAMPLING_PASSES = 3


@dataclass(frozen=True, eq=False)
class Inference:
    """The result of `infer`. `safe` and `mines` list the certain cells as [row, col].

    `probabilities` has the board's shape, with NaN at clues and 1 at flags. `error_bound` is None if they are exact,
    and otherwise bounds their absolute error. `certificate` is a list of placements in which each uncertain cell is
    safe at least once and a mine at least once. `answer` is "consistent" or "inconsistent", and `inferable` says
    whether any cell is certain.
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
        """Whether any covered cell is certain, which is the decision problem of inference."""
        return bool(len(self.safe) or len(self.mines))


def infer(
    board: Board,
    *,
    probabilities: bool = False,
    certificate: bool = False,
    presolve: bool = True,
    timeout: float | None = None,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
    proof: PathLike | None = None,
) -> Inference:
    """Find every certain cell, and return an `Inference`.

    If `proof` names a folder, a proof of the answer is written there.

    >>> infer(Board([[Board.COVERED, 1, Board.COVERED, Board.COVERED]], mines=1)).safe.tolist()
    [[0, 3]]
    """
    require_board(board)
    if arithmetic not in ARITHMETICS:
        raise unknown("arithmetic", arithmetic, ARITHMETICS)
    options = presolve, Meter(), arithmetic, validate_memory(memory_mb)
    request = None if proof is None else request_proof(proof, presolve, timeout)
    is_plain = presolve and not certificate and arithmetic != "float" and timeout in (None, math.inf)
    result = infer_position(board, probabilities) if is_plain and _is_worth_compiled_code(board) else None
    result = result or run_user_call(timeout, lambda: run_inference(board, probabilities, certificate, *options))
    if request is not None:
        prove_inference(result, board, request)
    return result


def prove_inference(result: Inference, board: Board, request: "ProofRequest") -> "ProofSize":
    """Write a proof of the certain cells, or that the board is inconsistent."""
    if result.answer == "inconsistent":
        return request.of_inconsistency(board)
    return request.of_certain_cells(board, result.safe, result.mines)


def run_inference(
    board: Board,
    probabilities: bool,
    certificate: bool,
    presolve: bool,
    meter: Meter,
    arithmetic: Arithmetic = "auto",
    memory_mb: int = DEFAULT_MEMORY_MB,
) -> Inference:
    """Do the work of `infer`, or of a trial that infers, and record its stages in `meter`."""
    if probabilities:
        result = _infer_by_counting(board, presolve, meter, arithmetic, memory_mb)
        if not certificate:
            return result
        searched = _infer_by_search(board, presolve, meter, certificate=True)
        is_same = np.array_equal(searched.safe, result.safe) and np.array_equal(searched.mines, result.mines)
        if searched.answer != result.answer or not is_same:
            raise VerificationError("counting and search disagree on which cells are certain")
        return replace(result, certificate=searched.certificate)
    return _infer_by_search(board, presolve, meter, certificate)


def _is_worth_compiled_code(board: Board) -> bool:
    """Return whether this is a game position, in a process that has loaded the players or has asked about many."""
    if type(board) is not Board or board.cells.size > _MAX_POSITION_CELLS:
        return False
    return "pipeline.solving.play.engine" in sys.modules or next(_positions_seen) > _CALLS_BEFORE_LOADING


def infer_position(board: Board, probabilities: bool) -> Inference | None:
    """Answer with the compiled code, or return None if the board is inconsistent or too hard for that."""
    from pipeline.solving.play.engine import exact_probabilities

    wall, cpu = time.perf_counter(), time.process_time()
    if (found := exact_probabilities(board)) is None:
        return None
    figures = _NO_STAGES | {"solve_wall_s": time.perf_counter() - wall, "solve_cpu_s": time.process_time() - cpu}
    grid, figures["presolved_variables"], figures["presolved_constraints"] = found
    check_probability_sums(board, grid)
    safe, mines = (
        places_of(np.flatnonzero(mask), board.cols) for mask in (grid == 0, (grid == 1) & (board.cells != FLAG))
    )
    return Inference("consistent", safe, mines, grid if probabilities else None, None, figures)


def _infer_by_search(board: Board, presolve: bool, meter: Meter, certificate: bool) -> Inference:
    with meter.stage("extract"):
        clues = extract_clues(board)
    if (found := _find_certain_cells(board, clues, presolve, meter, certificate)) is None:
        return _inconsistent_result(meter)
    safe, mines = (places_of(clues.cells[found.fixed == value], board.cols) for value in (0, 1))
    return Inference("consistent", safe, mines, None, found.certificate, meter.figures)


def _infer_by_counting(board: Board, presolve: bool, meter: Meter, arithmetic: Arithmetic, memory_mb: int) -> Inference:
    with meter.stage("extract"):
        clues = extract_clues(board)
    if (found := cell_probabilities(clues, presolve, meter, arithmetic, memory_mb)) is None:
        return _inconsistent_result(meter)
    grid, error_bound = np.where(board.cells == FLAG, 1.0, np.nan), found.error_bound
    grid.reshape(-1)[clues.cells] = np.where(found.false == 0, 1.0, np.minimum(found.true, _ALMOST_ONE))
    safe, mines = (places_of(clues.cells[share == 0], board.cols) for share in (found.true, found.false))
    with meter.stage("verify"):
        check_probability_sums(board, grid, error_bound or 0.0)
    return Inference("consistent", safe, mines, grid, None, meter.figures, error_bound)


def _inconsistent_result(meter: Meter) -> Inference:
    nothing = np.empty((0, 2), np.intp)
    return Inference("inconsistent", nothing, nothing, None, None, meter.figures)


# Searching for the certain cells


class _Certainties(NamedTuple):
    """For each covered cell, 0 or 1 if it is certain and otherwise `UNDECIDED`, with the certificate if wanted."""

    fixed: Ints
    certificate: list[Bools] | None


def _find_certain_cells(
    board: Board, clues: Clues, presolve: bool, meter: Meter, certificate: bool
) -> _Certainties | None:
    """Presolve the clues and search for the backbone. Return None if the board is inconsistent."""

    def work(reduced: Presolved, may_give_up: bool) -> _Certainties | None:
        checker = _PlacementChecker(board, clues, reduced, meter, certificate)
        problem = reduced.problem
        if not certificate and (problem.is_clausal() or not len(problem.system)):
            fixed = _backbone_before_gates(reduced, meter, checker.check)
        else:
            with meter.stage("encode"):
                problem, literals, _ = define_cells(reduced)
            fixed = _literal_values(literals, find_backbone(problem, meter, checker.check, certificate, may_give_up))
        return None if fixed is None else checker.confirm(fixed)

    return run_after_presolve(clues, presolve, meter, work)


def _backbone_before_gates(reduced: Presolved, meter: Meter, witness: Witness) -> Ints | None:
    """Return the value of each cell, by finding the backbone of the presolved variables before any gate's.

    A circuit's board has many gates, a few for each two wires that cross. The backbone makes most of them constant,
    simulation shows most others to be undecided, and only the rest are searched.
    """
    samples: list[Bools] = []

    def keep(values: Bools) -> None:
        witness(values)
        samples.append(values)

    if (settled := find_backbone(reduced.problem, meter, keep)) is None:
        return None
    with meter.stage("encode"):
        problem, literals, gates = define_cells(reduced, settled)
    if gates and len(settled) <= _FEW_VARIABLES and can_enumerate(reduced.problem, gates):
        with meter.stage("solve"):
            chances = exhaustive_probabilities(reduced.problem, gates)
        assert chances is not None
        return _literal_values(literals, np.where(chances.true == 0, 0, np.where(chances.false == 0, 1, UNDECIDED)))
    fixed = np.pad(settled, (0, len(gates)), constant_values=UNDECIDED)
    with meter.stage("solve"):
        rest = _drop_undecided_gates(problem, gates, reduced.problem, samples)
    if len(rest.system) == len(reduced.problem.system):
        return _literal_values(literals, fixed)
    is_settled, values = fixed != UNDECIDED, fixed == 1
    remaining = rest.with_fixed(is_settled, values)

    def witness_in_full(more: Bools) -> None:
        witness(np.where(is_settled, values, more))

    found = None if remaining is None else find_backbone(remaining, meter, witness_in_full)
    if found is None:
        raise VerificationError(
            "the constraints have a solution, but not together with the definitions of the gates that presolve removed"
        )
    return _literal_values(literals, found)


def _literal_values(literals: Ints, by_variable: Ints | None) -> Ints | None:
    """Return 0, 1 or `UNDECIDED` for each literal, given the same for each variable."""
    if by_variable is None:
        return None
    values = np.concatenate([np.zeros(1, np.int8), by_variable]).take(variable_of(literals))
    return np.where(values == UNDECIDED, UNDECIDED, values ^ is_negated(literals).astype(np.int8))


class _PlacementChecker:
    """Turns solutions into verified placements, and checks the certain cells against them."""

    def __init__(self, board: Board, clues: Clues, reduced: Presolved, meter: Meter, certificate: bool) -> None:
        self._board, self._clues, self._reduced, self._meter = board, clues, reduced, meter
        self._seen = np.zeros((2, clues.num_variables), bool)  # as safe, and as a mine
        self._certificate: list[Bools] | None = [] if certificate else None
        self._verified = 0

    def check(self, values: Bools) -> None:
        """Verify a solution, and add it to the certificate if it shows a new value of some cell."""
        seen, certificate, system = self._seen, self._certificate, self._reduced.problem.system
        with self._meter.stage("verify"):
            if certificate is None and self._verified == _MAX_VERIFIED:
                if not is_satisfied(system, values):
                    raise VerificationError("an intermediate solution breaks a constraint")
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

    def confirm(self, fixed: Ints) -> _Certainties:
        """Raise `VerificationError` if a placement refutes a certain cell, or the certificate misses a cell."""
        seen = self._seen
        refuted = (seen[1] & (fixed == 0)) | (seen[0] & (fixed == 1))
        if refuted.any() or (self._certificate is not None and not seen[:, fixed == UNDECIDED].all()):
            raise VerificationError("the certain cells do not fit the placements that were found")
        return _Certainties(fixed, self._certificate and list(self._irredundant(self._certificate)))

    def _irredundant(self, placements: list[Bools]) -> Iterator[Bools]:
        """Keep a placement only if it is the last one left with its value of some cell. Often half of them go."""
        cells, left = self._clues.cells, len(placements)
        with_mine = sum((placement.take(cells) for placement in placements), np.zeros(len(cells), np.int32))
        for placement in placements:
            mines = placement.take(cells)
            with_same_value = np.where(mines, with_mine, left - with_mine)  # for each cell, counting this placement
            if left == 1 or (with_same_value == 1).any():
                yield placement
            else:
                with_mine, left = with_mine - mines, left - 1


# Simulating the gates of a circuit's board


def _drop_undecided_gates(
    defined: Problem, gates: Sequence[SumOfProducts], presolved: Problem, solutions: Sequence[Bools]
) -> Problem:
    """Return `defined` without the rows of the gates that are seen to be undecided and that no other gate needs.

    A gate that is true in one solution and false in another is undecided, and need not be searched. From a few
    `solutions` of the `presolved` problem, hundreds follow by flipping variables at random wherever no clause breaks.
    Each bit of a Python integer is one such sample, so all of them go through a clause or a gate at once.

    Invariant: the gates that are kept include all their inputs, so they have the same values as before.
    """
    if not gates:
        return defined
    samples = _simulate_gates(_sample_solutions(presolved, solutions), gates)
    first = 1 + presolved.system.num_variables  # the first gate, numbered as in literals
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


def _sample_solutions(problem: Problem, solutions: Sequence[Bools]) -> list[int]:
    """Return, for each literal, the samples in which it is true. Each sample is a solution."""
    in_turn = np.array(solutions)[np.arange(_SAMPLES) % len(solutions)]
    samples = [0, _ALL]
    for values in np.packbits(in_turn.T, axis=1, bitorder="little"):
        true = int.from_bytes(values.tobytes(), "little")
        samples += true, true ^ _ALL
    clauses_of = _clauses_by_variable(problem)
    random = Random(0)
    for _ in range(_RESAMPLING_PASSES if len(problem.system) else 1):
        for variable, clauses in clauses_of.items():
            literal = literal_of(variable)
            samples[literal] = _draw_values(random)
            for own, others in clauses:
                is_required = _ALL ^ reduce(or_, map(samples.__getitem__, others), 0)
                if own == literal:
                    samples[literal] |= is_required
                else:
                    samples[literal] &= ~is_required
            samples[negation(literal)] = samples[literal] ^ _ALL
    return samples


def _clauses_by_variable(problem: Problem) -> dict[int, list[tuple[int, list[int]]]]:
    """For each variable that only clauses constrain, list its clauses as its own literal and the others."""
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


def _simulate_gates(samples: list[int], gates: Sequence[SumOfProducts]) -> list[int]:
    """Extend the samples by the two literals of each gate."""
    for cubes in gates:
        true = 0
        for cube in cubes:
            product = _ALL
            for literal in cube:
                product &= samples[literal]
            true |= product
        samples += true, true ^ _ALL
    return samples


def _draw_values(random: Random) -> int:
    """Return a random value of one variable for every sample."""
    rare = reduce(and_, (random.getrandbits(_BIASED) for _ in range(_BIASED_DRAWS)))
    biased = rare << _BIASED | rare ^ low_bits(_BIASED)
    return (random.getrandbits(_UNBIASED) << 2 * _BIASED | biased) << 2 | 0b01
