"""How far a machine may stray from its memory, judged by how far it has strayed before.

Each window leaves the peak of every channel. A tolerance is a multiple of a peak that is rare on
this machine, so a sensor that often spikes may spike, and one that never does may not.
"""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.baseline import Baseline
from grassroots.monitoring.channels import (
    LEVEL,
    RELATION,
    SLOW,
    SPIKE,
    Strain,
    Tolerances,
)
from grassroots.monitoring.screening import quantile
from grassroots.monitoring.stored import Stored

_WINDOWS = 500
_KEPT_MIN = 15
# A sensor that came late is watched once it has been measured for this long.
_WINDOWS_MIN = 8
_CELLS_MAX = 2**18
# A peak must have been reached this often to count as usual, however few the windows.
_TIMES_MIN = 3
# For each channel, the share of windows whose peak is rare, and the multiple of it that is a fault.
_SPIKE_SHARE = 0.02
_SPIKE_TIMES = 8.0
_LEVEL_SHARE = 0.05
_LEVEL_TIMES = 2.5
_JOINT_SHARE = 0.1
_JOINT_TIMES = 1.7
# Few sensors leave a short peak with a long tail, which a multiple alone would not clear.
_JOINT_MIN = 8.0
# With this few windows, a slow tolerance is doubled.
_YOUNG_WINDOWS = 10
# The scale of errors is the peak in this share of windows...
_SCALE_SHARE = 0.25
# ...but no less than these shares of a sensor's whole spread, and of its spread within a window.
_OF_SPREAD = 0.05
_OF_MOVEMENT = 0.5
# So that a sensor which spikes in this share of windows does not take over the joint channel.
_OFTEN_SHARE = 0.07
_OF_OFTEN = 0.25
# A sensor that never moves is held to this share of its value.
_OF_CONSTANT = 1e-4
# The least tolerance of a level, as a share of the scale, and of `alarm_shift` movements.
_LEVEL_OF_SCALE = 0.5
_LEVEL_OF_SHIFT = 2 / 3
_RELATION_OF_SHIFT = 1 / 3
# Some machines make small lasting moves all the time. Once this many of the last windows have come
# near a slow tolerance, it widens by the square of how near, up to a limit.
_RESTLESS_WINDOWS = 30
_RESTLESS_NEAR = 0.6
_RESTLESS_POWER = 4
_RESTLESS_MAX = 12.0
_EPISODE_WINDOWS = 10
_SMALL = 2.0


class Peaks(Stored):
    STORED = ("_spikes", "_levels", "_joint", "_slow", "_count")
    BLANKS: ClassVar = {"_spikes": np.nan, "_levels": np.nan}

    def __init__(self, window: int, n: int) -> None:
        self._window, self._capacity = window, max(min(_WINDOWS, _CELLS_MAX // n), 20)
        self._spikes = self._levels = np.empty((0, n), np.float32)
        self._joint, self._count = np.empty(0, np.float32), 0
        self._slow = np.empty((0, 3), np.float32)
        """For every window, in alarm or not: the slow channels' peaks, as shares of tolerance."""

    def add(self, strain: Strain, limits: Tolerances, ages: Array) -> None:
        """Take whole windows. `ages` says for how many windows an alarm had been on before each."""
        usual = ages == 0

        # The oldest third goes, since a young memory errs far more than it will again.
        self._count += int(usual.sum())
        kept = min(self._capacity, _KEPT_MIN + 2 * self._count // 3)

        def peaks(values: Array) -> Array:
            shape = (-1, self._window, *values.shape[1:])
            return np.asarray(values.reshape(shape).max(axis=1))

        def join(old: Array, new: Array, capacity: int = kept) -> Array:
            return np.concatenate([old, np.minimum(new, 1e30)], dtype=np.float32)[-capacity:]

        slow, unknown = peaks(strain.sensors[:, SLOW]), 0 * limits.scale
        # In the sensors' own units, single precision would not hold every magnitude.
        with np.errstate(all="ignore"):
            self._spikes = join(self._spikes, np.log(peaks(np.abs(strain.errors)) + unknown)[usual])
            self._levels = join(self._levels, np.log(slow[:, LEVEL] * limits.sensors[LEVEL])[usual])
        self._joint = join(self._joint, peaks(strain.joint)[usual])
        # A move of the whole row is an incident or a mode, and no sign of restlessness.
        is_small = strain.joint.reshape(-1, self._window).mean(axis=1) < _SMALL * limits.joint
        moves = slow.max(axis=2)[is_small & (ages < _EPISODE_WINDOWS)] * self.restlessness()
        self._slow = join(self._slow, moves, 2 * _WINDOWS)

    def restlessness(self) -> Array:
        """(3,): how many times wider than usual each slow channel's tolerance should be."""
        if len(self._slow) <= _RESTLESS_WINDOWS:
            return np.ones(3)
        near = np.partition(self._slow, -_RESTLESS_WINDOWS, axis=0)[-_RESTLESS_WINDOWS]
        return np.asarray(
            np.clip((near / _RESTLESS_NEAR) ** _RESTLESS_POWER, 1, _RESTLESS_MAX), float
        )

    def forget(self, sensors: Array) -> None:
        self._spikes = np.where(sensors, np.float32(np.nan), self._spikes)
        self._levels = np.where(sensors, np.float32(np.nan), self._levels)

    def tolerances(self, baseline: Baseline, movement: Array, shift: float) -> Tolerances:
        """`movement` is each sensor's usual spread within a window."""
        sensors = Tolerances.of(baseline, self._window).sensors
        spread = np.where(baseline.constant, _OF_CONSTANT * np.abs(baseline.mean), 0)
        scale = np.maximum(_OF_SPREAD * baseline.scale, np.fmax(spread, _OF_MOVEMENT * movement))
        if not len(self._joint):
            return Tolerances(sensors, np.maximum(scale, baseline.scale), np.inf)
        spikes = _rare(self._spikes, _SCALE_SHARE, _SPIKE_SHARE, _OFTEN_SHARE)
        scale = np.maximum(scale, spikes[0])
        sensors[SPIKE] = _SPIKE_TIMES * np.maximum(spikes[1], scale)
        usual, scale = scale, np.maximum(scale, _OF_OFTEN * spikes[2])
        young = 1 + _YOUNG_WINDOWS / np.maximum((~np.isnan(self._levels)).sum(axis=0), 5)
        level = _LEVEL_TIMES * _rare(self._levels, _LEVEL_SHARE)[0]
        sensors[LEVEL] = np.maximum(
            young * np.maximum(level, _LEVEL_OF_SCALE * usual), _LEVEL_OF_SHIFT * shift * movement
        )
        sensors[RELATION] = np.fmax(sensors[RELATION], _RELATION_OF_SHIFT * shift * movement)
        is_new = (~np.isnan(self._spikes)).sum(axis=0) < _WINDOWS_MIN
        sensors[: SPIKE + 1, is_new], scale[is_new] = np.inf, 3 * baseline.scale[is_new]
        sensors[SLOW] *= self.restlessness()[:, None]
        joint = max(_JOINT_TIMES * float(quantile(self._joint, 1 - _JOINT_SHARE)), _JOINT_MIN)
        return Tolerances(np.where(np.isnan(sensors), np.inf, sensors), scale, joint)


def _rare(logarithms: Array, *shares: float) -> list[Array]:
    """For each share, the (n,) peaks that so many of the windows reached."""
    counts = (~np.isnan(logarithms)).sum(axis=0)
    ordered, each = np.sort(-logarithms, axis=0), np.arange(len(counts))
    ranks = (
        np.minimum(np.maximum(share * counts, _TIMES_MIN), counts).astype(int) for share in shares
    )
    return [np.nan_to_num(np.exp(-ordered[rank - 1, each], dtype=float)) for rank in ranks]
