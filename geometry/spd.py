"""Positive-definite matrices, symmetric or Hermitian, with the affine-invariant metric.

With `point = L Lᵀ`, the map `X → L⁻¹ X L⁻ᵀ` is an isometry that takes `point` to the identity,
where the exponential and the logarithm are those of matrices.
"""

from collections.abc import Callable

import numpy as np

from grassroots.core.arrays import Array, adjoint
from grassroots.geometry.manifold import Manifold

# Larger matrices are scaled down before they are whitened, which could otherwise overflow.
_SIZE_MAX = 1e100


def symmetric(matrix: Array) -> Array:
    part: Array = (matrix + adjoint(matrix)) / 2
    return part


def _whiten(point: Array, matrix: Array) -> tuple[Array, Array]:
    """`L` and `L⁻¹ matrix L⁻ᵀ`."""
    root = np.linalg.cholesky(point)
    inverse = np.linalg.inv(root)
    return root, inverse @ matrix @ adjoint(inverse)


def _apply(function: Callable[[Array], Array], point: Array, matrix: Array) -> Array:
    """`L function(L⁻¹ matrix L⁻ᵀ) Lᵀ`, with `function` acting on the eigenvalues."""
    root, white = _whiten(point, matrix)
    values, axes = np.linalg.eigh(white)
    axes = root @ axes
    return symmetric(axes * function(values)[..., None, :] @ adjoint(axes))


def _excess(matrix: Array) -> Array:
    """(..., 1): what to divide a positive-definite matrix by, which is nearly always 1."""
    largest = matrix.diagonal(0, -2, -1).real.max(axis=-1, keepdims=True)
    excess: Array = np.maximum(largest / _SIZE_MAX, 1)
    return excess


class SPD(Manifold):
    """Points are positive-definite (n, n) matrices; tangent vectors are symmetric ones."""

    def __init__(self, n: int, dtype: type[float] | type[complex] = float) -> None:
        self.shape, self.dtype = (n, n), dtype

    def projection(self, point: Array, vector: Array) -> Array:
        return symmetric(vector)

    def inner_product(self, point: Array, first: Array, second: Array) -> Array:
        """`tr(point⁻¹ first point⁻¹ second)`."""
        inverse = np.linalg.inv(np.linalg.cholesky(point))
        white = [inverse @ vector @ adjoint(inverse) for vector in (first, second)]
        return super().inner_product(point, *white)

    def gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        return symmetric(point @ euclidean_gradient @ point)

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        """`exp` to second order. It is positive definite for a step of any length."""
        curvature = tangent_vector @ np.linalg.solve(point, tangent_vector)
        return symmetric(point + tangent_vector + curvature / 2)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        return _apply(np.exp, point, tangent_vector)

    def log(self, point: Array, other: Array) -> Array:
        excess = _excess(other)
        return _apply(lambda x: np.log(x) + np.log(excess), point, other / excess[..., None])

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        """Parallel transport: `E tangent_vector Eᵀ`, with `E = (target point⁻¹)^½`."""
        carrier = np.linalg.solve(point, _apply(np.sqrt, point, target))
        return symmetric(adjoint(carrier) @ tangent_vector @ carrier)

    def distance(self, point: Array, other: Array) -> Array:
        excess = _excess(other)
        values = np.linalg.eigvalsh(_whiten(point, other / excess[..., None])[1])
        distance: Array = np.linalg.norm(np.log(values) + np.log(excess), axis=-1)
        return distance

    def random_point(self, rng: "np.random.Generator") -> Array:
        n = self.shape[0]
        return self.exp(np.eye(n), symmetric(self.random_array(rng)) / np.sqrt(2 * n))

    def contains(self, point: Array) -> bool:
        largest = np.abs(point).max(axis=(-2, -1), keepdims=True)
        if (np.abs(point - adjoint(point)) > 1e-6 * largest).any():
            return False
        try:
            np.linalg.cholesky(point)
        except np.linalg.LinAlgError:
            return False
        return True
