"""The statistics that diffuse beside a subspace and make it a whole model.

They travel as one vector, so that a message stays two arrays:

    maturity, rows | cells (n) | mean (n) | squares (n) | scatter (p, p) | support (p, p)

`cells` counts each feature's readings, and `squares` sums their squared deviations. The counts
and sums are this agent's share of the network's, which averaging keeps. A mean starts at a
real reading and moves by differences, so a constant feature has a variance of exactly 0.

`scatter` sums `z zᵀ` over the rows' coordinates z in the basis, and `support` sums the identity
times each row's squared length. Both are projected onto each new basis, so what was measured in
directions that the subspace has left fades from both alike. Their quotient is the subspace's share
of the recent rows' variance, which stays a share even when those rows are larger than most.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.grassmann import stack
from grassroots.learning.diffusion.robust import middle, typical
from grassroots.learning.points import Lie

# Keeps 0 / 0 at 0 for a feature that nobody has read yet.
_TINY = 1e-300
# A wandering basis slowly twists, so even a lone agent must let old coordinates go.
_SCATTER_KEPT_PER_ROW = 0.999
# Counts, and means and sums of squares of values within the limit of magnitude.
_COUNT_MAX, _MEAN_MAX, _SQUARES_MAX = 1e18, 1e101, 1e230
# How many times further from the median than is usual an honest agent's latest rows may take it.
_SUMS_RATIO, _SQUARES_RATIO = 5, 15


class Moments:
    """The layout of a summary for n features and p components, and the arithmetic on it."""

    def __init__(self, n: int, p: int, *, center: bool) -> None:
        self.cells, self.mean, self.squares = (slice(2 + i * n, 2 + (i + 1) * n) for i in range(3))
        self._inner = slice(2 + 3 * n, None)
        self._p = p
        self._center = center
        sizes = [2 + n, n, n, 2 * p * p]
        self._highest = np.repeat([_COUNT_MAX, _MEAN_MAX, _SQUARES_MAX, _SQUARES_MAX], sizes)
        self._lowest = np.repeat([0.0, -_MEAN_MAX, 0, -_SQUARES_MAX], sizes)

    @staticmethod
    def size_for(n: int, p: int) -> int:
        return 2 + 3 * n + 2 * p * p

    def contains(self, summary: Array) -> bool:
        return not np.count_nonzero((summary < self._lowest) | (summary > self._highest))

    def bounded(self, summary: Array) -> Array:
        bounded: Array = np.minimum(np.maximum(summary, self._lowest), self._highest)
        return bounded

    def falsified(self, kind: Lie, summary: Array, rng: "np.random.Generator") -> Array:
        """With each mean negated, or anywhere between that and the truth. The counts stay true."""
        false = summary.copy()
        false[self.mean] *= rng.uniform(-1, 1, len(false[self.mean])) if kind == "random" else -1
        return false

    def variance(self, summary: Array) -> Array:
        variance: Array = summary[self.squares] / (summary[self.cells] + 1e-30)
        return variance

    def scale(self, summary: Array) -> Array:
        """The standard deviations, and 1 for a feature that is constant."""
        deviation = np.sqrt(self.variance(summary))
        return np.where(deviation > 0, deviation, 1.0)

    def add_rows(self, summary: Array, rows: Array, missing: Array | None) -> Array:
        """Count (m, n) rows into `summary`. Returns them centred, with 0 where `missing`."""
        cells, mean, squares = summary[self.cells], summary[self.mean], summary[self.squares]
        summary[1] += len(rows)
        if self._center and np.count_nonzero(cells) < len(cells):
            mean[cells == 0] = np.nan_to_num(np.fmax.reduce(rows[:, cells == 0]))
        centred: Array = rows - mean
        if missing is None:
            total = cells + float(len(rows))
        else:
            centred[missing] = 0
            total = cells + (~missing).sum(axis=0)
        if self._center:
            shift = _column_sums(centred) / (total if missing is None else total + _TINY)
            mean += shift
            centred -= shift if missing is None else shift * ~missing
            squares += cells * shift * shift
        squares += _column_sums(centred * centred)
        cells[:] = total
        return centred

    def add_coordinates(self, summary: Array, rows: Array, coordinates: Array) -> None:
        """Count the centred rows' (m, p) coordinates into `summary`."""
        inner = summary[self._inner]
        # The first rounds measured a basis that was still far from its goal.
        maturity = summary.item(0)
        inner *= min(_SCATTER_KEPT_PER_ROW ** len(coordinates), maturity / (maturity + 4))
        scatter, diagonal = inner[: self._p**2], inner[self._p**2 :: self._p + 1]
        scatter += coordinates.T.dot(coordinates).ravel()
        diagonal += np.vdot(rows, rows)

    def turn(self, basis: Array, bases: Array, summaries: Array) -> None:
        """Make k summaries, each measured in one of (k, n, p) `bases`, speak of `basis`."""
        k, p = len(summaries), self._p
        overlaps = stack(bases).dot(basis).reshape(k, 1, p, p)
        inner = summaries[:, self._inner].reshape(k, 2, p, p)
        np.matmul(overlaps.mT @ inner, overlaps, out=inner)

    def credible(self, summaries: Array, weights: Array, batch: int, *, scaled: bool) -> Array:
        """(k,): the summaries that differ from the median one by no more than new rows explain.

        Medians themselves would not do: those of squares are far below their means.
        """
        scale = self.scale(middle(summaries, weights)) if scaled else 1.0
        with np.errstate(over="ignore"):
            return np.asarray(
                typical(summaries[:, 1 : self.cells.stop], weights, _SUMS_RATIO, batch)
                & typical(summaries[:, self.mean] / scale, weights, _SUMS_RATIO)
                & typical(summaries[:, self.squares] / scale**2, weights, _SQUARES_RATIO)
                & typical(summaries[:, self._inner], weights, _SQUARES_RATIO)
            )

    def merge(self, summaries: Array, weights: Array) -> Array:
        """Pool k summaries that speak of one basis."""
        summary: Array = weights.dot(summaries)
        if self._center:
            cells, means = summaries[:, self.cells], summaries[:, self.mean]
            mean, squares = summary[self.mean], summary[self.squares]
            origin = means[0]
            if np.count_nonzero(cells[0]) < len(origin):
                origin = means[cells.argmax(axis=0), np.arange(len(origin))]
            gaps = means - origin
            shift = weights.dot(gaps * cells) / (summary[self.cells] + _TINY)
            np.add(origin, shift, out=mean)
            gaps -= shift
            squares += weights.dot(gaps * gaps * cells)
        return summary

    def spectrum(self, summary: Array, total: float) -> tuple[Array, Array]:
        """The falling variances (p,) in the subspace, out of `total`, and their (p, p) axes."""
        scatter, support = summary[self._inner].reshape(2, self._p, self._p)
        counts, axes = np.linalg.eigh(support)
        floor = max(1e-12 * counts[-1], 1e-12 * np.abs(scatter).max(), _TINY)
        root = axes / np.sqrt(np.maximum(counts, floor)) @ axes.T
        shares, axes = np.linalg.eigh(root @ scatter @ root)
        shares = np.maximum(shares[::-1], 0)
        return shares * (total / max(shares.sum(), 1)), axes[:, ::-1]


def _column_sums(rows: Array) -> Array:
    sums: Array = rows[0] if len(rows) == 1 else rows.sum(axis=0)
    return sums
