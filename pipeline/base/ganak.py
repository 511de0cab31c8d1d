"""Ganak, the one solver that an installation may lack: pyganak has no wheel for an older Linux, and no source."""

from importlib import import_module

from pipeline.base.errors import LimitError


def require_ganak() -> None:
    """Loads it. Raises `LimitError` if it is missing, or was installed from a newer machine than this one."""
    try:
        import_module("pyganak")
    except ImportError as error:
        cause = "is not installed" if isinstance(error, ModuleNotFoundError) else f"does not load here ({error})"
        raise LimitError(
            f"a part is too wide to count without Ganak, and pyganak {cause}; `pip install pyganak` needs Linux with"
            " glibc 2.34 or later, or macOS on arm64; solving, and inferring the certain cells, need no count"
        ) from None


def has_ganak() -> bool:
    """Loads it if it can be loaded."""
    try:
        require_ganak()
    except LimitError:
        return False
    return True
