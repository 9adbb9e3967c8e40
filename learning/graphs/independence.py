"""Tests of whether two columns are independent once the others are known.

With plenty of rows this is the classical test of a partial correlation. Otherwise it rests on the
Markov property: given its neighbours, a column is independent of everything else. So each column
is regressed on neighbours found stepwise, and every other column is tested as one more regressor.
Neighbours too weak to be found can still add up to a common mode, which would link the columns
that share it, so the leading principal components are regressors too. Each pair is tested from
both of its ends, and the two scores are averaged, which cannot raise their variance.

Stepwise regression misses neighbours where a column has many weak ones, and a lasso does not. But
a lasso shrinks the strong ones, which leaves its residuals correlated. The two scores err in
different places, so a blend is both nearer to standard normal and more powerful.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh

from grassroots.core.arrays import Array
from grassroots.learning.graphs.graph import partial_correlations

_PLENTY_ROWS_PER_COLUMN = 20
_NEIGHBOURS_MAX = 40
_ROWS_PER_NEIGHBOUR = 4
_MODES_MAX = 5
_ROWS_PER_MODE = 50
# With more, the leaves of a hub are linked to each other more often than the stated rate allows.
_LASSO_SHARE = 0.3
# Noise on every standardised column, so that none is exactly determined by others.
_RIDGE = 1e-8


def scores(scatter: Array, counts: Array, lasso: Array | None, pairwise: bool = False) -> Array:
    """(p, p): about standard normal for the pairs without an edge.

    `counts` is (p, p): how many independent Gaussian rows each entry of `scatter` is worth.
    `lasso` is the precision of a graphical lasso that was tuned to these data, if there is one.
    A `pairwise` scatter has each entry from its own rows, so its worst can spoil its whole inverse.
    """
    size, roots = len(scatter), np.sqrt(scatter.diagonal())
    correlations = standardised(scatter)
    count = float(np.median(counts.max(axis=1)))
    least = counts[counts > 0].min(initial=count) if pairwise else count
    if least >= _PLENTY_ROWS_PER_COLUMN * size:
        freedom = counts * (1 - size / count)
        found = _normal(partial_correlations(np.linalg.inv(correlations)), freedom)
    else:
        modes = _modes(correlations, count)
        found = np.array([_column(correlations, i, counts[i], modes) for i in range(size)])
        if lasso is not None:
            other = _beside_lasso(correlations, counts, lasso * np.outer(roots, roots))
            found += _LASSO_SHARE * (other - found)
    np.fill_diagonal(found, 0)
    symmetric: Array = (found + found.T) / 2
    return symmetric


def standardised(scatter: Array) -> Array:
    """The correlations, kept clear of singular."""
    roots = np.sqrt(scatter.diagonal().real)
    correlations: Array = scatter / np.outer(roots, roots) + _RIDGE * np.eye(len(scatter))
    return correlations


def _normal(correlations: Array, freedom: Array) -> Array:
    """The normal score of Student's t on these degrees of freedom (Wallace's approximation)."""
    logs = -np.log1p(-np.minimum(correlations**2, 1 - 1e-15))
    found: Array = np.sign(correlations) * np.sqrt(np.maximum(freedom - 0.5, 0) * logs)
    return found


def _beside_lasso(correlations: Array, counts: Array, precision: Array) -> Array:
    """(p, p): the score of each pair's two residuals under the fit, each without the other."""
    slopes = precision / precision.diagonal()[:, None]
    cross = slopes @ correlations
    residuals, own = cross @ slopes.T, slopes * cross.diagonal()
    covariances = residuals - own - own.T + slopes * slopes.T * correlations
    variances = np.maximum(residuals.diagonal()[:, None] - slopes * (2 * cross - slopes), _RIDGE)
    degrees = np.count_nonzero(precision, axis=1) - 1
    freedom = np.maximum(counts - np.add.outer(degrees, degrees) / 2, 0)
    found: Array = covariances * np.sqrt(freedom / (variances * variances.T))
    return found


def _modes(correlations: Array, count: float) -> Array:
    """(p, m): the leading axes that stand above the Marchenko–Pastur edge of pure noise."""
    size = len(correlations)
    most = min(_MODES_MAX, size, max(1, int(count / _ROWS_PER_MODE)))
    values, axes = eigh(correlations, subset_by_index=(size - most, size - 1))
    modes: Array = axes[:, values > (1 + math.sqrt(size / max(count, 1))) ** 2]
    return modes


def find_neighbours(scores: Callable[[list[int]], Array], bar: float, counts: Array) -> list[int]:
    """Stepwise, the columns whose scores, given the others among them, reach `bar` in size."""
    most = min(_NEIGHBOURS_MAX, counts.max() / _ROWS_PER_NEIGHBOUR)
    neighbours: list[int] = []
    for _ in range(2 * _NEIGHBOURS_MAX):
        sizes = np.abs(scores(neighbours))
        if neighbours and sizes[neighbours].min() < bar:
            del neighbours[sizes[neighbours].argmin()]
            continue
        sizes[neighbours] = 0
        if sizes.max() < bar or len(neighbours) >= most:
            break
        neighbours.append(int(sizes.argmax()))
    return neighbours


def _column(correlations: Array, column: int, counts: Array, modes: Array) -> Array:
    """(p,): the scores of one column's pairs, given the neighbours found for it."""
    bar = math.sqrt(2 * math.log(max(len(counts), 2)))
    plain = partial(_given, correlations, column, counts, modes=modes[:, :0])
    neighbours = find_neighbours(plain, bar, counts)
    # A neighbour found by chance takes this many rows' worth of variance out of the residual.
    return _given(correlations, column, counts - bar**2, neighbours, modes)


def _given(
    correlations: Array, column: int, counts: Array, neighbours: list[int], modes: Array
) -> Array:
    """(p,): each column's score as a regressor of `column`, beside the neighbours and the modes.

    A mode must not contain the column under test. Taking it out changes the regression only by
    a change of basis, so its coefficient is a contrast in the regression on the whole modes.
    """
    held = len(neighbours)
    loadings = modes.copy()
    loadings[[column, *neighbours]] = 0
    cross = correlations[neighbours]
    gram = cross[:, neighbours]
    if loadings.size:
        cross = np.vstack([cross, loadings.T @ correlations])
        gram = np.hstack([cross[:, neighbours], cross @ loadings]) + _RIDGE * np.eye(len(cross))
    inverse = np.linalg.inv(gram)
    slopes = inverse @ cross
    variances = np.maximum(1 + _RIDGE - np.einsum("kj,kj->j", cross, slopes), _RIDGE)
    added = (correlations[column] - slopes[:, column] @ cross) / variances
    added[neighbours] = 0
    errors = np.maximum(variances[column] - added**2 * variances, _RIDGE)
    effects, spreads = added, 1 / variances
    if loadings.size:
        own = 1 - np.einsum("jm,mj->j", loadings, slopes[held:])
        effects = own * added + loadings @ slopes[held:, column]
        spreads = own**2 / variances + (loadings @ inverse[held:, held:] * loadings).sum(axis=1)
    effects[neighbours], spreads[neighbours] = slopes[:held, column], inverse.diagonal()[:held]
    effects[column] = 0
    freedom = counts - len(cross) - 2
    freedom[neighbours] += 1
    return _normal(effects / np.sqrt(effects**2 + errors * np.maximum(spreads, _RIDGE)), freedom)
