"""What each planned row depends on, and the digest of that which is stored with it."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pipeline.experiment.trial.job import AUTO, FILES
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.generators.registry import GENERATORS
from pipeline.records.dependencies import PROOF_CHECKERS, Dependencies, dependencies_of
from pipeline.records.identity import canonical, digest
from pipeline.records.provenance import core_environment, entry_dependencies
from pipeline.reduction.registry import LAYOUTS
from pipeline.solving.registry import BACKENDS, DEFAULT_BACKEND, version_of

_EVERY_ROW = "pipeline.experiment.trial.runner"
_ANY_FILE = "pipeline.experiment.trial.user_file"
_ANY_CIRCUIT = (
    "pipeline.experiment.trial.outputs",
    "pipeline.reduction.reducer",
    "pipeline.reduction.audit",
    "pipeline.verification.dimensions",
)
_BASELINE = "pipeline.constraints.tseitin"
_PRESOLVE = "pipeline.solving.presolve.engine"
_EVERY_PROOF = ("pipeline.experiment.trial.prover", _PRESOLVE, *PROOF_CHECKERS)


class Origin(NamedTuple):
    """How an instance is made. `readers` are the modules that read it, if it comes from a file."""

    generator: str
    readers: tuple[str, ...]
    layout: str | None


class Fingerprints:
    """`dependencies` has what stands behind each fingerprint that has been given out."""

    def __init__(self) -> None:
        self.dependencies: dict[str, Dependencies] = {}
        # Remembered for one plan only: a plugin may be edited between two runs of one process.
        self._of_modules, self._of_entry = cache(dependencies_of), cache(entry_dependencies)

    def of_instance(self, origin: Origin) -> str:
        baseline = [self._of_modules((_BASELINE,)), self._of_backend(DEFAULT_BACKEND)] if origin.layout else []
        return self._digest([*self._of_origin(origin), *baseline])

    def of_trial(self, origin: Origin, task: str, backend: str, presolve: bool, programs: Dependencies) -> str:
        """`programs` has the digests of the outside files that the backend runs."""
        parts = [*self._of_origin(origin), self._of_modules((TASKS[task].run.__module__,)), programs]
        parts.append(self._of_backend(DEFAULT_BACKEND if backend == AUTO else backend))
        if presolve or backend == AUTO:  # the check of a count presolves, whatever the trial did
            parts.append(self._of_modules((_PRESOLVE,)))
        return self._digest(parts)

    def of_proof(self) -> str:
        """The same for every instance: a proof is tied to its board by the board's digest."""
        return self._digest([self._of_modules(_EVERY_PROOF)])

    def _of_origin(self, origin: Origin) -> list[Dependencies]:
        parts = [self._of_modules((_EVERY_ROW,))]
        if origin.generator == FILES:
            parts.append(self._of_modules((_ANY_FILE, *origin.readers)))
        else:
            parts.append(self._of_entry(GENERATORS, origin.generator))
        if origin.layout is not None:
            parts += [self._of_modules(_ANY_CIRCUIT), self._of_entry(LAYOUTS, origin.layout)]
        return parts

    def _of_backend(self, name: str) -> Dependencies:
        declared = {f"backend {name}": version_of(name)} if name not in BACKENDS.ours else {}
        return self._of_entry(BACKENDS, name) | declared

    def _digest(self, parts: Iterable[Dependencies]) -> str:
        merged = {"python": core_environment()["python"]} | {k: v for part in parts for k, v in part.items()}
        fingerprint = digest(canonical(merged))
        self.dependencies[fingerprint] = merged
        return fingerprint
