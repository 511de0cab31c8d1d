"""Keeps a run's jobs in the queue, and takes them out at its end.

That has a thread of its own, so a slow controller holds up no rows, and Ctrl-C cannot cut a submission in half.
"""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.experiment.clusters.slurm_queue import Queue
from pipeline.experiment.clusters.slurm_seats import Seats

_LAST_SUBMISSION_S = 10  # how long the end of a run waits for an sbatch that is under way
_CANCEL_ATTEMPTS = 3
_CANCEL_PAUSE_S = 1


class Keeper:
    def __init__(self, queue: Queue, seats: Seats, poll_s: float) -> None:
        self._queue, self._seats, self._poll_s = queue, seats, poll_s
        self._workers: set[str] = set()
        self._seen: set[str] = set()  # since the last poll
        self._names_lock = threading.Lock()
        self._error: Exception | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="slurm", daemon=True)

    def tend(self, workers: set[str]) -> None:
        """Takes the names of the workers that there are now. Raises whatever has stopped the thread."""
        with self._names_lock:
            self._workers, self._seen = set(workers), self._seen | workers
        if self._error is not None:
            raise self._error

    @contextmanager
    def keeping(self) -> Iterator[None]:
        with self._queue.watched() as dismiss_watchman:
            try:
                self._thread.start()
                yield
            finally:
                self._end()
                dismiss_watchman()  # who takes over if a second Ctrl-C cuts the line above short

    def _keep(self) -> None:
        try:
            while True:
                while not self._ending.is_set() and self._seats.submit_one():
                    pass
                if self._ending.wait(self._poll_s):
                    return
                with self._names_lock:
                    workers, seen, self._seen = self._workers, self._seen, set()
                self._seats.review(workers, seen)
        except Exception as error:
            self._error = error

    def _end(self) -> None:
        self._ending.set()
        self._queue.hurry(_LAST_SUBMISSION_S)
        if self._thread.is_alive():
            self._thread.join()
        for _ in range(_CANCEL_ATTEMPTS):
            if is_cancelled := self._queue.cancel_all():
                break
            time.sleep(_CANCEL_PAUSE_S)
        if not is_cancelled or self._seats.is_in_doubt:
            cause = "sbatch gave no id for one" if is_cancelled else self._queue.complaint
            remedy = f"scancel --name={self._queue.name}"
            warnings.warn(f"a job may be left in the queue ({cause}); to be sure, run `{remedy}`", stacklevel=1)
