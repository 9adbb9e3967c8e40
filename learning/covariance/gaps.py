"""Summaries of rows with missing cells.

The whole matrix holds each pair of columns apart, and fills nothing in. A truncated one cannot, so
it takes one step of expectation-maximisation. That stands only until the next refinement.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.summary import (
    COVERAGE,
    MEAN,
    VARIANCE,
    Form,
    Summary,
    centre,
    centre_observed,
    reciprocal,
)

# A column is filled only from a model that has seen it in this many rows.
_KNOWN_ROWS_MIN = 8
# One that a whole batch lacks needs more: its filled cells would only echo the model's errors.
_ABSENT_ROWS_PER_RANK = 30
# While there is little model to fill from, a batch is filled from its own this many times.
_FIRST_PASSES = 3
# A sensor that is in a smaller share of the rows is sampled slowly, and not merely gappy.
_SLOW_SHARE = 0.25
# A wild reading says no more of the row's other cells than one this many deviations out.
_EVIDENCE_MAX = 8


def shrinkage(form: Form, rows: float) -> float:
    """How far to distrust correlations that were estimated from this many rows."""
    rank = len(form.blank)
    return max((rank / (rank + rows)) ** 2, 1e-6)


def standardise(rows: Array, gaps: Array, summary: Summary) -> Array:
    """The rows in standard deviations from the mean. Gaps and constant columns hold 0."""
    scores = (rows - summary.columns[MEAN]) * reciprocal(np.sqrt(summary.columns[VARIANCE]))
    scores[gaps] = 0
    bounded: Array = scores.clip(-1e50, 1e50, out=scores)
    return bounded


def summarise_any(form: Form, rows: Array, weights: Array | None, prior: Summary | None) -> Summary:
    """Summarise rows that may have NaN cells. The `prior` is that of the rows before them."""
    if not np.isnan(rows).any():
        return form.summarise(rows, weights)
    if isinstance(form, Dense):
        return pairwise.summarise(np.asarray(rows, float), weights)
    prior = prior or Summary(0.0, np.zeros((3, rows.shape[1])), form.blank)
    return _summarise_filled(form, rows, weights, prior, prior.weight)


def _summarise_filled(
    form: Form, rows: Array, weights: Array | None, prior: Summary, prior_rows: float
) -> Summary:
    """Summarise rows with NaN cells, given the summary of the `prior_rows` rows before them."""
    rows, gaps = np.asarray(rows, float), np.isnan(rows)
    weights = np.ones(len(rows)) if weights is None else weights
    seen = len(rows) - np.count_nonzero(gaps, axis=0)
    known = prior.columns[COVERAGE] * prior_rows
    absent = (seen == 0) & (len(rows) >= _KNOWN_ROWS_MIN)
    needed = np.where(absent, _ABSENT_ROWS_PER_RANK * len(form.blank), _KNOWN_ROWS_MIN)
    # A slow sensor among whole ones is better left as it is: its few readings would be drowned.
    slow = (seen < _SLOW_SHARE * len(rows)) & (np.median(seen) == len(rows) >= _KNOWN_ROWS_MIN)
    unfilled = gaps & ((known + seen < needed) | slow)
    if (seen <= known).all():
        return _expect(form, rows, gaps, unfilled, weights, prior, prior_rows)

    # These rows say more about some column than the prior does, so they help to fill themselves.
    batch = _observed(form, rows, gaps, weights)
    older = [prior._replace(weight=prior_rows)] if prior_rows else []
    for _ in range(_FIRST_PASSES):
        guide = form.merge([*older, batch._replace(weight=len(rows))])
        batch = _expect(form, rows, gaps, unfilled, weights, guide, guide.weight)
    return batch


def _expect(
    form: Form,
    rows: Array,
    gaps: Array,
    unfilled: Array,
    weights: Array,
    guide: Summary,
    guide_rows: float,
) -> Summary:
    """The summary to be expected under `guide`, leaving the `unfilled` gaps out."""
    gaussian = form.gaussian(guide, shrinkage(form, guide_rows))
    filled = standardise(rows, gaps, guide).clip(-_EVIDENCE_MAX, _EVIDENCE_MAX)
    filled, doubt, joint_doubt = gaussian.complete(filled, gaps, weights / weights.sum())
    units = np.sqrt(guide.columns[VARIANCE])
    filled = np.where(gaps, guide.columns[MEAN] + filled * units, rows)
    if not unfilled.any():
        total, mean, deviations = centre(filled, weights)
        coverage = np.ones(len(mean))
    else:
        total, (coverage, mean, deviations) = (
            weights.sum(),
            centre_observed(filled, unfilled, weights),
        )
        units = units * ~unfilled.any(axis=0)
    del filled, gaussian
    variance = np.einsum("ij,ij->j", deviations, deviations) + doubt * units**2
    spread = form.spread(np.vstack([deviations, joint_doubt * units]), variance)
    return Summary(float(total), np.array([coverage, mean, variance]), spread)


def _observed(form: Form, rows: Array, gaps: Array, weights: Array) -> Summary:
    """The summary of the cells that are there."""
    coverage, mean, deviations = centre_observed(rows, gaps, weights)
    variance = np.einsum("ij,ij->j", deviations, deviations)
    columns = np.array([coverage, mean, variance])
    return Summary(float(weights.sum()), columns, form.spread(deviations, variance))
