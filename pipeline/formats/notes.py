"""Something the user should know about a file, though it is no error."""

import warnings


class FormatWarning(UserWarning):
    """A format could not hold something, or a reader had to choose."""


def note(message: str) -> None:
    warnings.warn(message, FormatWarning, stacklevel=2)
