"""The round that every diffusion learner shares: adapt, send the result, combine.

Adapt-then-combine (equation 8) and combine-then-adapt (equation 10) are the same cycle, read
at different moments: ATC's estimate is the one after combining, and CTA's the one after adapting.

An estimate is two arrays, which are replaced and never changed: `point`, and a vector, `summary`.
The summary starts with the estimate's maturity: the longest chain of adaptations behind it. It
tells a newcomer's estimate, which is still near the random start, from those worth combining.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from grassroots.core.arrays import Array, Arrays, copied, nest, unnest
from grassroots.core.errors import MessageError
from grassroots.core.settings.learning import Learning
from grassroots.learning.diffusion.combining import guarded
from grassroots.learning.diffusion.robust import middle
from grassroots.learning.learner import Learner, Neighbour
from grassroots.learning.points import Lie, false_point, nearest
from grassroots.learning.registry import find_combiner

Order: TypeAlias = Literal["atc", "cta"]

AGREEMENT = 1e-5
"""The relative difference under which two estimates count as one."""
# Up to here a double counts by ones.
_MATURITY_MAX = 2.0**52


class DiffusionLearner(Learner):
    """Subclasses set `manifold`, call `_begin`, and say how to adapt and to merge."""

    def __init__(self, settings: Learning, feature_names: Sequence[str], order: Order) -> None:
        super().__init__(settings, feature_names)
        self._order = order
        rule = find_combiner(settings.combine, settings.options)
        self._rule, self._resists = guarded(settings.combine, rule), getattr(rule, "resists", False)

    def _begin(self, point: Array, summary: Array) -> None:
        self._current = {"point": point, "summary": summary}
        self._adapted = self._combined = self._current
        self._form = (point.shape, point.dtype, summary.shape, summary.dtype)

    @abstractmethod
    def _adapt(self, rows: Array, missing: Array | None) -> tuple[Array, Array]:
        """The point and a new summary after one or more rows. `missing` marks any gaps."""

    def _unusable(self, missing: Array) -> Array:
        """Which rows lack too many cells to learn from."""
        return np.asarray(missing.any(axis=1))

    def _combine(self, points: Array, weights: Array, ages: Array) -> Array:
        return self._laid(self._rule(self.manifold, self._laid(points), weights, ages))

    def _merge(self, point: Array, points: Array, summaries: Array, weights: Array) -> Array:
        """A new summary for `point`, from those of the neighbourhood's `points`."""
        summary: Array = weights @ summaries
        return summary

    def _laid(self, points: Array) -> Array:
        """Points as a message lays them out to points as the manifold does, and back."""
        return points

    def _bounded(self, summary: Array) -> Array:
        """A copy, with every entry in its range."""
        return summary.copy()

    def _contains(self, point: Array, summary: Array) -> bool:
        return self.manifold.contains(point)

    @property
    def _estimate(self) -> Arrays | None:
        estimate = self._adapted if self._order == "cta" else self._combined
        if self._order == "atc" and not estimate["summary"][0]:
            estimate = self._current
        return estimate if estimate["summary"][0] else None

    def batch_rows(self) -> int:
        return self.settings.batch or 1

    def adapt(self, rows: Array) -> None:
        missing = np.isnan(rows)
        if gappy := np.count_nonzero(missing):
            usable = ~self._unusable(missing)
            rows, missing = rows[usable], missing[usable]
        if len(rows):
            point, summary = self._adapt(rows, missing if gappy else None)
            summary[0] = min(summary.item(0) + 1, _MATURITY_MAX)
            self._current = {"point": point, "summary": summary}
        self._adapted = self._current

    def message(self) -> Arrays:
        return self._current

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        if not neighbours:
            self._combined = self._current
            return
        states, links, lags, _ = zip(*neighbours, strict=True)
        states = (self._current, *states)
        points = np.array([state["point"] for state in states])
        summaries = np.array([state["summary"] for state in states])
        weights = np.array((max(1 - sum(links), 0.0), *links))
        ages = np.array((0, *lags))
        if self._resists:
            # A liar that claimed to be the most mature would make newcomers of all the others.
            believed = max(middle(summaries[:, 0], weights), summaries[0, 0])
            summaries[:, 0] = summaries[:, 0].clip(max=believed)
        maturities = summaries[:, 0].tolist()
        maturity = max(maturities)
        if min(maturities) < _newcomer_limit(maturity):
            point = self._combine(*_without_newcomers(points, weights, ages, summaries[:, 0]))
        else:
            point = self._combine(points, weights, ages)
        summary = self._merge(point, points, summaries, weights)
        summary[0] = maturity
        self._combined = self._current = {"point": point, "summary": summary}

    def _parts(self, message: Arrays) -> tuple[Array, Array]:
        point, summary = message.get("point"), message.get("summary")
        if point is None or summary is None or len(message) > 2:
            raise MessageError("shape", "an estimate is a point and a summary")
        if (point.shape, point.dtype, summary.shape, summary.dtype) != self._form:
            shapes = f"{self._form[0]} and {self._form[2]}"
            raise MessageError("shape", f"an estimate is float64 arrays of shapes {shapes}")
        return point, summary

    def check(self, message: Arrays) -> None:
        point, summary = self._parts(message)
        if not (0 <= summary.item(0) <= _MATURITY_MAX and self._contains(point, summary)):
            raise MessageError("off-manifold", "no agent could have reached this estimate")

    def repaired(self, message: Arrays) -> Arrays:
        point, summary = self._parts(message)
        summary = self._bounded(summary)
        summary[0] = min(max(round(summary.item(0)), 0), _MATURITY_MAX)
        mended = {
            "point": self._laid(nearest(self.manifold, self._laid(point))),
            "summary": summary,
        }
        self.check(mended)
        return mended

    def lie(self, kind: Lie, message: Arrays, rng: "np.random.Generator") -> Arrays:
        point = false_point(kind, self.manifold, self._laid(message["point"]), rng)
        return {**message, "point": self._laid(point)}

    def state(self) -> Arrays:
        return nest("current", self._current) | nest("adapted", self._adapted)

    def restore(self, state: Arrays) -> None:
        current, adapted = copied(unnest("current", state)), copied(unnest("adapted", state))
        try:
            self.check(current)
            self.check(adapted)
        except MessageError as error:
            raise ValueError(f"the stored estimate does not fit ({error})") from None
        self._current, self._adapted, self._combined = current, adapted, current


def _newcomer_limit(maturity: float) -> float:
    # Neighbours that started together are never more than two apart.
    return maturity / 4 - 2


def _without_newcomers(
    points: Array, weights: Array, ages: Array, maturities: Array
) -> tuple[Array, Array, Array]:
    """Leave newcomers out. An agent that is one itself starts from its most mature neighbour."""
    kept = np.flatnonzero(maturities + ages >= _newcomer_limit(maturities.max()))
    others = kept[kept > 0]
    chosen = np.r_[0 if kept[0] == 0 else maturities.argmax(), others]
    return points[chosen], np.r_[max(1 - weights[others].sum(), 0), weights[others]], ages[chosen]
