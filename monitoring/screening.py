"""Telling a gross glitch from a reading, before anything is known about the sensor."""

import numpy as np

from grassroots.core.arrays import Array

# Typical deviations beyond a sensor's usual levels: 13 standard deviations of Gaussian noise.
_REACH = 20
_GLITCH_SHARE_MAX = 0.1
_OFTEN_REACH = 5
# A sensor that left its level fewer times than this is constant, with glitches.
_MOVES_MIN = 3
# With more glitches than this, and more than one, no cell of a row is believed.
_GARBLED_SHARE = 0.1


def plausible_range(windows: Array) -> Array:
    """(2, n): the least and greatest believable readings, from (k, w, n) windows of rows.

    A level that a sensor holds for whole windows is believable, however far from the others, so
    a machine may have several modes. A sensor without a reading gets NaN.
    """
    series = np.ascontiguousarray(windows.transpose(2, 0, 1))
    levels = quantile(series, 0.5)
    low, high = quantile(levels, 0.05), quantile(levels, 0.95)
    deviations = np.abs(series - levels[..., None]).reshape(len(series), -1)
    # Without the zeros, a coarsely quantised sensor's typical deviation is one step.
    moved = deviations > 0
    typical = quantile(np.where(moved, deviations, np.nan), 0.5)
    reach = _REACH * np.where(moved.sum(axis=1) >= _MOVES_MIN, typical, 0)
    # With jitter on top of its steps, it is the jitter. But what happens often is no glitch.
    reach = np.maximum(reach, _OFTEN_REACH * quantile(deviations, 1 - _GLITCH_SHARE_MAX))
    reach += 2 * (high - low)
    return np.array([low - reach, high + reach])


def glitches(rows: Array, plausible: Array) -> Array:
    """Which cells of (m, n) rows lie outside a `plausible_range`, or in a garbled row."""
    outside: Array = (rows < plausible[0]) | (rows > plausible[1])
    if outside.any():
        outside[outside.sum(axis=1) > max(1, _GARBLED_SHARE * rows.shape[1])] = True
    return outside


def is_heavy_tail(rows: Array, plausible: Array) -> bool:
    """Whether these rows with glitches mostly lie just outside the range, as a long tail does.

    Even half of a Cauchy tail is within twice its start. Error codes are far beyond.
    """
    margin = 1.5 * (plausible[1] - plausible[0])
    far = (rows < plausible[0] - margin) | (rows > plausible[1] + margin)
    return bool(far.any(axis=1).mean() < 0.5)


def moments(rows: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over its readings. Exact for a constant one."""
    present = ~np.isnan(rows)
    counts = np.maximum(present.sum(axis=0), 1)
    origin = np.nan_to_num(rows[present.argmax(axis=0), np.arange(rows.shape[1])])
    offsets = np.where(present, rows - origin, 0)
    mean = offsets.sum(axis=0) / counts
    offsets = (offsets - mean) * present
    return origin + mean, np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / counts)


def quantile(values: Array, share: float) -> Array:
    """The nearest-rank quantile along the last axis, ignoring NaN. `nanquantile` loops."""
    last = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0)
    return np.take_along_axis(np.sort(values), np.rint(share * last).astype(int), -1)[..., 0]


def movement(windows: Array, spread: Array) -> Array:
    """(n,): each sensor's usual deviation within one of (k, w, n) windows.

    It leaves out the distance between modes. A sensor that seldom reports gets its whole `spread`.
    """
    if not (gaps := np.isnan(windows)).any():
        return quantile(windows.std(axis=1).T, 0.5)
    k, w, n = windows.shape
    deviations = moments(windows.transpose(1, 0, 2).reshape(w, k * n))[1].reshape(k, n)
    usual = quantile(np.where((~gaps).sum(axis=1) > 2, deviations, np.nan).T, 0.5)
    return np.where(np.isnan(usual), spread, usual)
