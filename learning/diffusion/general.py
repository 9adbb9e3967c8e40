"""Diffusion of a user's own stochastic gradient on a user's own manifold."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.settings.learning import Learning
from grassroots.geometry.manifold import Manifold
from grassroots.learning.diffusion.cycle import AGREEMENT, DiffusionLearner, Order, seeded_start
from grassroots.learning.learner import Learner
from grassroots.learning.registry import refuse


@dataclass(frozen=True)
class Diffusion:
    """A method that minimises the sum of the agents' expected losses. See `register_method`."""

    manifold: Manifold | Callable[[int], Manifold]
    """Where the estimate lies, or a function from the number of columns to that."""
    gradient: Callable[[Array, Array], Array]
    """From a point and (m, n) complete rows to the Riemannian gradient of their mean loss."""
    step: float = 0.05
    """The step size, unless the settings give one."""
    order: Order = "atc"
    start: Array | None = None
    """Where every agent starts. By default a random point that the settings' seed fixes."""
    metrics: Callable[[Array, Array], Mapping[str, float]] | None = None
    """From an agent's point and its latest rows to named numbers. See `Learner.metrics`."""
    reference: Callable[[Array], Array] | None = None
    """From all the agents' complete rows to the point that deviation is measured from."""

    def __post_init__(self) -> None:
        if self.order not in ("atc", "cta"):
            raise SettingsError(f"order is atc or cta, not {self.order!r}")
        if not self.step > 0:
            raise SettingsError(f"step must be positive, not {self.step}")

    def check_settings(self, settings: Learning) -> None:
        refuse(settings, "robust", "half_life", "rank", "scale", "monitor", "block")

    def __call__(self, settings: Learning, feature_names: Sequence[str]) -> Learner:
        return _GradientLearner(self, settings, feature_names)


class _GradientLearner(DiffusionLearner):
    def __init__(self, method: Diffusion, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names, method.order)
        manifold = method.manifold
        self.manifold = manifold if isinstance(manifold, Manifold) else manifold(len(feature_names))
        self._check_size(math.prod(self.manifold.shape))
        self._gradient, self._metrics = method.gradient, method.metrics
        self._latest: Array | None = None
        if reference := method.reference:
            self.reference = lambda rows: reference(rows[~np.isnan(rows).any(axis=1)])
        self._step = settings.step or method.step
        start = seeded_start(self.manifold, settings.seed) if method.start is None else method.start
        start = np.array(start, dtype=float)
        if start.shape != self.manifold.shape or not self.manifold.contains(start):
            raise SettingsError(f"the start of {settings.method} is not on its manifold")
        self._begin(start, np.zeros(1))

    def _adapt(self, rows: Array, missing: Array | None) -> tuple[Array, Array]:
        """Equation 7."""
        point, summary = self._current["point"], self._current["summary"].copy()
        self._latest = rows.copy() if self._metrics else None
        gradient = np.asarray(self._gradient(point, rows), dtype=float)
        if gradient.shape != point.shape:
            raise SettingsError(
                f"the gradient of {self.settings.method} has shape {gradient.shape}, "
                f"and its manifold's points have shape {point.shape}"
            )
        if np.abs(gradient).max() <= MAGNITUDE_MAX:
            point = self.manifold.retraction(point, -self._step * gradient)
            if self._contains(point, summary):
                return point, summary
        raise DataError(
            f"{self.settings.method} diverged: check its gradient, or try a step "
            f"smaller than {self._step:g}"
        )

    def _contains(self, point: Array, summary: Array) -> bool:
        return bool(np.abs(point).max() <= MAGNITUDE_MAX) and self.manifold.contains(point)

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
        if self._metrics is None or self._latest is None or (point := self.point()) is None:
            return {}
        return {name: float(value) for name, value in self._metrics(point, self._latest).items()}
