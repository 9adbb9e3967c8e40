"""The unit sphere in n-space."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold


def _dot(first: Array, second: Array) -> Array:
    product: Array = np.vecdot(first, second).real[..., None]
    return product


def _length(vector: Array) -> Array:
    return np.sqrt(_dot(vector, vector))


def _unit(vector: Array) -> Array:
    unit: Array = vector / np.maximum(_length(vector), 1e-300)
    return unit


class Sphere(Manifold):
    """Points are (n,) of length 1; tangent vectors are normal to them."""

    def __init__(self, n: int, dtype: type[float] | type[complex] = float) -> None:
        self.shape, self.dtype = (n,), dtype

    def projection(self, point: Array, vector: Array) -> Array:
        tangent_vector: Array = vector - point * _dot(point, vector)
        return tangent_vector

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return _unit(point + tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        angle = _length(tangent_vector)
        return _unit(point * np.cos(angle) + tangent_vector * np.sinc(angle / np.pi))

    def log(self, point: Array, other: Array) -> Array:
        heading = self.projection(point, self.projection(point, other))
        # Every way to the antipode is as short, so the furthest axis or the phase will do.
        axis = np.arange(self.shape[0]) == np.abs(point).argmin(axis=-1, keepdims=True)
        aside = 1j * point if np.iscomplexobj(point) else self.projection(point, axis * 1.0)
        heading = np.where(_length(heading) > 1e-15, heading, aside)
        tangent_vector: Array = _unit(heading) * self.distance(point, other)[..., None]
        return tangent_vector

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        """Parallel transport: only the part along the geodesic turns."""
        velocity = self.log(point, target)
        heading, angle = _unit(velocity), _length(velocity)
        turn = heading * (np.cos(angle) - 1) - point * np.sin(angle)
        carried: Array = tangent_vector + turn * _dot(heading, tangent_vector)
        return carried

    def distance(self, point: Array, other: Array) -> Array:
        # Unlike the arccosine, the two chords resolve angles near 0 and 180°.
        angle: Array = 2 * np.arctan2(_length(point - other), _length(point + other))[..., 0]
        return angle

    def random_point(self, rng: "np.random.Generator") -> Array:
        return _unit(self.random_array(rng))

    def contains(self, point: Array) -> bool:
        return bool(np.abs(point).max() < 2 and np.abs(_length(point) - 1).max() < 1e-5)
