"""Principal components of all the rows, from products with each agent's part of their matrix.

That part depends on the pooled means and variances, which are tracked as the average of `moments`:
(3, n, 1) counts, sums and sums of squared deviations. Once any agent has had a gap they are
(3, n, n), over the rows that have both of a pair of columns, as under `covariance`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.limits import AGENTS_MAX, MESSAGE_BYTES_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.detail import EXACT_FEATURES_MAX
from grassroots.learning.covariance.gaps import summarise_any
from grassroots.learning.covariance.summary import MEAN, Summary, reciprocal
from grassroots.learning.learner import count_components
from grassroots.learning.rows import check_rows
from grassroots.learning.subspaces import refuse_share, subspace_model
from grassroots.learning.tracking.base import Shapes, TrackingLearner

# Relative to its mean, the deviation under which a column is constant.
_CONSTANT = 1e-12
# Relative to a mean, how finely it can be tracked.
_ROUNDING = 1e-13
# The moments of all pairs may take half of a message.
GAPPY_FEATURES_MAX = int((MESSAGE_BYTES_MAX / 2 / 48) ** 0.5)


class Frame(NamedTuple):
    """The pooled columns, each (n, 1) or by pairs (n, n)."""

    rows: Array
    """Of an average agent."""
    mean: Array
    variance: Array

    @property
    def deviation(self) -> Array:
        """0 for a constant column."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > _CONSTANT * np.abs(self.mean), deviation, 0)

    def columns(self) -> "Frame":
        """Each column by itself, (n,)."""
        return Frame(*(a.diagonal() if a.shape[1] > 1 else a[:, 0] for a in self))

    def distance(self, other: "Frame") -> float:
        """How far the other's columns are from these, in their deviations."""
        count, mean, variance = (theirs - own for own, theirs in zip(self, other, strict=True))
        change = count, count * self.mean + self.rows * mean, self.rows * variance
        return self.effect(np.array(change))

    def effect(self, change: Array) -> float:
        """How far this change of (..., 3, n, ·) moments moves any column, in its deviations."""
        count, total, squares = np.moveaxis(change, -3, 0) / (self.rows.max() or 1)
        inverse, size = reciprocal(self.deviation), np.abs(self.mean)
        shift = np.abs(total - count * self.mean) - _ROUNDING * size
        stretch = np.abs(squares) * inverse - _ROUNDING * size
        return float(max(np.abs(count).max(), (np.maximum(shift, stretch) * inverse).max()))


class PooledLearner(TrackingLearner):
    """It keeps the `weight`, `columns` and `spread` of its own rows' summary."""

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        if (n := len(feature_names)) > EXACT_FEATURES_MAX:
            raise SettingsError(
                f"{settings.method} takes at most {EXACT_FEATURES_MAX:,} features, not {n:,}: "
                "use the covariance method"
            )
        self.manifold = Grassmann(n, count_components(settings, n))
        self._form = Dense(n)
        self._sent["moments"] = np.zeros((2, 3, n, 1))
        self._keep(Summary(0.0, np.zeros((3, n)), np.zeros((n, n))))

    @staticmethod
    def check_settings(settings: Learning) -> None:
        TrackingLearner.check_settings(settings)
        refuse_share(settings)

    def _take(self, rows: Array) -> None:
        if check_rows(rows):
            rows = rows[~np.isnan(rows).all(axis=1)]
            if np.isnan(rows).any() and rows.shape[1] > GAPPY_FEATURES_MAX:
                raise DataError(
                    f"{self.settings.method} takes missing cells in at most {GAPPY_FEATURES_MAX} "
                    "features: use the covariance method"
                )
        if len(rows):
            parts = self._summary, summarise_any(self._form, rows, None, None)
            self._keep(self._form.merge([part for part in parts if part.weight]))

    def _keep(self, summary: Summary) -> None:
        self._kept = self._kept | {k: np.asarray(a) for k, a in summary._asdict().items()}

    @property
    def _summary(self) -> Summary:
        return Summary(float(self._kept["weight"]), self._kept["columns"], self._kept["spread"])

    def _own(self) -> tuple[Frame, Array]:
        """Of this agent's rows alone, with their (n, n) covariance."""
        summary = self._summary
        share, offset, variance, covariance = pairwise.expand(summary)
        mean = summary.columns[MEAN][:, None] + offset
        return Frame(*np.broadcast_arrays(summary.weight * share, mean, variance)), covariance

    def _frame(self, moments: Array) -> Frame:
        """What these averaged moments say. Where they cannot be right yet, own rows stand in."""
        own, _ = self._own()
        count, total, squares = moments
        inverse, known = reciprocal(count), (count > 0) & (count >= own.rows / AGENTS_MAX)
        pooled = count, total * inverse, np.maximum(squares * inverse, 0)
        frame = Frame(*(np.where(known, a, b) for a, b in zip(pooled, own, strict=True)))
        return frame if self.settings.center else frame._replace(mean=np.zeros_like(frame.mean))

    def _moments(self, frame: Frame) -> Array:
        (count, mean, variance), _ = self._own()
        squares = variance + (mean - frame.mean) ** 2
        return np.asarray(count * np.array(np.broadcast_arrays(1, mean, squares)))

    def _matrix(self, frame: Frame) -> Array:
        """(n, n): this agent's part. The agents' average is the matrix of all their rows."""
        (count, mean, _), covariance = self._own()
        offset, settings = mean - frame.mean, self.settings
        matrix: Array = count * reciprocal(frame.rows) * (covariance + offset * offset.T)
        if settings.scaled or settings.center:
            sizes = 1.0 if settings.scaled else frame.columns().deviation[:, None]
            gains = sizes * reciprocal(frame.deviation)
            matrix = matrix * gains * gains.T
        return matrix

    def _model(self, components: Array, variances: Array) -> Model:
        """From (p, n) components, by falling variance."""
        frame = self._frame(self._sent["moments"][0]).columns()
        deviation = frame.deviation
        return subspace_model(
            self,
            components,
            np.maximum(variances, 0),
            mean=frame.mean.copy(),
            variance=deviation**2,
            rows=float(frame.rows.max()),
        )

    def _shapes(self, message: Arrays) -> Shapes:
        return {"moments": (2, 3, *self._columns_or_pairs(message.get("moments")))}

    def _kept_shapes(self, kept: Arrays) -> Shapes:
        n = len(self.feature_names)
        spread = (4, n, n) if np.ndim(kept.get("spread", 0)) == 3 else (n, n)
        return {"weight": (), "columns": (3, n), "spread": spread}

    def _columns_or_pairs(self, array: Array | None) -> tuple[int, int]:
        n = len(self.feature_names)
        return (n, n) if array is not None and array.shape[-1:] == (n,) else (n, 1)
