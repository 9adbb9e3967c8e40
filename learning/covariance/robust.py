"""Student weights for rows, and outright rejection of those far beyond this agent's usual."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.gaps import shrinkage, standardise
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
    VARIANCE,
    Form,
    Summary,
    reciprocal,
)

DEGREES_OF_FREEDOM = 4.0
ROWS_MIN = 8
"""Fewer rows than this cannot tell which of them are outliers."""
RECENT_ROWS = 128
_DEVIATIONS_PER_MAD = 1.4826


def distances(form: Form, rows: Array, prior: Summary, prior_rows: float) -> Array:
    """(m,): squared Mahalanobis distances from the prior, per observed cell."""
    gaps = np.isnan(rows)
    scores = standardise(rows, gaps, prior)
    gaussian = form.gaussian(prior, shrinkage(form, prior_rows))
    if gaps.any():
        # A row's distance over its observed cells is that of its conditional mean.
        scores = gaussian.complete(scores, gaps, np.ones(len(rows))).rows
    varying = prior.columns[VARIANCE] > 0
    per_cell: Array = gaussian.distances(scores) / np.maximum((~gaps & varying).sum(axis=1), 1)
    return per_cell


def first_distances(rows: Array) -> Array:
    """Like `distances`, from the rows' own medians and median deviations."""
    rows = rows[:, ~np.isnan(rows).all(axis=0)]
    median = np.nanmedian if np.isnan(rows).any() else np.median
    deviations = np.abs(rows - median(rows, axis=0))
    units = _DEVIATIONS_PER_MAD * median(deviations, axis=0)
    scores = np.minimum(deviations * reciprocal(units), 1e50)
    cells = np.count_nonzero(~np.isnan(rows) & (units > 0), axis=1)
    per_cell: Array = np.nansum(scores**2, axis=1) / np.maximum(cells, 1)
    return per_cell


def weigh(per_cell: Array, usual: float, cells: Array) -> Array:
    """(m,): `(ν + n) / (ν + d²)`, or 0 beyond about five times the usual d²."""
    weights = (DEGREES_OF_FREEDOM + cells) / (DEGREES_OF_FREEDOM + cells * per_cell)
    # With few cells d² varies more by chance.
    return np.where(per_cell > (5 + 20 / cells) * (usual or 1), 0, weights)
