"""The test of whether two complex columns are independent once the others are known.

Among n independent circular Gaussian rows, the squared size of a pair's correlation given k other
columns follows Beta(1, n − k − 2) if the pair has no edge. So `−(n − k − 2) log(1 − |r|²)`, the
*surprise*, is minus the logarithm of the p-value.

With plenty of rows all other columns are given. Otherwise each column is given its neighbours,
which are found stepwise, and the surprises at a pair's two ends are averaged.
"""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri_exp

from grassroots.core.arrays import Array, squared
from grassroots.learning.graphs.graph import partial_correlations
from grassroots.learning.graphs.independence import find_neighbours, standardised

# From here on, giving all columns costs at most a third of the rows.
_PLENTY_ROWS_PER_COLUMN = 3
# The chance that a column is given a false neighbour.
_FALSE_NEIGHBOURS = 0.1
_ROUNDING = 1e-15


def complex_scores(scatter: Array, counts: Array) -> Array:
    """(p, p): the sizes of the normal scores that have the pairs' p-values.

    `counts` says how many independent Gaussian rows each entry of `scatter` is worth.
    """
    size, correlations = len(scatter), standardised(scatter)
    count = float(np.median(counts.max(axis=1)))
    if count >= _PLENTY_ROWS_PER_COLUMN * size:
        squares = squared(partial_correlations(np.linalg.inv(correlations)))
        found = _surprise(squares, counts * (1 - size / count))
    else:
        found = np.array([_column(correlations, i, counts[i]) for i in range(size)])
    scores: Array = -ndtri_exp(-(found + found.T) / 2 - math.log(2))
    return scores


def _surprise(squares: Array, freedom: Array) -> Array:
    found: Array = -np.maximum(freedom, 0) * np.log(np.maximum(1 - squares, _ROUNDING))
    return found


def _column(correlations: Array, column: int, counts: Array) -> Array:
    """(p,): the surprise of each of one column's pairs, given the neighbours found for it."""
    surprises = partial(_given, correlations, column, counts)
    return surprises(find_neighbours(surprises, math.log(len(counts) / _FALSE_NEIGHBOURS), counts))


def _given(correlations: Array, column: int, counts: Array, neighbours: list[int]) -> Array:
    """(p,): each column's surprise as a regressor of `column`, beside the other neighbours."""
    cross = correlations[neighbours]
    inverse = np.linalg.inv(cross[:, neighbours])
    slopes = inverse @ cross
    explained = np.vecdot(cross.T, slopes.T)
    variances = np.maximum((correlations.diagonal() - explained).real, _ROUNDING)
    covariances = correlations[column] - cross[:, column].conj() @ slopes
    squares = squared(covariances) / (variances * variances[column])
    odds = squared(slopes[:, column]) / (inverse.diagonal().real * variances[column])
    squares[neighbours], squares[column] = odds / (1 + odds), 0
    freedom = counts - len(neighbours) - 2
    freedom[neighbours] += 1
    return _surprise(squares, freedom)
