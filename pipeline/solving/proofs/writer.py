"""Writes the two files of a proof.

To refute a board:

1. Presolve runs without the mine total, and a `ProofLogger` writes its lemmas.
2. The remaining rows are written out as clauses, and cut off from the rest of the board.
3. The solver refutes these clauses.

Only if it finds a solution is the total used. The solver then starts again, on the clues and a counter.

The solver is always CaDiCaL, whichever method found the answer. HiGHS and the diagram give no proof, and clause
learning needs exponentially many lemmas for some problems that they refute at once: pigeonhole formulas and XOR chains.

To prove cells certain, the solver derives a unit for each such cell that presolve has kept. Propagation carries these
along the wires once those are restored. The cells that presolve has removed come next, and last any that need the
total.
"""

import math
import os
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, concat_flat
from pipeline.core.errors import InputError, LimitError, VerificationError
from pipeline.core.files import PathLike, atomic_write, make_folder
from pipeline.core.progress import announce
from pipeline.core.text import counted
from pipeline.model.board import COVERED, Board
from pipeline.model.constraints import Clues, extract_clues
from pipeline.model.logic import variable_of
from pipeline.solving.interrupts import run_interruptibly, run_uninterrupted, run_user_call
from pipeline.solving.presolve.engine import Engine, is_regular, presolve
from pipeline.solving.proofs.drat import DratWriter, ProofSearch, ProofSize, split_by_component
from pipeline.solving.proofs.lemmas import ClauseStore, LemmaBudget, LemmaBudgetExceeded, ProofLogger
from pipeline.solving.union_find import Contradiction, identity, map_literals
from pipeline.verification.proofs import CNF_NAME, PROOF_NAME, Claim, ClaimClauses, clue_clauses, total_clauses

# Justifying presolve may take this many lemmas, and one more for each so many equations. Past that, as on a
# hyperbolic board with twenty cells to a clue, the solver does better alone.
_BASE_LEMMAS = 20_000
_EQUATIONS_PER_LEMMA = 4
_MAX_COUNTER_VARIABLES = 2_000_000
_MAX_COUNTER_PROPAGATIONS = 300_000_000  # for a caller with no time limit
OUT_OF_TIME = "the time limit was reached"
MAX_QUICK_CELLS = 64  # with so few covered cells, writing or checking a proof is not worth a fork


class UnprovedError(LimitError):
    """The answer is known, but its proof is out of reach."""

    def __init__(self, answer: str, reason: str) -> None:
        super().__init__(f"{answer}, but no proof could be written: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class ProofRequest:
    """A user's request for a proof, from `proof=` or `--proof`.

    Create it before looking for the answer. The `timeout` then covers both, and an unusable folder is refused at once.
    """

    folder: Path
    presolve: bool
    timeout: float | None
    _started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, folder: PathLike, presolve: bool, timeout: float | None) -> "ProofRequest":
        """Create a request, or raise `InputError` if no proof could be written into the folder."""
        if os.fspath(folder) in ("", "-"):
            raise InputError("a proof consists of two files, so it needs the name of a folder")
        path = Path(folder)
        existing = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        if not existing.is_dir():
            raise InputError(f"cannot write a proof into {path}: {existing} is not a folder")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"cannot write a proof into {path}: {existing} is not writable")
        return cls(path, presolve, timeout)

    def of_inconsistency(self, board: Board) -> ProofSize:
        """Write the proof that the board is inconsistent, or raise `UnprovedError`."""
        return self._write(board, None, "the board is inconsistent")

    def of_certain_cells(self, board: Board, safe: Ints, mines: Ints) -> ProofSize:
        """Write the proof that these cells, as rows of [row, col], are certain, or raise `UnprovedError`."""
        variables = np.cumsum(board.cells == COVERED, dtype=np.int32).reshape(board.cells.shape)
        certain = np.concatenate([-variables[tuple(safe.T)], variables[tuple(mines.T)]])
        return self._write(board, certain, f"the board has {counted(len(certain), 'certain cell')}")

    def _write(self, board: Board, certain: Ints | None, answer: str) -> ProofSize:
        seconds = None if self.timeout is None else self._started + self.timeout - time.monotonic()
        has_time_limit = seconds is not None and seconds < math.inf

        def work() -> ProofSize:
            return write_refutation(
                board, self.folder, certain=certain, presolve=self.presolve, has_time_limit=has_time_limit
            )

        if seconds is not None and seconds <= 0:
            raise UnprovedError(answer, OUT_OF_TIME)
        is_quick = board.num_unrevealed <= MAX_QUICK_CELLS
        try:
            return run_user_call(seconds, lambda: run_interruptibly(lambda: run_uninterrupted(work), is_quick))
        except LimitError as error:
            is_late = self.timeout is not None and time.monotonic() >= self._started + self.timeout
            raise UnprovedError(answer, OUT_OF_TIME if is_late else str(error)) from None


def write_refutation(
    board: Board, folder: Path, *, certain: Ints | None = None, presolve: bool = True, has_time_limit: bool = False
) -> ProofSize:
    """Write a proof that the board has no placement, or raise `LimitError` if that is out of reach.

    For a consistent board, pass the DIMACS literals of all its `certain` cells. The proof then refutes that any of them
    is false. If the caller `has_time_limit`, the search has no limit of its own on propagations. Neither file replaces
    an existing one until both are complete.
    """
    announce("encoding the clues for a proof")
    clauses = list(clue_clauses(board))
    make_folder(folder)
    with atomic_write(folder / PROOF_NAME) as stream:
        drat = DratWriter(stream)
        proof = _Proof(board, clauses, drat, has_time_limit)
        claim = proof.refute(presolve) if certain is None else proof.derive(certain, presolve)
        drat.end()
        announce("writing the proof")
        with atomic_write(folder / CNF_NAME) as cnf:
            cnf.writelines(ClaimClauses.of(board, claim, clauses).text())
            return ProofSize(claim.counted is not None, cnf.tell(), stream.tell(), drat.lemmas)


class _PresolveOutcome(NamedTuple):
    """The clauses that presolve has `left`, or None if it refuted the board, and the cells that it has `defined`."""

    store: ClauseStore
    left: list[Ints] | None
    defined: list[Ints]


class _Proof:
    """Writes the steps of one proof. `refute` and `derive` return the claim that they have proved."""

    def __init__(self, board: Board, clauses: list[Ints], drat: DratWriter, has_time_limit: bool) -> None:
        self._board, self._drat = board, drat
        self._clues = replace(extract_clues(board), total=None)
        self._clauses = clauses
        self._counter_propagations = None if has_time_limit else _MAX_COUNTER_PROPAGATIONS

    def refute(self, presolve: bool) -> Claim:
        simplified = self._run_presolve(reversible=False) if presolve else None
        left = self._clauses if simplified is None else simplified.left
        if left is None or self._refutes(left):
            return Claim()
        self._drat.restart()
        order, counter = self._encode_total()
        if not self._refutes([*self._clauses, *counter], self._counter_propagations):
            raise VerificationError("the board was found inconsistent, but the search for a proof finds a placement")
        return Claim(counted=order)

    def _run_presolve(self, *, reversible: bool) -> _PresolveOutcome | None:
        """Run presolve and write its lemmas. Return None, with nothing written, if there would be too many."""
        announce("simplifying, with a proof")
        clues = self._clues
        store = ClauseStore(self._clauses, clues.num_variables, self._drat, reversible=reversible)
        logger = ProofLogger(store, LemmaBudget(_BASE_LEMMAS + len(clues.needs) // _EQUATIONS_PER_LEMMA))
        try:
            engine = Engine(clues, lightly=not is_regular(clues), observer=logger)
            engine.run()
        except LemmaBudgetExceeded:
            self._drat.restart()
            return None
        except Contradiction:
            return _PresolveOutcome(store, None, logger.defined)
        return _PresolveOutcome(store, store.rewrite(engine.rows), logger.defined)

    def _refutes(self, clauses: list[Ints], max_propagations: int | None = None) -> bool:
        announce("searching for a proof")
        with ProofSearch(clauses, max_propagations=max_propagations) as search:
            if is_refuted := search.refutes():
                self._drat.write(search.lines())
            return is_refuted

    def derive(self, certain: Ints, presolve: bool) -> Claim:
        simplified = self._run_presolve(reversible=True) if presolve and len(certain) else None
        if simplified is None:
            known = list(self._clauses)
            unproved = self._derive_units(certain, known, known)
        else:
            store, left, defined = simplified
            if left is None:
                raise VerificationError("the board was found consistent, but presolve refutes it")
            known = store.known
            unproved = self._derive_units(_among(certain, [store.roots]), left, known)
            store.restore()
            unproved = np.concatenate([unproved, self._derive_units(_among(certain, defined), known, known)])
        if not len(unproved):
            return Claim(certain)
        order, counter = self._encode_total()
        if len(self._derive_units(unproved, [*known, *counter], known, self._counter_propagations)):
            raise VerificationError(
                "a cell was reported as certain, but the search for a proof finds that it can be either safe or a mine"
            )
        return Claim(certain, order)

    def _derive_units(
        self, literals: Ints, clauses: list[Ints], known: list[Ints], max_propagations: int | None = None
    ) -> Ints:
        """Derive each literal as a unit and add it to `known`. Return those that do not follow from the clauses."""
        if not len(literals):
            return literals
        announce("proving the certain cells")
        unproved_parts = []
        for own_clauses, asked in split_by_component(clauses, literals):
            with ProofSearch(own_clauses, asked=asked, max_propagations=max_propagations) as search:
                unproved_parts.append(search.find_not_implied(asked))
                self._drat.write(search.lines())
        unproved = np.concatenate(unproved_parts)
        known.append(np.setdiff1d(literals, unproved)[:, None])
        self._drat.add(known[-1:])
        return unproved

    def _encode_total(self) -> tuple[Ints, list[Ints]]:
        """Return the order in which the cells are counted, and the clauses of the counter."""

        board, cells = self._board, self._clues.num_variables
        if board.mines is None:
            raise VerificationError("the search for a proof finds a placement that contradicts the answer")
        mines = board.mines - board.num_flags
        if mines * (cells - mines) > _MAX_COUNTER_VARIABLES:
            raise LimitError(
                f"the proof needs the mine total, and counting {mines:,} mines among {cells:,} covered cells takes"
                f" {mines * (cells - mines):,} variables, past the limit of {_MAX_COUNTER_VARIABLES:,}"
            )
        order = _counting_order(self._clues)
        return order, list(total_clauses(order, mines))


def _among(literals: Ints, cells: list[Ints]) -> Ints:
    """Return the literals whose variables are among the cells."""
    return literals[np.isin(np.abs(literals), concat_flat(cells))]


def _counting_order(clues: Clues) -> Ints:
    """Order the DIMACS variables of all covered cells for the counter. The clues have a solution, and no total.

    To refute a total, a solver has to learn how many mines each prefix of the order can hold. That takes few lemmas if
    few clues straddle each point of the order. So cells that presolve merges stand together, each component is swept
    from one end to the other, and the cells that no clue touches come last.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    reduced = presolve(clues, lightly=True)
    if reduced is None or not clues.num_variables:
        return np.arange(1, 1 + clues.num_variables, dtype=np.int32)
    system = reduced.problem.system
    literals = identity(1 + clues.num_variables)
    for entry in reduced.trail:
        literals = map_literals(entry.images, literals)
    ranks = np.zeros(1 + system.num_variables, np.intp)  # the constant's stays 0
    if system.num_variables:
        shape = len(system), system.num_variables
        members = csr_array((np.ones(len(system.variables), np.int32), system.variables, system.starts), shape=shape)
        swept = reverse_cuthill_mckee((members.T @ members).tocsr(), symmetric_mode=True)
        ranks[1 + swept] = 1 + np.arange(len(swept))
        ranks[1:][reduced.problem.loose()] += len(swept)
    return 1 + np.argsort(ranks.take(variable_of(literals[1:])), kind="stable").astype(np.int32)
