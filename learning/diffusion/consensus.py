"""The consensus baseline, `drsgd`: decentralized Riemannian SGD on the Stiefel manifold.

This is the method of Chen, Garcia, Hong and Shahrampour (ICML 2021), with one exchange a round.
Unlike diffusion, an agent sends its estimate before its own gradient has moved it.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.settings.learning import Learning
from grassroots.geometry.stiefel import Stiefel
from grassroots.learning.diffusion.ascent import direction
from grassroots.learning.diffusion.subspace import SubspaceLearner
from grassroots.learning.learner import Neighbour


def consensus_step(basis: Array, average: Array, ascent: Array) -> Array:
    """Retract (..., n, p) bases towards the neighbours' `average`, plus the gradient step."""
    stiefel = Stiefel(*basis.shape[-2:])
    return stiefel.retraction(basis, stiefel.projection(basis, average + ascent))


class ConsensusLearner(SubspaceLearner):
    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names)
        self._ascent = np.zeros(self.manifold.shape)

    def _ascend(self, basis: Array, rows: Array, step: float) -> Array:
        self._ascent = self._ascent + step * direction(basis, rows)
        return basis

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        if neighbours or self._ascent.any():
            # An agent that heard nobody still has its own step to take.
            super().combine(neighbours or [Neighbour(self._current, 0.0)])

    def _combine(self, points: Array, weights: Array, ages: Array) -> Array:
        ascent, self._ascent = self._ascent, np.zeros_like(self._ascent)
        average = self.manifold.weighted_sum(points.mT, weights)
        return consensus_step(points[0].T, average, ascent).T

    def state(self) -> Arrays:
        return {**super().state(), "ascent": self._ascent}

    def restore(self, state: Arrays) -> None:
        ascent = state.get("ascent")
        if ascent is None or ascent.shape != self._ascent.shape or not np.isfinite(ascent).all():
            raise ValueError("the stored gradient step does not fit")
        super().restore(state)
        self._ascent = ascent.astype(float)
