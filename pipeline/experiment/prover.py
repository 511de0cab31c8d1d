"""Writes and checks proofs inside a child of the sandbox, announcing each step before it begins.

It is another process than the one that runs trials, so nothing that it imports or allocates can show in their figures.
It builds the board again, and one time limit covers that, the writing and the check.
"""

import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from errno import EDQUOT, EFBIG, ENOSPC
from importlib import import_module
from pathlib import Path

from pipeline.core.errors import LimitError, VerificationError
from pipeline.core.outcomes import Stop, Termination
from pipeline.core.workspace import temporary_folder
from pipeline.experiment.instance import build, count_cells
from pipeline.experiment.job import (
    Announcement,
    BoardSignature,
    Job,
    Limits,
    ProofProgress,
    ProofRequest,
    ProofResult,
    ProofStep,
    RowBatch,
    blank_proof,
)
from pipeline.formats.boards import mine
from pipeline.model.board import Board
from pipeline.model.tiling import HyperbolicBoard
from pipeline.process import limits as memory
from pipeline.process.limits import MB, Stopped, stop_of_error, timeout_stop
from pipeline.records.proofs import PackedFiles, pack_files
from pipeline.records.rows import MAX_INTEGER, truncate_error
from pipeline.solving.meter import Meter
from pipeline.solving.proofs.writer import write_refutation
from pipeline.verification.proofs import CNF_NAME, PROOF_NAME, check_proof

_MAX_RETAINED_BYTES = 64 * MB
_LAZY_IMPORTS = ("pysat.solvers", "dratify", "cdclkit_native", "pipeline.solving.proofs.writer")
_NO_ROOM = (ENOSPC, EDQUOT, EFBIG)

Send = Callable[[Announcement | RowBatch], None]


class Prover:
    """`send` takes announcements and finished proofs."""

    def __init__(self, send: Send) -> None:
        self._send = send
        for module in _LAZY_IMPORTS:  # so that no proof is charged for that
            import_module(module)
        self._lean_bytes = memory.resident_bytes()
        self.is_spoilt = False  # memory that earlier work left behind would count against the next proof

    def run(self, jobs: Sequence[Job], limits: Limits, seconds: float) -> None:
        """Work until the jobs are done or `seconds` have passed, and deliver at least one proof."""
        memory.cap_address_space(limits.memory_mb * MB)
        stop = time.monotonic() + seconds
        for number, job in enumerate(jobs):
            assert job.proof is not None
            self._send(_Attempt(self._send, number, job, job.proof, limits).outcome())
            self.is_spoilt = memory.trimmed_bytes() > self._lean_bytes + _MAX_RETAINED_BYTES
            if self.is_spoilt or time.monotonic() > stop:
                return


class _Attempt:
    """The proof of one instance."""

    def __init__(self, send: Send, number: int, job: Job, order: ProofRequest, limits: Limits) -> None:
        self._send, self._number, self._job, self._order, self._limits = send, number, job, order, limits
        self._proof = blank_proof(order, limits)
        self._step = ProofStep.BUILD
        self._started = self._step_started = time.monotonic()

    def outcome(self) -> RowBatch:
        files = None
        try:
            memory.reset_peak()
            self._begin(ProofStep.BUILD)
            with temporary_folder() as folder:
                files = self._prove(self._board(), folder)
        except VerificationError as error:
            self._proof = self._proof._replace(verified=False, error=truncate_error(str(error)))
        except Exception as error:
            wall_s = time.monotonic() - self._started
            return self._progress().cut_short(self._job, self._limits, self._stop(error), wall_s, memory.peak_bytes())
        return RowBatch(proofs=[ProofResult(self._job.recipe.instance_id, self._proof, files)])

    def _board(self) -> Board:
        recipe = self._job.recipe
        board = build(recipe, replace(self._limits, max_cells=MAX_INTEGER), Meter()).board  # it has been allowed once
        row = recipe.blank_row(self._limits)
        count_cells(board, row)
        if not self._order.board.admits(BoardSignature.of(row)):
            raise LimitError("the instance now comes out as another board than the one that its trials had")
        return board

    def _prove(self, board: Board, folder: Path) -> PackedFiles | None:
        with self._timed(ProofStep.WRITE):
            written = write_refutation(board, folder, has_time_limit=True)
        self._proof = self._proof._replace(
            uses_total=written.uses_total, bytes=written.proof_bytes, lemmas=written.lemmas
        )
        with self._timed(ProofStep.CHECK):
            if not check_proof(board, folder).inconsistent:
                raise VerificationError("the proof does not claim that the board is inconsistent")
        self._hold_to_limits()
        self._proof = self._proof._replace(verified=True)
        if not self._order.terms.keep:
            return None
        self._started = time.monotonic()  # the proof stands, and packing it gets the same time again
        self._begin(ProofStep.PACK)
        files = pack_files([_saved(board, folder), folder / CNF_NAME, folder / PROOF_NAME])
        self._proof = self._proof._replace(kept=True)
        return files

    def _hold_to_limits(self) -> None:
        """They may have been passed too briefly for the sandbox to see."""
        if memory.peak_bytes() > self._limits.memory_mb * MB:
            raise MemoryError
        if time.monotonic() - self._started > self._order.terms.timeout_s:
            raise Stopped(timeout_stop(self._order.terms.timeout_s))

    def _begin(self, step: ProofStep) -> None:
        self._step, self._step_started = step, time.monotonic()
        self._send(
            Announcement(
                self._number, pickle.dumps(self._progress()), self._started, self._proof.timeout_s, os.getpid()
            )
        )

    @contextmanager
    def _timed(self, step: ProofStep) -> Iterator[None]:
        self._begin(step)
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            yield
        finally:
            wall_s, cpu_s = time.perf_counter() - wall, time.process_time() - cpu
            self._proof = self._progress().with_times(wall_s, cpu_s)._replace(peak_rss_bytes=memory.peak_bytes())

    def _progress(self) -> ProofProgress:
        return ProofProgress(self._step, self._step_started - self._started, self._proof)

    def _stop(self, error: Exception) -> Stop:
        if getattr(error.__cause__ or error, "errno", None) in _NO_ROOM:
            return Stop(Termination.REFUSED, f"no room left in {tempfile.gettempdir()}; set TMPDIR")
        return stop_of_error(error, self._limits.memory_mb)


def _saved(board: Board, folder: Path) -> Path:
    is_disc = isinstance(board, HyperbolicBoard)
    path = folder / ("board.hyp" if is_disc else "board.mine")
    with open(path, "wb") as stream:
        stream.writelines(mine.write_hyperbolic(board) if is_disc else mine.write(board))
    return path
