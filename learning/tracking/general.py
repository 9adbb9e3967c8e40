"""Gradient tracking of a user's own gradient on a user's own manifold."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Neighbour, check_size
from grassroots.learning.problem import Problem
from grassroots.learning.registry import refuse_rule
from grassroots.learning.tracking.base import Shapes, TrackingLearner
from grassroots.learning.tracking.gradient import forces, moved
from grassroots.learning.tracking.sample import ROWS_MAX, Sample

# A move under which an agent is at rest, as a share of the longest that its point has been.
_STILL = 1e-11


class GradientTracker(TrackingLearner):
    """Every row counts alike, so an agent's gradient is a sum over its rows. It is divided by the
    `most` rows that any agent has, which keeps a step that suits each agent's mean loss safe."""

    whole = ("idle", "most", "tally")

    def __init__(self, problem: Problem, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        self._problem, self.manifold, self.reference = problem, problem.manifold, problem.reference
        check_size(settings, 2 * math.prod(self.manifold.shape))
        self._sample = Sample(len(feature_names), ROWS_MAX)
        self._kept = self._sample.empty() | {"length": np.array(0.0)}
        self._sent |= {
            "point": problem.start,
            "potential": np.zeros_like(problem.start),
            "most": np.array([0]),
        }

    @staticmethod
    def check_settings(settings: Learning) -> None:
        TrackingLearner.check_settings(settings)
        refuse_rule(settings)

    @property
    def notes(self) -> list[str]:
        return super().notes + self._sample.notes(self._kept)

    def _take(self, rows: Array) -> None:
        self._kept = self._kept | self._sample.added(
            self._kept, rows, self.settings.seed, self.slot
        )

    def _advance(self, neighbours: Sequence[Neighbour]) -> Arrays:
        sent, manifold, problem = self._sent, self.manifold, self._problem
        point, rows, seen = sent["point"], self._kept["rows"], self._kept["tally"].item(0)
        most = max(
            seen, *(state["most"].item() for state in (sent, *(n.state for n in neighbours)))
        )
        gradient = seen * problem.gradient(point, rows) if seen else np.zeros_like(point)
        pull, tracker = forces(manifold, sent, gradient, neighbours)
        step = problem.step / max(most, 1)
        descent = step * tracker
        length = np.maximum(self._kept["length"], manifold.norm(point, point))
        self._kept = self._kept | {"length": np.asarray(length)}
        if manifold.norm(point, pull) + manifold.norm(point, descent) <= _STILL * length:
            return {} if most == sent["most"] else sent | {"most": np.array([most])}
        end = problem.reached(manifold.retraction(point, pull - descent))
        return moved(manifold, sent, end, pull / step) | {"most": np.array([most])}

    def _shapes(self, message: Arrays) -> Shapes:
        return {"point": self.manifold.shape, "potential": self.manifold.shape, "most": (1,)}

    def _kept_shapes(self, kept: Arrays) -> Shapes:
        return self._sample.shapes(kept) | {"length": ()}

    def point(self) -> Array | None:
        return self._sent["point"] if self._sent["most"] > 0 else None

    def metrics(self) -> Mapping[str, float]:
        return self._problem.metrics(self.point(), self._kept["rows"])
