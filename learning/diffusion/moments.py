"""The statistics that diffuse beside a subspace and make it a whole model.

They travel as one vector, so that a message stays two arrays:

    maturity, rows | cells (n) | mean (n) | squares (n) | scatter (p, p) | support (p, p)

`cells` counts each feature's readings, and `squares` sums their squared deviations. The counts
and sums are this agent's share of the network's, which averaging keeps.

`scatter` sums `z zᵀ` over the rows' coordinates z in the basis, and `support` sums the identity.
Both are projected onto each new basis, so what was measured in directions that the subspace has
left fades from both alike. Their quotient is the covariance within the subspace.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.grassmann import stack

# Keeps 0 / 0 at 0 for a feature that nobody has read yet.
_TINY = 1e-300
# A wandering basis slowly twists, so even a lone agent must let old coordinates go.
_SCATTER_KEPT_PER_ROW = 0.999
# Counts, and means and sums of squares of values within the limit of magnitude.
_COUNT_MAX, _MEAN_MAX, _SQUARES_MAX = 1e18, 1e101, 1e230


class Moments:
    """The layout of a summary for n features and p components, and the arithmetic on it."""

    def __init__(self, n: int, p: int, *, center: bool) -> None:
        self.cells, self.mean, self.squares = (slice(2 + i * n, 2 + (i + 1) * n) for i in range(3))
        self.size = 2 + 3 * n + 2 * p * p
        self._inner = slice(2 + 3 * n, None)
        self._inner_shape = (2, p, p)
        self._center = center
        self._identity = np.eye(p)
        sizes = [2 + n, n, n, 2 * p * p]
        self._highest = np.repeat([_COUNT_MAX, _MEAN_MAX, _SQUARES_MAX, _SQUARES_MAX], sizes)
        self._lowest = np.repeat([0, -_MEAN_MAX, 0, -_SQUARES_MAX], sizes)

    def contains(self, summary: Array) -> bool:
        return not np.count_nonzero((summary < self._lowest) | (summary > self._highest))

    def variance(self, summary: Array) -> Array:
        variance: Array = summary[self.squares] / np.maximum(summary[self.cells], 1e-30)
        return variance

    def scale(self, summary: Array) -> Array:
        """The standard deviations, and 1 for a feature that varies by rounding alone."""
        deviation = np.sqrt(self.variance(summary))
        return np.where(deviation > 1e-14 * np.abs(summary[self.mean]), deviation, 1.0)

    def add_rows(self, summary: Array, rows: Array, missing: Array | None) -> Array:
        """Count (m, n) rows into `summary`. Returns them centred, with 0 where `missing`."""
        cells, mean, squares = summary[self.cells], summary[self.mean], summary[self.squares]
        summary[1] += len(rows)
        cells += len(rows) if missing is None else len(rows) - missing.sum(axis=0)
        before = after = rows - mean if missing is None else np.where(missing, 0, rows - mean)
        if self._center:
            shift = np.add.reduce(before) / (cells + _TINY)
            mean += shift
            after = before - (shift if missing is None else shift * ~missing)
            # Unlike Welford's product, this keeps its accuracy when the mean jumps from zero.
            seen = cells - (len(rows) if missing is None else (~missing).sum(axis=0))
            squares += np.maximum(seen, 0) * shift * shift
        squares += np.add.reduce(after * after)
        centred: Array = after
        return centred

    def add_coordinates(self, summary: Array, coordinates: Array) -> None:
        """Count the rows' (m, p) coordinates into `summary`."""
        inner = summary[self._inner].reshape(self._inner_shape)
        # The first rounds measured a basis that was still far from its goal.
        maturity = float(summary[0])
        inner *= min(_SCATTER_KEPT_PER_ROW ** len(coordinates), maturity / (maturity + 4))
        inner[0] += coordinates.T @ coordinates
        inner[1] += len(coordinates) * self._identity

    def merge(self, basis: Array, bases: Array, summaries: Array, weights: Array) -> Array:
        """Pool k summaries, each measured in one of (k, n, p) `bases`, into one for `basis`."""
        summary: Array = weights @ summaries
        if self._center:
            cells, means = summaries[:, self.cells], summaries[:, self.mean]
            mean = weights @ (cells * means) / (summary[self.cells] + _TINY)
            summary[self.mean] = mean
            gaps = means - mean
            summary[self.squares] += weights @ (gaps * gaps * cells)
        p = basis.shape[1]
        overlaps = (stack(bases) @ basis).reshape(-1, 1, p, p)
        inner = summaries[:, self._inner].reshape(-1, 2, p, p)
        summary[self._inner] = weights @ (overlaps.mT @ inner @ overlaps).reshape(len(weights), -1)
        return summary

    def spectrum(self, summary: Array) -> tuple[Array, Array]:
        """The falling variances (p,) within the subspace, and their axes (p, p) in its basis."""
        scatter, support = summary[self._inner].reshape(self._inner_shape)
        counts, axes = np.linalg.eigh(support)
        root = axes / np.sqrt(np.maximum(counts, max(1e-12 * counts[-1], 1e-30))) @ axes.T
        variances, axes = np.linalg.eigh(root @ scatter @ root)
        return np.maximum(variances[::-1], 0), axes[:, ::-1]
