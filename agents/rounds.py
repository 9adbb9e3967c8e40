"""The diffusion algorithm: adapt, send, wait, combine.

What is sent, to whom, and what is waited for is the `Exchange`'s to say. With no rows and nothing
that a neighbour lacks, an agent starts no round, so a network that agrees costs nothing.
"""

import math
from collections.abc import Callable

from grassroots.agents.exchange.base import Exchange


class Rounds:
    def __init__(self, exchange: Exchange, pause_s: Callable[[int], float]) -> None:
        """`pause_s` gives an injected fault's pause after each round."""
        self.exchange, self._pause_s = exchange, pause_s
        self.open = False
        self.waiting_s = 0.0
        self._started_at = self._ended_at = self._starts_at = -math.inf

    def advance(self, now: float) -> float:
        """Go as far as one new round, and return when there may be more to do."""
        exchange = self.exchange
        if self.open and now < (deadline := self._finish(now)):
            return deadline
        if exchange.exhausted or not exchange.has_work(now):
            return math.inf
        if now < (start := self._next_start(now)):
            self._starts_at = start
            return start

        self.open, self._started_at, self._starts_at = True, now, -math.inf
        exchange.rounds += 1
        exchange.adapt(now)
        exchange.send(now)
        return self._finish(now)

    def is_held_up(self, now: float) -> bool:
        """Whether, after an item, there is still nothing to do before the time that was given."""
        if not self.exchange.is_passive:
            return False
        return now < (self.exchange.wait(now) if self.open else self._starts_at)

    def _finish(self, now: float) -> float:
        if now < (deadline := self.exchange.wait(now)):
            return deadline
        self.exchange.combine(now)

        self.open, self._ended_at = False, now
        self.waiting_s += now - self._started_at
        return now

    def _next_start(self, now: float) -> float:
        paced = max(self._started_at + self.exchange.interval_s, self._ended_at)
        return max(paced + self._pause_s(self.exchange.rounds), self.exchange.ready_at(now))
