"""Python modules as files: where one is, what it imports, and a digest that only a change to its code alters.

Nothing here imports the module that it looks at.
"""

import ast
import hashlib
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

_DIGEST_LENGTH = 16
_MAY_HAVE_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class ModuleSource(NamedTuple):
    """`digest` ignores comments, docstrings and layout. For `from a import b`, `imports` has `a.b`, module or not."""

    digest: str
    imports: frozenset[str]


@cache
def spec_of(module: str) -> ModuleSpec | None:
    """None if there is no such module."""
    parent, _, name = module.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent:
            return importlib.util.find_spec(module)
        if (package := spec_of(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(name, list(package.submodule_search_locations))
    return None


def path_of(module: str) -> Path | None:
    spec = spec_of(module)
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


def source_of(module: str) -> ModuleSource | None:
    """As it is on disk now. None for a module without a file of its own."""
    if (path := path_of(module)) is None:
        return None
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    return parsed(path.read_bytes(), package)


@cache
def parsed(content: bytes, package: str = "") -> ModuleSource:
    r"""
    >>> parsed(b"import a.b; x = 1").digest == parsed(b"'Why.'\nimport a.b\n\nx = (1)  # how").digest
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
