"""The JSON envelope of problem-reductions: {"type": ..., "variant": ..., "data": ...}."""

import json
import re
from typing import Any

import numpy as np

from pipeline.formats.limits import MAX_JSON_DEPTH
from pipeline.formats.streams import Source, quoted

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)
_OPENING = re.compile(rb"^[ \t]*+\{", re.M)
_STEPS = bytes(1 if byte in b"[{" else 255 for byte in range(256))
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")


def start_of(source: Source) -> int | None:
    """Where the object begins, under any title or comments; None if the text is not JSON."""
    opening = _OPENING.search(source.text, 0, 1 << 16)
    return opening.start() if opening else None


def data_of(source: Source, kind: str, keys: tuple[str, ...]) -> dict[str, Any]:
    """The `data` of a problem of this kind, which has exactly these keys. A bare `data` object will do."""
    start = start_of(source) or 0
    text = b"\n" * source.text.count(b"\n", 0, start) + source.text[start:]
    steps = np.frombuffer(_STRING.sub(b"", text).translate(_STEPS, _NOT_BRACKETS), np.int8)
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_JSON_DEPTH:
        raise source.error(None, f"the JSON is nested past the limit of {MAX_JSON_DEPTH} levels")

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            raise source.error(None, "an object has the same key twice")
        return content

    try:
        content = json.loads(text.decode(), object_pairs_hook=distinct, parse_int=lambda n: int(n[:30]))
    except json.JSONDecodeError as error:
        raise source.error(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}") from None
    if isinstance(content, dict) and "type" in content:
        if content["type"] != kind:
            raise source.error(None, f"the type is {quoted(str(content['type']))}, not {kind!r}")
        content = content.get("data")
    return fields(source, content, keys, "data")


def fields(source: Source, value: Any, keys: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not value.keys() >= set(keys):
        raise source.error(None, f"{where} must be an object with the keys {', '.join(keys)}")
    for key in value.keys() - set(keys):
        raise source.error(None, f"{where} has the key {quoted(key)}, which is not supported")
    return value


def items(source: Source, value: Any, where: str) -> list[Any]:
    if not isinstance(value, list):
        raise source.error(None, f"{where} must be a list")
    return value
