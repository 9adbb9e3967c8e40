"""Forgetting at a pace set by the whole network's rows."""

import numpy as np

from grassroots.core.arrays import Array

# Older than this is as good as gone, and the weight must not underflow.
_HALF_LIVES_MAX = 200


def decay(age: float, half_life: float) -> float:
    return float(0.5 ** min(age / half_life, _HALF_LIVES_MAX))


class RowClock:
    """How many rows each agent is known to have learned. Their sum is the time.

    A parcel carries its sender's counts. Whichever side has not heard of some rows is decayed by
    them before the merge, so a row's weight does not depend on the route that it took.
    """

    def __init__(self, half_life_rows: float) -> None:
        self.half_life_rows = half_life_rows
        self.counts = np.zeros(0, np.int64)
        """Indexed by slot. It is replaced and never changed, since messages share it."""

    def tick(self, slot: int, rows: int) -> tuple[float, Array]:
        """Count new rows. Returns the decay of what came before them, and their own weights."""
        self.counts = _widen(self.counts, slot + 1)
        self.counts[slot] += rows
        ages = np.arange(rows - 1, -1, -1) / self.half_life_rows
        return decay(rows, self.half_life_rows), 0.5 ** np.minimum(ages, _HALF_LIVES_MAX)

    def meet(self, counts: Array) -> tuple[float, float]:
        """Take in a parcel's counts. Returns the decay of this side, and that of the parcel."""
        before = int(self.counts.sum())
        self.counts = _widen(self.counts, len(counts))
        np.maximum(self.counts[: len(counts)], counts, out=self.counts[: len(counts)])
        now, half_life = int(self.counts.sum()), self.half_life_rows
        return decay(now - before, half_life), decay(now - int(counts.sum()), half_life)


def _widen(counts: Array, length: int) -> Array:
    wider = np.zeros(max(length, len(counts)), np.int64)
    wider[: len(counts)] = counts
    return wider
