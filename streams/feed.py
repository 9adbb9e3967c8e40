"""A source read in a thread of its own, for a program that must never wait."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from grassroots.core.errors import DataError, GrassrootsError
from grassroots.streams.block import Block, Position
from grassroots.streams.source import Source

_BLOCKS_MAX = 2
_CATCH_UP_S = 1.0
_BEHIND_S = 10.0


class Feed:
    """Starts reading at once. `wake` is called, from the thread, whenever there is news.

    While the buffer is full the source is not read, which holds back a file, a pipe or a PUSH
    socket. A source that cannot be held back counts what it loses in `dropped`.
    """

    def __init__(
        self,
        source: Source,
        *,
        position: Position | None = None,
        rate: float | None = None,
        wake: Callable[[], None],
    ) -> None:
        self.source = source
        self.columns: tuple[str, ...] | None = None
        self._rate, self._wake = rate, wake
        self._buffer: deque[Block] = deque()
        self._room = threading.Semaphore(_BLOCKS_MAX)
        self._closed = threading.Event()
        self._is_over = False
        self._error: GrassrootsError | None = None
        self._due = self._offered_at = 0.0
        self._drops = 0, -math.inf
        threading.Thread(target=self._run, args=(position,), name="feed", daemon=True).start()

    @property
    def ended(self) -> bool:
        """Whether every row has been taken and no more will come, with or without an `error`."""
        return self._is_over and not self._buffer

    @property
    def error(self) -> GrassrootsError | None:
        """Why the source failed. It shows once the rows before the failure have been taken."""
        return self._error if self.ended else None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.source.notes, *filter(None, [self.source.no_labels]))

    @property
    def remarks(self) -> Mapping[str, str]:
        return self.source.remarks

    @property
    def skipped(self) -> int:
        return self.source.skipped

    @property
    def dropped(self) -> int:
        return self.source.dropped

    def is_behind(self, now: float) -> bool:
        """Whether a live source's rows wait long to be taken, or have lately been dropped."""
        if self.dropped != self._drops[0]:
            self._drops = self.dropped, now
        lag_s = self.source.lag_s + (now - self._offered_at if self._buffer else 0)
        return self.source.live and (lag_s > _BEHIND_S or now - self._drops[1] < _BEHIND_S)

    def take(self) -> Block | None:
        """The next block, or None if there is none now. Look at `ended` after the last one."""
        if not self._buffer:
            return None
        block = self._buffer.popleft()
        self._room.release()
        if self.ended:
            self._notify()
        return block

    def close(self) -> None:
        self._closed.set()
        self._room.release()
        self.source.close()

    def _run(self, position: Position | None) -> None:
        try:
            self.source.start(position)
            self.columns = self.source.columns
            self._notify()
            for block in iter(self.source.read, None):
                for piece in self._paced(block):
                    self._room.acquire()
                    if self._closed.is_set():
                        return
                    self._offered_at = time.monotonic()
                    self._buffer.append(piece)
                    self._notify()
        except GrassrootsError as error:
            self._error = None if self._closed.is_set() else error
        except Exception as error:  # A user's iterator can raise anything.
            self._error = DataError(f"the source failed: {type(error).__name__}: {error}")
            self._error.__cause__ = error
        finally:
            self.source.close()
            self._is_over = True
            self._notify()

    def _paced(self, block: Block) -> Iterator[Block]:
        if self._rate is None:
            yield block
            return
        for piece in block.paced(self._rate):
            now = time.monotonic()
            # After a long hold-up the replay goes on at its rate, and not in a burst.
            self._due = now if self._due < now - _CATCH_UP_S else self._due
            self._closed.wait(min(self._due - now, threading.TIMEOUT_MAX))
            self._due += len(piece.rows) / self._rate
            yield piece

    def _notify(self) -> None:
        if not self._closed.is_set():
            with suppress(RuntimeError):  # The event loop may have closed first.
                self._wake()
