"""What produced a row: the code, the libraries and the machine."""

import hashlib
import json
import platform
import subprocess
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline.base.cores import cpu_model
from pipeline.base.plugins import Registry, installed_version
from pipeline.records.dependencies import OURS, PROOF_CHECKERS, Dependencies, dependencies_of
from pipeline.records.identity import canonical, digest

PACKAGE = Path(__file__).parent.parent
# Driver and workers must agree on these, since a change to any can change some row. Reports and scheduling cannot.
_MEASURED_CODE = (
    "base",
    "boards",
    "circuits",
    "constraints",
    "verification",
    "formats",
    "generators",
    "reduction",
    "solving",
    "experiment/trial",
    "records/rows.py",
    "records/packing.py",
)
_MEASURED_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "python-sat",
    "highspy",
    "ortools",
    "pyganak",
    "gmpy2",
    *PROOF_CHECKERS.values(),
)
_OTHER_LIBRARIES = ("sweeplab", "dask", "distributed", "pandas", "pyarrow", "hydra-core")

Environment = dict[str, str]


def code_digest(*places: Path) -> str:
    """A digest of the source files at or under these places."""
    hashed = hashlib.sha256()
    for place in places:
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if path.suffix in (".py", ".html", ".css", ".js") or path == place:
                hashed.update(hashlib.sha256(path.read_bytes()).digest())
    return hashed.hexdigest()[:16]


def measured_code() -> str:
    return code_digest(*(PACKAGE / part for part in _MEASURED_CODE))


@cache
def core_environment() -> Environment:
    return {
        "code": measured_code(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: installed_version(name) for name in _MEASURED_LIBRARIES},
    }


def measured_modules() -> list[str]:
    files = (path for part in _MEASURED_CODE for path in (PACKAGE / part, *(PACKAGE / part).rglob("*.py")))
    return [".".join([OURS, *path.relative_to(PACKAGE).with_suffix("").parts]) for path in files]


def entry_dependencies(registry: Registry, name: str) -> Dependencies:
    """Those of a generator, backend or layout, with the version of its package if that is not ours."""
    modules = [registry.module_of(name), getattr(registry.load(name), "__module__", None) or OURS]
    if name in registry.ours:
        return dependencies_of(modules)
    versions = {package: installed_version(package) for package in _packages_behind(registry.group, name)}
    return dependencies_of(modules, versions) | {f"package {package}": version for package, version in versions.items()}


@cache
def _packages_behind(group: str, name: str) -> list[str]:
    """Remembered, since it reads every installed package and a busy worker asks once a second."""
    return [point.dist.name for point in metadata.entry_points(group=group, name=name) if point.dist]


def plugin_environment(registry: Registry, names: Iterable[str]) -> Environment:
    """For each named function from another package, a digest of that package's code and libraries."""
    environment = {}
    for name in names:
        if name in registry.external():
            theirs = {k: v for k, v in entry_dependencies(registry, name).items() if k.partition(".")[0] != OURS}
            environment[f"{registry.kind} {name}"] = digest(canonical(theirs))
        elif name not in registry.ours:
            environment[f"{registry.kind} {name}"] = "not installed"
    return environment


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Each entry of `ours` that `theirs` does not share, as "name: theirs, not ours"."""
    return [
        f"{name} {theirs.get(name, 'missing')}, not {value}"
        for name, value in ours.items()
        if theirs.get(name) != value
    ]


def commit() -> str | None:
    """The commit of the checkout, marked if it has changes, or the commit that pip installed from."""
    if (PACKAGE.parent / ".git").exists():
        command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    try:
        origin = metadata.distribution("sweeplab").read_text("direct_url.json") or "{}"
    except metadata.PackageNotFoundError:
        return None
    return json.loads(origin).get("vcs_info", {}).get("commit_id")


def machine() -> dict[str, Any]:
    return {"host": platform.node(), "platform": platform.platform(), "cpu": cpu_model()}


def driver() -> dict[str, Any]:
    return {
        "commit": commit(),
        "driver": machine(),
        "versions": {name: installed_version(name) for name in _OTHER_LIBRARIES},
    }
