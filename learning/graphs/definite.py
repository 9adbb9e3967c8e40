"""Roots and inverses of positive-definite matrices, straight from LAPACK."""

import numpy as np
from scipy.linalg import lapack

from grassroots.core.arrays import Array


def cholesky(matrix: Array) -> tuple[Array, float]:
    """The lower root and the log-determinant, which is −∞ unless `matrix` is positive definite."""
    root, failed = lapack.dpotrf(matrix.T, lower=True)
    return root, -np.inf if failed else 2 * float(np.log(root.diagonal()).sum())


def invert(root: Array) -> Array:
    """The inverse of `root @ root.T`."""
    half = lapack.dtrtri(root, lower=True)[0]
    inverse: Array = half.T @ half
    return inverse
