"""When a channel is in fault. Its mean over a window comes in as a share of its tolerance.

A channel latches when it is beyond its tolerance both from the baseline and from where it has
lately been, so slow drift is followed until a refit can learn it. Drift that outruns the refits
latches at twice the tolerance. A latched channel's "lately" stands still, and it lets go within
half a tolerance of either place.

Nothing is learned during an alarm, so one that outlasted its fault would last for ever. Hence:

- The other channels go on following their drift, without bound until a refit has caught up.
- A repair seldom restores the very same level. A channel that went off the scale lets go as soon as
  it is within its tolerance, and follows its drift from there.
- A joint channel mixes the faulty sensor with drifting ones. When a sensor that was plainly at
  fault has come back, the joint channels start afresh.
"""

import numpy as np

from grassroots.core.arrays import Array, Arrays

CHECKS = 4
"""How many times a window the channels are checked."""
PAST_CHECKS = 20 * CHECKS
SCALE_END = 2.5
"""A row counts for at most this many tolerances, so a few wild rows cannot latch a channel."""
_OFF_SCALE = 2.4
_DRIFT_MAX = 2.0
_PLAIN = 1.5
_HYSTERESIS = 0.5


class Latches:
    """Of the c channels, the first and the last n belong to one sensor each. The rest are joint."""

    def __init__(self, past: Array, n: int, *, stale: bool = False) -> None:
        self.past = past
        """(PAST_CHECKS, c): the channels at the latest checks."""
        self.stale = np.full(past.shape[1], stale)
        """(c,): which channels have not been near the baseline since an alarm."""
        self._joint = np.ones(past.shape[1], dtype=bool)
        self._joint[:n] = self._joint[-n:] = False
        self._peaks = np.zeros(past.shape[1])
        """(c,): how far each latched channel has been, and 0 for the others."""
        self._fresh_checks = 0

    def update(self, means: Array) -> Array:
        """Which channels are latched after each of (checks, c) checks."""
        latched = np.zeros(means.shape, dtype=bool)
        if np.abs(means).max() < 1 and not (self._fresh_checks or self._peaks.any()):
            self._remember(means)
            self.stale[:] = False
            return latched
        start = 0
        while start < len(means):
            before = self._peaks > 0
            # A bounded look ahead, because a change of state throws the rest of it away.
            ahead = 1 if self._fresh_checks else 2 * PAST_CHECKS
            stop = start + self._advance(means[start : start + ahead])
            latched[start:stop], latched[stop - 1] = before, self._peaks > 0
            start = stop
        return latched

    def state(self) -> Arrays:
        return {
            "past": self.past.copy(),
            "stale": self.stale.copy(),
            "peaks": self._peaks.copy(),
            "fresh_checks": np.array(self._fresh_checks),
        }

    def restore(self, state: Arrays) -> None:
        self.past, self.stale, self._peaks = (state[k].copy() for k in ("past", "stale", "peaks"))
        self._fresh_checks = int(state["fresh_checks"])

    def _advance(self, means: Array) -> int:
        """Take the checks up to the first that latches or frees a channel, and count them."""
        before, far = self._peaks > 0, np.abs(means)
        followed = np.where(before, self.past[0], means)
        lately = self._lately(followed)
        peaks = np.maximum(np.maximum.accumulate(far), self._peaks)
        stale = self.stale & (np.logical_and.accumulate(far >= 1) | before.any())

        margin = _HYSTERESIS * before
        latched = np.minimum(far, np.abs(means - lately)) > 1 - margin
        latched |= (far > _DRIFT_MAX - margin) & (before | ~stale)
        repaired = before & (peaks > _OFF_SCALE) & (far < 1)
        latched &= ~repaired

        changes = (latched != before).any(axis=1)
        last = int(changes.argmax()) if changes.any() else len(means) - 1
        after, afresh = latched[last], repaired[last]
        plain = before & ~self._joint & (peaks[last] > _PLAIN)
        if plain.any() and not (after & ~self._joint).any():
            self._fresh_checks = CHECKS + 1
        if self._fresh_checks:
            self._fresh_checks -= 1
            after, afresh = after & ~self._joint, afresh | self._joint

        self._remember(followed[: last + 1])
        self.past = np.where(
            afresh, means[last], np.where(after & ~before, lately[last], self.past)
        )
        self._peaks = np.where(before, peaks[last], far[last]) * after
        self.stale = stale[last] | after.any()
        return last + 1

    def _lately(self, means: Array) -> Array:
        """For each check, the mean of those before the window that it judges."""
        sums = np.concatenate([np.zeros_like(means[:1]), self.past, means]).cumsum(axis=0)
        span = PAST_CHECKS - CHECKS
        lately: Array = (sums[span : span + len(means)] - sums[: len(means)]) / span
        return lately

    def _remember(self, means: Array) -> None:
        self.past = np.concatenate([self.past[len(means) :], means[-PAST_CHECKS:]])
