"""What produced a row: the source code, the libraries and the machine.

A row's fingerprint is a hash of its `Dependencies`: a digest of each module and the version of each library that it
depends on. A stored row is stale when that fingerprint has changed.

sweeplab's own modules and libraries are declared in `parts`. A plugin declares nothing, so its imports are followed
until they reach a library or sweeplab. A module counts by its source wherever it can change without a new version: in
the plugin's own package, in an editable install, and where no distribution owns it.
"""

import ast
import hashlib
import importlib.util
import json
import platform
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.plugins import Registry, installed_version
from pipeline.process.limits import cpu_model
from pipeline.records.parts import OURS, PACKAGE, PARTS, declared_modules, libraries_in, part_of, with_used
from pipeline.records.rows import canonical_json, digest
from pipeline.reduction.layouts import LAYOUTS, layout_named

Dependencies = dict[str, str]  # the digest of each module, and the version of each library
Environment = dict[str, str]

_SOURCE_PREFIX = "source "
_DRIVER_LIBRARIES = ("sweeplab", "dask", "distributed", "pandas", "pyarrow", "hydra-core")  # these change no row
_MAY_HAVE_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
_OWN_SOURCE_HASH = hashlib.sha256(Path(__file__).read_bytes()).digest()  # so a new parser ignores old cache files

_version = cache(installed_version)


# What a run records about itself


@cache
def core_environment() -> Environment:
    """Return everything that can change a row. The driver and its workers must agree on all of it."""
    return {
        "code": measured_code_digest(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: _version(name) for name in libraries_in(PARTS)},
    }


def plugin_environment(registry: Registry, names: Iterable[str]) -> Environment:
    """Return a digest of the code and libraries of each named entry that comes from another package."""
    environment = {}
    for name in names:
        if name in registry.external():
            dependencies, _ = plugin_dependencies(registry, name)
            environment[f"{registry.kind} {name}"] = digest(canonical_json(dependencies))
        elif name not in registry.ours:
            environment[f"{registry.kind} {name}"] = "not installed"
    return environment


def environment_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Describe each entry of `ours` that is different or missing in `theirs`."""
    return [
        f"{name} {theirs[name]} instead of {value}" if name in theirs else f"no {name}"
        for name, value in ours.items()
        if theirs.get(name) != value
    ]


def measured_code_digest() -> str:
    """Return a digest of all the source files that can change a row, as they are on disk now.

    Unlike a fingerprint, it hashes their bytes, so an edit to a comment changes it too.
    """
    return files_digest(path for _, path in declared_modules())


def files_digest(paths: Iterable[Path]) -> str:
    return _short_hash(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths))


def describe_machine() -> dict[str, Any]:
    return {"host": platform.node(), "platform": platform.platform(), "cpu": cpu_model()}


def describe_driver() -> dict[str, Any]:
    versions = {name: _version(name) for name in _DRIVER_LIBRARIES}
    return {"commit": current_commit(), "driver": describe_machine(), "versions": versions}


class Requirement(NamedTuple):
    """An installed distribution. `is_from_index` is false if it was installed from a folder, a file or a repository."""

    version: str
    is_from_index: bool


def installed_requirements(names: Iterable[str]) -> dict[str, Requirement]:
    """Return sweeplab, the installed ones among these distributions, and all that those need, by normalized name."""
    from packaging import requirements, utils

    found, seen = {}, set()
    pending = [(name, "") for name in ("sweeplab", *names)]
    while pending:
        name, extra = pending.pop()
        if (name := utils.canonicalize_name(name), extra) in seen:
            continue
        seen.add((name, extra))
        with suppress(metadata.PackageNotFoundError):
            distribution = metadata.distribution(name)
            fields = distribution.metadata
            found[name] = Requirement(fields["Version"], name != "sweeplab" and not _install_origin(distribution))
            lines = (line for line in fields.get_all("Requires-Dist") or () if extra or "extra ==" not in line)
            for needed in map(requirements.Requirement, lines):
                if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                    pending += [(needed.name, one) for one in ("", *needed.extras)]
    return dict(sorted(found.items()))


def requirements_text(requirements: Mapping[str, Requirement]) -> str:
    """Return a file for `pip install -r`. It only mentions what pip must not look for in a package index."""
    lines = [f"# Python {platform.python_version()} on {platform.platform()}"]
    if commit := current_commit():
        lines.append(f"# sweeplab is at commit {commit}")
    lines += [
        f"{name}=={version}" if is_from_index else f"# {name}=={version} must be installed from its own source"
        for name, (version, is_from_index) in sorted(requirements.items(), key=lambda item: item[1].is_from_index)
    ]
    return "\n".join(lines) + "\n"


def describe_layouts(layouts: Iterable[str]) -> dict[str, Any]:
    """Return the size formulas of the plugin layouts among these, so that a report can do without the plugins."""
    plugins = {name: layout_named(name) for name in layouts if name not in LAYOUTS.ours}
    return {
        name: {"quantities": dict(layout.quantities), "formulas": list(map(asdict, layout.formulas))}
        for name, layout in plugins.items()
    }


def current_commit() -> str | None:
    """Return the commit of the checkout, with "-dirty" if it has changes, or the commit that pip installed from."""
    with suppress(OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        return _install_origin(metadata.distribution("sweeplab")).get("vcs_info", {}).get("commit_id")
    return None


# The dependencies of sweeplab's parts and of plugins


def is_source(value: str) -> bool:
    """Return whether a value in `Dependencies` is the digest of a module, as opposed to a library's version."""
    return value.startswith(_SOURCE_PREFIX)


def distributions_in(dependencies: Dependencies) -> list[str]:
    """Return the libraries and the plugins' own packages, without modules, backends' versions and outside programs."""
    names = (name.removeprefix("package ") for name, value in dependencies.items() if not is_source(value))
    return [name for name in names if " " not in name]


def part_dependencies(part: str) -> Dependencies:
    """Return the modules and libraries that a part declares, without those of the parts that it uses."""
    sources = {module: read_source(module) for module in _modules_by_part().get(part, ())}
    digests = {module: _SOURCE_PREFIX + source.digest for module, source in sources.items() if source}
    return digests | {library: _version(library) for library in libraries_in([part])}


@cache
def _modules_by_part() -> dict[str | None, list[str]]:
    modules: dict[str | None, list[str]] = {}
    for module, _ in declared_modules():
        modules.setdefault(part_of(module), []).append(module)
    return modules


def parts_used_by(imports: Iterable[str]) -> set[str]:
    """Return the parts that code can reach by importing these modules of sweeplab, or names in them.

    A plugin that imports a function such as `pipeline.solve` can reach every part. A top-level class reaches none.
    """
    parts = [part_of(name) for name in imports if not name.removeprefix(f"{OURS}.")[0].isupper()]
    return with_used(filter(None, parts)) if all(parts) else set(PARTS)


def plugin_dependencies(registry: Registry, name: str) -> tuple[Dependencies, set[str]]:
    """Return the dependencies of a generator, backend or layout from another package, and the parts that it uses."""
    providers = _providers(registry.group, name)
    found = {f"package {provider}": installed_version(provider) for provider in providers}
    pending = [registry.module_of(name), getattr(registry.load(name), "__module__", None) or registry.module_of(name)]
    sweeplab_imports: set[str] = set()
    seen: set[str] = set()
    while pending:
        target = pending.pop()
        package = target.partition(".")[0]
        if package == OURS:
            sweeplab_imports.add(target)
        elif package in sys.stdlib_module_names:
            continue
        elif libraries := _owning_libraries(package, providers):
            found |= {library: _version(library) for library in libraries}
        else:
            # Importing a.b.c also runs a and a.b.
            for module in set(accumulate(target.split("."), "{}.{}".format)) - seen:
                seen.add(module)
                if source := read_source(module):
                    found[module] = _SOURCE_PREFIX + source.digest
                    pending += source.imports
    return found, parts_used_by(sweeplab_imports)


@cache
def _providers(group: str, name: str) -> tuple[str, ...]:
    """Return the distributions that provide an entry point. It is cached because a busy worker asks every second."""
    return tuple(point.dist.name for point in metadata.entry_points(group=group, name=name) if point.dist)


@cache
def _owning_libraries(package: str, plugin_distributions: Collection[str]) -> list[str]:
    """Return the distributions whose versions stand for a top-level package. If there are none, its source counts.

    Only the folders that hold the package are searched, and file lists are not parsed. This is many times faster
    than `importlib.metadata.packages_distributions`.
    """
    if (spec := find_module(package)) is None:
        return []
    folders = {str(Path(location).parent) for location in spec.submodule_search_locations or [spec.origin or ""]}
    is_namespace = spec.origin is None  # an editable install can add to such a package from any other folder
    installed = metadata.distributions(path=sys.path if is_namespace else sorted(folders))
    owners = [one for one in installed if _contains(one, package)]
    if any(owner.name in plugin_distributions or _is_editable(owner) for owner in owners):
        return []
    return [owner.name for owner in owners]


def _contains(distribution: metadata.Distribution, package: str) -> bool:
    if declared := distribution.read_text("top_level.txt"):
        return package in declared.split()
    files = "\n" + (distribution.read_text("RECORD") or "")
    return f"\n{package}/" in files or f"\n{package}." in files


def _is_editable(distribution: metadata.Distribution) -> bool:
    is_declared_editable = _install_origin(distribution).get("dir_info", {}).get("editable")
    return bool(is_declared_editable) or distribution.read_text("SOURCES.txt") is not None


def _install_origin(distribution: metadata.Distribution) -> dict[str, Any]:
    return json.loads(distribution.read_text("direct_url.json") or "{}")


# Reading a module's source. Nothing here imports the module that it reads.


class ModuleSource(NamedTuple):
    """A module's digest, which ignores comments, docstrings and formatting, and its imports.

    For `from a import b`, `imports` has `a.b`, whether or not that is a module.
    """

    digest: str
    imports: frozenset[str]


@cache
def find_module(module: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but without importing the module's parent packages."""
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
    """Read a module as it is on disk now. Return None if it has no file of its own."""
    if (path := module_path(module)) is None:
        return None
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return _parse_with_cache(path, path.read_bytes(), package)


@cache
def _parse_with_cache(path: Path, content: bytes, package: str) -> ModuleSource:
    """Parse a source file, or reuse the result that is saved beside its bytecode.

    Parsing would take a fifth of a small run. A saved result is used only if the hash of the file's content matches,
    so timestamps play no part. Like bytecode, it is not saved in a read-only folder or under `python -B`.
    """
    key = hashlib.sha256(_OWN_SOURCE_HASH + package.encode() + b"\0" + content).hexdigest()
    cache_file = Path(importlib.util.cache_from_source(path)).with_suffix(".digest")
    with suppress(OSError, ValueError, TypeError):
        saved_key, saved_digest, saved_imports = json.loads(cache_file.read_bytes())
        if saved_key == key:
            return ModuleSource(saved_digest, frozenset(saved_imports))
    source = parse_source(content, package)
    if not sys.dont_write_bytecode:
        with suppress(OSError):
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            cache_file.write_text(json.dumps([key, source.digest, sorted(source.imports)]))
    return source


def parse_source(content: bytes, package: str = "") -> ModuleSource:
    r"""Digest source code by its syntax tree, and list its imports. Relative imports are resolved in `package`.

    >>> parse_source(b"import a.b; x = 1") == parse_source(b"'Why.'\nimport a.b\n\nx = (1)  # how")
    True
    """
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):  # a compiled extension, for example
        return ModuleSource(_short_hash(content), frozenset())
    imports = {name for statement in _strip_and_walk(tree) for name in _imported_names(statement, package)}
    if b"import_module" in content:
        imports.update(_import_module_arguments(tree, package))
    return ModuleSource(_short_hash(ast.dump(tree, annotate_fields=False).encode()), frozenset(imports))


def _strip_and_walk(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every statement that can run, at any depth, and delete the docstrings from the tree on the way."""
    if isinstance(node, _MAY_HAVE_DOCSTRING) and ast.get_docstring(node, clean=False) is not None:
        del node.body[0]
    is_for_types = isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
    for block in ("orelse",) if is_for_types else _BLOCK_FIELDS:
        for statement in getattr(node, block, ()):
            yield statement
            yield from _strip_and_walk(statement)


def _imported_names(statement: ast.AST, package: str) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        module = _absolute_name("." * statement.level + (statement.module or ""), package)
        return [f"{module}.{alias.name}" for alias in statement.names]
    return []


def _import_module_arguments(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield the module of each call to `import_module` with a constant name."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(attr="import_module"), [ast.Constant(str(name)), *_]
            ):
                yield _absolute_name(name, package)


def _absolute_name(module: str, package: str) -> str:
    try:
        return importlib.util.resolve_name(module, package)
    except ImportError:
        return module.lstrip(".")


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
