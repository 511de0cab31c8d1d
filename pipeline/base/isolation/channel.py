"""Python objects over a pair of pipes, each as its length and then its pickle.

`multiprocessing.connection` does the same, but importing it would add a tenth to the start-up of a command.
"""

import math
import os
import pickle
import select
import time
from typing import Any

_LENGTH_BYTES = 8


class Channel:
    """One end. It owns both file descriptors."""

    # The length or the pickle that is being read, and the part of it that has yet to come.
    _content: bytearray
    _is_length: bool
    _unfilled: memoryview

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptors = incoming, outgoing
        self._incoming = open(incoming, "rb", buffering=0)  # noqa: SIM115
        self._outgoing = open(outgoing, "wb", buffering=0)  # noqa: SIM115
        self._poller = select.poll()
        self._poller.register(incoming, select.POLLIN)
        self._expect(_LENGTH_BYTES, is_length=True)

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        (we_read, they_write), (they_read, we_write) = os.pipe(), os.pipe()
        return cls(we_read, we_write), cls(they_read, they_write)

    def send(self, message: object) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        unsent = memoryview(len(content).to_bytes(_LENGTH_BYTES) + content)
        while unsent:
            unsent = unsent[self._outgoing.write(unsent) :]

    def is_ready(self, wait_s: float = 0.0) -> bool:
        """Whether a message, or the end of them all, is there to be received."""
        return bool(self._poller.poll(1000 * wait_s))

    def receive(self) -> Any:
        """Raises `EOFError` once the other end is closed."""
        self.read_until(math.inf)
        content = self._content
        self._expect(_LENGTH_BYTES, is_length=True)
        return pickle.loads(content)

    def read_until(self, deadline: float) -> bool:
        """Whether a whole message is in by that monotonic time. If not, the next call goes on with the part that is.

        So neither a huge message nor a sender that stops halfway can hold the reader up. Raises as `receive` does.
        """
        while self._unfilled:
            if deadline < math.inf and not self.is_ready(max(deadline - time.monotonic(), 0)):
                return False
            if not (received := self._incoming.readinto(self._unfilled)):
                raise EOFError
            self._unfilled = self._unfilled[received:]
            if self._is_length and not self._unfilled:
                self._expect(int.from_bytes(self._content), is_length=False)
            elif self._unfilled and time.monotonic() > deadline:
                return False
        return True

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _expect(self, size: int, is_length: bool) -> None:
        self._content = bytearray(size)
        self._is_length = is_length
        self._unfilled = memoryview(self._content)
