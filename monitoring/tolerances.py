"""How far a machine may stray from its memory, judged by how far it has strayed before.

Each window leaves the peak of every channel. A tolerance is a multiple of a peak that is rare on
this machine, so a sensor that often spikes may spike, and one that never does may not.
"""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.baseline import Baseline
from grassroots.monitoring.channels import LEVEL, RELATION, SLOW, SPIKE, Strain, Tolerances
from grassroots.monitoring.screening import quantile
from grassroots.monitoring.stored import Stored

_WINDOWS = 500
_KEPT_MIN = 15
_CELLS_MAX = 2**18
# A peak must have been reached this often to count as usual, however few the windows.
_TIMES_MIN = 3
# A sensor that came late is watched once it has been measured for this many windows.
_WINDOWS_MIN = 8

# For each channel, the share of windows whose peak is rare, and the multiple of it that is a fault.
_SPIKE_SHARE, _SPIKE_TIMES = 0.02, 8.0
_LEVEL_SHARE, _LEVEL_TIMES = 0.05, 2.5
_JOINT_SHARE, _JOINT_TIMES = 0.1, 1.7
# Few sensors leave a low joint peak with a long tail, which a multiple alone would not clear.
_JOINT_MIN = 8.0
# After this few windows, a level's tolerance is twice what it will be.
_YOUNG_WINDOWS = 10
# The least tolerances: of a level in scales, and of a level and a relation in `alarm_shift` times
# the sensor's movement within a window.
_LEVEL_OF_SCALE, _LEVEL_OF_SHIFT, _RELATION_OF_SHIFT = 0.5, 2 / 3, 1 / 3

# The scale of a sensor's errors is its peak in this share of windows...
_SCALE_SHARE = 0.25
# ...but no less than these shares of its spread, `alarm_shift` movements, and a constant's value.
_OF_SPREAD, _OF_SHIFT, _OF_CONSTANT = 0.05, 1 / 6, 1e-4
# One that often spikes, or that wanders, must not take over the joint channel.
_OFTEN_SHARE, _OF_OFTEN, _OF_LEVEL = 0.07, 0.25, 0.35

# Some machines make small lasting moves all the time. Once this many of the last windows have come
# near a slow tolerance, it widens steeply, up to a limit. It takes three alarms to give as many.
_RESTLESS_WINDOWS, _WINDOWS_AN_ALARM = 30, 10
_RESTLESS_NEAR, _RESTLESS_POWER, _RESTLESS_MAX = 0.6, 4, 12.0
# A move of over so many joint tolerances is an incident or a mode, and no sign of restlessness.
_SMALL = 2.0


class Peaks(Stored):
    STORED = ("_spikes", "_levels", "_joint", "_slow", "_count")
    BLANKS: ClassVar = {"_spikes": np.nan, "_levels": np.nan}

    def __init__(self, window: int, n: int) -> None:
        self._window, self._capacity = window, max(min(_WINDOWS, _CELLS_MAX // n), 20)
        self._spikes = self._levels = np.empty((0, n), np.float32)
        """Logarithms, since single precision would not hold every sensor's units."""
        self._joint, self._count = np.empty(0, np.float32), 0
        self._slow = np.empty((0, 3), np.float32)
        """The slow channels' peaks over all sensors, as shares of their usual tolerances."""

    def add(self, strain: Strain, limits: Tolerances, ages: Array) -> None:
        """Take whole windows. `ages` says for how many windows an alarm had been on before each."""
        usual = ages == 0
        # The oldest third goes, since a young memory errs far more than it will again.
        self._count += int(usual.sum())
        kept = min(self._capacity, _KEPT_MIN + 2 * self._count // 3)

        def peaks(values: Array) -> Array:
            return np.asarray(values.reshape(-1, self._window, *values.shape[1:]).max(axis=1))

        def join(old: Array, new: Array, capacity: int = kept) -> Array:
            return np.concatenate([old, new], dtype=np.float32)[-capacity:]

        slow, unknown = peaks(strain.sensors[:, SLOW]), 0 * limits.scale
        with np.errstate(all="ignore"):
            self._spikes = join(self._spikes, np.log(peaks(np.abs(strain.errors)) + unknown)[usual])
            self._levels = join(self._levels, np.log(slow[:, LEVEL] * limits.sensors[LEVEL])[usual])
        self._joint = join(self._joint, peaks(strain.joint)[usual])
        is_small = strain.joint.reshape(-1, self._window).mean(axis=1) < _SMALL * limits.joint
        moves = slow.max(axis=2)[is_small & (ages < _WINDOWS_AN_ALARM)] * self.restlessness()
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
        constant = np.where(baseline.constant, _OF_CONSTANT * np.abs(baseline.mean), 0)
        scale = np.maximum(
            _OF_SPREAD * baseline.scale, np.fmax(constant, _OF_SHIFT * shift * movement)
        )
        if not len(self._joint):
            return Tolerances(sensors, np.maximum(scale, baseline.scale), np.inf)
        usual, often, rare = _rare(self._spikes, _SCALE_SHARE, _OFTEN_SHARE, _SPIKE_SHARE)
        level, scale = _LEVEL_TIMES * _rare(self._levels, _LEVEL_SHARE)[0], np.maximum(scale, usual)
        young = 1 + _YOUNG_WINDOWS / np.maximum((~np.isnan(self._levels)).sum(axis=0), 5)
        sensors[LEVEL] = np.maximum(
            young * np.maximum(level, _LEVEL_OF_SCALE * scale), _LEVEL_OF_SHIFT * shift * movement
        )
        sensors[RELATION] = np.fmax(sensors[RELATION], _RELATION_OF_SHIFT * shift * movement)
        sensors[SLOW] *= self.restlessness()[:, None]
        sensors[SPIKE] = _SPIKE_TIMES * np.maximum(rare, scale)
        scale = np.maximum(scale, np.maximum(_OF_OFTEN * often, _OF_LEVEL * level))
        is_new = (~np.isnan(self._spikes)).sum(axis=0) < _WINDOWS_MIN
        sensors[: SPIKE + 1, is_new], scale[is_new] = np.inf, 3 * baseline.scale[is_new]
        joint = max(_JOINT_TIMES * float(quantile(self._joint, 1 - _JOINT_SHARE)), _JOINT_MIN)
        return Tolerances(np.where(np.isnan(sensors), np.inf, sensors), scale, joint)


def _rare(logarithms: Array, *shares: float) -> list[Array]:
    """For each share, the (n,) peaks that so many of a sensor's windows reached."""
    counts = (~np.isnan(logarithms)).sum(axis=0)
    ordered, each = np.sort(-logarithms, axis=0), np.arange(len(counts))
    ranks = (np.clip(share * counts, _TIMES_MIN, counts).astype(int) for share in shares)
    return [np.nan_to_num(np.exp(-ordered[rank - 1, each], dtype=float)) for rank in ranks]
