"""The `covariance` learner: push-sum over summaries of rows.

Adapting and combining are one operation, the merging of weighted summaries. Both only queue
their summaries, and the queue is merged when the result is needed, so a round truncates once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.limits import AGENTS_MAX, MESSAGE_BYTES_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.covariance import messages
from grassroots.learning.covariance.components import from_model, to_model
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.forgetting import RowClock, decay
from grassroots.learning.covariance.gaps import summarise_with_gaps
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.robust import Judge
from grassroots.learning.covariance.summary import Form, Summary
from grassroots.learning.learner import Learner, Neighbour, count_components
from grassroots.learning.rows import check_rows

_BATCH_CELLS_MAX = 2**17
_BATCH_ROWS_MIN = 16
_DENSE_FEATURES_MAX = 64
_QUEUE_MAX = 8


def _choose_form(settings: Learning, n: int) -> Form:
    p = count_components(settings, n)
    # Spare rank keeps what matters to the network while it is still minor to one agent.
    usual = 3 * p + 26 if p else 64
    # At twice the rank, the whole matrix in 64 bits is still a small message.
    rank = min(n, settings.rank or (n if n <= max(_DENSE_FEATURES_MAX, 2 * usual) else usual))
    size_bytes = n * rank * (8 if rank == n else 4) + 24 * n + 8 * AGENTS_MAX + 1024
    if size_bytes > MESSAGE_BYTES_MAX:
        raise SettingsError(
            f"rank {rank} with {n} features needs messages of {size_bytes / 2**20:.1f} MiB, and "
            f"the limit is {MESSAGE_BYTES_MAX >> 20} MiB: lower the rank or the components"
        )
    if rank == n:
        return Dense(n)
    return LowRank(n, rank, p or (rank + 1) // 2, scaled=settings.scaled, seed=settings.seed)


class CovarianceLearner(Learner):
    conserves = True

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        n = len(self.feature_names)
        self.manifold = Grassmann(n, int(settings.components) or 1)
        self._form = _choose_form(settings, n)
        self._half_life_s = settings.half_life_s
        self._clock = RowClock(settings.half_life_rows) if settings.half_life_rows else None
        self._judge = Judge(self._form, scaled=settings.scaled) if settings.robust else None
        self._checker = messages.Checker(self._form, clocked=self._clock is not None)

        self._summary = Summary(0.0, np.zeros((3, n)), self._form.blank)
        self._queue: list[Summary] = []
        self._model: Model | None = None
        # Both travel with the weight. Every agent starts with a share of 1, so rows over share
        # tends to the rows of the average agent.
        self._rows, self._share = 0.0, 1.0
        self._own_rows = self._parcels = 0

    def batch_rows(self) -> int:
        """Batches grow with the rows seen, so each changes the model by about the same share."""
        if self.settings.batch:
            return self.settings.batch
        rows = min(self._own_rows // 8, _BATCH_CELLS_MAX // len(self.feature_names))
        rows = max(rows, _BATCH_ROWS_MIN)
        if self._clock:
            # Rows must cross the network before they are forgotten.
            rows = min(rows, 1 + int(self._clock.half_life_rows / (4 * self.members)))
        return rows

    def adapt(self, rows: Array) -> None:
        gappy = check_rows(rows)
        if gappy:
            rows = rows[~np.isnan(rows).all(axis=1)]
        count, weights = len(rows), None
        if self._clock and count:
            kept, weights = self._clock.tick(self.slot, count)
            self._forget(kept)
        self._own_rows += count
        self._rows += count if weights is None else float(weights.sum())
        if self._judge:
            rows, trust = self._judge.weigh(rows, weights, self._merged(), self._evidence_rows())
            rows, weights = rows[trust > 0], trust[trust > 0]
            gappy = check_rows(rows)
        if not len(rows):
            return
        if gappy:
            prior, prior_rows = self._merged(), self._evidence_rows()
            prior_rows = self._judge.evidence(prior_rows) if self._judge else prior_rows
            self._add(summarise_with_gaps(self._form, rows, weights, prior, prior_rows))
        else:
            self._add(self._form.summarise(rows, weights))

    def message(self) -> Arrays:
        weight, columns, spread = self._merged()
        totals = np.array([weight, self._rows, self._share])
        message = {"totals": totals, "columns": columns, "spread": spread}
        if self._clock:
            message["clock"] = self._clock.counts
        return message

    def give(self, fraction: float) -> None:
        # An agent that only ever gives keeps a trace, and with it its model.
        kept = max(1 - fraction, min(1, messages.SHARE_MIN / self._share))
        self._share *= kept
        self._decay(kept)

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        for message, fraction, _ in neighbours:
            _, rows, share = message["totals"].tolist()
            self._share += fraction * share
            if self._clock:
                kept, parcel_kept = self._clock.meet(message["clock"])
                self._forget(kept)
                fraction *= parcel_kept
            self._rows += fraction * rows
            self._parcels += rows > 0
            self._add(messages.to_summary(message, fraction))

    def elapse(self, seconds: float) -> None:
        if self._half_life_s and seconds > 0:
            self._forget(decay(seconds, self._half_life_s))

    def check(self, message: Arrays) -> None:
        self._checker.check(message)

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        # Under a half-life in time, the count of rows changes even while nothing happens.
        if not (self._half_life_s or messages.counts_agree(first, second, self._form.tolerance)):
            return False
        one, other = messages.to_summary(first), messages.to_summary(second)
        return messages.summaries_agree(self._form, one, other)

    def point(self) -> Array | None:
        model = self.model()
        return None if model is None else model.components.T

    def model(self) -> Model | None:
        summary = self._merged()
        if not summary.weight:
            return None
        if self._model is None:
            self._model = to_model(self._form, summary, self.settings, self.feature_names)
            self.manifold = Grassmann(*self._model.components.T.shape)
        return replace(self._model, rows=self.members * self._rows / self._share)

    def state(self) -> Arrays:
        state = nest("message", self.message())
        state["counts"] = np.array([self._own_rows, self._parcels])
        if self._judge:
            state |= nest("judge", self._judge.state())
        return state

    def restore(self, state: Arrays) -> None:
        state = {name: np.array(array) for name, array in state.items()}
        message = unnest("message", state)
        try:
            self.check(message)
            if not all(np.isfinite(array).all() for array in message.values()):
                raise ValueError("it is not finite")
            own_rows, parcels = map(int, state["counts"])
            if self._judge:
                self._judge.restore(unnest("judge", state))
        except (MessageError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the state does not fit this learner: {error}") from error
        self._summary, self._queue, self._model = messages.to_summary(message), [], None
        _, self._rows, self._share = message["totals"].tolist()
        self._own_rows, self._parcels = own_rows, parcels
        if self._clock:
            self._clock.counts = message["clock"]

    def start_from(self, model: Model) -> None:
        """Take in the rows behind a model."""
        self._rows += model.rows
        self._own_rows += int(model.rows)
        self._add(from_model(self._form, model))

    def _add(self, part: Summary) -> None:
        if part.weight > 0:
            self._queue.append(part)
        if len(self._queue) >= _QUEUE_MAX or len(part.spread) > 4 * len(self._form.blank):
            self._merged()

    def _merged(self) -> Summary:
        if self._queue:
            own = [self._summary] if self._summary.weight else []
            self._summary = self._form.merge(own + self._queue)
            self._queue, self._model = [], None
        return self._summary

    def _forget(self, kept: float) -> None:
        self._decay(kept)
        if self._judge:
            self._judge.forget(kept)

    def _decay(self, kept: float) -> None:
        self._rows *= kept
        self._summary = self._summary.times(kept)
        self._queue = [part.times(kept) for part in self._queue]

    def _evidence_rows(self) -> float:
        """About how many rows have shaped the summary, of which this agent holds its part."""
        return self._merged().weight * min(self.members, 1 + self._parcels)
