"""Which count an agent is in, and when to begin another.

A *count* is one run of push-sum, begun from every agent's own summary. What is diffused is only a
cache of those: when an agent has reason to *doubt* it, it begins a count with a higher label, and
whoever hears of that drops what it holds and joins. One mechanism so mends every fault.

A count costs bytes, so the network backs off. Each one adds to its *heat*, which cools by one an
hour, and the heat sets the wait before the next. A passing fault is mended at once, and an agent
that flaps for good causes one count an hour.
"""

import math
from typing import NamedTuple

from grassroots.protocol.items import Notice

_HOUR_S = 3600.0
# The wait is an hour at this heat, and halves for every `_HEAT_PER_DOUBLING` below it. So it is
# never much over a fifth of the time that the trouble has lasted.
_HEAT_MAX = 48
_HEAT_PER_DOUBLING = 3
# Faults come in clusters, such as a restart and the new roster that follows it.
_GATHER_S = 0.25


class Label(NamedTuple):
    number: int = 0
    founder: int = 0
    """Tells apart the counts that agents began at the same moment."""


class Counting:
    def __init__(self) -> None:
        self.label = Label()
        self.doubted_at = math.inf
        self._wished_at = math.inf
        self._urgent = False
        self._cold_at = self._allowed_at = -math.inf

    def doubt(self, now: float, *, urgent: bool = False) -> None:
        """An `urgent` doubt is an operator's, and does not wait for the network to cool."""
        self.doubted_at = min(self.doubted_at, now)
        self._urgent |= urgent

    def wish(self, at: float) -> None:
        """A count would improve the estimate, though nothing is wrong. Such a one adds no heat."""
        self._wished_at = min(self._wished_at, at)

    @property
    def due(self) -> float:
        """When to begin a count."""
        allowed_at = -math.inf if self._urgent else self._allowed_at
        return min(max(self.doubted_at + _GATHER_S, allowed_at), self._wished_at)

    def begin(self, founder: int, now: float) -> None:
        if self.doubted_at < math.inf:
            heat = min(self.heat(now) + 1, _HEAT_MAX)
            self._cold_at = now + heat * _HOUR_S
            self._allowed_at = now + _HOUR_S * 2 ** ((heat - _HEAT_MAX) / _HEAT_PER_DOUBLING)
        self.join(Label(self.label.number + 1, founder))

    def join(self, label: Label) -> None:
        self.label, self._urgent = label, False
        self.doubted_at = self._wished_at = math.inf

    def hear(self, notice: Notice, now: float) -> None:
        self._cold_at = max(self._cold_at, now + notice.heat * _HOUR_S)
        self._allowed_at = max(self._allowed_at, now + min(notice.wait_s, _HOUR_S))

    def heat(self, now: float) -> float:
        return min(max(self._cold_at - now, 0.0) / _HOUR_S, _HEAT_MAX)

    def wait_s(self, now: float) -> float:
        return max(self._allowed_at - now, 0.0)
