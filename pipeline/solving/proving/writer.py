"""The stages of a proof, and its files.

To refute a board:

1. Presolve runs without the total, and the `Scribe` writes its lemmas.
2. The rows that are left are written out as clauses, and cut off from the rest of the board.
3. The solver refutes these clauses.

Only if it finds a solution does the total enter, and the solver starts again on the clues and a counter.

To prove cells certain, the solver derives a unit for each that presolve has kept, and propagation carries these along
the wires once those are restored. The cells that presolve has removed come next, and last any that need the total.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Ints, end_to_end
from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.files import atomic, make_folder
from pipeline.core.progress import announce
from pipeline.model.board import Board
from pipeline.model.constraints import extract
from pipeline.solving.classes import Contradiction
from pipeline.solving.presolve.engine import Engine
from pipeline.solving.presolve.regularity import is_regular
from pipeline.solving.proving.batches import batches
from pipeline.solving.proving.cases import CaseAllowance, TooManyCases
from pipeline.solving.proving.ledger import ClauseLedger
from pipeline.solving.proving.scribe import Scribe
from pipeline.solving.proving.search import Search
from pipeline.solving.proving.steps import Steps, Written
from pipeline.verification.clauses import clue_clauses, total_clauses
from pipeline.verification.proof_files import CNF_NAME, PROOF_NAME, Claim, ClaimClauses

# The patterns of presolve may take this many lemmas, and one more for each so many equations. Past that, as on a
# hyperbolic board with twenty cells to a clue, the solver does better alone.
_BASE_EFFORT = 20_000
_EQUATIONS_PER_LEMMA = 4
_MAX_COUNTER_VARIABLES = 2_000_000
_MAX_COUNTER_PROPAGATIONS = 300_000_000  # for a caller with no time limit


class _Simplified(NamedTuple):
    """The board comes down to the clauses `left`, or None if it is refuted. The cells `defined` follow from others."""

    ledger: ClauseLedger
    left: list[Ints] | None
    defined: list[Ints]


def write_refutation(board: Board, folder: Path, *, presolve: bool = True, patient: bool = False) -> Written:
    """Raises `LimitError` if that is out of reach. A `patient` caller has a time limit, so no search gives up."""
    return _write(board, folder, patient, lambda proof: proof.refute(presolve))


def write_certainties(
    board: Board, certain: Ints, folder: Path, *, presolve: bool = True, patient: bool = False
) -> Written:
    """The same for a board that has a placement, and the DIMACS literals of all its certain cells."""
    return _write(board, folder, patient, lambda proof: proof.derive(certain, presolve))


def _write(board: Board, folder: Path, patient: bool, prove: Callable[["_Proof"], Claim]) -> Written:
    """Neither file is replaced until both are whole."""
    announce("encoding the clues for a proof")
    clauses = list(clue_clauses(board))
    make_folder(folder)
    with atomic(folder / PROOF_NAME) as proof:
        steps = Steps(proof)
        claim = prove(_Proof(board, clauses, steps, patient))
        steps.end()
        announce("writing the proof")
        with atomic(folder / CNF_NAME) as cnf:
            cnf.writelines(ClaimClauses.of(board, claim, clauses).text())
            return Written(claim.counted is not None, cnf.tell(), proof.tell(), steps.lemmas)


class _Proof:
    """Writes the steps that show one claim, which it returns."""

    def __init__(self, board: Board, clauses: list[Ints], steps: Steps, patient: bool) -> None:
        self._board, self._steps = board, steps
        self._clues = replace(extract(board), total=None)
        self._clauses = clauses
        self._counter_propagations = None if patient else _MAX_COUNTER_PROPAGATIONS

    def refute(self, presolve: bool) -> Claim:
        simplified = self._simplified(reversible=False) if presolve else None
        left = self._clauses if simplified is None else simplified.left
        if left is None or self._refutes(left):
            return Claim()
        self._steps.start_again()
        order, counter = self._counter()
        if not self._refutes([*self._clauses, *counter], self._counter_propagations):
            raise VerificationError("the board was found inconsistent, but the search for a proof finds a placement")
        return Claim(counted=order)

    def _simplified(self, *, reversible: bool) -> _Simplified | None:
        """None, with no step written, if the lemmas would be too many."""
        announce("simplifying, with a proof")
        clues = self._clues
        ledger = ClauseLedger(self._clauses, clues.num_variables, self._steps, reversible=reversible)
        scribe = Scribe(ledger, CaseAllowance(_BASE_EFFORT + len(clues.needs) // _EQUATIONS_PER_LEMMA))
        try:
            engine = Engine(clues, lightly=not is_regular(clues), observer=scribe)
            engine.run()
        except TooManyCases:
            self._steps.start_again()
            return None
        except Contradiction:
            return _Simplified(ledger, None, scribe.defined)
        return _Simplified(ledger, ledger.rewrite(engine.rows), scribe.defined)

    def _refutes(self, clauses: list[Ints], max_propagations: int | None = None) -> bool:
        announce("searching for a proof")
        with Search(clauses, max_propagations=max_propagations) as search:
            if is_refuted := search.refutes():
                self._steps.write(search.lines())
            return is_refuted

    def derive(self, certain: Ints, presolve: bool) -> Claim:
        simplified = self._simplified(reversible=True) if presolve and len(certain) else None
        if simplified is None:
            known = list(self._clauses)
            unproved = self._derive_units(certain, known, known)
        else:
            ledger, left, defined = simplified
            if left is None:
                raise VerificationError("the board was found consistent, but presolve refutes it")
            known = ledger.known
            unproved = self._derive_units(_among(certain, [ledger.roots]), left, known)
            ledger.restore()
            unproved = np.concatenate([unproved, self._derive_units(_among(certain, defined), known, known)])
        if not len(unproved):
            return Claim(certain)
        order, counter = self._counter()
        if len(self._derive_units(unproved, [*known, *counter], known, self._counter_propagations)):
            raise VerificationError("a cell was called certain, but the search for a proof finds it either way")
        return Claim(certain, order)

    def _derive_units(
        self, literals: Ints, clauses: list[Ints], known: list[Ints], max_propagations: int | None = None
    ) -> Ints:
        """Returns the literals that do not follow from the clauses, and adds the others to what is `known`."""
        if not len(literals):
            return literals
        announce("proving the certain cells")
        is_open = []
        for own_clauses, asked in batches(clauses, literals):
            with Search(own_clauses, asked=asked, max_propagations=max_propagations) as search:
                is_open.append(search.not_implied(asked))
                self._steps.write(search.lines())
        unproved = np.concatenate(is_open)
        known.append(np.setdiff1d(literals, unproved)[:, None])
        self._steps.add(known[-1:])
        return unproved

    def _counter(self) -> tuple[Ints, list[Ints]]:
        """The order of the cells, and the clauses of the total."""
        from pipeline.solving.proving.ordering import counting_order  # which loads SciPy

        board, cells = self._board, self._clues.num_variables
        if board.mines is None:
            raise VerificationError("the search for a proof finds a placement that contradicts the answer")
        mines = board.mines - board.num_flags
        if mines * (cells - mines) > _MAX_COUNTER_VARIABLES:
            raise LimitError(
                f"it needs the mine total, and counting {mines:,} mines among {cells:,} covered cells takes"
                f" {mines * (cells - mines):,} variables, past the limit of {_MAX_COUNTER_VARIABLES:,}"
            )
        order = counting_order(self._clues)
        return order, list(total_clauses(order, mines))


def _among(literals: Ints, cells: list[Ints]) -> Ints:
    return literals[np.isin(np.abs(literals), end_to_end(cells))]
