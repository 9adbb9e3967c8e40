"""What a covariance message may hold, and when two of them agree.

`totals` is the sender's weight, rows and share. `columns` and `spread` are those of its
`Summary`. Under a half-life in rows, `clock` is its `RowClock.counts`.
"""

import math

import numpy as np

from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.core.limits import AGENTS_MAX, MAGNITUDE_MAX
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Form, Summary

SHARE_MIN = 1e-60
_TOTAL_MAX = 1e30
_COUNT_MAX = 2**62 // AGENTS_MAX


def to_summary(message: Arrays, fraction: float = 1.0) -> Summary:
    return Summary(message["totals"].item(0) * fraction, message["columns"], message["spread"])


class Checker:
    """Refuses what a learner with this form could not have sent."""

    def __init__(self, form: Form, *, clocked: bool) -> None:
        n = form.blank.shape[1]
        self._form = form
        self._layout = {
            "totals": ((3,), np.dtype(float)),
            "columns": ((3, n), np.dtype(float)),
            "spread": (form.blank.shape, form.blank.dtype),
        }
        self._clocked = clocked
        largest = 2 * MAGNITUDE_MAX
        self._lowest = np.repeat([[0], [-largest], [0]], n, axis=1)
        self._highest = np.repeat([[1], [largest], [largest**2]], n, axis=1)

    def check(self, message: Arrays) -> None:
        layout = {name: (array.shape, array.dtype) for name, array in message.items()}
        if self._clocked:
            layout.pop("clock", None)
            self._check_clock(message)
        if layout != self._layout:
            raise MessageError("shape", "the arrays do not suit these features and settings")
        weight, rows, share = message["totals"].tolist()
        if not (0 <= weight <= _TOTAL_MAX and 0 <= rows <= _TOTAL_MAX):
            raise MessageError("off-manifold", "the weight or the row count is out of range")
        if not SHARE_MIN / 2 <= share <= _TOTAL_MAX:
            raise MessageError("off-manifold", "the share is out of range")
        columns = message["columns"]
        if np.count_nonzero(columns < self._lowest) or np.count_nonzero(columns > self._highest):
            raise MessageError("off-manifold", "a coverage, mean or variance is out of range")
        if not self._form.is_valid(message["spread"], columns[VARIANCE]):
            raise MessageError("off-manifold", "the covariances exceed the variances")

    @staticmethod
    def _check_clock(message: Arrays) -> None:
        clock = message.get("clock")
        if clock is None or clock.dtype != np.int64 or clock.ndim != 1 or len(clock) > AGENTS_MAX:
            raise MessageError("shape", "the clock is not one count for each agent")
        if len(clock) and not 0 <= clock.min() <= clock.max() <= _COUNT_MAX:
            raise MessageError("off-manifold", "a count of rows is out of range")


def counts_agree(first: Arrays, second: Arrays, tolerance: float) -> bool:
    """Whether two messages give the network the same number of rows."""
    _, rows, share = first["totals"].tolist()
    _, other_rows, other_share = second["totals"].tolist()
    if not math.isclose(rows / share, other_rows / other_share, rel_tol=tolerance):
        return False
    return "clock" not in first or bool(first["clock"].sum() == second["clock"].sum())


def summaries_agree(form: Form, first: Summary, second: Summary) -> bool:
    """Whether they differ by less than the form's tolerance, in standard deviations.

    Far from the origin a mean is only as fine as its last bits, which the terms in `size` allow.
    """
    larger = np.maximum(np.abs(first.columns), np.abs(second.columns))
    size = larger[MEAN]
    units = np.sqrt(larger[VARIANCE]) + (1e-9 * size + 1e-145)
    bounds = np.empty_like(larger)
    bounds[COVERAGE], bounds[MEAN], bounds[VARIANCE] = 1, units, units * units
    bounds *= form.tolerance
    bounds[MEAN] += 1e-13 * size
    if np.count_nonzero(np.abs(first.columns - second.columns) > bounds):
        return False
    return form.agrees(first, second, units)
