"""Limits on T² and Q that flag a chosen share of healthy rows."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.monitoring.statistics import VARIANCE_FLOOR, Subspace

# Fewer values than this beyond a quantile are too few to place it by counting.
_TAIL_COUNT_MIN = 8


def empirical_limits(t2: Array, q: Array, rate: float) -> Array:
    """(2,): limits such that `rate` of rows like these pass one or both."""
    limits = np.maximum([upper_quantile(t2, rate / 2), upper_quantile(q, rate / 2)], 1e-9)
    # Under heavy tails the same rows pass both, so two half rates add up to too little.
    together = upper_quantile(np.maximum(t2 / limits[0], q / limits[1]), rate)
    joint: Array = np.maximum(limits * together * (1 + 1e-9), 1e-9)
    return joint


def upper_quantile(values: Array, rate: float) -> float:
    """The level that a share `rate` of values like these exceed, even if none of these does."""
    count = len(values)
    beyond = int(rate * (count + 1))
    if beyond >= _TAIL_COUNT_MIN:
        return float(np.partition(values, -beyond)[-beyond])
    size = min(4 * _TAIL_COUNT_MIN, count // 2)
    tail = np.sort(values)[-size - 1 :]
    excess = tail[1:] - tail[0]
    if not excess.any():
        return float(values.max())
    # A generalised Pareto tail by probability-weighted moments (Hosking and Wallis, 1987).
    weighted = (excess * (1 - (np.arange(1, size + 1) - 0.35) / size)).mean()
    shape = np.clip(2 - excess.mean() / (excess.mean() - 2 * weighted), 1e-6, 0.9)
    growth = ((size / count / rate) ** shape - 1) / shape
    return float(tail[0] + excess.mean() * (1 - shape) * growth)


def gaussian_limits(model: Model, rate: float) -> Array:
    """(2,): limits for new, independent Gaussian rows, from a model alone."""
    p, n = model.components.shape
    kept = Subspace.of(model).variances
    rest = _residual_variances(model) if p < n else np.empty(0)
    floor = VARIANCE_FLOOR * kept[0]
    rows = max(model.rows, 4)
    # The mean and the scales are estimates too.
    fresh = _fresh_variances(np.maximum([*kept, *rest], floor), rows) * (rows + 1) / (rows - 3)
    if rest.sum() <= floor * n:
        return np.array([_weighted_chi2(fresh[:p] / kept, rate), floor * n])
    return np.array([_weighted_chi2(w, rate / 2) for w in (fresh[:p] / kept, fresh[p:])])


def _fresh_variances(spectrum: Array, rows: float) -> Array:
    """The variance of new rows along each eigenvector of a sample (Ledoit and Péché, 2011).

    A sample overstates its large eigenvalues and understates its small ones, which makes the
    textbook limit on Q too low.
    """
    values, which, counts = np.unique(spectrum, return_inverse=True, return_counts=True)
    points = values[:, None] * (1 + 1j / np.sqrt(rows))
    pull = (values / (points - values)) @ counts / rows
    # An eigenvalue does not pull on itself.
    fresh = (values / np.abs(1 + pull + 1j * counts / np.sqrt(rows)) ** 2)[which]
    # Directions that the sample never saw get what the others have lost.
    unseen = np.arange(len(spectrum)) >= rows - 1
    if unseen.any():
        fresh[unseen] = max(spectrum.sum() - fresh[~unseen].sum(), 0) / unseen.sum()
    rescaled: Array = fresh * spectrum.sum() / fresh.sum()
    return rescaled


def _weighted_chi2(weights: Array, rate: float) -> float:
    """The upper quantile of Σ wᵢzᵢ², by the shifted χ² with the same first three moments."""
    from scipy.special import chdtri  # Agents never get here, and must not load SciPy.

    first, second, third = ((weights / weights.max()) ** np.array([[1], [2], [3]])).sum(axis=1)
    freedom = second**3 / third**2
    return float(weights.max() * (first + third / second * (chdtri(freedom, rate) - freedom)))


def _residual_variances(model: Model) -> Array:
    """(n − p,): the spectrum outside the components. What the factor lacks is spread evenly."""
    p, n = model.components.shape
    factor = model.factor / model.scale[:, None]
    outside = factor - model.components.T @ (model.components @ factor)
    known = np.linalg.svd(outside, compute_uv=False)[: n - p] ** 2
    total = (model.variance / model.scale**2).sum() - model.explained_variance.sum()
    rest: Array = np.pad(known, (0, n - p - len(known))) + max(total - known.sum(), 0) / (n - p)
    return rest
