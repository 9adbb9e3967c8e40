"""The Fréchet mean of subspaces that lie close together, from matrix products alone.

With `O = Yᵀ U`, the matrix `E = I − O Oᵀ` holds the squared sines of the principal angles θ, and
`log(U, Y)` is the normal part of `Y g(E) O`, where `g(sin² θ) = θ / (sin θ cos θ)`. So the mean is
the fixed point of `U ← span(Σ weight · Y g(E) O)`. That is steepest descent with a slightly
better step, and it needs no SVD, because g is a short polynomial to 12 digits.

U is held as its coefficients in the neighbours' own vectors, so an iteration's cost does not
depend on their length.
"""

from functools import cache

import numpy as np

from grassroots.core.arrays import Array, adjoint
from grassroots.geometry.manifold import MEAN_ITERATIONS_MAX, MEAN_TOLERANCE

# The squared sine, of about 36°, up to which the polynomial holds.
_CLOSE = 0.35
# With more subspaces than this, the products of all pairs cost more than they save.
_PAIRED_MAX = 16
_identity = cache(np.eye)


def mean_coefficients(start: Array, vectors: Array, weights: Array) -> tuple[Array, Array]:
    """Solve b problems: (b, n, p) starts, (b, k·p, n) stacked bases and (b, k) weights.

    Returns (b, k·p, p) coefficients, such that `vectors.mT @ coefficients` spans each mean, and
    (b,) flags for the problems that were not solved, because their subspaces are far apart.
    """
    (b, k), p = weights.shape, start.shape[-1]
    adjoints = vectors.conj()
    factors = [adjoints @ vectors.mT] if k <= _PAIRED_MAX else [vectors.mT, adjoints]
    weights = weights[..., None, None]
    # Taking g as 1 gives the chordal mean, which is a cheap first iteration.
    coefficients = (weights * (adjoints @ start).reshape(b, k, p, p)).reshape(b, -1, p)
    solved, far = coefficients, np.zeros(b, bool)
    unsolved: Array = np.arange(b)
    previous = np.ones((b, 1, 1, 1))
    for _ in range(MEAN_ITERATIONS_MAX):
        overlaps = coefficients
        for factor in factors:
            overlaps = factor @ overlaps
        # The inverse Gram matrix stands in for making the mean's basis orthonormal.
        duals = (overlaps @ np.linalg.inv(adjoint(coefficients) @ overlaps)).reshape(-1, k, p, p)
        sines = _identity(p) - duals @ adjoint(overlaps.reshape(-1, k, p, p))
        widest = _largest(sines)
        close = widest <= _CLOSE
        far[unsolved] = ~close
        coefficients = (weights * (_stretch(sines) @ duals)).reshape(-1, k * p, p)
        solved[unsolved] = coefficients
        # An iteration shrinks the error by about θ², and E has moved by θ times the last error.
        going = close & (widest**1.5 * _largest(sines - previous) > MEAN_TOLERANCE)
        previous = sines
        if not (count := np.count_nonzero(going)):
            break
        if count < len(going):
            unsolved, coefficients, weights, previous, *factors = (
                array[going] for array in (unsolved, coefficients, weights, previous, *factors)
            )
    return solved, far


def _largest(matrices: Array) -> Array:
    """(b, k, p, p) to each problem's largest Frobenius norm."""
    flat = matrices.reshape(*matrices.shape[:2], -1)
    largest: Array = np.sqrt(np.maximum.reduce(np.vecdot(flat, flat).real, axis=1))
    return largest


def _stretch(sines: Array) -> Array:
    """`g(E)`, as a quadratic in E⁴ whose coefficients are cubics in E (Paterson–Stockmeyer)."""
    powers = np.empty((4, *sines.shape), np.result_type(sines, float))
    powers[0], powers[1] = _identity(sines.shape[-1]), sines
    np.matmul(sines, sines, out=powers[2])
    np.matmul(sines, powers[2], out=powers[3])
    fourth = sines @ powers[3]
    low, middle, high = (_polynomial() @ powers.reshape(4, -1)).reshape(3, *sines.shape)
    stretch: Array = (high @ fourth + middle) @ fourth + low
    return stretch


@cache
def _polynomial() -> Array:
    """The 12 coefficients of g's Chebyshev interpolant, as 3 cubics."""

    def exact(sines: Array) -> Array:
        stretch: Array = np.arcsin(np.sqrt(sines)) / np.sqrt(sines * (1 - sines))
        return stretch

    fit = np.polynomial.Chebyshev.interpolate(exact, 11, domain=[0, _CLOSE])
    return np.reshape(fit.convert(kind=np.polynomial.Polynomial).coef, (3, 4))
