"""A p-value and a weight for every pair of columns, from rows or from a model's covariance."""

from contextlib import suppress

import numpy as np
from scipy.special import ndtr, ndtri

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.learning.graphs.coherence import complex_scores
from grassroots.learning.graphs.fit import Fit, Problem
from grassroots.learning.graphs.independence import scores
from grassroots.learning.graphs.information import effective_rows, pairwise_rows
from grassroots.learning.graphs.lasso import graphical_lasso
from grassroots.learning.graphs.weighting import pair_weights

_NULL_PAIRS_MIN = 30
_NULL_SPREADS = 3
# That of the null scores on independent Gaussian rows, whose middle is narrower than a normal's.
_USUAL_SPREAD = 0.93


def pair_tests(
    problem: Problem, fit: Fit, tuned: bool, shares: Array | None
) -> tuple[Array, Array]:
    """Two-sided p-values and their weights, each (p, p).

    `tuned` says that the fit is a lasso whose penalty the data chose. `shares` is None for rows.
    For a model it is (p, p): the share of its rows that held each pair.
    """
    lasso = fit.precision if tuned else None
    if shares is None:
        found = _scores_of_rows(problem, fit, lasso)
    else:
        found = _scores_of_model(problem, fit, lasso, shares)
    tested = np.ones(found.shape, bool) if problem.unknown is None else ~problem.unknown
    # The weights are learned from the signs of the scores, which complex pairs do not have.
    signed = not np.iscomplexobj(problem.sample.rows)
    weights = pair_weights(found, fit.precision, tested) if signed else np.ones(found.shape)
    return 2 * ndtr(-np.abs(found)), weights


def _scores_of_rows(problem: Problem, fit: Fit, lasso: Array | None) -> Array:
    expectation = problem.expect(fit)
    expectation.calibrate()
    counts = effective_rows(expectation, fit.precision)
    scatter = expectation.moments()[1]
    is_complex = np.iscomplexobj(scatter)
    found = complex_scores(scatter, counts) if is_complex else scores(scatter, counts, lasso)
    # Where columns have many weak neighbours, those that the test misses widen the null scores.
    return found / max(_null_spread(found, counts, fit), 1)


def _scores_of_model(problem: Problem, fit: Fit, lasso: Array | None, shares: Array) -> Array:
    """A model does not say how heavy its tails were, nor how alike its rows.

    Both widen the scores. So if most pairs have no edge, their spread is taken as the null's.
    """
    sample = problem.sample
    scatter, counts = sample.moments[1], np.full(fit.precision.shape, sample.count)
    if pairwise := bool(shares.min() < 1):
        counts = pairwise_rows(sample.count, shares, scatter, fit.precision)
    if problem.unknown is not None:
        scatter = _completed(scatter, problem.unknown)
        counts[problem.unknown] = 0
    found = scores(scatter, counts, lasso, pairwise)
    spread = _null_spread(found, counts, fit) / _USUAL_SPREAD
    return scores(scatter, counts / spread**2, lasso, pairwise) if spread > 1 else found


def _null_spread(found: Array, counts: Array, fit: Fit) -> float:
    """The deviation of the scores of pairs without an edge, or 0 if those may be too few to say."""
    pairs = np.triu(counts > 0, 1)
    if (pairs & (fit.precision == 0)).sum() < max(_NULL_PAIRS_MIN, pairs.sum() / 2):
        return 0.0
    sizes = np.abs(found[pairs])
    spread = np.median(sizes) / ndtri(0.75)
    # Once more, without the clear edges.
    return float(np.median(sizes[sizes <= _NULL_SPREADS * spread]) / ndtri(0.75))


def _completed(scatter: Array, unknown: Array) -> Array:
    """With the guesses that give the `unknown` pairs no edge, lest a poor one link other pairs."""
    with suppress(DataError):
        lasso = graphical_lasso(scatter, np.where(unknown, np.inf, 0), 1e-10 * len(scatter))
        return np.linalg.inv(lasso.precision)
    return scatter
