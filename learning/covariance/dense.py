"""The whole covariance matrix in 64 bits, for few features. Nothing is truncated."""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.summary import (
    COVERAGE,
    VARIANCE,
    Completion,
    Form,
    Gaussian,
    Summary,
    matrix_root,
    pool,
    reciprocal,
)
from grassroots.learning.rows import group_gaps

_BLOCK_CELLS = 2**18


class Dense(Form):
    """`spread` is the (n, n) covariance."""

    tolerance = 1e-8

    def __init__(self, n: int) -> None:
        self.blank = np.zeros((n, n))
        rows, columns = np.triu_indices(n, 1)
        self._upper = rows * n + columns
        self._places = np.diag(len(rows) + np.arange(n))
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))

    def pack(self, spread: Array) -> Array:
        """What lies above the diagonal, row by row."""
        return spread.take(self._upper)

    def unpack(self, packed: Array, variance: Array) -> Array:
        return np.concatenate([packed, variance]).take(self._places)

    def spread(self, deviations: Array, variance: Array) -> Array:
        covariance: Array = deviations.T.dot(deviations)
        covariance.flat[:: len(variance) + 1] = variance
        return covariance

    def merge(self, parts: Sequence[Summary]) -> Summary:
        weight, columns, shares, offsets = pool(parts)
        spreads = np.array([part.spread for part in parts])
        roots = np.sqrt(shares)
        between = offsets * roots
        if shares.shape[1] == 1:
            within = shares.T.dot(spreads.reshape(len(parts), -1)).reshape(self.blank.shape)
        else:
            within = np.einsum("ki,kij,kj->ij", roots, spreads, roots)
        within += between.T.dot(between)
        return Summary(weight, columns, within)

    def loadings(self, summary: Summary) -> Array:
        inverse = reciprocal(np.sqrt(summary.columns[VARIANCE]))
        correlation = (summary.spread * inverse * inverse[:, None]).clip(-1, 1)
        coverage = summary.columns[COVERAGE]
        if coverage.min() == 1:
            return matrix_root(correlation)
        # Merging divides a pair's products by the geometric mean of their coverages, which keeps
        # the matrix positive. Only the rows behind the rarer column gave any products.
        roots = np.sqrt(coverage)
        correlation *= np.maximum.outer(roots, roots) * reciprocal(np.minimum.outer(roots, roots))
        loadings = matrix_root(np.clip(correlation, -1, 1)) * (inverse > 0)
        shortened: Array = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1)
        return shortened

    def gaussian(self, summary: Summary, shrinkage: float) -> Gaussian:
        loadings = self.loadings(summary)
        correlation = (1 - shrinkage) * loadings.T.dot(loadings)
        np.fill_diagonal(correlation, 1)
        return _DenseGaussian(np.linalg.inv(correlation))

    def is_valid(self, spread: Array, variance: Array) -> bool:
        # The added constant allows for variances that underflowed.
        bounds = np.sqrt(variance * 1.001 + 1e-300)
        return not np.count_nonzero(np.abs(spread) > bounds * bounds[:, None])

    def difference(self, first: Summary, second: Summary, units: Array) -> float:
        return float((np.abs(first.spread - second.spread) / (units * units[:, None])).max())


class _DenseGaussian(Gaussian):
    def __init__(self, precision: Array) -> None:
        self._precision = precision

    def distances(self, rows: Array) -> Array:
        distances: Array = np.einsum("ij,ij->i", rows.dot(self._precision), rows)
        return distances

    def complete(self, rows: Array, gaps: Array, weights: Array) -> Completion:
        """With precision P, gaps g have covariance (P_gg)⁻¹ and mean −(P_gg)⁻¹ (P row)_g."""
        n = rows.shape[1]
        filled, doubt = rows.copy(), np.zeros(n * n)
        for chosen, missing in group_gaps(gaps, lambda count: _BLOCK_CELLS // count**2):
            cells = missing[:, :, None] * n + missing[:, None, :]
            # A sensor that is down gives a run of rows with one pattern, and so one inverse.
            fresh = np.append(True, (missing[1:] != missing[:-1]).any(axis=1))
            covariances = np.linalg.inv(self._precision.take(cells[fresh]))[fresh.cumsum() - 1]
            pulls = np.take_along_axis(rows[chosen].dot(self._precision), missing, axis=1)
            filled[chosen[:, None], missing] = -np.einsum("ijk,ik->ij", covariances, pulls)
            covariances *= weights[chosen, None, None]
            doubt += np.bincount(cells.ravel(), covariances.ravel(), n * n)
        return Completion(filled, doubt[:: n + 1], matrix_root(doubt.reshape(n, n)))
