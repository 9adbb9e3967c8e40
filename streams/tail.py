"""One file that is still being written, read as if it had no end."""

import io
import os
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from grassroots.streams.limits import POLL_S
from grassroots.streams.source import Source

_LAST_BYTES = 1024
_ROTATION_GRACE_S = 0.5
"""A writer may go on with the old file for a moment after it is renamed."""
_LOOK_S = 2.0
"""The kernel does not tell of everything, such as a folder on the path that is replaced."""
_EVENTS_BYTES = 4096


class Tail(io.FileIO):
    """It ends only once it is rotated or the source is closed.

    Until then, `read` waits a while at its end and gives None, as for any file without news.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self._held = ExitStack()
        super().__init__(path)
        self._path, self._source = path, source
        self._last = b""
        self._select = self._held.enter_context(source.waiting.selecting())
        self._events: IO[bytes] | None = None
        self._is_told = False
        """Whether the kernel tells of this file's writes. For a network's disk it does not."""
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            with suppress(OSError):  # A user may have only so many watches.
                events = self._events = self._held.enter_context(INotify())
                events.add_watch(path, flags.MODIFY | flags.ATTRIB | flags.MOVE_SELF)
                # If the path is a link, it may be made to lead elsewhere.
                events.add_watch(path, flags.ATTRIB | flags.DONT_FOLLOW | flags.MASK_ADD)

    def close(self) -> None:
        self._held.close()
        super().close()

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._last = b""
        return super().seek(offset, whence)

    def read(self, size: int | None = -1, /) -> Any:
        moved, has_waited, has_run_out = time.monotonic(), False, False
        while not self._source.closed.is_set():
            # The last bytes are read again: a file may have been emptied and filled further.
            super().seek(-len(self._last), os.SEEK_CUR)
            data = super().read(len(self._last) + (size or 0))
            if not data.startswith(self._last):
                break
            if fresh := data[len(self._last) :]:
                self._last = data[-_LAST_BYTES:]
                self._is_told &= not has_run_out
                return fresh
            is_named, is_replaced = self._fate()
            if is_replaced and time.monotonic() > moved + _ROTATION_GRACE_S:
                break
            if has_waited and not is_replaced:
                return None
            has_run_out = not self._wait(_LOOK_S if is_named and self._is_told else POLL_S)
            moved, has_waited = moved if is_replaced else time.monotonic(), True
        return b""

    def _wait(self, longest_s: float) -> bool:
        if (is_woken := self._select(self._events, longest_s)) and self._events:
            self._is_told = bool(os.read(self._events.fileno(), _EVENTS_BYTES))
        return is_woken

    def _fate(self) -> tuple[bool, bool]:
        """Whether the path still names this file, and whether another has taken over.

        Until something is written to the new file, the writer may still be at the old one.
        """
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False, False
        is_named = os.path.samestat(named, os.fstat(self.fileno()))
        return is_named, named.st_size > 0 and not is_named
