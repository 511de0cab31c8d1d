"""Seeds and ids: hashes of canonical JSON, so that they depend on what is run and on nothing else."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from pipeline.core.text import printable


def canonical(content: object) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"))


def readable(text: str) -> dict[str, Any]:
    """Canonical options as they can be shown. Ids hash a file's name as it is, even if that is not UTF-8."""
    return {name: printable(value) if isinstance(value, str) else value for name, value in json.loads(text).items()}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def hasher(fixed: Mapping[str, Any], varying: str) -> Callable[[int | str], str]:
    """The digest of `fixed` plus one more key, as a quick function of that key's value (a number or an id).

    >>> hasher({"a": 1, "z": 2}, "k")("f00") == digest(canonical({"a": 1, "k": "f00", "z": 2}))
    True
    """
    hole = canonical({varying: "\0"})[1:-1]
    before, after = canonical({**fixed, varying: "\0"}).split(hole)
    before += f'"{varying}":'
    return lambda value: digest(f'{before}"{value}"{after}' if type(value) is str else f"{before}{value}{after}")


def seed_of(hashed: str) -> int:
    """53 bits, which survive a trip through a float column or JavaScript."""
    return int(hashed, 16) >> 27
