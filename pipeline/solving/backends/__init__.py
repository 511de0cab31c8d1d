"""The built-in backends. Each imports its library only when it is first loaded."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any

from numpy.typing import ArrayLike

from pipeline.core.errors import InputError
from pipeline.core.plugins import Registry, installed_version, validate_options
from pipeline.model.constraints import Constraints
from pipeline.solving.meter import Meter

# What sweeplab knows of a backend.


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


# Backends by name. A backend's module, and so its library, is imported only when it is chosen.


def _record(entry: Any) -> Backend:
    """A plain function is a backend that says nothing more about itself."""
    return entry if isinstance(entry, Backend) else Backend(entry)


AUTO = "auto"  # no backend, but a choice of methods from the problem
_AUTO_LIBRARIES = frozenset({"highspy", "python-sat"})  # all that it may use to decide a board
DEFAULT_BACKEND = "cadical"  # where one must be named
COMMAND = "command"  # runs the program that its options name, so stored options must never reach it
BACKENDS = Registry(
    "backend",
    {
        "brute": "pipeline.solving.backends.brute:BACKEND",
        "cadical": "pipeline.solving.backends.sat:CADICAL_BACKEND",
        "kissat": "pipeline.solving.backends.sat:KISSAT_BACKEND",
        "glucose": "pipeline.solving.backends.sat:GLUCOSE_BACKEND",
        "minicard": "pipeline.solving.backends.sat:MINICARD_BACKEND",
        "highs": "pipeline.solving.backends.highs:BACKEND",
        "cpsat": "pipeline.solving.backends.cpsat:BACKEND",
        "decomposition": "pipeline.solving.backends.decomposition:BACKEND",
    },
    function_of=lambda entry: _record(entry).function,
    to_set_up={COMMAND: "pipeline.solving.backends.command:BACKEND"},
)


@cache
def load_backend(name: str) -> Backend:
    """Raises `InputError` if there is no such backend, or it cannot run here."""
    backend = _record(BACKENDS.entry(name))
    try:
        reason = backend.missing() if backend.missing else None
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
    if reason:
        raise InputError(f"backend {name!r} cannot run on this machine: {reason}")
    return backend


def configure_backend(name: str, options: Mapping[str, Any] | None = None) -> Decider:
    backend = load_backend(name)
    checked = validate_options(backend.function, options or {}, name)
    if backend.check:
        backend.check(checked)
    return partial(backend.function, **checked)


@cache
def libraries_of(name: str) -> frozenset[str] | None:
    """In the spelling that package indexes compare names in."""
    if name == AUTO:
        return _AUTO_LIBRARIES
    declared = load_backend(name).libraries
    return None if declared is None else frozenset(re.sub(r"[-_.]+", "-", one).lower() for one in declared)


@cache
def version_of(name: str) -> str:
    """Those of its libraries, and its own. Empty if it has neither."""
    parts = [f"{library} {installed_version(library)}" for library in sorted(libraries_of(name) or ())]
    if name != AUTO and (own := load_backend(name).version):
        try:
            parts.append(str(own()))
        except Exception as error:
            raise InputError(f"backend {name!r} cannot tell its version: {type(error).__name__}: {error}") from None
    return ", ".join(parts)
