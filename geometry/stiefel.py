"""The Stiefel manifold: orthonormal frames of p vectors in n-space, with the embedded metric."""

import numpy as np

from grassroots.core.arrays import Array, adjoint
from grassroots.geometry.grassmann import is_orthonormal, polar
from grassroots.geometry.manifold import Manifold

# Shooting converges only linearly, and between distant points not at all.
_SHOTS_MAX = 200


def _rotation(skew: Array) -> Array:
    """The exponential of a skew-symmetric matrix, which is Hermitian when multiplied by i."""
    angles, axes = np.linalg.eigh(1j * skew)
    rotation: Array = axes * np.exp(-1j * angles)[..., None, :] @ adjoint(axes)
    return rotation if np.iscomplexobj(skew) else rotation.real


class Stiefel(Manifold):
    """Points are (n, p) with orthonormal columns; `pointᵀ tangent_vector` is skew-symmetric."""

    def __init__(self, n: int, p: int, dtype: type[float] | type[complex] = float) -> None:
        self.shape, self.dtype = (n, p), dtype
        self._identity = np.eye(p)

    def projection(self, point: Array, vector: Array) -> Array:
        overlap = adjoint(point) @ vector
        tangent_vector: Array = vector - point @ ((overlap + adjoint(overlap)) / 2)
        return tangent_vector

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return polar(point + tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        """`expm(ξUᵀ − Uξᵀ) U expm(−Uᵀξ)`, worked out in the span of U and ξ."""
        span = np.linalg.qr(np.concatenate(np.broadcast_arrays(point, tangent_vector), axis=-1)).Q
        frame, velocity = adjoint(span) @ point, adjoint(span) @ tangent_vector
        turn = velocity @ adjoint(frame)
        twist = _rotation(-adjoint(frame) @ velocity)
        return polar(span @ _rotation(turn - adjoint(turn)) @ frame @ twist)

    def log(self, point: Array, other: Array) -> Array:
        """There is no closed form, so this shoots and corrects its aim.

        It is exact for frames up to about 1.5 apart, and an approximation beyond.
        """
        tangent_vector = self.projection(point, other - point)
        for _ in range(_SHOTS_MAX):
            correction = self.projection(point, other - self.exp(point, tangent_vector))
            tangent_vector = tangent_vector + correction
            if np.abs(correction).max() < 1e-14:
                break
        return tangent_vector

    def distance(self, point: Array, other: Array) -> Array:
        # Where the logarithm falls short, the straight line is still a lower bound.
        return np.maximum(super().distance(point, other), self.norm(point, other - point))

    def random_point(self, rng: "np.random.Generator") -> Array:
        return polar(self.random_array(rng))

    def contains(self, point: Array) -> bool:
        return is_orthonormal(point, self._identity)
