"""All that some modules stand on: the modules that they import, to any depth, and the libraries that those import.

A few of our modules import every choice that a config can make, and a trial uses only one. The walk does not follow
those imports. Whoever asks names the choices that were made, as further starting points:

    trial.runner -> trial.instance -x-> trial.user_file -x-> formats.boards
                                   -x-> reduction.reducer

A library counts by its version. Code that can change under one version counts by its source: ours, a plugin's own
package, an editable install, and a module that no distribution owns.
"""

import json
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib import metadata
from itertools import accumulate

from pipeline.base.plugins import installed_version
from pipeline.records.sources import source_of, spec_of

Dependencies = dict[str, str]  # the digest of each module, and the version of each library

OURS = "pipeline"
_SOURCE = "source "
_LIBRARIES = {"pysat": "python-sat"} | {
    name: name for name in ("numpy", "scipy", "numba", "highspy", "ortools", "pyganak", "gmpy2")
}
PROOF_CHECKERS = {"dratify": "dratify", "cdclkit_native": "cdclkit-native"}  # by the name that each is imported as
_READERS = ("aiger", "aiger_writer", "bench", "blif", "dimacs", "infix", "json_circuit", "pla", "verilog")
# For each of our modules that imports more than any one row needs, what it is not followed into.
_NOT_FOLLOWED: dict[str, tuple[str, ...]] = {
    "experiment.trial.tasks.registry": ("experiment.trial.tasks",),
    "experiment.trial.instance": (
        *("experiment.trial.user_file", "formats"),
        *("experiment.trial.outputs", "reduction", "constraints.tseitin", "verification.dimensions"),
    ),
    "experiment.trial.user_file": ("formats.boards", "formats.circuits.files"),
    "formats.subjects": ("formats.boards",),
    "formats.streams": ("formats.guard",),
    "formats.boards.files": ("formats.boards.exports", "formats.boards.grid.writer"),
    "formats.circuits.files": tuple(f"formats.circuits.{reader}" for reader in _READERS),
    "solving.consistency": ("solving.proving",),  # a trial asks for no proof
    "solving.inference": ("solving.proving",),
    "solving.presolve.presolved": ("solving.presolve",),
    "boards.board": ("pictures",),
    "base.isolation.memory": ("psutil",),
    "verification.solvers": tuple(_LIBRARIES),  # a row names the one that confirmed it, in `verified_with`
}


def dependencies_of(modules: Iterable[str], own_distributions: Collection[str] = ()) -> Dependencies:
    found: Dependencies = {}
    pending = [name for module in modules for name in _with_packages(module)]
    seen = set(pending)
    while pending:
        module = pending.pop()
        if libraries := _libraries_behind(module.partition(".")[0], tuple(own_distributions)):
            found |= {library: _version(library) for library in libraries}
        elif module != OURS and (source := source_of(module)):  # our top module only lists the public names
            found[module] = _SOURCE + source.digest
            reached = {name for target in _followed(module, source.imports) for name in _with_packages(target)}
            pending += reached - seen
            seen |= reached
    return found


def is_source(value: str) -> bool:
    """Whether a value in `Dependencies` is a module's digest, and not a version."""
    return value.startswith(_SOURCE)


def _with_packages(module: str) -> Iterable[str]:
    return accumulate(module.split("."), lambda package, name: f"{package}.{name}")


def _followed(module: str, imports: Iterable[str]) -> Iterator[str]:
    skipped = tuple(f"{place}." for place in _NOT_FOLLOWED.get(module.removeprefix(f"{OURS}."), ()))
    for target in imports:
        if target.partition(".")[0] in sys.stdlib_module_names:
            continue
        if _is_our_api(target):
            yield from _work_behind_the_api()
        elif not f"{target.removeprefix(f'{OURS}.')}.".startswith(skipped):
            yield target


def _is_our_api(target: str) -> bool:
    """A plugin that calls `pipeline.solve` or the like may reach any choice. One that imports a class does not."""
    package, _, name = target.partition(".")
    return package == OURS and "." not in name and not name[:1].isupper() and not (name and spec_of(target))


@cache
def _work_behind_the_api() -> list[str]:
    from pipeline.records.provenance import measured_modules

    return measured_modules()


_version = cache(installed_version)
_distributions = cache(metadata.packages_distributions)  # slow, and needed only for plugins


@cache
def _libraries_behind(package: str, own_distributions: tuple[str, ...]) -> list[str]:
    """Empty for a top-level package or module that counts by its source."""
    if package == OURS:
        return []
    if package in _LIBRARIES:
        return [_LIBRARIES[package]]
    if package in PROOF_CHECKERS:  # the one uses the other wherever it is installed
        return list(PROOF_CHECKERS.values())
    owners = _distributions().get(package, [])
    return [] if any(owner in own_distributions or _is_editable(owner) for owner in owners) else list(owners)


def _is_editable(distribution: str) -> bool:
    installed = metadata.distribution(distribution)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable")) or installed.read_text("SOURCES.txt") is not None
