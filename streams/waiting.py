"""How the thread that reads a feed sleeps: until there is input, a deadline, or the end.

It never polls. On a small device, ten wake-ups a second would cost as much as all the learning.
"""

import io
import math
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TypeAlias

from grassroots.streams.limits import POLL_S

Select: TypeAlias = Callable[[IO[bytes] | None, float], bool]
"""Waits for a file, at most for so many seconds, and gives whether it can be read."""
_STALE_S = 1.0
"""Whoever has not asked again this long after a deadline has no more use for it."""


class Waiting:
    def __init__(self) -> None:
        self.interrupt: Callable[[], object] = lambda: None
        """What ends the present wait. Set it before looking whether the source is closed."""
        self._deadlines: dict[object, float] = {}

    def end_by(self, asker: object, moment: float) -> None:
        """Let a wait end about then, in place of the asker's earlier deadline."""
        self._deadlines[asker] = moment

    def has_come(self, asker: object, moment: float) -> bool:
        """Whether it is that late. If not, a wait will end when it is."""
        has_come = time.monotonic() >= moment
        self.end_by(asker, math.inf if has_come else moment)
        return has_come

    def next_s(self, longest_s: float = math.inf) -> float | None:
        """How long the wait that begins now may last, or None if there is no limit."""
        if deadlines := self._deadlines:
            now = time.monotonic()
            self._deadlines = {
                k: at for k, at in deadlines.items() if now - _STALE_S < at < math.inf
            }
            # A shorter pause may only be the scheduler's.
            wait_s = max(min(self._deadlines.values(), default=math.inf) - now, POLL_S)
            longest_s = min(wait_s, longest_s)
        return None if longest_s == math.inf else longest_s

    @contextmanager
    def selecting(self) -> Iterator[Select]:
        """Closing one end of a pipe makes the other ready for good, which interrupts `select`."""
        ours, theirs = os.pipe()
        with io.FileIO(ours) as bell, io.FileIO(theirs, "w") as rope:
            self.interrupt = rope.close
            yield partial(self._select, bell)

    def _select(self, bell: IO[bytes], file: IO[bytes] | None, longest_s: float) -> bool:
        files = [bell] if file is None else [bell, file]
        return file in select.select(files, [], [], self.next_s(longest_s))[0]
