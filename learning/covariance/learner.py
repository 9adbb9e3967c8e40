"""The `covariance` learner: weighted summaries of rows, which merge exactly and in any order.

Adapting and combining are one operation, the merging of summaries. Both only queue theirs, and the
queue is merged when the result is needed, so many small batches are truncated once.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.limits import MESSAGE_BYTES_MAX
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.covariance.components import from_model, to_model
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.detail import EXACT_FEATURES_MAX
from grassroots.learning.covariance.forgetting import Forgetting
from grassroots.learning.covariance.gaps import summarise_any
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.markers import Screen
from grassroots.learning.covariance.messages import Dated, Layout
from grassroots.learning.covariance.refiner import Refiner
from grassroots.learning.covariance.robust import Judge
from grassroots.learning.covariance.summary import VARIANCE, Summary
from grassroots.learning.covariance.widening import widen_dated
from grassroots.learning.learner import Learner, Neighbour, count_components
from grassroots.learning.points import Lie
from grassroots.learning.rows import check_rows

# A batch is worth its overhead from this many rows, and takes at most a megabyte.
_BATCH_ROWS_MIN, _BATCH_CELLS_MAX = 16, 2**17
# Up to here the whole matrix is a message of under 20 kB, so nothing is truncated.
_DENSE_FEATURES_MAX = 64
# Summaries that wait to be merged at once. It bounds their memory.
_QUEUE_MAX = 8
# Of a whole matrix in a message, once every column has gaps.
_PAIR_BYTES = 29


@functools.lru_cache(maxsize=8)
def _layout(n: int, p: int, rank: int | None, scaled: bool, seed: int, profiled: bool) -> Layout:
    # Spare rank keeps what matters to the network while it is still minor to one agent.
    usual = 3 * p + 26 if p else 64
    # At twice the rank, the whole matrix in 64 bits is still a small message.
    rank = min(n, rank or (n if n <= max(_DENSE_FEATURES_MAX, 2 * usual) else usual))
    size_bytes = 4 * n * rank + 24 * n + 1024
    if size_bytes > MESSAGE_BYTES_MAX:
        raise SettingsError(
            f"rank {rank} with {n} features needs messages of {size_bytes / 2**20:.1f} MiB, and "
            f"the limit is {MESSAGE_BYTES_MAX >> 20} MiB: lower the rank or the components"
        )
    if rank == n:
        return Layout(Dense(n), profiled=profiled)
    form = LowRank(n, rank, p or (rank + 1) // 2, scaled=scaled, seed=seed)
    return Layout(form, profiled=profiled)


class CovarianceLearner(Learner):
    """One that is `alone` has no network to answer to, and learns each row as it comes."""

    conserves = True

    def __init__(
        self, settings: Learning, feature_names: Sequence[str], *, alone: bool = False
    ) -> None:
        super().__init__(settings, feature_names)
        n = len(self.feature_names)
        p = count_components(settings, n)
        self.manifold = Grassmann(n, p or 1)
        self._forgetting = Forgetting(settings.half_life_s, settings.half_life_rows)
        self._layout = _layout(
            n, p, settings.rank, settings.scaled, settings.seed, bool(settings.half_life_rows)
        )
        self._form, self._is_alone = self._layout.form, alone
        self.tolerance = self._form.tolerance
        self._judge = Judge(self._form, scaled=settings.scaled) if settings.robust else None
        self._refiner: Refiner | None = None
        if isinstance(self._form, LowRank) and not alone:
            self.refinement = self._refiner = Refiner(
                self._layout, self._form, self._forgetting, settings
            )
        self._held = self._layout.nothing
        self._queue: list[Summary] = []
        """Summaries that `_held` has counted, but not yet merged."""
        self._model: Model | None = None
        self._own_rows, self._now_s = 0, 0.0
        self.is_plain = not (settings.robust or settings.half_life)
        """Whether the model is that of the rows just as they came: whole, and of equal weight."""

    @functools.cached_property
    def _screen(self) -> Screen:
        forgets = self.settings.half_life is not None
        return Screen(len(self.feature_names), forgets=forgets, holds=not self._is_alone)

    @property
    def identity(self) -> dict[str, Any]:
        """A summary gives any components, centred or not. Only truncation depends on the scale."""
        rank, n = self._form.blank.shape
        free = {"components", "center", "seed"} | ({"scale"} if rank == n else set())
        return {k: v for k, v in super().identity.items() if k not in free} | {"rank": rank}

    @property
    def notes(self) -> list[str]:
        return self._screen.notes(self.feature_names)

    def continuing(self, identity: Mapping[str, Any]) -> Learning:
        """The default rank follows the components, but the stored one will do if it has room."""
        settings, rank = self.settings, identity.get("rank")
        if settings.rank is None and rank and rank != len(self._form.blank):
            roomy = rank == len(self.feature_names) or 2 * settings.components <= rank
            return settings.model_copy(update={"rank": rank}) if roomy else settings
        return settings

    @property
    def widens(self) -> bool:
        """Only while every pair of columns is kept apart, and a message has room for that."""
        n = len(self.feature_names)
        if isinstance(self._form, Dense):
            return _PAIR_BYTES * n * n < MESSAGE_BYTES_MAX
        return n <= EXACT_FEATURES_MAX

    def follows(self, before: Learner) -> bool:
        names = before.feature_names
        if not (self.widens and names == self.feature_names[: len(names)] != self.feature_names):
            return super().follows(before)
        # The rank follows the width, and whether the scale matters follows the rank.
        free = {"rank": None, "scale": None}
        return before.identity | free == self.identity | free

    def widen_from(self, narrow: Learner, own: Arrays | None) -> None:
        assert isinstance(narrow, CovarianceLearner)
        self._held = widen_dated(narrow._merged(), narrow._layout, self._layout)
        self._own_rows, self._now_s = narrow._own_rows, narrow._now_s
        self._screen.widen_from(narrow._screen)
        if self._judge and narrow._judge:
            self._judge.widen_from(narrow._judge)
        if self._refiner and narrow._refiner:
            self._refiner.widen_from(narrow._refiner)
        elif self._refiner and own is not None:
            self._refiner.widen_whole(narrow._layout.unpack(own).summary, narrow._form)

    def widened(self, message: Arrays, narrow: Learner) -> Arrays:
        assert isinstance(narrow, CovarianceLearner)
        old = narrow._layout
        return self._layout.pack(widen_dated(old.unpack(message), old, self._layout))

    def batch_rows(self) -> int:
        """Batches grow with the rows seen, so each changes the model by about the same share."""
        if self.settings.batch:
            return self.settings.batch
        rows = min(self._own_rows // 8, _BATCH_CELLS_MAX // len(self.feature_names))
        rows = max(rows, _BATCH_ROWS_MIN)
        if half_life_rows := self._forgetting.half_life_rows:
            # Rows must cross the network before they are forgotten.
            rows = min(rows, 1 + int(half_life_rows / (4 * self.members)))
        return rows

    def adapt(self, rows: Array) -> None:
        gappy = check_rows(rows)
        if self._refiner:
            self._refiner.follow(self.guide)
        screened = self._screen.screen(rows)
        self._take(screened, gappy if screened is rows else check_rows(screened))

    def finish(self) -> None:
        if len(held := self._screen.screen(np.zeros((0, len(self.feature_names))), last=True)):
            self._take(held, check_rows(held))
        if self._judge:
            self._learn_judged(*self._judge.conclude(self._prior()))

    def message(self) -> Arrays:
        return self._layout.pack(self._merged())

    def give(self, fraction: float) -> None:
        if fraction < 1:
            self._held = self._merged().part(1 - fraction)
        else:
            self._held, self._queue = self._layout.nothing._replace(date_s=self._held.date_s), []

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        parts = [self._layout.unpack(heard.state).part(heard.weight) for heard in neighbours]
        parts = [part for part in (self._merged(), *parts) if part.rows or part.summary.weight]
        if not (neighbours and parts):
            return
        network = self.guide.get("ages") if self.guide else None
        parts = self._forgetting.alike(parts, self._now_s, self.members, network)
        self._held = Dated.together(parts, self._layout.nothing.summary)
        summaries = [part.summary for part in parts if part.summary.weight]
        if len(summaries) == 1:
            self._held, self._model = self._held._replace(summary=summaries[0]), None
        else:
            self._queue = summaries

    def elapse(self, seconds: float) -> None:
        self._now_s += max(seconds, 0)

    def check(self, message: Arrays) -> None:
        self._layout.check(message)

    def repaired(self, message: Arrays) -> Arrays:
        return self._layout.repaired(message)

    def lie(self, kind: Lie, message: Arrays, rng: "np.random.Generator") -> Arrays:
        """Some columns change sign: at random, or every second one by its variance."""
        ranks = message["columns"][VARIANCE].argsort().argsort()
        turned = rng.integers(2, size=len(ranks)) if kind == "random" else ranks % 2
        return self._layout.flipped(message, 1.0 - 2 * turned)

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        return self.difference(first, second) <= self.tolerance

    def difference(self, first: Arrays, second: Arrays) -> float:
        return self._layout.difference(first, second)

    def rows(self, message: Arrays) -> float:
        _, rows, date_s = message["totals"].tolist()
        return float(rows * self._forgetting.since(date_s, self._now_s))

    def profile(self, message: Arrays) -> Array:
        coverage, mean, variance = message["columns"]
        return np.array([mean, np.sqrt(variance), coverage > 0])

    def point(self) -> Array | None:
        model = self.model()
        return None if model is None else model.components.T

    def model(self) -> Model | None:
        held = self._merged()
        if not held.summary.weight:
            return None
        if self._model is None:
            self._model = to_model(self._form, held, self.settings, self.feature_names)
            self.manifold = Grassmann(*self._model.components.T.shape)
        rows = held.rows * self._forgetting.since(held.date_s, self._now_s)
        return replace(self._model, rows=self.members * rows)

    def state(self) -> Arrays:
        # A restored learner has only what a message keeps, and this one must go on just the same.
        self._held = self._layout.unpack(message := self.message())
        state = nest("message", message) | nest("screen", self._screen.state())
        state["counts"] = np.array([self._own_rows, self._now_s])
        if self._judge:
            state |= nest("judge", self._judge.state())
        if self._refiner:
            state |= nest("detail", self._refiner.state())
        return state

    def restore(self, state: Arrays) -> None:
        state = {name: np.array(array) for name, array in state.items()}
        message = unnest("message", state)
        try:
            self.check(message)
            if not all(np.isfinite(array).all() for array in message.values()):
                raise ValueError("it is not finite")
            own_rows, now_s = state["counts"].tolist()
            self._screen.restore(unnest("screen", state))
            if self._judge:
                self._judge.restore(unnest("judge", state))
            if self._refiner:
                self._refiner.restore(unnest("detail", state))
        except (MessageError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the state does not fit this learner: {error}") from error
        self._held, self._queue, self._model = self._layout.unpack(message), [], None
        self._own_rows, self._now_s = int(own_rows), now_s

    def start_from(self, model: Model) -> None:
        """Take in the rows behind a model."""
        if "rare.pairs" in model.extras:
            self._hold_whole_matrix()
        self._held = self._held._replace(rows=self._held.rows + model.rows)
        self._own_rows += int(model.rows)
        self._add(from_model(self._form, model))

    def refine(self, correlate: Callable[[Array, Array], Array], target: float) -> None:
        """For a learner that is alone and can go over its complete rows again.

        `correlate(columns, probes)` gives the (k, n) probes times the rows' correlation.
        """
        if isinstance(self._form, LowRank) and self._merged().summary.weight:
            refiner = Refiner(self._layout, self._form, self._forgetting, self.settings)
            self._held, self._model = refiner.alone(self._held, correlate, target), None

    def _take(self, rows: Array, gappy: bool) -> None:
        if gappy:
            self._hold_whole_matrix()
            rows = rows[~np.isnan(rows).all(axis=1)]
        weights = self._count(len(rows)) if len(rows) else None
        if self._judge:
            self._learn_judged(*self._judge.weigh(rows, weights, self._prior()))
        elif len(rows):
            self._learn(rows, weights, gappy)

    def _hold_whole_matrix(self) -> None:
        """Gaps need the whole matrix. A learner that is alone has no message to keep small."""
        form, n, self.is_plain = self._form, len(self.feature_names), False
        if (
            not (self._is_alone and isinstance(form, LowRank))
            or self.settings.rank
            or n > EXACT_FEATURES_MAX
        ):
            return
        held, self._model = self._merged(), None
        self._layout = Layout(Dense(n), profiled=held.ages is not None)
        self._form = self._layout.form
        self._held = held._replace(summary=self._layout.nothing.summary)
        if (summary := held.summary).weight:
            deviations = form.loadings(summary) * np.sqrt(summary.columns[VARIANCE])
            self._add(self._form.assemble(summary.weight, summary.columns, deviations))
        if self._judge:
            self._judge.form = self._form

    def _count(self, count: int) -> Array | None:
        """Count new rows, and let the earlier ones fade. Returns the new ones' weights."""
        self._held, kept, weights = self._forgetting.add(
            self._held, count, self._now_s, self.span_s
        )
        if kept < 1:
            self._queue = [part.times(kept) for part in self._queue]
            if self._judge:
                self._judge.forget(kept)
        self._own_rows += count
        return weights

    def _learn_judged(self, rows: Array, trust: Array) -> None:
        if trust.any():
            self._learn(rows[trust > 0], trust[trust > 0], check_rows(rows[trust > 0]))

    def _learn(self, rows: Array, weights: Array | None, gappy: bool) -> None:
        if self._refiner:
            self._refiner.add(rows, weights)
        if not gappy:
            self._add(self._form.summarise(rows, weights))
            return
        prior = self._prior() if isinstance(self._form, LowRank) else None
        if prior and self._judge:
            prior = prior._replace(weight=self._judge.evidence(prior.weight))
        self._add(summarise_any(self._form, rows, weights, prior))

    def _prior(self) -> Summary:
        """What is known of rows like the next ones."""
        return (self._layout.unpack(self.guide) if self.guide else self._merged()).summary

    def _add(self, part: Summary) -> None:
        if part.weight > 0:
            self._queue.append(part)
        if len(self._queue) >= _QUEUE_MAX or part.spread.size > 3 * self._form.blank.size:
            self._merged()

    def _merged(self) -> Dated:
        if self._queue:
            own = [self._held.summary] if self._held.summary.weight else []
            self._held = self._held._replace(summary=self._form.merge(own + self._queue))
            self._queue, self._model = [], None
        return self._held
