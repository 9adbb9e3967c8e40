"""Covariances of rank k plus a positive diagonal, `Σ = B Bᵀ + diag ψ`, as a quotient.

A point is the (p, k + 1) array `[B | log ψ]`. `B` and `B O` are the same covariance for every
rotation `O`, so the manifold is the quotient of these arrays by rotations. The metric,

    tr(ξ_Bᵀ Σ⁻¹ η_B) + ½ Σ ξ_ψ η_ψ / ψ²,

is the leading part of the Fisher metric. It depends neither on the rotation nor on the variables'
units, and the gradient of a function of Σ is horizontal: it has no part that only turns `B`.
If `B` is complex, transposes are conjugate ones, and the last column stays real.
"""

import numpy as np

from grassroots.core.arrays import Array, adjoint


class Factored:
    """The geometry that `descent.minimise` needs. No operation costs more than p k²."""

    def projection(self, point: Array, vector: Array) -> Array:
        """The arrays form an open set, so every vector is tangent."""
        return vector

    def gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        loadings, slope = point[:, :-1], euclidean_gradient[:, :-1]
        gradient = 2 * euclidean_gradient
        gradient[:, :-1] = loadings @ (adjoint(loadings) @ slope) + np.exp(point[:, -1:]) * slope
        return gradient

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        """A straight line for `B`, and the affine-invariant geodesic for ψ."""
        moved: Array = point + tangent_vector
        return moved


class FactoredInverse:
    """`Θ = Σ⁻¹ = diag(1/ψ) − C Cᵀ` at a point, by Woodbury's identity."""

    def __init__(self, point: Array) -> None:
        loadings, log_noise = point[:, :-1], point[:, -1].real
        self.diagonal = np.exp(-log_noise)
        weighted = loadings * self.diagonal[:, None]
        root = np.linalg.cholesky(np.eye(loadings.shape[1]) + adjoint(loadings) @ weighted)
        self._unroot = np.linalg.inv(root)
        self.correction = weighted @ adjoint(self._unroot)
        self.log_det = -float(log_noise.sum() + 2 * np.log(root.diagonal().real).sum())

    def times(self, rows: Array) -> Array:
        """Θ times each row."""
        product: Array = rows * self.diagonal - rows @ self.correction.conj() @ self.correction.T
        return product

    def blocks(self, indices: Array) -> Array:
        """The (g, m, m) blocks of Θ on (g, m) sets of variables."""
        part = self.correction[indices]
        blocks: Array = self.diagonal[indices][..., None] * np.eye(indices.shape[1])
        return np.asarray(blocks - part @ adjoint(part))

    def dense(self) -> Array:
        dense: Array = np.diag(self.diagonal) - self.correction @ adjoint(self.correction)
        return dense

    def pull_back(self, product: Array, diagonal: Array) -> Array:
        """The Euclidean gradient in the point of `g(Θ) − ½ log det Θ`.

        Of g's symmetric gradient `H` it takes only `product = H C` and `diagonal = diag H`.
        """
        correction, d = self.correction, self.diagonal
        loadings = (correction - 2 * self.times(product.T).T) @ self._unroot
        inner = correction @ (adjoint(correction) @ product) - 2 * d[:, None] * product
        noise = d / 2 - d**2 * diagonal - np.vecdot(inner + correction / 2, correction).real
        return np.column_stack([loadings, noise / d])
