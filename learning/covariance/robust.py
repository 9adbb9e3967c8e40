"""Student weights for rows, and outright rejection of those far beyond this agent's usual."""

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.learning.covariance.gaps import shrinkage, standardise
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
    VARIANCE,
    Form,
    Summary,
    reciprocal,
)
from grassroots.learning.rows import padded

DEGREES_OF_FREEDOM = 4.0
ROWS_MIN = 8
"""Fewer rows than this cannot tell which of them are outliers."""
RECENT_ROWS = 128
_PROVISIONAL_WEIGHT = 1e-30
_DEVIATIONS_PER_MAD = 1.4826


class Judge:
    """Weighs one agent's rows.

    A row that is learned spreads and cannot be taken back, and a sensor may well start up with a
    run of nonsense. So the first `RECENT_ROWS` are on probation: they get a negligible weight,
    which still gives a model if no more ever come, and are heard again once there are enough of
    them, or once the source has ended. The first `ROWS_MIN` of all are held likewise.
    """

    def __init__(self, form: Form, *, scaled: bool) -> None:
        self.form = form
        self._scaled = scaled
        self._nothing = np.zeros((0, form.blank.shape[1]))
        self._on_probation = True
        self._first = self._held = self._nothing
        self._first_weights = np.zeros(0)
        self._recent = np.zeros(0)
        """The latest rows' squared distances per cell."""

    def state(self) -> Arrays:
        return {
            "on_probation": np.array(self._on_probation),
            "first": self._first,
            "first_weights": self._first_weights,
            "held": self._held,
            "recent": self._recent,
        }

    def restore(self, state: Arrays) -> None:
        n = self._nothing.shape[1]
        self._on_probation = bool(state["on_probation"])
        self._first, self._held = state["first"].reshape(-1, n), state["held"].reshape(-1, n)
        self._first_weights = state["first_weights"].reshape(len(self._first))
        self._recent = state["recent"].ravel()

    def widen_from(self, narrow: "Judge") -> None:
        """Go on from a judge of only the first columns."""
        n, state = self._nothing.shape[1], narrow.state()
        self.restore({**state, **{name: padded(state[name], n) for name in ("first", "held")}})

    def forget(self, kept: float) -> None:
        self._first_weights = self._first_weights * kept

    def evidence(self, prior_rows: float) -> float:
        """How many rows stand behind a summary of this weight, counting those on probation."""
        return prior_rows / _PROVISIONAL_WEIGHT if self._is_early(prior_rows) else prior_rows

    def _is_early(self, prior_rows: float) -> bool:
        return self._on_probation and prior_rows < _PROVISIONAL_WEIGHT**0.5

    def weigh(self, rows: Array, weights: Array | None, prior: Summary) -> tuple[Array, Array]:
        """The rows to learn now, which start with any that were held, and their weights."""
        weights = np.ones(len(rows)) if weights is None else weights
        if not self._on_probation:
            return self._hear(rows, weights, prior, prior.weight)
        self._first = np.vstack([self._first, rows], dtype=float)
        self._first_weights = np.append(self._first_weights, weights)
        if len(self._first) >= RECENT_ROWS or not self._is_early(prior.weight):
            return self._end_probation(prior)
        rows, weights = self._hear(rows, weights, prior, self.evidence(prior.weight))
        return rows, weights * _PROVISIONAL_WEIGHT

    def conclude(self, prior: Summary) -> tuple[Array, Array]:
        """The rows on probation and their weights, if no more are to come."""
        if len(self._first) < ROWS_MIN:
            return self._nothing, np.zeros(0)
        return self._end_probation(prior)

    def _end_probation(self, prior: Summary) -> tuple[Array, Array]:
        rows, weights, self._on_probation = self._first, self._first_weights, False
        self._first = self._held = self._nothing
        # Until the agent has enough rows of its own, the usual distance is a Gaussian's.
        self._first_weights, self._recent = np.zeros(0), np.ones(RECENT_ROWS)
        return self._hear(rows, weights, prior, prior.weight)

    def _hear(
        self, rows: Array, weights: Array, prior: Summary, prior_rows: float
    ) -> tuple[Array, Array]:
        waiting = np.vstack([self._held, rows], dtype=float)
        if not len(waiting) or max(prior_rows, len(waiting)) < ROWS_MIN:
            self._held = waiting
            return rows, np.full(len(rows), _PROVISIONAL_WEIGHT)
        weights = np.append(np.ones(len(self._held)), weights)
        self._held = self._nothing
        return waiting, weights * self._trust(waiting, prior, prior_rows)

    def _trust(self, rows: Array, prior: Summary, prior_rows: float) -> Array:
        gaps = np.isnan(rows)
        if prior_rows < max(ROWS_MIN, len(rows) / 4):
            squares, cells = self._from_medians(rows, gaps)
        else:
            squares, cells = self._from_prior(rows, gaps, prior, prior_rows)
        cells = np.maximum(cells, 1)
        recent = np.append(self._recent, squares / cells)[-max(RECENT_ROWS, len(rows)) :]
        self._recent = recent[-RECENT_ROWS:]
        # Five times the usual distance, and more where few cells make it vary by chance.
        limits = (5 * cells + 20) * (np.median(recent) or 1)
        weights = (DEGREES_OF_FREEDOM + cells) / (DEGREES_OF_FREEDOM + squares)
        return np.where(squares > limits, 0, weights)

    def _from_prior(
        self, rows: Array, gaps: Array, prior: Summary, prior_rows: float
    ) -> tuple[Array, Array]:
        """Each row's squared Mahalanobis distance, and the number of cells that it is over."""
        scores = standardise(rows, gaps, prior)
        gaussian = self.form.gaussian(prior, shrinkage(self.form, prior_rows))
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
