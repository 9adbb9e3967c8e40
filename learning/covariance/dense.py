"""The whole covariance matrix in 64 bits, for few features. Nothing is truncated."""

import functools
from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.pairwise import OFFSET, PRODUCT, SHARE, SQUARE
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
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
_WIDEST = 4 * MAGNITUDE_MAX
_PAIRWISE_BOUNDS = [0, -_WIDEST, 0, -(_WIDEST**2)], [1.001, _WIDEST, _WIDEST**2, _WIDEST**2]


class Dense(Form):
    """`spread` is the (n, n) covariance or, once any row has had a gap, it is `pairwise`."""

    tolerance = 1e-8

    def __init__(self, n: int) -> None:
        self.blank = np.broadcast_to(0.0, (n, n))
        self._upper = ~np.tri(n, dtype=bool)

    def pack(self, summary: Summary) -> Array:
        """The covariances above the diagonal. Then, for the g columns with gaps, the (g, g)
        shares and the (n, g) offsets and variances beside them. The rest is implied."""
        spread, gappy = summary.spread, summary.columns[COVERAGE] < 1
        if spread.ndim == 2:
            spread = pairwise.nested(spread, summary.columns) if gappy.any() else spread
        if spread.ndim == 2:
            packed: Array = spread[self._upper]
            return packed
        share, offset, square, product = spread
        parts = product[self._upper], share[gappy][:, gappy], offset[:, gappy], square[:, gappy]
        return np.concatenate(parts, axis=None)

    def packed_shape(self, columns: Array) -> tuple[int, ...]:
        n, g = len(self.blank), int(np.count_nonzero(columns[COVERAGE] < 1))
        return (n * (n - 1) // 2 + g * (g + 2 * n),)

    def unpack(self, packed: Array, columns: Array) -> Array:
        n = len(self.blank)
        end = n * (n - 1) // 2
        covariance: Array = np.concatenate([packed[:end], columns[VARIANCE]]).take(self._places)
        if len(packed) == end:
            return covariance
        g = len(gappy := np.flatnonzero(columns[COVERAGE] < 1))
        spread = pairwise.nested(covariance, columns)
        spread[SHARE][np.ix_(gappy, gappy)] = packed[end : end + g * g].reshape(g, g)
        spread[OFFSET : SQUARE + 1, :, gappy] = packed[end + g * g :].reshape(2, n, g)
        return spread

    @functools.cached_property
    def _places(self) -> Array:
        """(n, n): where each entry lies among those above the diagonal and then those on it."""
        n, end = len(self.blank), np.count_nonzero(self._upper)
        places = np.diag(end + np.arange(n))
        places[self._upper] = places.T[self._upper] = np.arange(end)
        return places

    def spread(self, deviations: Array, variance: Array) -> Array:
        covariance: Array = deviations.T.dot(deviations)
        covariance.flat[:: len(variance) + 1] = variance
        return covariance

    def assemble(self, weight: float, columns: Array, deviations: Array) -> Summary:
        spread = self.spread(deviations, columns[VARIANCE])
        is_whole = columns[COVERAGE].min() == 1
        return Summary(weight, columns, spread if is_whole else pairwise.nested(spread, columns))

    def merge(self, parts: Sequence[Summary]) -> Summary:
        weight, columns, shares, offsets = pooled = pool(parts)
        if any(part.spread.ndim == 3 for part in parts):
            spread = pairwise.merge(parts, pooled)
            return Summary(
                weight, columns, spread if columns[COVERAGE].min() < 1 else spread[PRODUCT]
            )
        between = offsets * np.sqrt(shares)
        within = between.T.dot(between)
        for part, share in zip(parts, shares[:, 0].tolist(), strict=True):
            within += share * part.spread
        return Summary(weight, columns, within)

    def correlate(self, summary: Summary, probes: Array) -> Array:
        if summary.spread.ndim == 3:
            return np.asarray(probes @ pairwise.correlation(summary, pairwise.STRETCHES[1]))
        inverse = reciprocal(np.sqrt(summary.columns[VARIANCE]))
        return np.asarray((probes * inverse) @ summary.spread * inverse)

    def unknown(self, summary: Summary) -> Array | None:
        pairs = pairwise.unknown(summary) if summary.spread.ndim == 3 else None
        return pairs if pairs is not None and pairs.any() else None

    def loadings(self, summary: Summary) -> Array:
        if summary.spread.ndim == 3:
            return pairwise.loadings(summary)
        inverse = reciprocal(np.sqrt(summary.columns[VARIANCE]))
        return matrix_root((summary.spread * inverse * inverse[:, None]).clip(-1, 1))

    def gaussian(self, summary: Summary, shrinkage: float) -> Gaussian:
        loadings = self.loadings(summary)
        correlation = (1 - shrinkage) * loadings.T.dot(loadings)
        np.fill_diagonal(correlation, 1)
        return _DenseGaussian(np.linalg.inv(correlation))

    def is_valid(self, spread: Array, variance: Array) -> bool:
        if spread.ndim == 3:
            least, most = np.reshape(_PAIRWISE_BOUNDS, (2, 4, 1, 1))
            return not np.count_nonzero((spread < least) | (spread > most))
        # The added constant allows for variances that underflowed.
        bounds = np.sqrt(variance * 1.001 + 1e-300)
        return not np.count_nonzero(np.abs(spread) > bounds * bounds[:, None])

    def bounded(self, spread: Array, variance: Array) -> Array:
        if spread.ndim == 3:
            return pairwise.bounded(spread.clip(*np.reshape(_PAIRWISE_BOUNDS, (2, 4, 1, 1))))
        bounds = np.outer(np.sqrt(variance), np.sqrt(variance))
        return spread.clip(-bounds, bounds)

    def flipped(self, spread: Array, signs: Array) -> Array:
        both = np.outer(signs, signs)
        factors = both if spread.ndim == 2 else np.broadcast_arrays(1, signs[:, None], 1, both)
        return np.asarray(spread * factors)

    def difference(self, first: Summary, second: Summary, units: Array) -> float:
        squares = units * units[:, None]
        if first.spread.ndim == second.spread.ndim == 2:
            return float((np.abs(first.spread - second.spread) / squares).max())
        one, other = pairwise.expand(first), pairwise.expand(second)
        # A pair with few rows in common is known less well, and matters as much less.
        trust = np.sqrt(np.minimum(one[SHARE], other[SHARE]))
        # An offset is only as fine as the mean that it is from.
        fineness = units + 1e-13 / self.tolerance * np.abs(first.columns[MEAN])
        scales = 1, trust / fineness[:, None], trust / (units * units)[:, None], trust / squares
        with np.errstate(over="ignore"):
            return max(
                float((np.abs(a - b) * s).max()) for a, b, s in zip(one, other, scales, strict=True)
            )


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
