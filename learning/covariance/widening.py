"""Summaries and waiting rows of the first few columns, as they are among all the columns.

Their rows had none of the later columns, so those are gaps. For whole matrices that is exact.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.messages import Dated, Layout
from grassroots.learning.covariance.summary import COVERAGE, VARIANCE, Form, Summary
from grassroots.learning.rows import padded


def widen_summary(summary: Summary, old: Form, new: Form) -> Summary:
    """Of a summary with some weight."""
    n, columns = new.blank.shape[1], summary.columns
    wide = padded(columns, n, 0)
    if isinstance(old, Dense) and isinstance(new, Dense):
        matrices = np.array(np.broadcast_arrays(*pairwise.expand(summary)))
        return Summary(summary.weight, wide, _padded_square(matrices, n, 0))
    if not isinstance(old, Dense) and len(old.blank) == len(new.blank) < n:
        return Summary(summary.weight, wide, padded(summary.spread, n, 0))
    # The loadings already allow for rare columns, and a truncated form would do so again.
    wide[COVERAGE] = np.ceil(wide[COVERAGE])
    deviations = padded(old.loadings(summary) * np.sqrt(columns[VARIANCE]), n, 0)
    return new.merge([new.assemble(summary.weight, wide, deviations)])


def widen_dated(dated: Dated, old: Layout, new: Layout) -> Dated:
    summary, unknown = new.nothing.summary, dated.unknown
    if dated.summary.weight:
        summary = widen_summary(dated.summary, old.form, new.form)
    if unknown is not None:
        unknown = _padded_square(unknown, new.form.blank.shape[1], True)
        np.fill_diagonal(unknown, False)
    return dated._replace(summary=summary, unknown=unknown)


def _padded_square(matrices: Array, n: int, value: float) -> Array:
    return padded(padded(matrices, n, value).mT, n, value).mT.copy()
