"""`tracking`: principal components by Riemannian gradient tracking.

As in DRGTA (Chen, Garcia, Hong and Shahrampour, ICML 2021), agents agree on a frame and not only on
its span. So the covariance `within` it can be averaged too, and orders the components.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.spd import symmetric
from grassroots.geometry.stiefel import Stiefel
from grassroots.learning.learner import Neighbour, check_size
from grassroots.learning.points import seeded_start
from grassroots.learning.tracking.average import averaged
from grassroots.learning.tracking.base import Shapes
from grassroots.learning.tracking.gradient import forces, moved, steepest
from grassroots.learning.tracking.pooled import PooledLearner

# The default step times the largest curvature of any agent's cost.
_STEP_TIMES_CURVATURE = 0.25
# A round's relative change under which an agent is at rest.
_STILL = 1e-10
# Gradients wait until a round moves the means and variances by less than this.
_STEADY = 1e-3


class _Frames(Stiefel):
    def log(self, point: Array, other: Array) -> Array:
        """To first order, which is all that consensus needs."""
        return self.projection(point, other - point)


class SubspaceTracker(PooledLearner):
    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        n, p = self.manifold.shape
        check_size(settings, 4 * (n * (p + 3) + p * p))
        self._frames = _Frames(n, p)
        self._sent |= {
            "point": seeded_start(self.manifold, settings.seed),
            "potential": np.zeros((n, p)),
            "within": np.zeros((2, p, p)),
            "curvature": np.zeros(1),
        }

    def _advance(self, neighbours: Sequence[Neighbour]) -> Arrays:
        sent, basis = self._sent, self._sent["point"]
        frame = self._frame(sent["moments"][0])
        moments = averaged("moments", sent["moments"], self._moments(frame), neighbours)
        change = self._frame(moments[0]).effect(moments - sent["moments"])
        if change > _STEADY:
            return sent | {"moments": moments}
        matrix = self._matrix(frame)
        product = matrix @ basis
        within = averaged("within", sent["within"], basis.T @ product, neighbours)
        # The Frobenius norm bounds the largest eigenvalue, and is far cheaper.
        size = np.abs(matrix).max() or 1.0
        curvature = steepest(np.array([2 * size * np.linalg.norm(matrix / size)]), neighbours)
        unit = curvature.item() or 1.0
        gradient = -2 * self.manifold.projection(basis, product)
        pull, tracker = forces(self._frames, sent, gradient, neighbours)
        changes = pull, tracker / unit, (within - sent["within"]) / unit
        if max(change, *(np.abs(array).max() for array in changes)) <= _STILL:
            return {}
        step = self.settings.step or _STEP_TIMES_CURVATURE / unit
        end = self._frames.retraction(basis, pull - step * tracker)
        averages = {"moments": moments, "within": within, "curvature": curvature}
        return moved(self._frames, sent, end, pull / step) | averages

    def _shapes(self, message: Arrays) -> Shapes:
        shape = _, p = self.manifold.shape
        shapes = {"point": shape, "potential": shape, "within": (2, p, p), "curvature": (1,)}
        return {**super()._shapes(message), **shapes}

    def point(self) -> Array | None:
        return self._sent["point"] if self._sent["moments"][0].any() else None

    def model(self) -> Model | None:
        if (basis := self.point()) is None:
            return None
        variances, axes = np.linalg.eigh(symmetric(self._sent["within"][0]))
        return self._model((basis @ axes[:, ::-1]).T, variances[::-1])
