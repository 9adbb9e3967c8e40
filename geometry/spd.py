"""Symmetric positive-definite matrices, with the affine-invariant metric.

With `point = L Lᵀ`, the map `X → L⁻¹ X L⁻ᵀ` is an isometry that takes `point` to the identity,
where the exponential and the logarithm are those of matrices.
"""

from collections.abc import Callable

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold


def symmetric(matrix: Array) -> Array:
    part: Array = (matrix + matrix.mT) / 2
    return part


def _whiten(point: Array, matrix: Array) -> tuple[Array, Array]:
    """`L` and `L⁻¹ matrix L⁻ᵀ`."""
    root = np.linalg.cholesky(point)
    inverse = np.linalg.inv(root)
    return root, inverse @ matrix @ inverse.mT


def _apply(function: Callable[[Array], Array], point: Array, matrix: Array) -> Array:
    """`L function(L⁻¹ matrix L⁻ᵀ) Lᵀ`, with `function` acting on the eigenvalues."""
    root, white = _whiten(point, matrix)
    values, axes = np.linalg.eigh(white)
    axes = root @ axes
    return symmetric(axes * function(values)[..., None, :] @ axes.mT)


class SPD(Manifold):
    """Points are positive-definite (n, n) matrices; tangent vectors are symmetric ones."""

    def __init__(self, n: int) -> None:
        self.shape = (n, n)

    def projection(self, point: Array, vector: Array) -> Array:
        return symmetric(vector)

    def inner_product(self, point: Array, first: Array, second: Array) -> Array:
        """`tr(point⁻¹ first point⁻¹ second)`."""
        inverse = np.linalg.inv(np.linalg.cholesky(point))
        white = [inverse @ vector @ inverse.mT for vector in (first, second)]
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
        return _apply(np.log, point, other)

    def distance(self, point: Array, other: Array) -> Array:
        logs = np.log(np.linalg.eigvalsh(_whiten(point, other)[1]))
        distance: Array = np.linalg.norm(logs, axis=-1)
        return distance

    def random_point(self, rng: "np.random.Generator") -> Array:
        n = self.shape[0]
        return self.exp(np.eye(n), symmetric(rng.standard_normal(self.shape)) / np.sqrt(2 * n))

    def contains(self, point: Array) -> bool:
        if np.abs(point - point.mT).max() > 1e-6 * np.abs(point).max():
            return False
        try:
            np.linalg.cholesky(point)
        except np.linalg.LinAlgError:
            return False
        return True
