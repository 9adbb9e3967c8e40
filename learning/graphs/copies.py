"""Columns that repeat another, perhaps in other units.

Once its copy is known a column has nothing left to share, so both would lose all their other
edges. The graph is therefore learned without the copies, and each is then hung on its original.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, adjoint, clip_size, squared
from grassroots.learning.rows import median

# What a copy may differ by, as a share of its spread. It allows for rounding.
_ERROR_MAX = 0.01
# Keeps the precision well clear of singular.
_ERROR_MIN = 1e-3
_ROWS_MIN = 10
_SCREEN_CORRELATION = 0.99
_SCREEN_SPREADS = 5


class Copy(NamedTuple):
    """`column` is `slope * original + offset`, with an error of this standard deviation."""

    column: int
    original: int
    slope: complex
    offset: complex
    error: float


def copies_in_rows(rows: Array, varies: Array, standardised: Array) -> list[Copy]:
    """`standardised` is a sample of the columns that vary, by which the pairs are screened."""
    columns = np.flatnonzero(varies).tolist()
    return _search(_correlations(standardised), lambda a, b: _regress(rows, columns[a], columns[b]))


def copies_in_moments(
    mean: Array, covariance: Array, count: float, varies: Array, unknown: Array
) -> list[Copy]:
    if count < _ROWS_MIN:
        return []
    spreads = np.where(varies, np.sqrt(np.abs(covariance.diagonal())), np.inf)
    correlations = ~unknown * covariance / spreads / spreads[:, None]

    def confirm(column: int, original: int) -> Copy | None:
        if (error := np.sqrt(max(0, 1 - correlations[column, original] ** 2))) > _ERROR_MAX:
            return None
        slope = covariance[column, original] / covariance[original, original]
        offset = mean[column] - slope * mean[original]
        return Copy(column, original, slope, offset, error * spreads[column])

    return _search(correlations, confirm)


def merge(rows: Array, copies: Sequence[Copy]) -> Array:
    """The rows with every copy emptied, once it has filled its original's gaps."""
    rows = rows.copy()
    for column, original, slope, offset, _ in copies:
        gaps = np.isnan(rows[:, original])
        rows[gaps, original] = (rows[gaps, column] - offset) / slope
        rows[:, column] *= np.nan
    return rows


def attach(mean: Array, precision: Array, copies: Sequence[Copy]) -> None:
    """Make each copy, which stands alone in these arrays, follow its original."""
    leeway = _ERROR_MIN / np.sqrt(precision.diagonal().real)
    for column, original, slope, offset, error in copies:
        link = np.array([1, -slope]) / max(error, abs(slope) * leeway[original])
        precision[column, column] = 0
        precision[np.ix_([column, original], [column, original])] += np.outer(link.conj(), link)
        mean[column] = slope * mean[original] + offset


def _correlations(rows: Array) -> Array:
    """Each pair's, over the rows that hold both, and with outliers clipped."""
    present = (~np.isnan(rows)).astype(float)
    cells = np.where(present, clip_size(rows, _SCREEN_SPREADS), 0)
    sums = cells.T @ present / np.sqrt(np.maximum(present.T @ present, 1))
    spreads = np.sqrt(np.maximum(squared(cells).T @ present - squared(sums), 1e-9))
    correlations: Array = cells.T @ cells.conj() - sums * adjoint(sums)
    return np.asarray(correlations / (spreads * spreads.T))


def _search(correlations: Array, confirm: Callable[[int, int], Copy | None]) -> list[Copy]:
    """Try each column against the earlier one that is most like it, and is no copy itself."""
    copies, taken = [], np.zeros(len(correlations), bool)
    for column in range(1, len(correlations)):
        sizes = np.abs(correlations[column, :column]) * ~taken[:column]
        if sizes.max() >= _SCREEN_CORRELATION and (copy := confirm(column, int(sizes.argmax()))):
            taken[column] = True
            copies.append(copy)
    return copies


def _regress(rows: Array, column: int, original: int) -> Copy | None:
    held = rows[:, [original, column]][~np.isnan(rows[:, column])]
    x, y = held[~np.isnan(held[:, 0])].T
    if len(x) < max(_ROWS_MIN, len(held) / 2) or not x.std() or not y.std():
        return None
    slope = np.mean((x - x.mean()).conj() * (y - y.mean())) / x.var()
    error = np.std(y - y.mean() - slope * (x - x.mean()))
    # One gross row makes any two columns correlate, but it does not move a median.
    deviations = np.abs(y - median(y))
    if error > _ERROR_MAX * min(y.std(), np.median(deviations[deviations > 0])):
        return None
    return Copy(column, original, slope, y.mean() - slope * x.mean(), error)
