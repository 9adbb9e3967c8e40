"""GGM and EGM: the full-rank models, with exact zeros."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.graphs.fit import Fit, Problem, reweight
from grassroots.learning.graphs.lasso import graphical_lasso


def fit_full(problem: Problem, start: Fit | None = None) -> Fit:
    bounds = problem.bounds()
    if problem.unknown is not None:
        bounds[problem.unknown] = np.inf

    def step(mean: Array, scatter: Array, tolerance: float, start: Fit | None) -> Fit:
        return Fit(
            mean, *graphical_lasso(scatter, bounds, tolerance, start.state if start else None)
        )

    return reweight(problem, step, start)
