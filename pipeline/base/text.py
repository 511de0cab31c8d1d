"""Text that can be stored and shown, whatever it came from."""

from collections.abc import Sequence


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
