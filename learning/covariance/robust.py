"""Student weights for rows, and outright rejection of those far beyond this agent's usual."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.gaps import shrinkage, standardise
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
    VARIANCE,
    Form,
    Summary,
    reciprocal,
)

DEGREES_OF_FREEDOM = 4.0
ROWS_MIN = 8
"""Fewer rows than this cannot tell which of them are outliers."""
RECENT_ROWS = 128
_PROVISIONAL_WEIGHT = 1e-30
_DEVIATIONS_PER_MAD = 1.4826


class Judge:
    """Weighs one agent's rows.

    A row that is learned spreads and cannot be taken back. So the first few get a negligible
    weight, which still gives a model if no more ever come, and are held for a second hearing.
    """

    def __init__(self, form: Form, *, scaled: bool) -> None:
        self._form = form
        self._scaled = scaled
        self.held = np.zeros((0, form.blank.shape[1]))
        self.recent = np.zeros(0)
        """The latest rows' squared distances per cell."""

    def weigh(self, rows: Array, prior: Summary, prior_rows: float) -> tuple[Array, Array]:
        """The rows to learn now, which start with any that were held, and their weights."""
        waiting = np.vstack([self.held, rows], dtype=float)
        if max(prior_rows, len(waiting)) < ROWS_MIN:
            self.held = waiting
            return rows, np.full(len(rows), _PROVISIONAL_WEIGHT)
        rows, self.held = waiting, np.zeros((0, waiting.shape[1]))

        gaps = np.isnan(rows)
        if prior_rows < max(ROWS_MIN, len(rows) / 4):
            squares, cells = self._from_medians(rows, gaps)
        else:
            squares, cells = self._from_prior(rows, gaps, prior, prior_rows)
        cells = np.maximum(cells, 1)
        recent = np.append(self.recent, squares / cells)[-max(RECENT_ROWS, len(rows)) :]
        self.recent = recent[-RECENT_ROWS:]
        # Five times the usual distance, and more where few cells make it vary by chance.
        limits = (5 * cells + 20) * (np.median(recent) or 1)
        weights = (DEGREES_OF_FREEDOM + cells) / (DEGREES_OF_FREEDOM + squares)
        return rows, np.where(squares > limits, 0, weights)

    def _from_prior(
        self, rows: Array, gaps: Array, prior: Summary, prior_rows: float
    ) -> tuple[Array, Array]:
        """Each row's squared Mahalanobis distance, and the number of cells that it is over."""
        scores = standardise(rows, gaps, prior)
        gaussian = self._form.gaussian(prior, shrinkage(self._form, prior_rows))
        if gaps.any():
            # The distance over the observed cells is that of the row's conditional mean.
            scores = gaussian.complete(scores, gaps, np.ones(len(rows))).rows
        units = np.sqrt(prior.columns[VARIANCE])
        still = (units == 0) & (prior.columns[COVERAGE] > 0)
        jumps = self._jumps(rows[:, still] - prior.columns[MEAN, still], units)
        return gaussian.distances(scores) + jumps, (~gaps & (units > 0)).sum(axis=1)

    def _from_medians(self, rows: Array, gaps: Array) -> tuple[Array, Array]:
        """The same, from the rows' own medians and median deviations."""
        seen = ~gaps.all(axis=0)
        rows, gaps = rows[:, seen], gaps[:, seen]
        median = np.nanmedian if gaps.any() else np.median
        deviations = np.abs(rows - median(rows, axis=0))
        units = _DEVIATIONS_PER_MAD * median(deviations, axis=0)
        squares = _squares(deviations, units) + self._jumps(deviations[:, units == 0], units)
        cells = (~gaps & (units > 0)).sum(axis=1)
        # Median deviations understate sparse columns, which would make every row look far out.
        return squares / max(1, np.median(squares / np.maximum(cells, 1))), cells

    def _jumps(self, deviations: Array, units: Array) -> Array:
        """What columns that have not varied yet add to the squared distances.

        They have no unit of their own. Unscaled, they matter once they rival the widest column.
        """
        return _squares(deviations, np.array([0.0 if self._scaled else units.max()]))


def _squares(deviations: Array, units: Array) -> Array:
    scores = np.minimum(np.abs(deviations), 1e50 * units) * reciprocal(units)
    squares: Array = np.nansum(scores**2, axis=1)
    return squares
