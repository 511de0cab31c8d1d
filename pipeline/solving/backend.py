"""What sweeplab knows of a backend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import ArrayLike

from pipeline.model.constraints import Constraints
from pipeline.solving.meter import Meter

Decider = Callable[[Constraints, Meter], ArrayLike | None]  # a backend's function, with its options filled in


@dataclass(frozen=True)
class Backend:
    """A backend's `function`, whose keyword-only parameters are its options, and what it stands on.

    `libraries` names the installed distributions that do its solving. Their versions go into its rows' fingerprint,
    and its "inconsistent" is confirmed by some other library. None means that they are not known.

    `version` gives any further text that should go into the fingerprint, such as a program's version. `missing` says
    why the backend cannot run on this machine, or gives None if it can. `check` is given its options before any work,
    and raises `InputError` if it cannot run here with those.
    """

    function: Callable[..., ArrayLike | None]
    _: KW_ONLY
    libraries: Sequence[str] | None = None
    version: Callable[[], str] | None = None
    missing: Callable[[], str | None] | None = None
    check: Callable[[Mapping[str, Any]], None] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.libraries, str):
            object.__setattr__(self, "libraries", (self.libraries,))
