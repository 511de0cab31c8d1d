"""The digests of the modules, and the versions of the libraries, behind a part of sweeplab or a plugin.

Our own are declared in `parts`. A plugin need not declare anything, so its imports are followed until they reach a
library or sweeplab. Its code counts by its source wherever it can change under one version: in the plugin's own
package, in an editable install, and in a module that no distribution owns.
"""

import json
import sys
from collections.abc import Collection, Iterable
from functools import cache
from importlib import metadata
from itertools import accumulate

from pipeline.core.plugins import Registry, installed_version
from pipeline.records.parts import OURS, PARTS, declared_modules, libraries_in, part_of, with_used
from pipeline.records.sources import source_of

Dependencies = dict[str, str]  # the digest of each module, and the version of each library

_SOURCE = "source "

_version = cache(installed_version)
_distributions = cache(metadata.packages_distributions)  # slow, and needed only for plugins


def is_source(value: str) -> bool:
    """Whether a value in `Dependencies` is a module's digest, and not a version."""
    return value.startswith(_SOURCE)


def part_dependencies(part: str) -> Dependencies:
    """Those that it declares itself, without the parts that it uses."""
    sources = {module: source_of(module) for module in _modules() if part_of(module) == part}
    digests = {module: _SOURCE + source.digest for module, source in sources.items() if source}
    return digests | {library: _version(library) for library in libraries_in([part])}


@cache
def _modules() -> list[str]:
    return [module for module, _ in declared_modules()]


def parts_behind(names: Iterable[str]) -> set[str]:
    """The parts that importing these modules, or names in them, brings into use.

    A plugin that calls `pipeline.solve` or the like may reach any part. One that imports only a class does not.
    """
    parts = [part_of(name) for name in names if not name.removeprefix(f"{OURS}.")[0].isupper()]
    return with_used(filter(None, parts)) if all(parts) else set(PARTS)


def plugin_dependencies(registry: Registry, name: str) -> tuple[Dependencies, set[str]]:
    """The code and libraries of a generator, backend or layout from another package, and the parts that it uses."""
    packages = _packages_behind(registry.group, name)
    found = {f"package {package}": installed_version(package) for package in packages}
    pending = [registry.module_of(name), getattr(registry.load(name), "__module__", None) or registry.module_of(name)]
    ours: set[str] = set()
    seen: set[str] = set()
    while pending:
        target = pending.pop()
        top = target.partition(".")[0]
        if top == OURS:
            ours.add(target)
        elif top in sys.stdlib_module_names:
            continue
        elif libraries := _libraries_behind(top, packages):
            found |= {library: _version(library) for library in libraries}
        else:
            for module in set(accumulate(target.split("."), "{}.{}".format)) - seen:
                seen.add(module)
                if source := source_of(module):
                    found[module] = _SOURCE + source.digest
                    pending += source.imports
    return found, parts_behind(ours)


@cache
def _packages_behind(group: str, name: str) -> tuple[str, ...]:
    """Remembered, since it reads every installed package and a busy worker asks once a second."""
    return tuple(point.dist.name for point in metadata.entry_points(group=group, name=name) if point.dist)


@cache
def _libraries_behind(package: str, own_distributions: Collection[str]) -> list[str]:
    """Empty for a top-level package or module that counts by its source."""
    owners = _distributions().get(package, [])
    return [] if any(owner in own_distributions or _is_editable(owner) for owner in owners) else list(owners)


def _is_editable(distribution: str) -> bool:
    installed = metadata.distribution(distribution)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable")) or installed.read_text("SOURCES.txt") is not None
