"""When a channel is in fault. Its mean over a window comes in as a share of its tolerance.

A channel latches when it is beyond its tolerance both from the baseline and from where it has
lately been, so slow drift is followed until the next refit can learn it. Drift that outruns the
refits latches at twice the tolerance. A channel lets go within half a tolerance of either place.
"""

import numpy as np

from grassroots.core.arrays import Array

CHECKS = 4
"""How many times a window the channels are checked."""
PAST_CHECKS = 20 * CHECKS
_DRIFT_MAX = 2.0
_HYSTERESIS = 0.5


def latch(sets: Array, resets: Array, before: Array) -> Array:
    """A flip-flop along the first axis: on from a set until a reset. A set wins a tie."""
    numbers = np.arange(1, len(sets) + 1).reshape(-1, *[1] * (sets.ndim - 1))
    # The latest change has the largest number, and its lowest bit says which kind it was.
    changes = np.where(sets | resets, 2 * numbers + sets, before)
    latched: Array = np.maximum.accumulate(changes, axis=0) % 2 == 1
    return latched


class Latches:
    """Of c channels, the first `drifting` may drift. The rest are held to the baseline alone."""

    def __init__(self, past: Array, drifting: int) -> None:
        self._drifts = np.arange(past.shape[1]) < drifting
        self.past = past
        """(PAST_CHECKS, c): the latest checks at which nothing was latched."""
        self.latched = np.zeros(past.shape[1], dtype=bool)

    def update(self, means: Array) -> Array:
        """Which channels are latched after each of (checks, c) checks."""
        latched = np.zeros(means.shape, dtype=bool)
        if np.abs(means).max() <= 1 and not self.latched.any():
            self._remember(means)
            return latched
        start = 0
        while start < len(means):
            # A bounded look ahead, because each change of state throws the rest of it away.
            ahead = means[start : start + 2 * PAST_CHECKS]
            calm = 0 if self.latched.any() else self._pass_calm(ahead)
            start += calm
            if calm < len(ahead):
                held = self._hold(ahead[calm:])
                latched[start : start + len(held)] = held
                start += len(held)
        return latched

    def recent(self) -> Array:
        """(c,): where each channel has lately been."""
        recent: Array = self.past[:-CHECKS].mean(axis=0) * self._drifts
        return recent

    def _pass_calm(self, means: Array) -> int:
        """Take the checks before the first that latches a channel, and count them."""
        sums = np.concatenate([np.zeros_like(means[:1]), self.past, means]).cumsum(axis=0)
        span = PAST_CHECKS - CHECKS
        recent = (sums[span : span + len(means)] - sums[: len(means)]) / span
        faulty = _beyond(means, recent * self._drifts, 0).any(axis=1)
        calm = int(faulty.argmax()) if faulty.any() else len(means)
        self._remember(means[:calm])
        return calm

    def _hold(self, means: Array) -> Array:
        """Take the checks up to the first at which nothing is latched, and give their latches."""
        recent = self.recent()
        resets = ~_beyond(means, recent, _HYSTERESIS)
        latched = latch(_beyond(means, recent, 0), resets, self.latched)
        free = ~latched.any(axis=1)
        if free.any():
            latched = latched[: free.argmax() + 1]
        self.latched = latched[-1]
        return latched

    def _remember(self, means: Array) -> None:
        self.past = np.concatenate([self.past[len(means) :], means[-PAST_CHECKS:]])


def _beyond(means: Array, recent: Array, margin: float) -> Array:
    far = np.abs(means) + margin
    beyond: Array = (far > 1) & (np.abs(means - recent) + margin > 1) | (far > _DRIFT_MAX)
    return beyond
