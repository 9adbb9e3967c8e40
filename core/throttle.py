"""A bound on how often the same thing is logged."""

import math
from collections.abc import Hashable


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
