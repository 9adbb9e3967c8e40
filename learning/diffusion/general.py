"""Diffusion of a user's own stochastic gradient on a user's own manifold."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.geometry.manifold import Manifold
from grassroots.learning.diffusion.cycle import AGREEMENT, DiffusionLearner, Order
from grassroots.learning.learner import Learner, check_size
from grassroots.learning.points import is_point
from grassroots.learning.problem import Problem
from grassroots.learning.registry import refuse
from grassroots.learning.tracking.general import GradientTracker


@dataclass(frozen=True)
class Diffusion:
    """A method that minimises the sum of the agents' expected losses. See `register_method`."""

    manifold: Manifold | Callable[[int], Manifold]
    """Where the estimate lies, or a function from the number of columns to that."""
    gradient: Callable[[Array, Array], Array]
    """From a point and (m, n) complete rows to the Riemannian gradient of their mean loss."""
    step: float = 0.05
    """The step size, unless the settings give one."""
    order: Order | Literal["tracking"] = "atc"
    """Under `tracking`, agents hold their rows and converge to a minimum for them all."""
    start: Array | None = None
    """Where every agent starts. By default a random point that the settings' seed fixes."""
    metrics: Callable[[Array, Array], Mapping[str, float]] | None = None
    """From an agent's point and its latest rows to named numbers. See `Learner.metrics`."""
    reference: Callable[[Array], Array] | None = None
    """From all the agents' complete rows to the point that deviation is measured from."""

    def __post_init__(self) -> None:
        if self.order not in ("atc", "cta", "tracking"):
            raise SettingsError(f"order is atc, cta or tracking, not {self.order!r}")
        if not self.step > 0:
            raise SettingsError(f"step must be positive, not {self.step}")

    def check_settings(self, settings: Learning) -> None:
        refuse(settings, "robust", "half_life", "rank", "scale", "monitor", "block")
        if self.order == "tracking":
            GradientTracker.check_settings(settings)

    def __call__(self, settings: Learning, feature_names: Sequence[str]) -> Learner:
        manifold = self.manifold
        manifold = manifold if isinstance(manifold, Manifold) else manifold(len(feature_names))
        problem = Problem(
            settings, manifold, self.gradient, self.step, self.start, self.metrics, self.reference
        )
        if self.order == "tracking":
            return GradientTracker(problem, settings, feature_names)
        return _GradientLearner(problem, settings, feature_names, self.order)


class _GradientLearner(DiffusionLearner):
    def __init__(
        self, problem: Problem, settings: Learning, feature_names: Sequence[str], order: Order
    ) -> None:
        super().__init__(settings, feature_names, order)
        self._problem, self.manifold, self.reference = problem, problem.manifold, problem.reference
        check_size(settings, math.prod(self.manifold.shape))
        self._latest = np.zeros((0, len(feature_names)))
        self._begin(problem.start, np.zeros(1))

    def _adapt(self, rows: Array, missing: Array | None) -> tuple[Array, Array]:
        """Equation 7."""
        problem, point, self._latest = self._problem, self._current["point"], rows.copy()
        point = self.manifold.retraction(point, -problem.step * problem.gradient(point, rows))
        return problem.reached(point), self._current["summary"].copy()

    def _contains(self, point: Array, summary: Array) -> bool:
        return is_point(self.manifold, point)

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        if first["summary"][0] != second["summary"][0]:
            return False
        point, other = first["point"], second["point"]
        # A point's own length is the unit, so that flat space has no preferred scale.
        return bool(
            self.manifold.distance(point, other) <= AGREEMENT * self.manifold.norm(point, point)
        )

    def point(self) -> Array | None:
        estimate = self._estimate
        return None if estimate is None else estimate["point"]

    def metrics(self) -> Mapping[str, float]:
        return self._problem.metrics(self.point(), self._latest)
