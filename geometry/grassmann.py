"""The Grassmann manifold: p-dimensional subspaces of n-space, held as orthonormal bases."""

import math
from functools import cached_property

import numpy as np

from grassroots.core.arrays import Array, adjoint
from grassroots.geometry.manifold import Manifold
from grassroots.geometry.subspace_mean import mean_coefficients

# Squared norms of a basis's skew: under the first it is a point, which allows for 32-bit rounding.
_ORTHONORMAL = 1e-10
# Under these, polishing takes at most four steps, and its next step leaves an error of 1e-12.
_POLISHABLE, _POLISHED = 1e-2, 1e-12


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
        inverse = np.linalg.inv(np.linalg.cholesky(adjoint(matrix) @ matrix))
    except np.linalg.LinAlgError:
        return polar(matrix)
    # Few bases are this skewed, so the sum over a batch is a cheap first test.
    if np.vdot(inverse, inverse).real > 1e4 and np.abs(inverse).max() > 100:
        return polar(matrix)
    basis: Array = (inverse.conj() @ matrix.mT).mT
    return basis


def is_orthonormal(basis: Array, identity: Array) -> bool:
    return _skew(basis, identity)[1] < _ORTHONORMAL


def _skew(basis: Array, identity: Array) -> tuple[Array, float]:
    """`Uᴴ U − I`, and its squared norm. That is infinite for a basis that is far too large."""
    # `vdot` overflows silently, where the matrix product would warn.
    entries = basis.ravel("K")
    if not np.vdot(entries, entries).real <= 2 * entries.size:
        return identity, math.inf
    # Every message is checked, and `dot` costs a third of `@` on one small matrix.
    skew = (basis.conj().T.dot(basis) if basis.ndim == 2 else adjoint(basis) @ basis) - identity
    return skew, float(np.vdot(skew, skew).real)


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
    overlap = adjoint(point) @ other
    left, cosines, right = np.linalg.svd(overlap)
    normals = (other - point @ overlap) @ adjoint(right)
    return np.arctan2(np.linalg.norm(normals, axis=-2), cosines), normals, adjoint(left)


class Grassmann(Manifold):
    """Points are (n, p) with orthonormal columns; tangent vectors are normal to them."""

    def __init__(self, n: int, p: int, dtype: type[float] | type[complex] = float) -> None:
        self.shape, self.dtype = (n, p), dtype

    @cached_property
    def _identity(self) -> Array:
        """A learner is made for each merge of summaries, and most never look at a point."""
        return np.eye(self.shape[1])

    def projection(self, point: Array, vector: Array) -> Array:
        """Equation 4."""
        tangent_vector: Array = vector - point @ (adjoint(point) @ vector)
        return tangent_vector

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        """Equation 5."""
        return polar(point + tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        squares, axes = np.linalg.eigh(adjoint(tangent_vector) @ tangent_vector)
        angles = np.sqrt(np.maximum(squares, 0))[..., None, :]
        moved = point @ axes * np.cos(angles) + tangent_vector @ axes * np.sinc(angles / np.pi)
        end = moved @ adjoint(axes)
        # One Newton step towards orthonormality keeps rounding from building up over a stream.
        corrected: Array = 1.5 * end - 0.5 * end @ (adjoint(end) @ end)
        return corrected

    def log(self, point: Array, other: Array) -> Array:
        angles, normals, rotation = _align(point, other)
        tangent_vector: Array = normals / np.sinc(angles / np.pi)[..., None, :] @ rotation
        return tangent_vector

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        """Parallel transport, which turns each principal vector of `point` into `target`'s."""
        left, cosines, right = np.linalg.svd(adjoint(point) @ target)
        ours, theirs = point @ left, target @ adjoint(right)
        bisectors = (ours + theirs) / (1 + cosines[..., None, :])
        turned = tangent_vector - bisectors @ (adjoint(theirs) @ tangent_vector)
        carried: Array = turned @ (left @ right)
        return carried

    def distance(self, point: Array, other: Array) -> Array:
        """Equation 3: the norm of the principal angles."""
        normals = self.projection(point, other)
        squared_sines = np.linalg.eigvalsh(adjoint(normals) @ normals).clip(0, 1)
        angles = np.arcsin(np.sqrt(squared_sines))
        # Sines are much cheaper than the full alignment, but cannot resolve angles near 90°.
        steep = squared_sines[..., -1] > 0.9999
        if np.count_nonzero(steep):
            point, other = np.broadcast_arrays(point, other)
            angles[steep] = _align(point[steep], other[steep])[0]
        distance: Array = np.sqrt(np.vecdot(angles, angles))
        return distance

    def random_point(self, rng: "np.random.Generator") -> Array:
        return polar(self.random_array(rng))

    def contains(self, point: Array) -> bool:
        return is_orthonormal(point, self._identity)

    def polished(self, basis: Array) -> Array | None:
        """`polar` of one basis that is nearly orthonormal, at less cost, and None of any other.

        Each Newton–Schulz step squares the skew.
        """
        size = math.inf
        while size >= _POLISHED:
            skew, size = _skew(basis, self._identity)
            if not size < _POLISHABLE:
                return None
            basis = basis - basis.dot(0.5 * skew)
        return basis

    def frechet_mean(self, start: Array, points: Array, weights: Array) -> Array:
        batch, k = weights.shape[:-1], weights.shape[-1]
        if not start.shape[:-2] == points.shape[:-3] == batch:
            batch = np.broadcast_shapes(start.shape[:-2], points.shape[:-3], batch)
            start = np.broadcast_to(start, batch + self.shape)
            points = np.broadcast_to(points, (*batch, k, *self.shape))
            weights = np.broadcast_to(weights, (*batch, k))
        start, points = start.reshape(-1, *self.shape), points.reshape(-1, k, *self.shape)
        weights, vectors = weights.reshape(-1, k), stack(points)
        try:
            with np.errstate(all="ignore"):
                coefficients, far = mean_coefficients(start, vectors, weights)
                spans = (coefficients.mT @ vectors).mT
        except np.linalg.LinAlgError:
            spans = super().frechet_mean(start, points, weights)
        else:
            if np.count_nonzero(far):
                spans[far] = super().frechet_mean(start[far], points[far], weights[far])
        return orthonormal(spans).reshape(batch + self.shape)

    def chordal_mean(self, start: Array, points: Array, weights: Array) -> Array:
        """`orth(Σ weights · U Uᵀ start)`: close to the Fréchet mean, and much cheaper."""
        vectors = stack(points)
        overlaps = vectors.conj() @ start
        overlaps *= weights.repeat(self.shape[1], axis=-1)[..., None]
        return orthonormal((overlaps.mT @ vectors).mT)
