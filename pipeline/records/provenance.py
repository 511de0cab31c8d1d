"""What produced a row: the code, the libraries and the machine."""

import ast
import hashlib
import importlib.util
import json
import platform
import subprocess
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.plugins import Registry, installed_version
from pipeline.process.cpus import cpu_model
from pipeline.records.parts import OURS, PACKAGE, PARTS, declared_modules, libraries_in, part_of, with_used
from pipeline.records.rows import canonical_json, digest
from pipeline.reduction.layouts import LAYOUTS, SizeFormula, layout_named

# Python modules as files: where one is, what it imports, and a digest that only a change to its code alters.
#
# Nothing here imports the module that it looks at.


_DIGEST_LENGTH = 16
_MAY_HAVE_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class ModuleSource(NamedTuple):
    """`digest` ignores comments, docstrings and layout. For `from a import b`, `imports` has `a.b`, module or not."""

    digest: str
    imports: frozenset[str]


@cache
def find_module(module: str) -> ModuleSpec | None:
    """None if there is no such module."""
    parent, _, name = module.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent:
            return importlib.util.find_spec(module)
        if (package := find_module(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(name, list(package.submodule_search_locations))
    return None


def module_path(module: str) -> Path | None:
    spec = find_module(module)
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


def read_source(module: str) -> ModuleSource | None:
    """As it is on disk now. None for a module without a file of its own."""
    if (path := module_path(module)) is None:
        return None
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return parse_source(path.read_bytes(), package)


@cache
def parse_source(content: bytes, package: str = "") -> ModuleSource:
    r"""
    >>> parse_source(b"import a.b; x = 1").digest == parse_source(b"'Why.'\nimport a.b\n\nx = (1)  # how").digest
    True
    """
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):  # compiled code, for one
        return ModuleSource(_digest(content), frozenset())
    imports = {name for statement in _statements(tree) for name in _imported(statement, package)}
    if b"import_module" in content:
        imports.update(_imported_by_call(tree, package))
    return ModuleSource(_digest(ast.dump(tree, annotate_fields=False).encode()), frozenset(imports))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All that can run, at any depth. Docstrings are taken out of the tree on the way."""
    if isinstance(node, _MAY_HAVE_DOCSTRING) and ast.get_docstring(node, clean=False) is not None:
        del node.body[0]
    is_for_types = isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
    for block in ("orelse",) if is_for_types else _BLOCKS:
        for inner in getattr(node, block, ()):
            yield inner
            yield from _statements(inner)


def _imported(statement: ast.AST, package: str) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        module = _absolute("." * statement.level + (statement.module or ""), package)
        return [f"{module}.{alias.name}" for alias in statement.names]
    return []


def _imported_by_call(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name)), *_]
            ):
                yield _absolute(name, package)


def _absolute(module: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(module, package)
    except ImportError:
        return module.lstrip(".")


# The digests of the modules, and the versions of the libraries, behind a part of sweeplab or a plugin.
#
# Our own are declared in `parts`. A plugin need not declare anything, so its imports are followed until they reach a
# library or sweeplab. Its code counts by its source wherever it can change under one version: in the plugin's own
# package, in an editable install, and in a module that no distribution owns.


Dependencies = dict[str, str]  # the digest of each module, and the version of each library

_SOURCE = "source "

_version = cache(installed_version)
_distributions = cache(metadata.packages_distributions)  # slow, and needed only for plugins


def is_source(value: str) -> bool:
    """Whether a value in `Dependencies` is a module's digest, and not a version."""
    return value.startswith(_SOURCE)


def part_dependencies(part: str) -> Dependencies:
    """Those that it declares itself, without the parts that it uses."""
    sources = {module: read_source(module) for module in _modules() if part_of(module) == part}
    digests = {module: _SOURCE + source.digest for module, source in sources.items() if source}
    return digests | {library: _version(library) for library in libraries_in([part])}


@cache
def _modules() -> list[str]:
    return [module for module, _ in declared_modules()]


def parts_used_by(names: Iterable[str]) -> set[str]:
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
                if source := read_source(module):
                    found[module] = _SOURCE + source.digest
                    pending += source.imports
    return found, parts_used_by(ours)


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


def measured_code_digest() -> str:
    return code_digest(*(path for _, path in declared_modules()))


@cache
def core_environment() -> Environment:
    """Driver and workers must agree on all of this, since any of it can change some row."""
    return {
        "code": measured_code_digest(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: installed_version(name) for name in libraries_in(PARTS)},
    }


def plugin_environment(registry: Registry, names: Iterable[str]) -> Environment:
    """For each named function from another package, a digest of that package's code and libraries."""
    environment = {}
    for name in names:
        if name in registry.external():
            theirs, _ = plugin_dependencies(registry, name)
            environment[f"{registry.kind} {name}"] = digest(canonical_json(theirs))
        elif name not in registry.ours:
            environment[f"{registry.kind} {name}"] = "not installed"
    return environment


def environment_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Each entry of `ours` that `theirs` does not share, as "name: theirs, not ours"."""
    return [
        f"{name} {theirs.get(name, 'missing')}, not {value}"
        for name, value in ours.items()
        if theirs.get(name) != value
    ]


def current_commit() -> str | None:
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


def describe_machine() -> dict[str, Any]:
    return {"host": platform.node(), "platform": platform.platform(), "cpu": cpu_model()}


def describe_driver() -> dict[str, Any]:
    return {
        "commit": current_commit(),
        "driver": describe_machine(),
        "versions": {name: installed_version(name) for name in _OTHER_LIBRARIES},
    }


# The size formulas of other packages' layouts, in a run's record, so that a report needs none of those packages.


class Declared(NamedTuple):
    quantities: Mapping[str, str]
    formulas: Sequence[SizeFormula]


def describe_layouts(layouts: Iterable[str]) -> dict[str, Any]:
    theirs = {name: layout_named(name) for name in layouts if name not in LAYOUTS.ours}
    return {
        name: {"quantities": dict(layout.quantities), "formulas": list(map(asdict, layout.formulas))}
        for name, layout in theirs.items()
    }


def declared_in(runs: Iterable[Mapping[str, Any]], layouts: Iterable[str]) -> dict[str, Declared]:
    """Ours as they are now, and any other as its latest run recorded it. No code of theirs is run."""
    latest = {name: record for run in runs for name, record in run.get("layouts", {}).items()}
    wanted = set(layouts)
    ours = {name: layout_named(name) for name in LAYOUTS.ours if name in wanted}
    found = {name: Declared(layout.quantities, layout.formulas) for name, layout in ours.items()}
    for name in sorted(wanted & latest.keys() - ours.keys()):
        try:
            formulas = [SizeFormula(**formula) for formula in latest[name]["formulas"]]
            found[name] = Declared(dict(latest[name]["quantities"]), formulas)
        except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
            warnings.warn(f"the stored formulas of layout {name!r} are damaged, and left out: {error}", stacklevel=1)
    return found
