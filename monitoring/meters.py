"""Running hours, energy and other readings that only rise, whose level is always new."""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.stored import Stored

_GAUGE, _RATE, _IGNORED = range(3)
_RISES_MIN = 3
# A fall to under half is a reset if it is as rare as this. A switch falls as often as it rises.
_RISES_A_RESET = 20


class Meters(Stored):
    """A meter that rises in most rows is watched by its rate, and one that seldom ticks is not."""

    STORED = ("kinds", "_last", "_counts")
    BLANKS: ClassVar = {"kinds": _GAUGE, "_last": np.nan, "_counts": 0}

    def __init__(self, n: int, kinds: Array | None = None) -> None:
        self.kinds = np.full(n, _GAUGE) if kinds is None else kinds
        self._last = np.full(n, np.nan)
        self._counts = np.zeros((4, n))
        """Of steps, rises, falls and resets."""

    def read(self, rows: Array) -> Array:
        """The next (m, n) rows, with rates in place of the meters."""
        if self.kinds.any() or not self._counts[2].all():
            before = np.concatenate([self._last[None], rows[:-1]])
            steps, self._last = rows - before, rows[-1].copy()
            resets = (steps < 0) & (rows >= 0) & (rows < before / 2)
            moves = [~np.isnan(steps), steps > 0, (steps < 0) & ~resets, resets]
            self._counts = self._counts + np.sum(moves, axis=1)
            if self.kinds.any():
                # Single precision hides the rounding of a difference between two large readings.
                rates = np.where(steps < 0, np.nan, np.minimum(steps, 1e38)).astype(np.float32)
                return np.asarray(np.choose(self.kinds, [rows, rates, 0.0]))
        return rows.copy()

    def review(self) -> Array:
        """Decide which sensors are meters, and return those that are now read in another way."""
        steps, rises, falls, resets = self._counts
        meters = (falls == 0) & (rises >= np.maximum(_RISES_MIN, _RISES_A_RESET * resets))
        found = np.where(rises > steps / 2, _RATE, _IGNORED)
        old = self.kinds
        self.kinds = np.where(meters, np.where(old == _GAUGE, found, old), _GAUGE)
        return np.asarray(self.kinds != old)

    def reread(self, rows: Array) -> Array:
        """The stream's first rows again, as they are now read."""
        return Meters(rows.shape[1], self.kinds).read(rows)
