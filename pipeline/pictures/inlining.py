"""What goes inside the page, so that it is one file: its modules as one script, and its data as JSON."""

import base64
import re
import zlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.M)
_EXPORT = re.compile(r"^export (?=(?:async function|function\*?|const|class) (\w+))", re.M)
_COMPRESSION = 4
_MAX_RAW_BYTES = 1024  # a page has hundreds of small arrays, and a browser is slow to start on each compressed one


def source(name: str) -> str:
    return (files(__package__) / "viewer" / name).read_text(encoding="utf-8")


def script(entry: str) -> str:
    """The module `entry`, after all that it imports. Each keeps its own scope, as a function that returns its exports.

    Only `import { a, b } from "./name.js";`, and `export` before a declaration, are understood.
    """
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        text = source(f"{name}.js")
        for _, imported in _IMPORT.findall(text):
            if imported not in modules:
                add(imported)
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", text))
        exports = ", ".join(_EXPORT.findall(text))
        modules[name] = f"modules.{name} = await (async () => {{\n{body}return {{ {exports} }};\n}})();"

    add(entry)
    return "\n\n".join(["const modules = {};", *modules.values()])


def plain(value: Any) -> Any:
    """For JSON, as viewer/data.js reads it: a record's fields in camel case, and an array in Base64."""
    if isinstance(value, np.ndarray):
        raw = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
        is_compressed = len(raw) > _MAX_RAW_BYTES
        packed = base64.b64encode(zlib.compress(raw, _COMPRESSION) if is_compressed else raw).decode()
        return {"arrayOf": value.dtype.name, "packed": packed, "isCompressed": is_compressed}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {re.sub("_(.)", lambda found: found[1].upper(), key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
