"""How the thread that reads a feed sleeps: until there is input, a deadline, or the end.

Polling is left for what nothing announces: ten wake-ups a second cost as much as all the learning.
"""

import math
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, TypeAlias

from grassroots.streams.limits import POLL_S

Select: TypeAlias = Callable[[IO[bytes] | None, float], bool]
"""Waits for a file, at most for so many seconds, and gives whether it can be read."""
WAIT_S_MAX = 86_400.0
"""A deadline can come of any time in a row, and the system refuses a wait of centuries."""


class Waiting:
    def __init__(self) -> None:
        self.interrupt: Callable[[], object] = lambda: None
        """What ends the present wait. Set it before looking whether the source is closed."""
        self._deadlines: dict[object, float] = {}

    def end_by(self, asker: object, moment: float) -> None:
        """Let a wait end about then, in place of the asker's earlier deadline."""
        if moment < math.inf:
            self._deadlines[asker] = moment
        else:
            self._deadlines.pop(asker, None)

    def has_come(self, asker: object, moment: float) -> bool:
        """Whether it is that late. If not, a wait will end when it is."""
        has_come = time.monotonic() >= moment
        self.end_by(asker, math.inf if has_come else moment)
        return has_come

    def next_s(self, longest_s: float = WAIT_S_MAX) -> float:
        """How long the wait that begins now may last."""
        if not self._deadlines:
            return longest_s
        # A shorter pause may only be the scheduler's.
        return min(max(min(self._deadlines.values()) - time.monotonic(), POLL_S), longest_s)

    def ran_out(self) -> None:
        """A wait has ended with no input, so every asker is about to see the time."""
        now = time.monotonic()
        self._deadlines = {asker: at for asker, at in self._deadlines.items() if at > now}

    @contextmanager
    def selecting(self) -> Iterator[Select]:
        """Shutting one of two sockets down makes the other ready for good, even after a fork."""
        bell, rope = socket.socketpair()

        def ring() -> None:
            with suppress(OSError):
                rope.shutdown(socket.SHUT_WR)

        with bell, rope:
            self.interrupt = ring
            yield partial(self._select, bell)

    def _select(self, bell: socket.socket, file: IO[bytes] | None, longest_s: float) -> bool:
        poll = select.poll()
        for one in (bell,) if file is None else (bell, file):
            poll.register(one, select.POLLIN)
        if not (ready := dict(poll.poll(1000 * self.next_s(longest_s)))):
            self.ran_out()
        return file is not None and file.fileno() in ready
