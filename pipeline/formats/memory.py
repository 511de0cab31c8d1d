"""What keeps the cost per byte of a large file down to that of a small one."""

import ctypes
import io
import mmap
from contextlib import suppress

_LARGE = 1 << 22


def read_whole(stream: io.BufferedReader, size: int) -> bytes:
    """The content of a file that is expected to have `size` bytes.

    A small buffer is memory that the process has used before. A large one is fresh, and the kernel takes longer to
    hand it over, 4 KiB at a time, than we take to parse it. So, as NumPy does for its arrays, we ask for huge pages.
    """
    if size < _LARGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return stream.read()
    content = io.BytesIO(bytes(size))  # no page is touched yet, and `getvalue` makes no copy
    with content.getbuffer() as buffer:
        _ask_for_huge_pages(buffer)
        filled = stream.readinto(buffer)
    content.seek(filled)
    content.truncate()
    content.write(stream.read())  # if the file has grown
    return content.getvalue()


def _ask_for_huge_pages(buffer: memoryview) -> None:
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    skipped = -address % mmap.PAGESIZE
    start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(len(buffer) - skipped)
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
