"""Which parts each planned row uses, and the digest of their code and libraries that is stored with it."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pipeline.core.plugins import Registry
from pipeline.experiment.trial.job import AUTO, FILES
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.generators import GENERATORS
from pipeline.records.parts import with_used
from pipeline.records.provenance import (
    Dependencies,
    core_environment,
    part_dependencies,
    parts_used_by,
    plugin_dependencies,
)
from pipeline.records.rows import canonical_json, digest
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import BACKENDS, DEFAULT_BACKEND, version_of
from pipeline.solving.solve import backend_meant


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
        self._of_part, self._of_plugin = cache(part_dependencies), cache(plugin_dependencies)

    def of_instance(self, origin: Origin) -> str:
        baseline = self._of_parts(["tseitin"]) | self._of_backend(DEFAULT_BACKEND) if origin.layout else {}
        return self._digest(self._of_origin(origin) | baseline)

    def of_trial(self, origin: Origin, task: str, backend: str, presolve: bool, programs: Dependencies) -> str:
        """`programs` has the digests of the outside files that the backend runs."""
        found = self._of_origin(origin) | self._of_parts([task]) | programs
        if TASKS[task].takes_backend:
            found |= self._of_backend(backend_meant(backend, None, presolve))
        if presolve:
            found |= self._of_parts(["presolve"])
        if origin.layout and TASKS[task].frees_output:  # the output cell is checked by counting the circuit's solutions
            found |= self._of_parts(["ganak"])
        return self._digest(found)

    def of_proof(self) -> str:
        """The same for every instance: a proof is tied to its board by the board's digest."""
        return self._digest(self._of_parts(["proofs"]))

    def _of_origin(self, origin: Origin) -> Dependencies:
        if origin.generator == FILES:
            found = self._of_parts(parts_used_by(origin.readers))
        else:
            found = self._of_entry(GENERATORS, origin.generator)
        if origin.layout is not None:
            found |= self._of_parts(["reduction"]) | self._of_entry(LAYOUTS, origin.layout)
        return found

    def _of_backend(self, name: str) -> Dependencies:
        if name == AUTO:
            return self._of_parts(["auto"])
        declared = {f"backend {name}": version_of(name)} if name not in BACKENDS.ours else {}
        return self._of_entry(BACKENDS, name) | declared

    def _of_entry(self, registry: Registry, name: str) -> Dependencies:
        if name in registry.ours:
            return self._of_parts(parts_used_by([registry.module_of(name)]))
        theirs, parts = self._of_plugin(registry, name)
        return theirs | self._of_parts(parts)

    def _of_parts(self, parts: Iterable[str]) -> Dependencies:
        return {name: value for part in sorted(with_used(parts)) for name, value in self._of_part(part).items()}

    def _digest(self, found: Dependencies) -> str:
        found = {"python": core_environment()["python"]} | found
        fingerprint = digest(canonical_json(found))
        self.dependencies[fingerprint] = found
        return fingerprint
