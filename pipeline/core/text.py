"""Text helpers: making untrusted text safe to store and show, and splitting command lines into words."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

from pipeline.core.errors import InputError

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


def counted(number: int, noun: str) -> str:
    """Return a number followed by a noun, in the plural unless the number is 1.

    >>> counted(1, "trial"), counted(1200, "trial")
    ('1 trial', '1,200 trials')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def join_with_and(items: Sequence[str]) -> str:
    """Join items as a sentence lists them.

    >>> join_with_and("abc")
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_few(names: Sequence[str], separator: str, most: int = 3) -> str:
    """Join the first few names, and count the rest.

    >>> first_few("abcde", ", ")
    'a, b, c and 2 more'
    """
    shown = separator.join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def parse_cell(text: str, where: str) -> tuple[int, int]:
    """Parse an option of the form "ROW,COL"."""
    if not (match := re.fullmatch(r" *(\d{1,9}) *, *(\d{1,9}) *", text)):
        raise InputError(f'{where} must be written as "ROW,COL", not {text!r}')
    return int(match[1]), int(match[2])


def escape_surrogates(text: str) -> str:
    r"""Escape lone surrogates. Python uses them for bytes that are not UTF-8, and they cannot be written to a file.

    >>> print(escape_surrogates("caf\udce9"))
    caf\udce9
    """
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def sanitize(text: str) -> str:
    """Return untrusted text with a question mark in place of each character that could control a terminal."""
    return _CONTROLS.sub("?", escape_surrogates(text.replace("\r\n", "\n")))


def with_output(message: str, output: bytes) -> str:
    """Return a message followed by the end of a program's output, if there is any."""
    text = sanitize(output.decode(errors="replace")).strip()
    return f"{message}\nThe end of its output:\n{text}" if text else message


# The words of a command line. They are never passed to a shell.

_QUOTED = r"""\"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_UNBROKEN = r"""(?:\$\{[^{}]*\}|[^\s,\[\]"'])++"""
# An item of a list in brackets. A comma inside `${...}` is part of the item.
LIST_ITEM = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<bare>{_UNBROKEN}(?: +{_UNBROKEN})*)")
_PLAIN_WORD = re.compile(r"[\w{}=+,./:@%~-]+")
_EXAMPLE = '[cadical, -q, "{cnf}"]'


def parse_words(value: object, where: str) -> list[str]:
    """Return the words of a command line, given as a list, as a list in brackets, or as a line with shell quoting.

    >>> parse_words("solve -t 5 'a b'", "argv"), parse_words('[solve, -t, 5, "a b"]', "argv")
    (['solve', '-t', '5', 'a b'], ['solve', '-t', '5', 'a b'])
    """
    if isinstance(value, str):
        value = _parse_list(value.strip(), where) if value.lstrip().startswith("[") else _split_line(value, where)
    if not isinstance(value, list | tuple):
        raise InputError(f"{where} must be a list of words, such as {_EXAMPLE}, not {value!r}")
    return [_to_word(item, where) for item in value]


def join_words(words: Iterable[str]) -> str:
    """Return a line that `parse_words` splits into these words.

    >>> print(join_words(["solve", "a b", "{cnf}"]))
    solve 'a b' {cnf}
    """
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in words)


def command_option(words: Iterable[str]) -> str:
    """Return the option with which a user gives a stored solver's command again."""
    return f"--command {sanitize(shlex.quote(join_words(words)))}"


def _split_line(line: str, where: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise InputError(f"{where}: cannot read {line!r}: {str(error).lower()}") from None


def _parse_list(text: str, where: str) -> list[str]:
    if not re.fullmatch(r"\[(w(,w)*)?\]", "".join(LIST_ITEM.sub("w", text).split())):
        raise InputError(f"{where}: cannot read {text}; check its brackets, commas and quotes, as in {_EXAMPLE}")
    return [item["bare"] or item["quoted"][1:-1] for item in LIST_ITEM.finditer(text)]


def _to_word(item: object, where: str) -> str:
    if isinstance(item, Mapping) and list(item.values()) == [None]:  # YAML reads an unquoted {cnf} as a mapping
        return f"{{{next(iter(item))}}}"
    if isinstance(item, bool) or not isinstance(item, str | os.PathLike | Real):
        raise InputError(f"{where}: {item!r} is not a word; put it in quotes, as in {_EXAMPLE}")
    if "\0" in (word := str(item)):
        raise InputError(f"{where}: {word!r} has a null character, which no argument can hold")
    return word
