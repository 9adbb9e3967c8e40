"""The adaptation step of online PCA on the Grassmann manifold."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.grassmann import polar


def ascend(basis: Array, rows: Array, step: float) -> Array:
    """Retract (..., n, p) bases along `step` times the mean gradient of (..., m, n) rows.

    This is equation 7, with the gradient of equation 13 and the retraction of equation 5.
    """
    if rows.shape[-2] > 1:
        return polar(basis + step * direction(basis, rows))
    # One row turns the subspace in one plane, where the polar factor has a closed form.
    row, vectors = rows[..., 0, :], basis.mT
    gain = 2 * step
    coordinates = np.matvec(vectors, row)
    inside = np.matvec(basis, coordinates)
    outside = row - inside
    within = gain * np.vecdot(coordinates, coordinates)
    if np.count_nonzero(within > 1):
        # Without a second projection, so long a step would amplify the basis's rounding errors.
        outside -= np.matvec(basis, np.matvec(vectors, outside))
    beyond = gain * np.vecdot(outside, outside)
    cosine = (1 + within * beyond) ** -0.5
    # Transposing puts the batch axes last, where each basis's own factors broadcast.
    turn = ((outside.T - inside.T * (beyond * cosine / (1 + cosine)).T) * (gain * cosine).T).T
    moved: Array = coordinates[..., :, None] * turn[..., None, :]
    moved += vectors
    return moved.mT


def direction(basis: Array, rows: Array) -> Array:
    """Equation 13, averaged over the rows: the direction in which most variance is gained."""
    coordinates = rows @ basis
    outside = rows - coordinates @ basis.mT
    ascent: Array = (coordinates.mT @ outside).mT * (2 / rows.shape[-2])
    return ascent
