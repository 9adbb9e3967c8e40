"""Roots and inverses of positive-definite matrices, straight from LAPACK."""

import numpy as np
from scipy.linalg import lapack

from grassroots.core.arrays import Array, adjoint
from grassroots.geometry.spd import symmetric


def cholesky(matrix: Array) -> tuple[Array, float]:
    """The lower root and the log-determinant, which is −∞ unless `matrix` is positive definite."""
    factorise = lapack.zpotrf if matrix.dtype.kind == "c" else lapack.dpotrf
    root, failed = factorise(adjoint(matrix), lower=True)
    return root, -np.inf if failed else 2 * float(np.log(root.diagonal().real).sum())


def invert(root: Array) -> Array:
    """The inverse of `root @ adjoint(root)`."""
    inverse = lapack.ztrtri if root.dtype.kind == "c" else lapack.dtrtri
    return gram(inverse(root, lower=True)[0].conj())


def gram(rows: Array) -> Array:
    """`Σ x xᴴ` over the rows x. It is exactly symmetric, or exactly Hermitian."""
    product: Array = rows.T @ rows.conj()
    return symmetric(product) if rows.dtype.kind == "c" else product
