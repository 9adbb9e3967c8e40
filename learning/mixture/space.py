"""The manifold of Gaussian mixtures, and the natural gradient of the likelihood on it."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.mixture import Mixture
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.product import Power, Product
from grassroots.geometry.spd import SPD, symmetric
from grassroots.geometry.sphere import Sphere

# Keeps the weight of a Gaussian that no row belongs to from dividing by 0.
_WEIGHT_MIN = 1e-30


class Mixtures(Product):
    """A point is the roots of k weights on the sphere, k means in n-space, and k covariances.

    A *size* has one number for the weights, and then one for each Gaussian.
    """

    def __init__(self, k: int, n: int) -> None:
        super().__init__(Sphere(k), Euclidean(k, n), Power(SPD(n), k))

    def point_of(self, mixture: Mixture) -> Array:
        return self.join(np.sqrt(mixture.weights), mixture.means, mixture.covariances)

    def mixture_at(self, point: Array) -> Mixture:
        roots, means, covariances = self.split(point)
        return Mixture(np.maximum(roots**2, _WEIGHT_MIN), means, covariances)

    def likelihood_gradient(self, point: Array, rows: Array, ridge: float) -> tuple[Array, Array]:
        """That of minus the log-likelihood of (m, n) rows, and its curvature as a size.

        Each Gaussian's part is in its own Fisher metric. So a step against the gradient over the
        curvature is a step of expectation-maximisation, whatever the shape of the data. That
        step adds `ridge` to every variance.
        """
        mixture, roots = self.mixture_at(point), self.split(point)[0]
        _, shares = mixture.memberships(rows)
        counts = shares.sum(axis=1)
        sums, products = np.empty_like(mixture.means), np.empty_like(mixture.covariances)
        for j, (mean, share) in enumerate(zip(mixture.means, shares, strict=True)):
            offsets = rows - mean
            sums[j], products[j] = share @ offsets, offsets.T * share @ offsets
        expected = counts[:, None, None] * (mixture.covariances - ridge * np.eye(rows.shape[1]))
        crowding = counts / mixture.weights
        gradient = roots * (len(rows) - crowding) / 2, -sums, expected - symmetric(products)
        return self.join(*gradient), np.r_[(crowding.max() + len(rows)) / 2, counts]

    def lengths(self, point: Array, tangent_vector: Array) -> Array:
        """A tangent vector's size in the Fisher metric: for a mean, in standard deviations."""
        roots, means, covariances = self.split(tangent_vector)
        inverse = np.linalg.inv(np.linalg.cholesky(self.split(point)[2]))
        shifts, stretches = np.matvec(inverse, means), inverse @ covariances @ inverse.mT
        squares = np.vecdot(shifts, shifts) + (stretches**2).sum(axis=(1, 2)) / 2
        return np.asarray(np.sqrt(np.append(4 * roots @ roots, squares)))

    def times(self, tangent_vector: Array, size: Array) -> Array:
        roots, means, covariances = self.split(tangent_vector)
        return self.join(
            roots * size[0], means * size[1:, None], covariances * size[1:, None, None]
        )
