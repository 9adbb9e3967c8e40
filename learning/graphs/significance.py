"""A p-value for every pair of columns, from rows or from a model's covariance."""

from contextlib import suppress

import numpy as np
from scipy.special import ndtr, ndtri

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.learning.graphs.fit import Fit, Problem
from grassroots.learning.graphs.independence import scores
from grassroots.learning.graphs.information import effective_rows
from grassroots.learning.graphs.lasso import graphical_lasso

_NULL_PAIRS_MIN = 30
_NULL_SPREADS = 3


def p_values(problem: Problem, fit: Fit, has_rows: bool) -> Array:
    """(p, p), two-sided. The fit only weighs the rows, fills the gaps and gauges the noise."""
    found = _scores_of_rows(problem, fit) if has_rows else _scores_of_model(problem, fit)
    values: Array = 2 * ndtr(-np.abs(found))
    return values


def _scores_of_rows(problem: Problem, fit: Fit) -> Array:
    expectation = problem.expect(fit)
    expectation.calibrate()
    return scores(expectation.moments()[1], effective_rows(expectation, fit.precision))


def _scores_of_model(problem: Problem, fit: Fit) -> Array:
    """A model does not say how heavy its tails were, nor how alike its rows.

    Both widen the scores. So if most pairs have no edge, their spread is taken as the null's.
    """
    sample = problem.sample
    scatter, counts = sample.moments[1], np.full(fit.precision.shape, sample.count)
    if problem.unknown is not None:
        scatter = _completed(scatter, problem.unknown)
        counts[problem.unknown] = 0
    found = scores(scatter, counts)
    pairs = np.triu(counts > 0, 1)
    if (pairs & (fit.precision == 0)).sum() < max(_NULL_PAIRS_MIN, pairs.sum() / 2):
        return found
    sizes = np.abs(found[pairs])
    spread = np.median(sizes) / ndtri(0.75)
    # Once more, without the clear edges.
    spread = np.median(sizes[sizes <= _NULL_SPREADS * spread]) / ndtri(0.75)
    return scores(scatter, counts / spread**2) if spread > 1 else found


def _completed(scatter: Array, unknown: Array) -> Array:
    """With the guesses that give the `unknown` pairs no edge, lest a poor one link other pairs."""
    with suppress(DataError):
        lasso = graphical_lasso(scatter, np.where(unknown, np.inf, 0), 1e-10 * len(scatter))
        return np.linalg.inv(lasso.precision)
    return scatter
