"""A user's manifold and functions, with their results checked so that a mistake stops at once."""

from collections.abc import Callable, Mapping

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.settings.learning import Learning
from grassroots.geometry.manifold import Manifold
from grassroots.learning.points import is_point, seeded_start


class Problem:
    """The arguments are those of `Diffusion`."""

    def __init__(
        self,
        settings: Learning,
        manifold: Manifold,
        gradient: Callable[[Array, Array], Array],
        step: float,
        start: Array | None,
        metrics: Callable[[Array, Array], Mapping[str, float]] | None,
        reference: Callable[[Array], Array] | None,
    ) -> None:
        self.manifold, self.step = manifold, settings.step or step
        self._name, self._gradient, self._metrics = settings.method, gradient, metrics
        start = seeded_start(manifold, settings.seed) if start is None else start
        self.start = self._real("start", start).copy()
        if self.start.shape != manifold.shape or not manifold.contains(self.start):
            raise SettingsError(f"the start of {self._name} is not on its manifold")
        self.reference: Callable[[Array], Array] | None = None
        if reference:
            self.reference = lambda rows: reference(rows[~np.isnan(rows).any(axis=1)])

    def gradient(self, point: Array, rows: Array) -> Array:
        gradient = self._real("gradient", self._gradient(point, rows))
        if gradient.shape != point.shape:
            raise SettingsError(
                f"the gradient of {self._name} has shape {gradient.shape}, "
                f"and its manifold's points have shape {point.shape}"
            )
        if not np.abs(gradient).max() <= MAGNITUDE_MAX:
            raise self._divergence()
        return gradient

    def reached(self, point: Array) -> Array:
        """The end of a step, if it is still a point."""
        if not is_point(self.manifold, point):
            raise self._divergence()
        return point

    def _real(self, what: str, values: Array) -> Array:
        if np.iscomplexobj(values):
            raise SettingsError(
                f"the {what} of {self._name} is complex, and agents exchange only real points: "
                "give the real and imaginary parts as separate entries"
            )
        return np.asarray(values, dtype=float)

    def _divergence(self) -> DataError:
        return DataError(
            f"{self._name} diverged: check its gradient, or try a step smaller than {self.step:g}"
        )

    def metrics(self, point: Array | None, rows: Array) -> dict[str, float]:
        if self._metrics is None or point is None or not len(rows):
            return {}
        return {name: float(value) for name, value in self._metrics(point, rows).items()}
