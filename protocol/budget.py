"""How many bytes an agent may send, and when.

A quarter of the day's budget can be spent at once and the rest comes evenly, so no 24 hours exceed
it. Estimates and summaries leave a reserve untouched, for heartbeats, acknowledgements and alarms.
"""

import math

from grassroots.core.throttle import TokenBucket

# What TCP/IP, its acknowledgement and the encryption add to a frame, and to each further packet.
_FRAME_BYTES = 150
_PACKET_SHARE = 0.06
_DAY_S = 86_400
# The shares of a day's budget that can be spent at once, and of those that is the reserve.
_AT_ONCE = 0.25
_RESERVE = 0.2
# Heartbeats, of about this size, slow down to take no more than this share of what comes evenly.
_HEARTBEATS_SHARE = 0.25
_HEARTBEAT_BYTES = 20


def _cost(size: int) -> float:
    return size * (1 + _PACKET_SHARE) + _FRAME_BYTES


def _per_s(bytes_a_day: float) -> float:
    return (1 - _AT_ONCE) * bytes_a_day / _DAY_S


def heartbeat_s_of(bytes_a_day: float | None) -> float:
    """The shortest heartbeat that a budget can pay for."""
    return (
        _cost(_HEARTBEAT_BYTES) / (_HEARTBEATS_SHARE * _per_s(bytes_a_day)) if bytes_a_day else 0.0
    )


class Budget:
    def __init__(self) -> None:
        self.bytes_a_day: float | None = None
        self._bucket: TokenBucket | None = None

    def configure(self, bytes_a_day: float | None, now: float) -> None:
        if bytes_a_day != self.bytes_a_day:
            spent, self.bytes_a_day, self._bucket = self.spent(now), bytes_a_day, None
            if bytes_a_day is not None:
                self._bucket = TokenBucket(_AT_ONCE * bytes_a_day, _per_s(bytes_a_day))
                self._bucket.spend(min(spent, self._bucket.capacity), now)

    def spent(self, now: float) -> float:
        """What has yet to be earned back."""
        return self._bucket.capacity - self._bucket.level(now) if self._bucket else 0.0

    @property
    def eases_at(self) -> float:
        """Until then, it is more than half spent."""
        return self._bucket.holds_at(self._bucket.capacity / 2) if self._bucket else -math.inf

    def is_tight(self, now: float) -> bool:
        return self._bucket is not None and now < self.eases_at

    def resume(self, spent: float, at: float) -> None:
        if self._bucket:
            self._bucket.spend(spent, at)

    def spend(self, size: int, now: float) -> None:
        if self._bucket:
            self._bucket.spend(_cost(size), now)

    def pay(self, size: int, now: float) -> bool:
        """Spend on a frame if the budget `covers` it, and return whether it did."""
        if self._bucket is None:
            return True
        if is_covered := self.covers(size, now):
            self.spend(size, now)
        return is_covered

    def covers(self, size: int, now: float) -> bool:
        """Whether a frame can be paid for, out of the reserve if need be."""
        return not self._bucket or self._bucket.level(now) >= _cost(size)

    def affords_at(self, size: int) -> float:
        """From when a frame can be paid for without touching the reserve."""
        if not self._bucket:
            return -math.inf
        return self._bucket.holds_at(_cost(size) + _RESERVE * self._bucket.capacity)
