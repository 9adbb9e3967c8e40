"""Flat space, where Riemannian diffusion is ordinary diffusion adaptation."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold


class Euclidean(Manifold):
    """Points and tangent vectors are any arrays of the given shape."""

    def __init__(self, *shape: int, dtype: type[float] | type[complex] = float) -> None:
        self.shape, self.dtype = shape, dtype

    def projection(self, point: Array, vector: Array) -> Array:
        return vector

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        end: Array = point + tangent_vector
        return end

    def log(self, point: Array, other: Array) -> Array:
        tangent_vector: Array = other - point
        return tangent_vector

    def random_point(self, rng: "np.random.Generator") -> Array:
        return self.random_array(rng)

    def contains(self, point: Array) -> bool:
        return True

    def frechet_mean(self, start: Array, points: Array, weights: Array) -> Array:
        return self.weighted_sum(points, weights)
