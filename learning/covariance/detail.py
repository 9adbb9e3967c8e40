"""An agent's own rows in far more detail than a message holds. It never leaves the device.

Up to `EXACT_FEATURES_MAX` it is their whole covariance. Beyond, it is a sketch that knows how much
it may have lost. The latest rows wait as they came, so that most saves write only those.
"""

from typing import NamedTuple, Self

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.gaps import summarise_any
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.summary import VARIANCE, Form, Summary
from grassroots.learning.covariance.widening import widen_summary
from grassroots.learning.rows import padded

EXACT_FEATURES_MAX = 2048
# A wider agent keeps a sketch of 12 MiB, or less where a higher rank would be slow to merge.
_SKETCH_CELLS = 3 * 2**20
_SKETCH_RANK_MAX = 512
# A sketch's gaps are filled from this many of its leading directions, which bounds the memory.
_FILLING_RANK = 40
# Rows wait to be folded in together, since a fold costs about as much for one as for many.
_WAITING_ROWS_MIN = 64
_WAITING_CELLS_MAX = 3 * 2**19


def detailed_form(form: LowRank) -> Form:
    rank, n = form.blank.shape
    if n <= EXACT_FEATURES_MAX:
        return Dense(n)
    return form.with_rank(max(min(_SKETCH_CELLS // n, _SKETCH_RANK_MAX), rank))


class Detail(NamedTuple):
    """It is never changed, so a refinement can keep one while more rows come."""

    form: Form
    folded: tuple[Array, Array] | None = None
    """The columns and the packed spread of the earlier rows."""
    weight: float = 0.0
    """Theirs."""
    lost: float = 0.0
    """No direction has lost more of their variance than this, in the units of the components."""
    waiting: tuple[tuple[Array, Array], ...] = ()
    """Later rows, and their weights."""
    fresh: int = 0
    """How many of those batches are yet to be part of the agent's own summary."""

    @classmethod
    def of(cls, form: Form, truncated: LowRank, summary: Summary) -> Self:
        """From a message alone, for rows whose detail has been lost."""
        deviations = truncated.loadings(summary) * np.sqrt(summary.columns[VARIANCE])
        part = form.merge([form.assemble(summary.weight, summary.columns, deviations)])
        folded = part.columns, form.pack(part)
        return cls(form, folded, summary.weight, truncated.weakest(summary))

    def add(self, rows: Array, weights: Array | None) -> "Detail":
        n, detail = rows.shape[1], self
        limit = max(_WAITING_ROWS_MIN, min(n // 2, _WAITING_CELLS_MAX // n))
        if not self.fresh and sum(len(rows) for rows, _ in self.waiting) >= limit:
            summary, lost = self.summary()
            detail = Detail(
                self.form, (summary.columns, self.form.pack(summary)), summary.weight, lost
            )
        batch = np.array(rows, float), np.ones(len(rows)) if weights is None else weights
        return detail._replace(waiting=(*detail.waiting, batch), fresh=detail.fresh + 1)

    def weighing(self, weight: float) -> "Detail":
        """Once the own summary has taken the fresh rows, and let the rest fade to this in all."""
        cut = len(self.waiting) - self.fresh
        older, fresh = self.waiting[:cut], self.waiting[cut:]
        before = self.weight + sum(float(weights.sum()) for _, weights in older)
        left = weight - sum(float(weights.sum()) for _, weights in fresh)
        kept = max(left / before, 1e-100) if before else 1.0
        if abs(kept - 1) < 1e-9:
            return self._replace(fresh=0)
        older = tuple((rows, np.maximum(weights * kept, 1e-150)) for rows, weights in older)
        faded = self.weight and max(self.weight * kept, 1e-150)
        return self._replace(weight=faded, waiting=older + fresh, fresh=0)

    def widened(self, form: Form) -> "Detail":
        """In a form of further columns, which these rows lack."""
        n, folded = form.blank.shape[1], None
        if self.folded is not None:
            columns, packed = self.folded
            narrow = Summary(self.weight, columns, self.form.unpack(packed, columns))
            wide = widen_summary(narrow, self.form, form)
            folded = wide.columns, form.pack(wide)
        waiting = tuple((padded(rows, n), weights) for rows, weights in self.waiting)
        return self._replace(form=form, folded=folded, waiting=waiting)

    def summary(self) -> tuple[Summary, float]:
        """All the rows, and `lost` for them. There must be some."""
        form, parts = self.form, []
        if self.folded is not None:
            columns, packed = self.folded
            parts.append(Summary(self.weight, columns, form.unpack(packed, columns)))
        if not self.waiting:
            return parts[0], self.lost
        rows, weights = map(np.concatenate, zip(*self.waiting, strict=True))
        filler, prior = form, parts[0] if parts else None
        if isinstance(form, LowRank) and len(form.blank) > _FILLING_RANK:
            filler = form.with_rank(_FILLING_RANK)
            prior = prior and prior._replace(spread=prior.spread[:_FILLING_RANK])
        summary = form.merge([*parts, summarise_any(filler, rows, weights, prior)])
        return summary, self.lost * self.weight / summary.weight + form.weakest(summary)

    def state(self) -> Arrays:
        state = {"numbers": np.array([self.weight, self.lost, len(self.waiting), self.fresh])}
        if self.folded is not None:
            state["columns"], state["spread"] = self.folded
        for index, (rows, weights) in enumerate(self.waiting):
            state |= nest(str(index), {"rows": rows, "weights": weights})
        return state

    @classmethod
    def restored(cls, form: Form, state: Arrays) -> Self:
        weight, lost, count, fresh = state["numbers"].tolist()
        folded = (state["columns"], state["spread"]) if "columns" in state else None
        batches = [unnest(str(index), state) for index in range(int(count))]
        waiting = tuple((batch["rows"], batch["weights"]) for batch in batches)
        return cls(form, folded, weight, lost, waiting, int(fresh))
