"""Fitted mixtures as points that can be compared, whichever run or generation each is from."""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.product import Product
from grassroots.learning.mixture.space import Mixtures

# Units that are more powers of 2 apart count as this far, so that no point overflows.
_SHIFT_MAX = 100


class Fits(Product):
    """A point is one of `Mixtures`, and then the (2, n) units that it is in: each column's scale
    as a power of 2, and its centre in those.

    One mixture so has many arrays, in any units and with its Gaussians in any order. `log` and
    `distance` first put the other point in the units and the order of the first.
    """

    def __init__(self, k: int, n: int) -> None:
        super().__init__(*Mixtures(k, n).factors, Euclidean(2, n))

    def point_of(self, point: Array, units: Array) -> Array:
        return np.append(point, units)

    def log(self, point: Array, other: Array) -> Array:
        return super().log(point, self._aligned(point, other))

    def distance(self, point: Array, other: Array) -> Array:
        return super().distance(point, self._aligned(point, other))

    def _aligned(self, point: Array, other: Array) -> Array:
        aligned: Array = np.vectorize(self._in_terms_of, signature="(a),(a)->(a)")(point, other)
        return aligned

    def _in_terms_of(self, point: Array, other: Array) -> Array:
        *own, units = self.split(point)
        roots, means, covariances, theirs = self.split(other)
        ratio = np.exp2((theirs[0] - units[0]).clip(-_SHIFT_MAX, _SHIFT_MAX))
        means = means * ratio + (theirs[1] * ratio - units[1])
        parts = np.abs(roots), means, covariances * ratio * ratio[:, None]
        gaps = _outline(*own)[:, None] - _outline(*parts)
        order = _paired(np.vecdot(gaps, gaps))
        roots, means, covariances = (part[order] for part in parts)
        return self.join(np.copysign(roots, own[0]), means, covariances, units)


def _outline(roots: Array, means: Array, covariances: Array) -> Array:
    """(k, 1 + 2n): enough of each Gaussian to pair it off by."""
    return np.column_stack([np.abs(roots), means, np.log(np.linalg.diagonal(covariances))])


def _paired(costs: Array) -> Array:
    """Each row's column in the cheapest pairing."""
    nearest: Array = costs.argmin(axis=1)
    if len(set(nearest.tolist())) == len(nearest):
        return nearest
    # This is slow to import, and mixtures that are at all alike do not need it.
    from scipy.optimize import linear_sum_assignment

    return np.asarray(linear_sum_assignment(np.nan_to_num(costs))[1])
