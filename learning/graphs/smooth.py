"""The paper's solver: Riemannian descent, with `ε log cosh(t/ε)` in place of `|t|`.

It fits the factor models GGFM and EGFM, and on request the full-rank ones. Descent stalls if it
starts at a small ε, so ε shrinks in stages, each starting where the last one ended.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse.linalg import svds

from grassroots.core.arrays import Array, adjoint, along, dot, squared
from grassroots.geometry.descent import Geometry, minimise
from grassroots.geometry.factored import Factored, FactoredInverse
from grassroots.geometry.spd import SPD, symmetric
from grassroots.learning.graphs.definite import cholesky, gram, invert
from grassroots.learning.graphs.fit import Fit, Problem
from grassroots.learning.graphs.laws import Gaussian
from grassroots.learning.graphs.likelihood import Dense, Expectation

_SOFTNESSES = (3e-2, 5e-3, 1e-3, 2e-4, 4e-5)
_ROUGH_STAGES = 2
_REPEATS_MAX = 12
_STEPS_MAX = 3000
_ROUGH_STEPS_MAX = 100
# Without it, the noise of a duplicated column would shrink for ever at a penalty of zero.
_RIDGE = 1e-7
_LOG_NOISE_MAX = 40.0
_STRIP_ROWS = 64
_PENALTY_MAX = 1e3
# A peaked law's weights have no bound, so above this their changes are judged in proportion.
_WEIGHT_LARGE = 100

_Cost = Callable[[Problem, Array, float, Array], tuple[float, Array]]


def soft_absolute(entries: Array, softness: float) -> tuple[Array, Array]:
    """`ε log cosh(t/ε)` and its derivative, from one exponential that cannot overflow."""
    sizes = np.abs(entries)
    share = np.exp(np.maximum(sizes * (-2 / softness), -40))
    share += 1
    share *= 0.5
    sizes += softness * np.log(share)
    return sizes, along(1 / share - 1, entries)


def factor_cost(
    problem: Problem, mean: Array, softness: float, point: Array
) -> tuple[float, Array]:
    """The smoothed objective at `[B | log ψ]` and its gradient, in O(p²k + npk)."""
    if np.abs(point[:, -1]).max() > _LOG_NOISE_MAX:
        return math.inf, point
    try:
        inverse = FactoredInverse(point)
        expectation = Expectation(problem.sample, mean, inverse, problem.law)
    except np.linalg.LinAlgError:
        return math.inf, point
    correction = inverse.correction
    product, diagonal = expectation.scatter_parts(correction)
    ridge = _RIDGE * (inverse.diagonal.sum() - dot(correction, correction))
    price, pull = _factor_price(problem, correction, softness)
    gradient = inverse.pull_back(
        (product + _RIDGE * correction) / 2 + pull, (diagonal + _RIDGE) / 2
    )
    return expectation.loss + ridge / 2 + price, gradient


def _factor_price(problem: Problem, correction: Array, softness: float) -> tuple[float, Array]:
    """The penalty on `−C Cᵀ`, and its gradient in Θ times `C`.

    The upper triangle is taken in strips, which stay in the cache.
    """
    price, pull = 0.0, np.zeros_like(correction)
    if not problem.penalty:
        return price, pull
    prices = problem.sample.prices[:, None]
    priced = correction * prices
    for top in range(0, len(correction), _STRIP_ROWS):
        strip, rest = slice(top, top + _STRIP_ROWS), slice(top, None)
        entries = correction[strip] @ adjoint(correction[rest])
        entries[:, :_STRIP_ROWS] *= ~np.tri(len(entries), dtype=bool)
        sizes, slopes = soft_absolute(entries, softness)
        price += float(np.vdot(prices[strip], sizes @ prices[rest]))
        pull[strip] += slopes @ priced[rest]
        pull[rest] += adjoint(slopes) @ priced[strip]
    return 2 * problem.penalty * price, -problem.penalty * prices * pull


def full_cost(problem: Problem, mean: Array, softness: float, point: Array) -> tuple[float, Array]:
    """The smoothed objective at a covariance, and its gradient."""
    root, log_det = cholesky(point)
    if not math.isfinite(log_det) or not math.isfinite((inverse := Dense(invert(root))).log_det):
        return math.inf, point
    precision = inverse.matrix
    expectation = Expectation(problem.sample, mean, inverse, problem.law)
    bounds = problem.bounds()
    np.fill_diagonal(bounds, 0)
    sizes, slopes = soft_absolute(precision, softness)
    slope = expectation.scatter_parts(precision)[0] + (bounds * slopes) @ precision
    gradient = symmetric(precision - precision @ slope) / 2
    return expectation.loss + float(np.vdot(bounds, sizes)) / 2, gradient


def fit_factor(rank: int, problem: Problem, start: Fit | None = None) -> Fit:
    if start is None or not _alive(start.state, rank):
        point, start = _principal_start(problem, rank), None
    else:
        point = start.state
    return _anneal(
        problem, Factored(), factor_cost, lambda x: FactoredInverse(x).dense(), point, start
    )


def fit_riemannian(problem: Problem, start: Fit | None = None) -> Fit:
    size = problem.sample.size
    point = start.state if start else np.eye(size, dtype=problem.sample.rows.dtype)
    return _anneal(problem, SPD(size), full_cost, lambda x: invert(cholesky(x)[0]), point, start)


def _anneal(
    problem: Problem,
    geometry: Geometry,
    cost: _Cost,
    to_precision: Callable[[Array], Array],
    point: Array,
    start: Fit | None,
) -> Fit:
    sample, iterations = problem.sample, 0
    # Long before this no edge is left, and far beyond it the gradient would overflow.
    problem = replace(
        problem, penalty=min(problem.penalty, _PENALTY_MAX / sample.prices.min() ** 2)
    )
    mean = start.mean if start else np.zeros(sample.size)
    stages = _SOFTNESSES[:_ROUGH_STAGES] if problem.rough else _SOFTNESSES
    steps_max = _ROUGH_STEPS_MAX if problem.rough else _STEPS_MAX
    # Calibrated weights are no gradient of anything, so each stage holds them fixed.
    frozen = problem.calibrates and problem.law != Gaussian()
    weights = np.ones(len(sample.rows))
    for number, softness in enumerate(stages + stages[-1:] * _REPEATS_MAX * frozen):
        previous = weights
        mean, weights = _recentre(problem, mean, Dense(to_precision(point)), frozen)
        moves = (weights - previous) / np.maximum(1, weights / _WEIGHT_LARGE)
        if number >= len(stages) and np.mean(moves**2) < 1e3 * problem.fineness:
            break
        weights = weights - (1 - problem.law.pace) * (weights - previous)
        if frozen:
            weighted = replace(sample, rows=(sample.rows - mean) * np.sqrt(weights)[:, None])
            stage = partial(cost, replace(problem, sample=weighted, law=Gaussian()), 0 * mean)
        else:
            stage = partial(cost, problem, mean)
        # Entries of Θ shrink as 1/p in a factor model, and a stage need not outdo its own bias.
        sharpened = partial(stage, softness * min(1.0, 50 / sample.size))
        tolerance = max(problem.fineness, 1e-3 * softness if problem.penalty else 0) * sample.size
        point, _, steps, converged = minimise(geometry, sharpened, point, tolerance, steps_max)
        iterations += steps
    else:
        converged = converged and not frozen
    return Fit(mean, to_precision(point), point, iterations, converged)


def _recentre(
    problem: Problem, mean: Array, precision: Dense, calibrated: bool
) -> tuple[Array, Array]:
    """The best mean for this precision, and the rows' weights."""
    for _ in range(20):
        expectation = Expectation(problem.sample, mean, precision, problem.law)
        if calibrated:
            expectation.calibrate()
        mean = mean + (shift := expectation.shift())
        if np.abs(shift).max() < 1e-4:
            break
    return mean, expectation.weights


def _alive(point: Array, rank: int) -> bool:
    """Whether all `rank` factors are in use. One that a penalty has zeroed cannot grow back."""
    loadings = point[:, :-1] * np.exp(-point[:, -1:] / 2)
    return loadings.shape[1] == rank and float(np.linalg.eigvalsh(gram(loadings))[0]) > 1e-2


def _principal_start(problem: Problem, rank: int) -> Array:
    """Half of the leading principal components, with the rest of the variance as noise."""
    size = problem.sample.size
    plain = FactoredInverse(np.zeros((size, 2)))
    expectation = Expectation(problem.sample, np.zeros(size), plain, problem.law)
    rows = expectation.weighted(np.zeros(size))
    rng = np.random.default_rng(0)
    if min(rows.shape) > 10 * rank:
        _, values, axes = svds(rows, rank, v0=rng.standard_normal(min(rows.shape)))
    else:
        _, values, axes = np.linalg.svd(rows, full_matrices=False)
    loadings = 1e-3 * rng.standard_normal((size, rank)).astype(rows.dtype)
    loadings[:, : len(values)] += (axes.T * values)[:, :rank] * math.sqrt(0.5)
    noise = np.maximum(squared(rows).sum(axis=0) - squared(loadings).sum(axis=1), 1e-3)
    return np.column_stack([loadings, np.log(noise)])
