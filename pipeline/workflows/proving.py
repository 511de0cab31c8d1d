"""What came of a request for a proof, for a command that shows its answer either way."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pipeline.solving.proofs.drat import Written
from pipeline.solving.proofs.writer import OUT_OF_TIME, ProofRequest, Unproved


class ProofOutcome(NamedTuple):
    """What was `written` into the folder, or else the `reason` why nothing was."""

    folder: Path
    written: Written | None
    reason: str | None = None

    @classmethod
    def if_late(cls, request: ProofRequest) -> "ProofOutcome":
        return cls(request.folder, None, OUT_OF_TIME)

    @classmethod
    def of(cls, request: ProofRequest, write: Callable[[], Written]) -> "ProofOutcome":
        try:
            return cls(request.folder, write())
        except Unproved as error:
            return cls(request.folder, None, error.reason)
