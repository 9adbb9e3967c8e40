"""What a covariance message holds, and how far apart two of them are.

`totals` is the summary's weight, its rows and its date. `columns` and `spread` are those of its
`Summary`, as its `Form` packs them. Under a half-life in rows, `ages` is its age profile. A
summary that has been refined has `error`, and `unknown` with a bit for each pair if any is unknown.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import DataError, MessageError
from grassroots.core.limits import MAGNITUDE_MAX, MESSAGE_BYTES_MAX
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Form, Summary

_TOTAL_MAX = 1e30
_MISFIT = "the arrays do not suit these features and settings"
PACES = np.append(0, 2.0 ** np.arange(-26, 18))
"""Of an age profile, per second: none, and then by doublings from once in two years to 8 µs."""


class Dated(NamedTuple):
    """A summary, with what forgetting and refining need to know of it."""

    summary: Summary
    rows: float
    """The effective number. `robust` makes the summary's weight differ from it."""
    date_s: float
    ages: Array | None
    error: float = 0.0
    """That of the last refinement."""
    refined: float = 0.0
    """The share of the rows that it covered."""
    unknown: Array | None = None
    """(n, n): the pairs that it found no rows for."""

    def faded(self, kept: float) -> "Dated":
        return Dated(self.summary.times(kept), self.rows * kept, *self[2:])

    def part(self, fraction: float) -> "Dated":
        ages = None if self.ages is None else self.ages * fraction
        return Dated(
            self.summary.times(fraction), self.rows * fraction, self.date_s, ages, *self[4:]
        )

    @classmethod
    def together(cls, parts: Sequence["Dated"], summary: Summary) -> "Dated":
        """Parts of one date as one, but for the merging of their summaries."""
        rows, best = sum(part.rows for part in parts), max(parts, key=lambda p: p.refined * p.rows)
        profiles = [part.ages for part in parts if part.ages is not None]
        ages = np.sum(profiles, axis=0) if profiles else None
        refined = min(sum(part.refined * part.rows for part in parts) / (rows or 1), 1.0)
        return cls(summary, rows, parts[0].date_s, ages, best.error, refined, best.unknown)


class Layout:
    """The messages of learners with one form."""

    def __init__(self, form: Form, *, profiled: bool) -> None:
        self.form, n = form, form.blank.shape[1]
        self._frame = {"totals": (3,), "columns": (3, n)} | (
            {"ages": PACES.shape} if profiled else {}
        )
        self._optional = {
            "error": ((2,), np.dtype(float)),
            "unknown": ((-(-n * n // 64),), np.dtype(np.int64)),
        }
        largest = 2 * MAGNITUDE_MAX
        self._lowest = np.repeat([[0], [-largest], [0]], n, axis=1)
        self._highest = np.repeat([[1], [largest], [largest**2]], n, axis=1)
        columns, ages = np.zeros((3, n)), np.zeros(len(PACES)) if profiled else None
        columns[COVERAGE] = isinstance(form, Dense)
        self.nothing = Dated(Summary(0.0, columns, form.blank), 0.0, 0.0, ages)

    def pack(self, dated: Dated) -> Arrays:
        summary, rows, date_s, ages, error, refined, unknown = dated
        spread = self.form.pack(summary)
        if spread.nbytes > MESSAGE_BYTES_MAX:
            raise DataError(
                f"with gaps, the full rank needs messages of {spread.nbytes / 2**20:.1f} MiB, and "
                f"the limit is {MESSAGE_BYTES_MAX >> 20} MiB: lower the rank"
            )
        totals = np.array([summary.weight, rows, date_s])
        message = {"totals": totals, "columns": summary.columns, "spread": spread}
        if ages is not None:
            message["ages"] = ages
        if refined:
            message["error"] = np.array([error, refined])
        if unknown is not None:
            message["unknown"] = np.packbits(
                np.append(unknown, np.zeros(-unknown.size % 64, bool))
            ).view(np.int64)
        return message

    def unpack(self, message: Arrays) -> Dated:
        (_, rows, date_s), summary = message["totals"].tolist(), self._summary(message)
        error, refined = message["error"].tolist() if "error" in message else (0.0, 0.0)
        unknown, n = message.get("unknown"), summary.columns.shape[1]
        if unknown is not None:
            unknown = np.unpackbits(unknown.view(np.uint8), count=n * n).view(bool).reshape(n, n)
        return Dated(summary, rows, date_s, message.get("ages"), error, refined, unknown)

    def _summary(self, message: Arrays) -> Summary:
        weight, columns = message["totals"].item(0), message["columns"]
        return Summary(weight, columns, self.form.unpack(message["spread"], columns))

    def check(self, message: Arrays) -> None:
        """Refuse what no learner with this form could have sent."""
        self.check_frame(message)
        self._check_rest(message)
        dated = self.unpack(message)
        if not (0 <= dated.error <= _TOTAL_MAX and 0 <= dated.refined <= 1):
            raise MessageError("off-manifold", "the error is out of range")
        if not self.form.is_valid(dated.summary.spread, dated.summary.columns[VARIANCE]):
            raise MessageError("off-manifold", "the covariances exceed the variances")

    def check_frame(self, arrays: Arrays) -> tuple[float, float, Array | None]:
        """Check all but the spread, and return the weight, the date and the age profile."""
        self._check_frame_shapes(arrays)
        (weight, rows, date_s), columns, ages = arrays["totals"].tolist(), arrays["columns"], None
        totals = [weight, rows, abs(date_s)]
        if "ages" in self._frame:
            totals += (ages := arrays["ages"]).tolist()
        if not 0 <= min(totals) <= max(totals) <= _TOTAL_MAX:
            raise MessageError("off-manifold", "a weight, a row count or the date is out of range")
        if np.count_nonzero(columns < self._lowest) or np.count_nonzero(columns > self._highest):
            raise MessageError("off-manifold", "a coverage, mean or variance is out of range")
        return weight, date_s, ages

    def repaired(self, message: Arrays) -> Arrays:
        """With the columns and the spread in their ranges. Weights must have come whole."""
        self._check_frame_shapes(message)
        message = {**message, "columns": message["columns"].clip(self._lowest, self._highest)}
        self._check_rest(message)
        dated = self.unpack(message)
        spread = self.form.bounded(dated.summary.spread, message["columns"][VARIANCE])
        mended = self.pack(dated._replace(summary=dated.summary._replace(spread=spread)))
        self.check(mended)
        return mended

    def flipped(self, message: Arrays, signs: Array) -> Arrays:
        """The message of the same rows, with each column times its one of these (n,) signs."""
        dated = self.unpack(message)
        weight, columns, spread = dated.summary
        columns = columns.copy()
        columns[MEAN] *= signs
        summary = Summary(weight, columns, self.form.flipped(spread, signs))
        return self.pack(dated._replace(summary=summary))

    def _check_frame_shapes(self, arrays: Arrays) -> None:
        found = {k: a.shape for k, a in arrays.items() if k in self._frame and a.dtype == float}
        if found != self._frame:
            raise MessageError("shape", _MISFIT)

    def _check_rest(self, message: Arrays) -> None:
        rest = {k: (a.shape, a.dtype) for k, a in message.items() if k not in self._frame}
        spread = {"spread": (self.form.packed_shape(message["columns"]), self.form.blank.dtype)}
        if rest != spread | {k: kind for k, kind in self._optional.items() if k in rest}:
            raise MessageError("shape", _MISFIT)

    def difference(self, first: Arrays, second: Arrays) -> float:
        """The largest difference in any mean, variance or correlation, in standard deviations.

        Far from the origin a mean is only as fine as its last bits, which `size` allows for.
        """
        one, other = self._summary(first), self._summary(second)
        larger = np.maximum(np.abs(one.columns), np.abs(other.columns))
        size = larger[MEAN]
        units = np.sqrt(larger[VARIANCE]) + (1e-9 * size + 1e-145)
        larger[MEAN] = units + 1e-13 / self.form.tolerance * size
        larger[COVERAGE], larger[VARIANCE] = 1, units * units
        by_column = float((np.abs(one.columns - other.columns) / larger).max())
        return max(by_column, self.form.difference(one, other, units))
