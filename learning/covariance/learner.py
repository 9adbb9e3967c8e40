"""The `covariance` learner: push-sum over summaries of rows.

Adapting and combining are one operation, the merging of weighted summaries. Both only queue
their summaries, and the queue is merged when the result is needed, so a round truncates once.
"""

import math
from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.limits import AGENTS_MAX, MAGNITUDE_MAX, MESSAGE_BYTES_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.covariance import robust
from grassroots.learning.covariance.components import to_model
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.gaps import summarise_with_gaps
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.summary import MEAN, VARIANCE, Form, Summary
from grassroots.learning.learner import Learner, Neighbour

_DENSE_FEATURES_MAX = 64
_BATCH_ROWS_MIN = 16
_BATCH_CELLS_MAX = 2**19
_QUEUE_MAX = 8
_WEIGHT_MIN = 1e-60
_WEIGHT_MAX = 1e30


def _choose_form(settings: Learning, n: int) -> Form:
    p = int(settings.components)
    if p > n:
        raise SettingsError(f"{p} components cannot be learned from {n} features")
    usual = max(4 * p, 32) if p else _DENSE_FEATURES_MAX
    rank = min(n, settings.rank or (n if n <= _DENSE_FEATURES_MAX else usual))
    size_bytes = n * rank * (8 if rank == n else 4) + 24 * n + 8 * AGENTS_MAX + 1024
    if size_bytes > MESSAGE_BYTES_MAX:
        raise SettingsError(
            f"rank {rank} with {n} features needs messages of {size_bytes / 2**20:.1f} MiB, and "
            f"the limit is {MESSAGE_BYTES_MAX >> 20} MiB: lower the rank or the components"
        )
    if rank == n:
        return Dense(n)
    return LowRank(n, rank, p or (rank + 1) // 2, scaled=settings.scaled, seed=settings.seed)


def _summary(message: Arrays, fraction: float = 1.0) -> Summary:
    return Summary(message["totals"].item(0) * fraction, message["columns"], message["spread"])


class CovarianceLearner(Learner):
    conserves = True

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        n = len(self.feature_names)
        self._form = _choose_form(settings, n)
        self.manifold = Grassmann(n, int(settings.components) or 1)
        self._half_life_rows = settings.half_life_rows
        self._half_life_s = settings.half_life_s
        self._summary = Summary(0.0, np.zeros((3, n)), self._form.blank)
        self._queue: list[Summary] = []
        self._rows = 0.0
        self._share = 1.0
        self._own_rows = 0
        self._clock = np.zeros(0, np.int64)
        self._recent = np.zeros(0)
        self._model: Model | None = None

    def batch_rows(self) -> int:
        if self.settings.batch:
            return self.settings.batch
        rows = min(self._own_rows // 8, _BATCH_CELLS_MAX // len(self.feature_names))
        return max(rows, _BATCH_ROWS_MIN)

    def adapt(self, rows: Array) -> None:
        if not len(rows):
            return
        gappy = math.isnan(rows.min())
        if gappy:
            rows = rows[~np.isnan(rows).all(axis=1)]
            if not len(rows):
                return
        self._own_rows += len(rows)
        if gappy:
            part = summarise_with_gaps(
                self._form, rows, np.ones(len(rows)), self._merged(), self._network_rows()
            )
        else:
            part = self._form.summarise(rows)
        self._rows += len(rows)
        self._add(part)

    def _add(self, part: Summary) -> None:
        if part.weight > 0:
            self._queue.append(part)
        if len(self._queue) >= _QUEUE_MAX:
            self._merged()

    def _merged(self) -> Summary:
        if self._queue:
            own = [self._summary] if self._summary.weight > 0 else []
            self._summary, self._queue = self._form.merge(own + self._queue), []
        return self._summary

    def _network_rows(self) -> float:
        return self.members * self._rows / self._share

    def message(self) -> Arrays:
        weight, columns, spread = self._merged()
        totals = np.array([weight, self._rows, self._share])
        return {"totals": totals, "columns": columns, "spread": spread}

    def give(self, fraction: float) -> None:
        kept = max(1 - fraction, min(1, _WEIGHT_MIN / self._share))
        self._summary = self._merged().times(kept)
        self._rows *= kept
        self._share *= kept

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        for message, fraction, _ in neighbours:
            _, rows, share = message["totals"].tolist()
            self._rows += fraction * rows
            self._share += fraction * share
            self._add(_summary(message, fraction))

    def check(self, message: Arrays) -> None:
        pass

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        tolerance = self._form.tolerance
        _, rows, share = first["totals"].tolist()
        _, other_rows, other_share = second["totals"].tolist()
        if not math.isclose(rows / share, other_rows / other_share, rel_tol=tolerance):
            return False
        one, other = _summary(first), _summary(second)
        size = np.abs(one.columns[MEAN])
        units = np.sqrt(np.maximum(one.columns[VARIANCE], other.columns[VARIANCE])) + 1e-9 * size
        if (np.abs(one.columns[MEAN] - other.columns[MEAN]) > tolerance * units + 1e-13 * size).any():
            return False
        return self._form.agrees(one, other, units)

    def point(self) -> Array | None:
        model = self.model()
        return None if model is None else model.components.T

    def model(self) -> Model | None:
        summary = self._merged()
        if not summary.weight:
            return None
        return to_model(self._form, summary, self.settings, self.feature_names, self._network_rows())

    def state(self) -> Arrays:
        return {**self.message(), "own_rows": np.array(self._own_rows)}

    def restore(self, state: Arrays) -> None:
        self._summary, self._queue = _summary(state), []
        _, self._rows, self._share = state["totals"].tolist()
        self._own_rows = int(state["own_rows"])
