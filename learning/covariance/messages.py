"""What a covariance message holds, and how far apart two of them are.

`totals` is the summary's weight, its rows and its date. `columns` and `spread` are those of its
`Summary`, as its `Form` packs them. Under a half-life in rows, `ages` is its age profile.
"""

from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.learning.covariance.forgetting import PACES
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Form, Summary

_TOTAL_MAX = 1e30


class Dated(NamedTuple):
    """A summary, with what forgetting needs to know of it."""

    summary: Summary
    rows: float
    """The effective number. `robust` makes the summary's weight differ from it."""
    date_s: float
    ages: Array | None

    def faded(self, kept: float) -> "Dated":
        return Dated(self.summary.times(kept), self.rows * kept, self.date_s, self.ages)

    def part(self, fraction: float) -> "Dated":
        ages = None if self.ages is None else self.ages * fraction
        return Dated(self.summary.times(fraction), self.rows * fraction, self.date_s, ages)


class Layout:
    """The messages of learners with one form."""

    def __init__(self, form: Form, *, profiled: bool) -> None:
        n, packed = form.blank.shape[1], form.pack(form.blank)
        self.form = form
        self._arrays = {
            "totals": ((3,), np.dtype(float)),
            "columns": ((3, n), np.dtype(float)),
            "spread": (packed.shape, packed.dtype),
        } | ({"ages": (PACES.shape, np.dtype(float))} if profiled else {})
        largest = 2 * MAGNITUDE_MAX
        self._lowest = np.repeat([[0], [-largest], [0]], n, axis=1)
        self._highest = np.repeat([[1], [largest], [largest**2]], n, axis=1)
        ages = np.zeros(len(PACES)) if profiled else None
        self.nothing = Dated(Summary(0.0, np.zeros((3, n)), form.blank), 0.0, 0.0, ages)

    def pack(self, dated: Dated) -> Arrays:
        (weight, columns, spread), rows, date_s, ages = dated
        totals = np.array([weight, rows, date_s])
        message = {"totals": totals, "columns": columns, "spread": self.form.pack(spread)}
        return message if ages is None else message | {"ages": ages}

    def unpack(self, message: Arrays) -> Dated:
        weight, rows, date_s = message["totals"].tolist()
        columns = message["columns"]
        spread = self.form.unpack(message["spread"], columns[VARIANCE])
        return Dated(Summary(weight, columns, spread), rows, date_s, message.get("ages"))

    def check(self, message: Arrays) -> None:
        """Refuse what no learner with this form could have sent."""
        if {name: (array.shape, array.dtype) for name, array in message.items()} != self._arrays:
            raise MessageError("shape", "the arrays do not suit these features and settings")
        (weight, columns, spread), rows, date_s, ages = self.unpack(message)
        totals = [weight, rows, abs(date_s), *([] if ages is None else ages.tolist())]
        if not 0 <= min(totals) <= max(totals) <= _TOTAL_MAX:
            raise MessageError("off-manifold", "a weight, a row count or the date is out of range")
        if np.count_nonzero(columns < self._lowest) or np.count_nonzero(columns > self._highest):
            raise MessageError("off-manifold", "a coverage, mean or variance is out of range")
        if not self.form.is_valid(spread, columns[VARIANCE]):
            raise MessageError("off-manifold", "the covariances exceed the variances")

    def difference(self, first: Arrays, second: Arrays) -> float:
        """The largest difference in any mean, variance or correlation, in standard deviations.

        Far from the origin a mean is only as fine as its last bits, which `size` allows for.
        """
        one, other = self.unpack(first).summary, self.unpack(second).summary
        larger = np.maximum(np.abs(one.columns), np.abs(other.columns))
        size = larger[MEAN]
        units = np.sqrt(larger[VARIANCE]) + (1e-9 * size + 1e-145)
        larger[MEAN] = units + 1e-13 / self.form.tolerance * size
        larger[COVERAGE], larger[VARIANCE] = 1, units * units
        by_column = float((np.abs(one.columns - other.columns) / larger).max())
        return max(by_column, self.form.difference(one, other, units))
