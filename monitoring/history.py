"""A bounded, fair sample of an agent's past."""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.stored import Stored

_WINDOWS_MIN = 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def evenly_spread(numbers: Array) -> Array:
    """Values in (0, 1) that serve as random ones, and depend on each number alone."""
    return np.asarray(np.maximum((numbers + 1) * _GOLDEN_RATIO % 1, 1e-12))


class History(Stored):
    """Whole windows of rows, so that the sample shows how sensors move as well as where they lie.

    A window's chance of being kept falls by e for every `memory` windows after it.
    """

    STORED = ("windows", "numbers", "count")
    BLANKS: ClassVar = {"windows": np.nan}

    def __init__(self, window: int, n: int, capacity: int, memory: float) -> None:
        self._capacity, self._memory = capacity, memory
        self.windows = np.empty((0, window, n))
        self.numbers = np.empty(0, dtype=np.int64)
        """Each window's place in the stream."""
        self.count = 0
        """How many windows were ever added."""

    def add(self, windows: Array, numbers: Array) -> None:
        """Take (k, w, n) windows."""
        self.count += len(windows)
        numbers = np.concatenate([self.numbers, numbers])
        # Weighted sampling by the Gumbel trick.
        priorities = numbers / self._memory - np.log(-np.log(evenly_spread(numbers)))
        order = np.argsort(-priorities)
        if len(order) > self._capacity and not (has := self.coverage()).all():
            # A sensor that came late would otherwise take as long to be known as the rest took.
            has = np.concatenate([has, ~np.isnan(windows).all(axis=1)])[order]
            is_needed = (has & (has.cumsum(axis=0) <= _WINDOWS_MIN)).any(axis=1)
            order = order[np.argsort(~is_needed, kind="stable")]
        kept = np.sort(order[: self._capacity])
        if len(kept) and kept[-1] >= len(self.windows):
            self.windows = np.concatenate([self.windows, windows])[kept]
            self.numbers = numbers[kept]

    def coverage(self) -> Array:
        """(k, n): which windows have a reading of each sensor."""
        has = ~np.isnan(self.windows[:, 0])
        return np.asarray(has if has.all() else ~np.isnan(self.windows).all(axis=1))

    def keep(self, which: Array) -> None:
        if which.any():
            self.windows, self.numbers = self.windows[which], self.numbers[which]
