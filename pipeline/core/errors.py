"""The errors a user can meet. Each carries the exit status of the command line."""

import difflib
from collections.abc import Iterable


class SweeplabError(Exception):
    """Base of every error that sweeplab raises on purpose."""

    exit_status = 2


class VerificationError(SweeplabError):
    """An answer failed an independent check."""

    exit_status = 1


class InputError(SweeplabError, ValueError):
    """A file, option or argument is wrong."""


class LimitError(SweeplabError):
    """The work would pass a limit on size, time or memory."""

    exit_status = 3


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, with the nearest one as a suggestion.

    >>> print(unknown("backend", "cadicl", ["cadical", "highs"]))
    unknown backend 'cadicl'; did you mean 'cadical'?
    """
    choices = list(known)
    if close := difflib.get_close_matches(str(name), choices, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {close[0]!r}?")
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return InputError(f"unknown {what} {name!r}; " + (f"choose from {listed}" if choices else "there are none"))
