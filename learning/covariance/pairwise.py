"""What rows with gaps say of each pair of columns, and the correlations that follow.

A *pairwise* spread is (4, n, n). For the rows that have both column j and column k, entry (j, k)
holds their share of the weight, the mean of j less its mean over all rows, the variance of j, and
the covariance. Such spreads merge exactly, whatever the pattern of gaps, and nothing is filled in.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.summary import (
    COVERAGE,
    VARIANCE,
    Pool,
    Summary,
    centre_observed,
    reciprocal,
)

SHARE, OFFSET, SQUARE, PRODUCT = range(4)
# How far a column's variance may exceed that in a pair's rows before the pair's correlation is no
# longer taken to hold for the rest. The first that leaves the correlations consistent is used.
STRETCHES = (np.inf, 4.0, 1.5)
# The least eigenvalue of correlations that are consistent but for sampling error.
_CONSISTENT = -0.05
# Unknown pairs are filled in by turns, each of n³ operations, until they move by less than this.
_COMPLETION_WORK, _COMPLETION_TURNS_MAX, _COMPLETED = 1e10, 50, 1e-4


def summarise(rows: Array, weights: Array | None) -> Summary:
    """Of (m, n) rows with NaN cells."""
    gaps = np.isnan(rows)
    weights = np.ones(len(rows)) if weights is None else weights
    coverage, mean, deviations = centre_observed(rows, gaps, weights)
    columns = np.array([coverage, mean, np.einsum("ij,ij->j", deviations, deviations)])
    # Sums about a reading keep their precision where a wild one has dragged the mean away.
    shares = ~gaps * (weights / weights.sum())[:, None]
    origin = np.nan_to_num(rows[shares.argmax(axis=0), np.arange(len(mean))])
    cells, present = np.where(gaps, 0, rows - origin), (~gaps).astype(float)
    weighted = cells * shares
    sums = [shares.T @ present, weighted.T @ present, (weighted * cells).T @ present]
    spread = from_sums(np.array([*sums, weighted.T @ cells]))
    spread[OFFSET] += (origin - mean)[:, None] * (spread[SHARE] > 0)
    return Summary(float(weights.sum()), columns, spread if coverage.min() < 1 else spread[PRODUCT])


def from_sums(sums: Array) -> Array:
    """Turn each pair's weight and its sums of j, j² and jk into a spread, in place."""
    sums[1:] *= reciprocal(sums[SHARE])
    squares = sums[OFFSET] ** 2
    sums[SQUARE] -= squares
    sums[SQUARE][sums[SQUARE] < 1e-13 * squares] = 0
    sums[PRODUCT] -= sums[OFFSET] * sums[OFFSET].T
    return bounded(sums)


def bounded(spread: Array) -> Array:
    """With no correlation beyond 1, in place."""
    deviations = np.sqrt(spread[SQUARE])
    bounds = deviations * deviations.T
    spread[PRODUCT] = spread[PRODUCT].clip(-bounds, bounds)
    return spread


def expand(summary: Summary) -> Sequence[Array]:
    """A summary's four matrices, which broadcast to (n, n), even if it has no gaps."""
    if summary.spread.ndim == 3:
        return list(summary.spread)
    return np.ones((1, 1)), np.zeros((1, 1)), summary.columns[VARIANCE][:, None], summary.spread


def nested(covariance: Array, columns: Array) -> Array:
    """The spread of rows in which a rarer column never comes without a commoner one."""
    spread = np.zeros((4, *covariance.shape))
    spread[SHARE] = np.minimum.outer(columns[COVERAGE], columns[COVERAGE])
    spread[SQUARE], spread[PRODUCT] = columns[VARIANCE][:, None], covariance
    return spread


def merge(parts: Sequence[Summary], pooled: Pool) -> Array:
    expanded = [expand(part) for part in parts]
    weights = [
        part.weight / pooled.weight * e[SHARE] for part, e in zip(parts, expanded, strict=True)
    ]
    spread = np.zeros((4, *expanded[0][PRODUCT].shape))
    for weight in weights:
        spread[SHARE] += weight
    inverse = reciprocal(spread[SHARE])
    means = [
        e[OFFSET] + offset[:, None] for e, offset in zip(expanded, pooled.offsets, strict=True)
    ]
    for weight, mean in zip(weights, means, strict=True):
        spread[OFFSET] += weight * inverse * mean
    for weight, mean, matrices in zip(weights, means, expanded, strict=True):
        share, between = weight * inverse, mean - spread[OFFSET]
        spread[SQUARE] += share * (matrices[SQUARE] + between * between)
        spread[PRODUCT] += share * (matrices[PRODUCT] + between * between.T)
    return spread


def unknown(summary: Summary) -> Array:
    """(n, n): the pairs whose rows in common say nothing of their correlation."""
    share, _, square, _ = summary.spread
    blind = (share == 0) | ((square == 0) & (summary.columns[VARIANCE] > 0)[:, None])
    pairs: Array = blind | blind.T
    np.fill_diagonal(pairs, False)
    return pairs


def correlation(summary: Summary, stretch: float = np.inf) -> Array:
    """(n, n): each pair's own, or 0 if that is unknown. They may contradict one another."""
    square, variance = summary.spread[SQUARE], summary.columns[VARIANCE]
    inverse = reciprocal(np.sqrt(np.maximum(square, variance[:, None] / stretch)))
    matrix: Array = (summary.spread[PRODUCT] * inverse * inverse.T).clip(-1, 1)
    np.fill_diagonal(matrix, variance > 0)
    return matrix


def loadings(summary: Summary) -> Array:
    """(k, n): L such that LᵀL is a correlation matrix, as near as can be to the pairs' own.

    One wild reading in a row that lacks some column makes that pair's correlation contradict the
    others. Such a pair is believed only as far as its own rows go.
    """
    variance, lacking = summary.columns[VARIANCE], unknown(summary)
    lacking &= np.outer(variance > 0, variance > 0)
    best: tuple[Array, Array] | None = None
    tried: Array | None = None
    for stretch in STRETCHES:
        matrix = correlation(summary, stretch)
        if tried is not None and np.array_equal(matrix, tried):
            continue
        tried = matrix
        values, vectors = np.linalg.eigh(_completed(matrix, lacking) if lacking.any() else matrix)
        if best is None or values[0] > 0.5 * best[0][0]:
            best = values, vectors
        if values[0] > _CONSISTENT:
            break
    assert best is not None
    values, vectors = best
    # What the negative eigenvalues add when they are dropped is taken evenly from the rest, where
    # it is mostly noise. Shortening the columns instead would weaken every correlation.
    falling = values[::-1]
    shifts = (falling.cumsum() - values.sum()) / np.arange(1, len(values) + 1)
    values = values - max(shifts[falling > shifts].max(initial=0), 0)
    kept = values > 1e-14 * max(values[-1], 0)
    root = (vectors[:, kept] * np.sqrt(values[kept])).T * (variance > 0)
    shortened: Array = root / np.maximum(np.linalg.norm(root, axis=0), 1)
    return shortened


def _completed(matrix: Array, lacking: Array) -> Array:
    """With each unknown correlation as the leading factors imply it. Left at 0, it would contradict
    the known ones, and mending that would change them."""
    matrix = matrix.copy()
    for _ in range(int(np.clip(_COMPLETION_WORK / len(matrix) ** 3, 3, _COMPLETION_TURNS_MAX))):
        values, vectors = np.linalg.eigh(matrix)
        strong = values > 1
        noise = max(values[~strong].mean(), 0) if not strong.all() else 0.0
        implied = vectors[:, strong] * (values[strong] - noise) @ vectors[:, strong].T
        change, matrix[lacking] = np.abs(implied - matrix)[lacking].max(), implied[lacking]
        if change < _COMPLETED:
            break
    return matrix
