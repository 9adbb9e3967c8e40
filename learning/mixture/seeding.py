"""Where a mixture's diffusion starts. Descent only finds the optimum that it begins near.

No site need have seen every cluster. So each makes a *sketch* of its rows: a mixture of several
times as many Gaussians as are wanted, whose weights count rows. Neighbours pool their sketches and
shrink them again, until each stands for all the sites. The start is fitted to one of those.
"""

import math
from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.mixture import Mixture
from grassroots.geometry.spd import symmetric

# A Gaussian of fewer rows would show them to the neighbours.
_GROUP_ROWS_MIN = 10
_LLOYD_TURNS = 4
_RESTARTS, _EM_TURNS, _EM_GAIN_MIN = 8, 40, 1e-4
_DRAWS_MIN, _DRAWS_PER_FEATURE = 100, 4
# As shares of a column's deviation and of its mean: the least that its unit can be.
_UNIT_OF_DEVIATION, _UNIT_OF_MEAN = 1e-4, 1e-12


def sketch(rows: Array, size: int, rng: "np.random.Generator") -> Mixture:
    """Of (m, n) rows, in at most `size` Gaussians."""
    ones = np.ones(len(rows))
    points = _standardised(rows, ones)
    groups = _clusters(points, ones, min(size, max(len(rows) // _GROUP_ROWS_MIN, 1)), rng)
    if not (large := groups.sum(axis=1) >= _GROUP_ROWS_MIN).all() and large.any():
        groups = _nearest(points, _centres(points, groups[large]))
    return _gaussians(rows, groups)


def pooled(
    sketches: Sequence[Mixture], shares: Sequence[float], size: int, rng: "np.random.Generator"
) -> Mixture:
    """One sketch of these shares of several, of which at least one has weight."""
    weights = np.concatenate([s.weights * share for s, share in zip(sketches, shares, strict=True)])
    kept = weights > 0
    means = np.concatenate([s.means for s in sketches])[kept]
    covariances = np.concatenate([s.covariances for s in sketches])[kept]
    groups = _clusters(_standardised(means, weights[kept], covariances), weights[kept], size, rng)
    return _gaussians(means, groups * weights[kept], covariances)


def units(sketch: Mixture) -> tuple[Array, Array]:
    """(n,) each: the centre of a sketch, and the deviations within one of its Gaussians."""
    whole = _gaussians(sketch.means, sketch.weights[None], sketch.covariances)
    within = np.average(sketch.covariances.diagonal(0, 1, 2), axis=0, weights=sketch.weights)
    centre, variance = whole.means[0], whole.covariances[0].diagonal().clip(0)
    scale = np.sqrt(np.maximum(within, _UNIT_OF_DEVIATION**2 * variance))
    return centre, np.maximum(np.where(scale > 0, scale, 1), _UNIT_OF_MEAN * np.abs(centre))


def fit(sketch: Mixture, k: int, ridge: float, rng: "np.random.Generator") -> Mixture:
    """The best of several fits of k Gaussians to rows that are drawn from a sketch, in `units`."""
    n = sketch.means.shape[1]
    draws = max(_DRAWS_MIN, _DRAWS_PER_FEATURE * n, k)
    values, axes = np.linalg.eigh(sketch.covariances)
    roots = axes * np.sqrt(values.clip(ridge))[:, None]
    rows = sketch.means[:, None] + rng.standard_normal((len(roots), draws, n)) @ roots.mT
    rows, weights = rows.reshape(-1, n), np.repeat(sketch.weights / sketch.weights.sum(), draws)
    # A column that only separates the clusters counts for more in the first, and less in the other.
    views = rows, _standardised(rows, weights)
    starts = (_clusters(views[i % 2], weights, k, rng) for i in range(_RESTARTS))
    fits = (_em(rows, weights / draws, groups, k, ridge) for groups in starts)
    return max(fits, key=lambda scored: scored[0])[1]


def _em(rows: Array, weights: Array, groups: Array, k: int, ridge: float) -> tuple[float, Mixture]:
    """Expectation-maximisation from these groups: the log-likelihood reached, and the mixture."""
    # Too few groups are repeated, and the little that each takes of every row keeps it from dying.
    shares, score = groups[np.arange(k) % len(groups)], -math.inf
    for _ in range(_EM_TURNS):
        found = _gaussians(rows, (shares + 1e-30) * weights)
        ridged = found.covariances + ridge * np.eye(rows.shape[1])
        mixture = Mixture(found.weights / found.weights.sum(), found.means, ridged)
        logs, shares = mixture.memberships(rows)
        before, score = score, float(logs @ weights)
        if score - before < _EM_GAIN_MIN:
            break
    return score, mixture


def _gaussians(points: Array, shares: Array, covariances: Array | None = None) -> Mixture:
    """The moments of (k, m) shares of (m, n) points, which may have covariances of their own."""
    totals = shares.sum(axis=1)
    shares = shares / totals[:, None]
    # Sums about one of the points leave a constant column with a variance of exactly 0.
    means = points[0] + shares @ (points - points[0])
    spread = np.array(
        [
            (points - mean).T * share @ (points - mean)
            for mean, share in zip(means, shares, strict=True)
        ]
    )
    if covariances is not None:
        spread += np.tensordot(shares, covariances, 1)
    return Mixture(totals, means, symmetric(spread))


def _standardised(points: Array, weights: Array, covariances: Array | None = None) -> Array:
    whole = _gaussians(points, weights[None], covariances)
    variance = whole.covariances[0].diagonal()
    return np.asarray((points - whole.means[0]) / np.sqrt(np.where(variance > 0, variance, 1)))


def _clusters(points: Array, weights: Array, k: int, rng: "np.random.Generator") -> Array:
    """(up to k, m): the groups of weighted points, as 0 and 1, by greedy k-means++."""
    centres: list[Array] = []
    odds, squares = weights, np.full(len(points), np.inf)
    while len(centres) < k and odds.any():
        tried = points[rng.choice(len(points), 2 + int(math.log(k)), p=odds / odds.sum())]
        left = np.minimum(squares, _squares(points, tried))
        best = (left @ weights).argmin()
        centres.append(tried[best])
        squares, odds = left[best], left[best] * weights
    groups = _nearest(points, np.array(centres))
    for _ in range(_LLOYD_TURNS):
        groups = _nearest(points, _centres(points, groups * weights))
    return groups


def _centres(points: Array, shares: Array) -> Array:
    return np.asarray(shares @ points / shares.sum(axis=1, keepdims=True))


def _nearest(points: Array, centres: Array) -> Array:
    groups = _squares(points, centres).argmin(axis=0) == np.arange(len(centres))[:, None]
    return np.asarray(groups[groups.any(axis=1)], float)


def _squares(points: Array, centres: Array) -> Array:
    """(k, m): the squared distances."""
    squares = np.vecdot(centres, centres)[:, None] - 2 * centres @ points.T
    return np.asarray(np.maximum(squares + np.vecdot(points, points), 0))
