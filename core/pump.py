"""Drives a state machine from an asyncio loop: one step per burst of events, or per timer."""

import asyncio
import math
import time
from collections.abc import Callable


class Pump:
    """`step(now)` does what is due, and returns when to be called again at the latest."""

    def __init__(self, step: Callable[[float], float]) -> None:
        self._step = step
        self._done: asyncio.Future[None] | None = None
        self.stopped = self._queued = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    async def run(self) -> None:
        """Step until `stop`. An error in a step ends the run, and is raised here."""
        if self.stopped:
            return
        self._loop = asyncio.get_running_loop()
        self._done = self._loop.create_future()
        self.soon()
        try:
            await self._done
        finally:
            if self._timer is not None:
                self._timer.cancel()

    def soon(self) -> None:
        """Step once the loop has handled the other events that are ready."""
        if self._done is not None and not self._queued:
            self._queued = True
            self._loop.call_soon(self._run_step)

    def from_thread(self) -> Callable[[], None]:
        """A `soon` that any thread may call."""
        loop = asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(self.soon)

        return wake

    def stop(self) -> None:
        self.stopped = True
        if self._done is not None and not self._done.done():
            self._done.set_result(None)

    def fail(self, error: Exception) -> None:
        if self._done is not None and not self._done.done():
            self._done.set_exception(error)

    def _run_step(self) -> None:
        self._queued = False
        if self._done is None or self._done.done():
            return
        now = time.monotonic()
        try:
            wake = self._step(now)
        except Exception as error:
            self.fail(error)
        else:
            self.by(wake, now)

    def by(self, wake: float, now: float) -> None:
        """Step at that time, or sooner."""
        if wake <= now:
            self.soon()
        elif wake < self._timer_at and self._done is not None:
            # A timer that fires early costs one empty step, which is cheaper than moving it.
            if self._timer is not None:
                self._timer.cancel()
            delay_s = max(wake - time.monotonic(), 0.001)
            self._timer, self._timer_at = self._loop.call_later(delay_s, self._ring), wake

    def _ring(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self.soon()
