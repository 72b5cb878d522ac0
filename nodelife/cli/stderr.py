"""A stderr that never blocks, so that work goes on and SIGTERM is obeyed when nobody reads it.

The standard library's QueueListener covers only log records, and waits forever at exit for a reader that is stuck.
"""

import io
import os
import select
import threading
import time
from collections.abc import Callable
from typing import TextIO

_ROOM = 8 << 20  # Bytes that may wait: some 30,000 log lines.
_STUCK_AFTER = 2.0
_LONGEST_FLUSH = 20.0


class QueuedStream(io.TextIOWrapper):
    """What does not fit is dropped. `tell_dropped` gets the number of lost lines once the reader has caught up."""

    def __init__(self, stream: TextIO, tell_dropped: Callable[[int], object]) -> None:
        super().__init__(io.FileIO(stream.fileno(), "w", closefd=False), stream.encoding)
        self._waiting, self._dropped, self._moved_at = bytearray(), 0, 0.0
        self._changed = threading.Condition()
        threading.Thread(target=self._drain, args=(stream.fileno(), tell_dropped), name="stderr", daemon=True).start()

    def write(self, text: str) -> int:
        data = text.encode(self.encoding, "backslashreplace")
        with self._changed:
            if not self._waiting:
                self._moved_at = time.monotonic()
            if len(self._waiting) + len(data) > _ROOM:
                self._dropped += text.count("\n")
            else:
                self._waiting += data
            self._changed.notify_all()
        return len(text)

    def flush(self) -> None:
        """Waits for a reader that keeps reading, and not for one that is stuck. Python calls this at exit."""
        latest = time.monotonic() + _LONGEST_FLUSH
        with self._changed:
            while self._waiting and (left := min(self._moved_at + _STUCK_AFTER, latest) - time.monotonic()) > 0:
                self._changed.wait(left)

    def close(self) -> None:
        """The descriptor is not ours to close, and Python has flushed already."""

    def _drain(self, descriptor: int, tell_dropped: Callable[[int], object]) -> None:
        while True:
            with self._changed:
                piece = self._changed.wait_for(lambda: self._waiting[: select.PIPE_BUF])
            try:
                select.select([], [descriptor], [])  # Whoever started us may have made it non-blocking.
                written = os.write(descriptor, piece)
            except OSError:  # The reader has gone, which is no reason to stop halfway through a Node.
                written = len(piece)
            with self._changed:
                del self._waiting[:written]
                self._moved_at = time.monotonic()
                if self._dropped and not self._waiting:
                    tell_dropped(self._dropped)
                    self._dropped = 0
                self._changed.notify_all()
