"""Bounds on how often something happens."""

import math
from collections.abc import Hashable

# A lasting problem is logged this often: soon enough to be seen, and too seldom to fill a disk.
REPEAT_S = 60.0


class Throttle:
    """Lets each key through once in `interval_s`. Keys must come from a small, fixed set."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._allowed_at: dict[Hashable, float] = {}

    def allows(self, key: Hashable, now: float) -> bool:
        if now - self._allowed_at.get(key, -math.inf) < self._interval_s:
            return False
        self._allowed_at[key] = now
        return True


class TokenBucket:
    """Starts full, and fills at `per_s` up to its `capacity`. It can be overdrawn."""

    def __init__(self, capacity: float, per_s: float) -> None:
        self.capacity, self.per_s = capacity, per_s
        self._full_at = -math.inf

    def level(self, now: float) -> float:
        return self.capacity - max(self._full_at - now, 0) * self.per_s

    def spend(self, amount: float, now: float) -> None:
        self._full_at = max(self._full_at, now) + amount / self.per_s

    def holds_at(self, amount: float) -> float:
        """From when it holds this much."""
        spare = self.capacity - amount
        return self._full_at - spare / self.per_s if spare >= 0 else math.inf
