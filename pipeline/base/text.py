"""Text that can be stored and shown, whatever it came from."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


def first_few(names: Sequence[str], separator: str, most: int = 3) -> str:
    """
    >>> first_few("abcde", ", ")
    'a, b, c and 2 more'
    """
    shown = separator.join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def printable(text: str) -> str:
    r"""Python reads a byte that is not UTF-8 as a lone surrogate, which no file can hold. This spells it out.

    >>> print(printable("caf\udce9"))
    caf\udce9
    """
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def harmless(text: str) -> str:
    """Somebody else's text, without the characters that would steer a terminal."""
    return _CONTROLS.sub("?", printable(text.replace("\r\n", "\n")))


def with_output(message: str, output: bytes) -> str:
    """A message, and under it the end of what a program printed, if it printed anything."""
    text = harmless(output.decode(errors="replace")).strip()
    return f"{message}\nThe end of its output:\n{text}" if text else message
