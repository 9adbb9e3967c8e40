"""The ways in which a row can be wrong, each as a share of its tolerance.

A sensor has six *channels*. Two compare it with what the memory expects, so they know its modes:
its error in one row, and its mean error over a window. The others compare it with the baseline:
its surprise given the other sensors, its steps from row to row, and how long it has stood still or
been silent. One more channel, the *joint* one, is the length of a whole row's errors.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.baseline import SCALE_END, USUAL_ROUGHNESS, Baseline, gap_lengths
from grassroots.monitoring.statistics import Scores
from grassroots.monitoring.stored import Stored

KINDS = LEVEL, RELATION, NOISE, SPIKE, STUCK, SILENT = range(6)
SLOW = slice(LEVEL, NOISE + 1)
"""The channels that are averaged over a window."""

# A window's mean counts for no more than this many times that of its last few rows, so that an
# alarm ends with its fault and not a window later.
_LAST_ROWS = 4
_LAST_FACTOR = 2.0
# In the joint channel an error counts up to this many scales, and a row alone for this share.
_JOINT_SCALES_MAX = 20.0
_ALONE = 0.65
_STUCK_WINDOWS = 3


class Tolerances(NamedTuple):
    sensors: Array
    """(6, n): in the sensor's units, or in rows. Infinite for a channel that is not watched."""
    scale: Array
    """(n,): the size of each sensor's healthy errors."""
    joint: float

    @classmethod
    def of(cls, baseline: Baseline, window: int) -> "Tolerances":
        """What a baseline can say alone, about rows that are expected at its mean."""
        sensors = np.full((len(KINDS), len(baseline.mean)), np.inf)
        sensors[SLOW] = baseline.tolerances.reshape(3, -1) * baseline.scale
        sensors[STUCK, baseline.lively] = _STUCK_WINDOWS * window
        sensors[SILENT] = baseline.gap_rows_max
        return cls(np.where(np.isnan(sensors), np.inf, sensors), baseline.scale, np.inf)


class Strain(NamedTuple):
    """m rows, as shares of the tolerances. Above 1 is a fault."""

    sensors: Array
    """(m, 6, n)"""
    joint: Array
    """(m,): before it is divided by its tolerance."""
    lasting_joint: Array
    """(m,): the same, but less for a row that is alone in being far off."""
    means: Array
    """(m, 3, n): the slow channels over the window, with their signs."""
    errors: Array
    """(m, n): in the sensors' units, and 0 for a gap."""


class Channels(Stored):
    """Measures one stream's rows in order."""

    STORED = ("_tail", "_error", "_last", "_runs")
    BLANKS: ClassVar = {"_tail": 0, "_error": 0, "_last": np.nan, "_runs": 0}

    def __init__(self, window: int, n: int) -> None:
        self._tail = np.zeros((window, 3, n))
        self._error = np.zeros(n)
        self._last = np.full(n, np.nan)
        self._runs = np.zeros((2, n), dtype=np.int64)
        """For how many rows each sensor has been stuck, and silent."""

    def measure(
        self, rows: Array, expected: Array, baseline: Baseline, scores: Scores, limits: Tolerances
    ) -> Strain:
        (m, n), window, tolerances = rows.shape, len(self._tail), limits.sensors
        values = np.concatenate([self._tail, np.empty((m, 3, n))])
        # Nothing is expected of a sensor whose scale is unknown.
        errors, new = rows - expected + 0 * limits.scale, values[window:]
        steps = np.abs(rows - np.concatenate([self._last[None], rows[:-1]]))
        still = (steps == 0) & (errors != 0)
        new[:, LEVEL], new[:, NOISE] = errors, steps * (errors != 0)
        new[:, RELATION] = baseline.subspace.surprises(scores.rows) * baseline.scale
        errors[np.isnan(errors)] = new[np.isnan(new)] = 0
        new /= tolerances[SLOW]
        new[:, NOISE] = (new[:, NOISE] - USUAL_ROUGHNESS) / (1 - USUAL_ROUGHNESS)
        new.clip(-SCALE_END, SCALE_END, out=new)
        sums = values.cumsum(axis=0)
        means = (sums[window:] - sums[:m]) / window
        last = sums[window:] - sums[window - _LAST_ROWS : -_LAST_ROWS]

        sensors = np.empty((m, len(KINDS), n))
        np.minimum(np.abs(means), np.abs(last) * (_LAST_FACTOR / _LAST_ROWS), out=sensors[:, SLOW])
        sensors[:, NOISE] *= means[:, NOISE] > 0
        sensors[:, SPIKE] = np.abs(errors) / tolerances[SPIKE]
        runs = []
        for kind, holds, before in zip(
            (STUCK, SILENT), (still, np.isnan(rows)), self._runs, strict=True
        ):
            lengths = gap_lengths(holds, before) if holds.any() else np.zeros((1, n), np.int64)
            sensors[:, kind] = lengths / tolerances[kind]
            runs.append(lengths[-1])

        joints = _joint(np.concatenate([self._error[None], errors]), limits.scale)
        self._tail, self._error = values[m:], errors[-1]
        self._last, self._runs = rows[-1].copy(), np.array(runs)
        return Strain(sensors, *joints, means, errors)


def _joint(errors: Array, scale: Array) -> tuple[Array, Array]:
    """(m,): the length of every two rows in a row of (m + 1, n) errors, which halves the noise."""
    scaled = (errors / scale).clip(-_JOINT_SCALES_MAX, _JOINT_SCALES_MAX)
    scaled[:, np.isnan(scale)] = 0
    singles, pairs = (
        np.sqrt(np.einsum("ij,ij->i", v, v)) for v in (scaled, scaled[1:] + scaled[:-1])
    )
    # One wild row may be the tail of the noise, so it counts for less than two that agree.
    return pairs, np.clip(3 * np.minimum(singles[1:], singles[:-1]), pairs * _ALONE, pairs)
