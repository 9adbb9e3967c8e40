"""What is normal for one machine, and how that is learned from its healthy windows.

An alarm is judged on *channels*, each averaged over a window of rows. A sensor has three: its
level, its surprise given the other sensors, and its roughness, which is the size of its steps from
row to row. None depends on the number of components.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.blending import FOLDS, blend, fleet_share
from grassroots.monitoring.limits import empirical_limits
from grassroots.monitoring.screening import (
    glitches,
    is_heavy_tail,
    moments,
    plausible_range,
    quantile,
)
from grassroots.monitoring.statistics import Scores, Subspace
from grassroots.monitoring.stored import padded

SCALE_END = 2.5
"""A row counts for at most this many tolerances, so a few wild rows cannot move a window's mean."""
# A tolerance is this many standard deviations of a channel's healthy window means...
_DEVIATIONS = 5.0
# ...widened by this much over the number of independent windows that they are worth.
_DOUBT = 2.0
# As a share of its least tolerance: a sensor must get three times as rough.
USUAL_ROUGHNESS = 1 / 3
_READINGS_MIN = 10
# A lively sensor changed in at least this share of the rows of every healthy window.
_LIVELY_SHARE = 0.25
# A constant sensor's scale, as a share of its value: any real movement is then enormous.
_CONSTANT_SCALE = 1e-9
_STANDARD_MAX = 1e50
# Of a newcomer's subspace, this share is the fleet's: its own few rows say little.
_NEWCOMER_FLEET_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Baseline:
    mean: Array
    """(n,)"""
    scale: Array
    """(n,): NaN for a sensor with too few readings to be judged."""
    plausible: Array
    """(2, n): a reading outside this range is a glitch."""
    subspace: Subspace
    limits: Array
    """(2,): on a row's T² and Q."""
    tolerances: Array
    """(3n,): on each channel's mean over a window."""
    lively: Array
    """(n,): whether a sensor moves so often that standing still is a fault."""
    gap_rows_max: Array
    """(n,): a sensor without a reading for longer than this is silent."""

    @cached_property
    def constant(self) -> Array:
        constant: Array = self.plausible[0] == self.plausible[1]
        return constant

    def score(self, rows: Array) -> Scores:
        return self.subspace.score(standardise(rows, self.mean, self.scale))

    def surprises(self, rows: Array) -> Array:
        """(m, n): each reading less what the others predict, in its own units."""
        return np.asarray(self.subspace.surprises(self.score(rows).rows) * self.scale)

    def padded(self, count: int) -> Self:
        """With so many more sensors, of which it knows nothing."""
        return replace(
            self,
            mean=padded(self.mean, count, 0),
            scale=padded(self.scale, count, np.nan),
            plausible=padded(self.plausible, count, np.nan),
            subspace=replace(self.subspace, axes=padded(self.subspace.axes.T, count, 0).T),
            tolerances=padded(self.tolerances.reshape(3, -1), count, np.inf).ravel(),
            lively=padded(self.lively, count, False),
            gap_rows_max=padded(self.gap_rows_max, count, np.inf),
        )

    def to_arrays(self) -> dict[str, Array]:
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "subspace"}
        return own | {f.name: np.asarray(getattr(self.subspace, f.name)) for f in fields(Subspace)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, n: int) -> Self:
        """The inverse of `to_arrays`. Raises `ValueError` or `KeyError` if they do not fit."""
        p, r = int(arrays["p"].item()), arrays["variances"].size
        shapes = dict.fromkeys(("mean", "scale", "lively", "gap_rows_max"), (n,)) | {
            "plausible": (2, n),
            "limits": (2,),
            "tolerances": (3 * n,),
        }
        if any(arrays[name].shape != s for name, s in (shapes | {"axes": (n, r)}).items()):
            raise ValueError(f"the baseline is not one of {n} sensors")
        subspace = Subspace(arrays["axes"], arrays["variances"], arrays["noise"].item(), p)
        return cls(subspace=subspace, **{name: arrays[name] for name in shapes})


def channels(scores: Scores, surprises: Array) -> list[Array]:
    """The three kinds of channel for m rows, each (m, n). Gaps give 0."""
    levels = scores.rows
    steps = np.empty_like(levels)
    steps[0] = 0
    np.subtract(levels[1:], levels[:-1], out=steps[1:])
    np.abs(steps, out=steps)
    if scores.gaps is not None:
        levels = np.where(scores.gaps, 0, levels)
        steps[1:][scores.gaps[1:] | scores.gaps[:-1]] = 0
    return [levels, surprises, steps]


def window_parts(kinds: Sequence[Array], tolerances: Array, length: int) -> Array:
    """(m / length, 3n): means of every `length` rows of `channels`, as shares of the tolerances."""
    ends = SCALE_END, SCALE_END, USUAL_ROUGHNESS + SCALE_END * (1 - USUAL_ROUGHNESS)
    sums = []
    for values, tolerance, end in zip(kinds, tolerances.reshape(3, -1), ends, strict=True):
        if max(values.max(), -values.min()) > end * tolerance.min():
            values = np.maximum(np.minimum(values, end * tolerance), -end * tolerance)
        sums.append(np.einsum("ijk->ik", values.reshape(-1, length, len(tolerance))))
    parts: Array = np.concatenate(sums, axis=1) / (length * tolerances)
    return parts


def fit_baseline(
    windows: Array, settings: Learning, fleet: Model | None, own_rows: int
) -> Baseline:
    """Learn from (k, w, n) healthy windows, oldest first, a sample of `own_rows` rows."""
    k, window, n = windows.shape
    rows = windows.reshape(-1, n)
    plausible = plausible_range(windows)
    wild = glitches(rows, plausible)
    believed = np.where(wild, np.nan, rows)
    mean, deviation = moments(believed)
    known = (~np.isnan(rows)).sum(axis=0) >= _READINGS_MIN
    constant_scale = _CONSTANT_SCALE * np.where(np.abs(mean) > 1 / MAGNITUDE_MAX, np.abs(mean), 1)
    scale = np.where(deviation > 1 / MAGNITUDE_MAX, deviation, constant_scale)
    scale[~known] = plausible[:, ~known] = np.nan

    tame = standardise(believed, mean, scale)
    complete = _complete(tame, settings.components)
    share, factor = fleet_share(complete, fleet, own_rows)
    subspace = blend(complete, share, factor, settings.components)
    t2, q, surprises = _held_out(tame, complete, share, factor, subspace.p)
    values = _window_channels(subspace.score(tame), surprises, window)
    # The windows from before a sensor came must not make it look calm.
    cover = np.maximum((~np.isnan(windows).all(axis=1)).mean(axis=0), 1 / k)
    least = _least_tolerances(values, settings.alarm_shift) / np.concatenate(
        [cover**0.5, cover**0.5, cover]
    )

    # The glitches that a machine usually has must raise no alarm, so the spreads include them.
    spoiled = np.flatnonzero(wild.any(axis=1))
    rate = settings.false_alarm_rate
    if len(spoiled):
        raw = subspace.score(standardise(rows, mean, scale))
        surprises[spoiled] = subspace.surprises(raw.rows[spoiled])
        values = _window_channels(raw, surprises, window)
        if is_heavy_tail(rows[spoiled], plausible):
            t2[spoiled], q[spoiled] = raw.t2[spoiled], raw.q[spoiled]
        else:
            # Glitches are flagged anyway. They may use up half the rate, but move no limit.
            rate = max(rate - len(spoiled) / len(rows), rate / 2)

    moving = (values[-1] > 0).reshape(k, window, n).mean(axis=1)
    return Baseline(
        mean=mean,
        scale=scale,
        plausible=plausible,
        subspace=subspace,
        limits=empirical_limits(t2, q, rate),
        tolerances=_tolerances(values, least, window),
        lively=known & (moving.min(axis=0) >= _LIVELY_SHARE),
        gap_rows_max=np.where(known, np.maximum(window, 4 * _longest_gaps(rows)), np.inf),
    )


def borrow_baseline(rows: Array, fleet: Model, settings: Learning) -> Baseline:
    """The fleet's spreads and correlations, about the levels of a newcomer's first (m, n) rows."""
    n, theirs = rows.shape[1], np.sqrt(fleet.variance)
    mean, own = quantile(rows.T, 0.5), moments(rows)[1]
    scale = np.where((theirs > 0) & ~np.isnan(mean), np.maximum(theirs, own / 1.5), np.nan)
    # A meter, which the fleet knows by its rate, has only risen.
    scale[~(np.diff(rows, axis=0) < 0).any(axis=0) & (own > 0)] = np.nan
    factor = np.nan_to_num(fleet.factor / np.where(scale > 0, theirs, np.nan)[:, None])
    subspace = blend(
        np.nan_to_num(standardise(rows, mean, scale)),
        _NEWCOMER_FLEET_SHARE,
        factor,
        settings.components,
    )
    # The first rows of a slow sensor may lie anywhere in its spread, which adds to its errors.
    slowness = 1 - np.fmin(own / scale, 1) ** 2
    shift = settings.alarm_shift * np.sqrt(1 + slowness)
    return Baseline(
        mean=np.nan_to_num(mean),
        scale=scale,
        plausible=np.outer([-np.inf, np.inf], np.ones(n)),
        subspace=subspace,
        limits=np.full(2, MAGNITUDE_MAX),
        tolerances=np.concatenate(
            [shift, shift.max() * subspace.surprise_scales, np.full(n, np.inf)]
        ),
        lively=np.zeros(n, dtype=bool),
        gap_rows_max=np.full(n, np.inf),
    )


def _window_channels(scores: Scores, surprises: Array, window: int) -> list[Array]:
    levels, surprises, steps = channels(scores, surprises)
    # The first step of a window comes from some other window of the sample.
    steps[::window] = steps[1::window]
    return [levels, surprises, steps]


def standardise(rows: Array, mean: Array, scale: Array) -> Array:
    standard: Array = rows - mean
    standard /= scale
    return standard.clip(-_STANDARD_MAX, _STANDARD_MAX, out=standard)


def _complete(rows: Array, components: float) -> Array:
    """Fill the gaps of standardised rows from the other sensors, so that they blur no relation."""
    gaps = np.isnan(rows)
    filled = np.where(gaps, 0, rows)
    if gaps.any():
        for _ in range(2):
            filled = blend(filled, 0, np.empty((rows.shape[1], 0)), components).score(rows).rows
    return filled


def _held_out(
    rows: Array, tame: Array, share: float, factor: Array, p: int
) -> tuple[Array, Array, Array]:
    """T², Q and surprises of each stretch of rows, under a model of the other stretches.

    A model flatters the rows that it was fitted on, most of all when sensors are many or slow.
    """
    parts = []
    for fold in range(FOLDS):
        start, stop = len(rows) * fold // FOLDS, len(rows) * (fold + 1) // FOLDS
        others = np.concatenate([tame[:start], tame[stop:]])
        centre = others.mean(axis=0)
        subspace = blend(others - centre, share, factor, p)
        scores = subspace.score(rows[start:stop] - centre)
        parts.append((scores.t2, scores.q, subspace.surprises(scores.rows)))
    t2, q, surprises = map(np.concatenate, zip(*parts, strict=True))
    return t2, q, surprises


def _tolerances(kinds: Sequence[Array], least: Array, window: int) -> Array:
    """How far the window mean of each of the `channels` may stray."""
    means = window_parts(kinds, 2 * least, window) * 2 * least
    centre = means.mean(axis=0)
    means -= centre
    variance = (means**2).mean(axis=0)
    # Von Neumann's ratio gives the correlation of neighbouring windows, and from it their worth.
    ratio = (np.diff(means, axis=0) ** 2).mean(axis=0) / np.maximum(4 * variance, 1e-300)
    independent = np.clip(len(means) * ratio / np.maximum(1 - ratio, 0.5), 1, len(means))
    spread = _DEVIATIONS * np.sqrt(variance) * (1 + _DOUBT / independent)
    tolerances: Array = np.maximum(least, np.abs(centre) + spread)
    return tolerances


def _least_tolerances(kinds: Sequence[Array], shift: float) -> Array:
    """The smallest change in each of the `channels` that is worth an alarm."""
    m, n = kinds[0].shape
    variances = np.concatenate([np.einsum("ij,ij->j", values, values) for values in kinds]) / m
    roughness = np.maximum(np.einsum("ij->j", kinds[-1]) / m, 1e-300)
    # A coarse sensor that rests on one reading hides the variance of its rounding, step²/12, and
    # a slight change can tip it over. This is its step if it seldom moves, and 0 if it is Gaussian.
    step = np.maximum(variances[-n:] / roughness - np.pi / 2 * roughness, 0)
    variances[: 2 * n] += np.tile(step**2 / 12, 2)
    least = shift * np.sqrt(variances)
    least[-n:] = np.maximum(roughness / USUAL_ROUGHNESS, step)
    # Only a constant or a duplicated sensor has channels that never move.
    floored: Array = np.maximum(least, 1e-2)
    return floored


def _longest_gaps(rows: Array) -> Array:
    gaps, longest = np.isnan(rows), np.zeros(rows.shape[1], dtype=int)
    return np.asarray(gap_lengths(gaps, longest).max(axis=0)) if gaps.any() else longest


def gap_lengths(gaps: Array, before: Array) -> Array:
    """(m, n): for how many rows each sensor has had no reading, after `before` such rows."""
    numbers = np.arange(1, len(gaps) + 1)[:, None]
    lengths: Array = numbers - np.maximum.accumulate(np.where(gaps, -before, numbers), axis=0)
    return lengths
