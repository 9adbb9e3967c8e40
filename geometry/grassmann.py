"""The Grassmann manifold: p-dimensional subspaces of n-space, held as orthonormal bases."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold


def polar(matrix: Array) -> Array:
    """The orthonormal (..., n, p) matrix nearest to `matrix`."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    nearest: Array = left @ right
    return nearest


def orthonormal(matrix: Array) -> Array:
    """Some orthonormal basis of the columns of `matrix`, whose entries are at most about 1.

    Cholesky QR is several times cheaper than `polar`, but squares the condition number, so it
    is kept for columns that are far from dependent.
    """
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(matrix.mT @ matrix))
    except np.linalg.LinAlgError:
        return polar(matrix)
    if np.abs(inverse).max() > 30:
        return polar(matrix)
    basis: Array = (inverse @ matrix.mT).mT
    return basis


def stack(points: Array) -> Array:
    """(..., k, n, p) bases as the rows of one (..., k·p, n) matrix, for one product with all.

    Nothing is copied if each basis is stored column by column, as this module's results are.
    """
    return points.mT.reshape(*points.shape[:-3], -1, points.shape[-2])


def _align(point: Array, other: Array) -> tuple[Array, Array, Array]:
    """Pair up the two subspaces' principal vectors.

    Returns the principal angles (..., p), the parts of `other`'s principal vectors that are
    normal to `point` (..., n, p), and the rotation (..., p, p) back to `point`'s own basis.
    Taking each angle from its sine and its cosine keeps it accurate from 0 to 90°.
    """
    overlap = point.mT @ other
    left, cosines, right = np.linalg.svd(overlap)
    normals = (other - point @ overlap) @ right.mT
    return np.arctan2(np.linalg.norm(normals, axis=-2), cosines), normals, left.mT


class Grassmann(Manifold):
    """Points are (n, p) with orthonormal columns; tangent vectors are normal to them."""

    def __init__(self, n: int, p: int) -> None:
        self.shape = (n, p)

    def projection(self, point: Array, vector: Array) -> Array:
        """Equation 4."""
        tangent_vector: Array = vector - point @ (point.mT @ vector)
        return tangent_vector

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        """Equation 5."""
        return polar(point + tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        squares, axes = np.linalg.eigh(tangent_vector.mT @ tangent_vector)
        angles = np.sqrt(np.maximum(squares, 0))[..., None, :]
        moved = point @ axes * np.cos(angles) + tangent_vector @ axes * np.sinc(angles / np.pi)
        end = moved @ axes.mT
        # One Newton step towards orthonormality keeps rounding from building up over a stream.
        corrected: Array = 1.5 * end - 0.5 * end @ (end.mT @ end)
        return corrected

    def log(self, point: Array, other: Array) -> Array:
        angles, normals, rotation = _align(point, other)
        tangent_vector: Array = normals / np.sinc(angles / np.pi)[..., None, :] @ rotation
        return tangent_vector

    def distance(self, point: Array, other: Array) -> Array:
        """Equation 3: the norm of the principal angles."""
        distance: Array = np.linalg.norm(_align(point, other)[0], axis=-1)
        return distance

    def random_point(self, rng: np.random.Generator) -> Array:
        return polar(rng.standard_normal(self.shape))

    def contains(self, point: Array) -> bool:
        return bool(np.abs(point.mT @ point - np.eye(point.shape[-1])).max() < 1e-5)

    def chordal_mean(self, start: Array, points: Array, weights: Array) -> Array:
        """`orth(Σ weights · U Uᵀ start)`: close to the Fréchet mean, and much cheaper."""
        vectors = stack(points)
        overlaps = vectors @ start
        overlaps *= weights.repeat(self.shape[1], axis=-1)[..., None]
        return orthonormal((overlaps.mT @ vectors).mT)
