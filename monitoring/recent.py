"""The last few blocks of rows, which wait to be learned in case an alarm follows them."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.memory import Memory
from grassroots.monitoring.stored import Stored

# So that a fault which builds up is caught before its beginning is learned.
_LEAD_WINDOWS = 3


class Recent(Stored):
    STORED = ("rows", "alarms", "released")

    def __init__(self, n: int, window: int, first: int = 0) -> None:
        self._window = window
        self.rows, self.alarms = Memory.of(np.empty((0, n))), np.empty(0, dtype=bool)
        self.released = first
        """The rows before this one have been learned, or never will be."""

    def add(self, rows: Memory, alarms: Array, kept: int) -> None:
        self.rows = (self.rows + rows)[-kept:]
        self.alarms = np.concatenate([self.alarms, alarms])[-kept:]

    def alarmed(self, since: int) -> Memory:
        if not (which := self.alarms & (self.rows.born >= since)).any():
            return self.rows[:0]
        return self.rows.smoothed()[which]

    def release(self, until: int) -> Memory:
        """The healthy windows before that row, once each."""
        born, first, self.released = self.rows.born, self.released, max(self.released, until)
        return self.rows[(born >= first) & (born < until) & healthy(self.alarms, self._window)]

    def release_all(self, since: int) -> Memory:
        """Every window from that row on that has not been learned, healthy or not."""
        born, first = self.rows.born, self.released
        self.released = int(born[-1]) + 1
        is_new = (born >= first) | ~healthy(self.alarms, self._window)
        return self.rows[is_new & (born >= since)]


def healthy(alarms: Array, window: int) -> Array:
    """The rows of each window that has no alarm in it or just after it."""
    counts = np.bincount(np.flatnonzero(alarms) // window, minlength=len(alarms) // window + 1)
    ahead = np.convolve(counts, np.ones(_LEAD_WINDOWS + 1))[_LEAD_WINDOWS:]
    return np.asarray(np.repeat(ahead == 0, window)[: len(alarms)])
