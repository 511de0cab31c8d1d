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

from pipeline.core.cpus import cpu_model
from pipeline.core.plugins import Registry, installed_version
from pipeline.records.dependencies import plugin_dependencies
from pipeline.records.identity import canonical, digest
from pipeline.records.parts import PACKAGE, PARTS, declared_modules, libraries_in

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
    return code_digest(*(path for _, path in declared_modules()))


@cache
def core_environment() -> Environment:
    """Driver and workers must agree on all of this, since any of it can change some row."""
    return {
        "code": measured_code(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: installed_version(name) for name in libraries_in(PARTS)},
    }


def plugin_environment(registry: Registry, names: Iterable[str]) -> Environment:
    """For each named function from another package, a digest of that package's code and libraries."""
    environment = {}
    for name in names:
        if name in registry.external():
            theirs, _ = plugin_dependencies(registry, name)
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
