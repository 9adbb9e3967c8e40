"""Limits on T² and Q that flag a chosen share of healthy rows."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.learning.alarms.statistics import VARIANCE_FLOOR, Subspace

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
    from scipy.special import chdtri, fdtri  # Agents never get here, and must not load SciPy.

    p, n = model.components.shape
    kept = Subspace.of(model).variances
    rows = max(model.rows, p + 4)
    share = rate / 2 if p < n else rate
    t2 = p * (rows + 1) / (rows - p) * fdtri(p, rows - p, 1 - share)

    rest = _residual_variances(model) if p < n else np.zeros(1)
    floor = VARIANCE_FLOOR * kept[0]
    if rest.sum() <= floor:
        return np.array([t2, floor])
    # The components lean towards the noise of the rows that they were fitted on. To first order
    # that takes this much variance out of those rows' residuals, and adds as much to new rows'.
    products = np.outer(kept, rest) / rows
    gaps = np.maximum(kept[:, None] - rest, np.sqrt(products) + floor)
    rest = (rest + 2 * (products / gaps).sum(axis=0)) * (rows + 1) / (rows - 3)
    # Box's approximation: the multiple of a χ² that has Q's mean and variance.
    first, second = rest.sum(), (rest**2).sum()
    return np.array([t2, max(second / first * chdtri(first**2 / second, share), floor)])


def _residual_variances(model: Model) -> Array:
    """(n − p,): the spectrum outside the components. What the factor lacks is spread evenly."""
    p, n = model.components.shape
    factor = model.factor / model.scale[:, None]
    outside = factor - model.components.T @ (model.components @ factor)
    known = np.linalg.svd(outside, compute_uv=False)[: n - p] ** 2
    total = (model.variance / model.scale**2).sum() - model.explained_variance.sum()
    rest: Array = np.pad(known, (0, n - p - len(known))) + max(total - known.sum(), 0) / (n - p)
    return rest
