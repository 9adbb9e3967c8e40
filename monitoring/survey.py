"""A block of rows as a whole, beside what was expected of it."""

from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.baseline import USUAL_ROUGHNESS, Baseline
from grassroots.monitoring.channels import KINDS, LEVEL, NOISE, RELATION, SILENT, SPIKE, STUCK
from grassroots.monitoring.screening import quantile

SLACK = np.array([2.5, 2.5, 2, 3, 1, 1])[:, None]
"""For each kind of channel, how many times its surveyed size is tolerated."""
"""By kind of channel: the tolerance that a state needs, as a multiple of its size there."""


class Survey(NamedTuple):
    """Each array but `sizes` is (n,), and holds medians."""

    observed: Array
    expected: Array
    sizes: Array
    """(6, n): what each channel usually reached, in the units of its tolerance."""
    surprises: Array
    steps: Array
    """The size that steps from row to row should have."""

    @classmethod
    def of(
        cls, rows: Array, some: Array, expected: Array, baseline: Baseline, window: int
    ) -> "Survey":
        """`rows` are whole windows, and `expected` is for `some` of them."""
        errors, n = (some - expected).T, rows.shape[1]
        steps = np.abs(np.diff(rows, axis=0, prepend=rows[:1]))
        level, offsets, surprises = quantile(
            np.array([expected.T, errors, baseline.surprises(some).T]), 0.5
        )
        sizes = np.empty((len(KINDS), n))
        sizes[LEVEL], sizes[RELATION] = np.abs(offsets), np.abs(surprises)
        sizes[NOISE] = quantile(np.fmax(steps, 0).reshape(-1, window, n).mean(axis=1).T, 0.5)
        # Errors beyond the steps are those of a state that is still on the move, and are no noise.
        sizes[SPIKE] = np.minimum(quantile(np.abs(errors), 0.9), 2 * sizes[NOISE])
        is_whole = window > 3
        sizes[STUCK] = np.where(is_whole & (steps[-window:].sum(axis=0) == 0), np.inf, 0)
        sizes[SILENT] = np.where(is_whole & np.isnan(rows[-window:]).all(axis=0), np.inf, 0)
        sizes[np.isnan(sizes)] = 0
        usual = baseline.tolerances[-n:] * baseline.scale * USUAL_ROUGHNESS
        return cls(level + offsets, level, sizes, surprises, usual)
