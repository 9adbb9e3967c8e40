"""Combination that neighbours with less than half of the weight cannot carry off.

A rule that `resists` has the rest of a message combined with the same care as its point.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold
from grassroots.learning.combiner import Combiner
from grassroots.learning.diffusion.combining import own
from grassroots.learning.options import Options

# Each round starts from the last one's result, so a few iterations a round are enough.
_MEDIAN_ITERATIONS = 5


class Median(Options):
    iterations: int = Field(_MEDIAN_ITERATIONS, ge=1, le=1000, description="Of Weiszfeld's.")

    def build(self) -> Combiner:
        return _Median(self.iterations)


class Trimmed(Options):
    trim: float = Field(0.25, gt=0, le=0.5, description="The share of the weight to leave out.")

    def build(self) -> Combiner:
        return _Trimmed(self.trim)


@dataclass(frozen=True)
class _Median:
    """The weighted geometric median."""

    iterations: int = _MEDIAN_ITERATIONS
    resists = True

    def __call__(self, manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
        return manifold.median(own(manifold, points), points, weights, self.iterations)


@dataclass(frozen=True)
class _Trimmed:
    """The Fréchet mean, without the share of the weight that lies furthest from the median."""

    trim: float
    resists = True

    def __call__(self, manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
        centre = _Median()(manifold, points, weights, ages)
        beside = np.expand_dims(centre, -1 - len(manifold.shape))
        with np.errstate(all="ignore"):
            order = manifold.distance(beside, points).argsort(axis=-1)
        ranked = np.take_along_axis(weights, order, -1)
        kept = np.empty_like(ranked)
        room = 1 - self.trim - (ranked.cumsum(axis=-1) - ranked)
        np.put_along_axis(kept, order, np.minimum(room.round(12).clip(0), ranked), -1)
        # Even with no weight, a wild point could overflow the arithmetic.
        counted = (kept > 0).reshape(kept.shape + (1,) * len(manifold.shape))
        shares = kept / kept.sum(axis=-1, keepdims=True)
        return manifold.frechet_mean(centre, np.where(counted, points, beside), shares)


def middle(values: Array, weights: Array) -> Array:
    """The weighted median of (k, ...) values, entry by entry. Of two, it is the greater."""
    order = values.argsort(axis=0)
    place = (weights[order].cumsum(axis=0) <= weights.sum() / 2).sum(axis=0, keepdims=True)
    median: Array = np.take_along_axis(values, np.take_along_axis(order, place, 0), 0)[0]
    return median


def typical(vectors: Array, weights: Array, ratio: float, slack: float = 0.0) -> Array:
    """(k,): which of (k, d) vectors are within `ratio` times the median distance of the middle."""
    distances = np.abs(vectors - middle(vectors, weights)).mean(axis=1)
    return np.asarray(distances <= ratio * (middle(distances, weights) + slack))
