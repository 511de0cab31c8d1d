"""The backend interface, and the registry of backends by name.

A backend is a function that takes linear constraints over 0/1 variables, and returns a solution or None. Each built-in
one has a module in this package, a line in `BACKENDS`, and its default options in `conf/backends/NAME.yaml`. The
module, and with it the solver's library, is imported only when the backend is used.

A backend gets at least one row, no empty row and no unused variable. One trial may call it many times.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Annotated, Any, TypedDict

from numpy.typing import ArrayLike

from pipeline.core.errors import InputError
from pipeline.core.plugins import Range, Registry, installed_version
from pipeline.model.constraints import Constraints
from pipeline.solving.meter import Meter

Decider = Callable[[Constraints, Meter], ArrayLike | None]  # a backend's function, with its options bound

AUTO = "auto"  # not a backend: the default method, which chooses its solvers from the problem
COMMAND = "command"  # runs the program that its options name, so options from stored results must never reach it
DEFAULT_BACKEND = "cadical"  # used where `auto` does not apply
MAX_SOLVER_INT = 2 * 10**9  # fits the 32-bit options of every solver

_AUTO_LIBRARIES = frozenset({"highspy", "python-sat"})  # all that `auto` may use to decide a board


class SeedTuning(TypedDict, total=False):
    """The tuning option that all solvers share. Each backend extends it with options under its solver's own names.

    Those are listed rather than passed through, for two reasons. Solvers silently ignore or clamp a wrong option. And
    some options start threads, stop early or write files, which a measurement or a replay of stored rows must not do.
    """

    seed: Annotated[int, Range(0, MAX_SOLVER_INT)]


@dataclass(frozen=True)
class Backend:
    """A backend's `function`, and what it depends on.

    `libraries` names the packages that do the solving, so that their versions go into the fingerprint and a different
    library confirms "inconsistent". If it is None, two libraries must confirm it. `version()` returns further text for
    the fingerprint. `missing()` returns the reason why the backend cannot run on this machine, or None.
    `check(options)` is called before any work, and raises `InputError` for options that it cannot run with.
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


def _as_backend(entry: Any) -> Backend:
    """An entry point may name a plain function, which is a backend that declares nothing else."""
    return entry if isinstance(entry, Backend) else Backend(entry)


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
    function_of=lambda entry: _as_backend(entry).function,
    needs_options={COMMAND: "pipeline.solving.backends.command:BACKEND"},
)


@cache
def load_backend(name: str) -> Backend:
    """Import a backend. Raises `InputError` if it is unknown, or cannot run on this machine."""
    backend = _as_backend(BACKENDS.entry(name))
    try:
        reason = backend.missing() if backend.missing else None
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
    if reason:
        raise InputError(f"backend {name!r} cannot run on this machine: {reason}")
    return backend


def configure_backend(name: str, options: Mapping[str, Any] | None = None) -> Decider:
    """Validate a user's options, and return the backend's function with those options bound."""
    return bind_backend(name, BACKENDS.validate(name, options or {}))


def bind_backend(name: str, options: Mapping[str, Any]) -> Decider:
    """Return the backend's function with options that are already validated, such as those of a planned trial."""
    backend = load_backend(name)
    if backend.check:
        backend.check(options)
    return partial(backend.function, **options)


@cache
def libraries_of(name: str) -> frozenset[str] | None:
    """Return the normalized names of a backend's libraries, or None if it does not declare them."""
    if name == AUTO:
        return _AUTO_LIBRARIES
    declared = load_backend(name).libraries
    return None if declared is None else frozenset(re.sub(r"[-_.]+", "-", one).lower() for one in declared)


@cache
def version_of(name: str) -> str:
    """Return the versions of a backend's libraries and its own version as one text, which may be empty."""
    parts = [f"{library} {installed_version(library)}" for library in sorted(libraries_of(name) or ())]
    if name != AUTO and (own := load_backend(name).version):
        try:
            parts.append(str(own()))
        except Exception as error:
            raise InputError(
                f"backend {name!r} failed to report its version: {type(error).__name__}: {error}"
            ) from None
    return ", ".join(parts)
