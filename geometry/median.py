"""The weighted geometric median on a manifold, by Weiszfeld's iteration.

Weiszfeld bounds each distance d by a parabola of curvature 1/d, and steps to the lowest point of
their sum. The bound fails where the iterate meets a point, and is very tight near one. So the
distance to the nearest point is kept as the cone that it is. The sum still has a closed minimum,
which lands exactly on that point if it is the median, and leaves it at once if it is not. On the
point itself this is Vardi and Zhang's step.
"""

from typing import Protocol

import numpy as np

from grassroots.core.arrays import Array

# Of the slope, in which each point counts for its share of the weight, however far it lies.
_TOLERANCE = 1e-6
# Distances below this are rounding.
_COINCIDENT = 1e-13


class Geodesic(Protocol):
    """What the median needs of a `Manifold`."""

    shape: tuple[int, ...]

    def exp(self, point: Array, tangent_vector: Array) -> Array: ...
    def log(self, point: Array, other: Array) -> Array: ...
    def distance(self, point: Array, other: Array) -> Array: ...
    def norm(self, point: Array, tangent_vector: Array) -> Array: ...
    def inner_product(self, point: Array, first: Array, second: Array) -> Array: ...
    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array: ...
    def weighted_sum(self, vectors: Array, weights: Array) -> Array: ...


def weiszfeld(
    space: Geodesic, start: Array, points: Array, weights: Array, iterations: int
) -> Array:
    """The median of (..., k, *shape) points with (..., k) weights, from a (..., *shape) start."""
    weights = weights / weights.sum(axis=-1, keepdims=True)
    median, last, rate = start, None, np.ones(())
    for _ in range(iterations):
        step, curvature = _step(space, median, points, weights)
        length = space.norm(median, step)
        if last is not None:
            # Negative curvature makes a full step overshoot, so that the next one comes back.
            back = -space.inner_product(median, step, last)
            overshot = back > space.inner_product(median, last, last) / 2
            rate = np.where(overshot, rate / 2, np.minimum(1, rate * 1.25))
        moved = space.exp(median, _spread(space, rate) * step)
        if ((length * curvature < _TOLERANCE) | (length < _COINCIDENT)).all():
            return moved
        median, last = moved, space.transport(median, moved, step)
    return median


def _step(space: Geodesic, point: Array, points: Array, weights: Array) -> tuple[Array, Array]:
    """The tangent vector to the lowest point of the bound, and the parabolas' total curvature."""
    axis = -1 - len(space.shape)
    base = np.expand_dims(point, axis)
    # Beyond the cut locus an approximate `log` can fall short, so `distance` says how far it is.
    with np.errstate(all="ignore"):
        logs, distances = space.log(base, points), space.distance(base, points)
        # A point so far off that its distance or direction overflows has no pull.
        counted = np.isfinite(distances + space.norm(base, logs)) & (weights > 0)
    logs = np.where(_spread(space, counted), logs, 0)
    nearest = np.where(counted, distances, np.inf).argmin(axis=-1, keepdims=True)
    distances = np.where(counted, distances, 0)
    apex = np.take_along_axis(logs, _spread(space, nearest), axis)
    further = distances - np.take_along_axis(distances, nearest, -1)
    at_apex = counted & (np.maximum(space.norm(base, logs - apex), further) < _COINCIDENT)
    curvatures = weights * (counted & ~at_apex) / np.maximum(distances, _COINCIDENT)
    curvature = curvatures.sum(axis=-1)
    pull = space.weighted_sum(logs - apex, curvatures)
    force = space.norm(point, pull)
    excess = np.maximum(force - (weights * at_apex).sum(axis=-1), 0)
    reach = excess / np.where(excess > 0, force * curvature, 1)
    return apex.squeeze(axis) + _spread(space, reach) * pull, curvature


def _spread(space: Geodesic, numbers: Array) -> Array:
    """One number for each point, with the axes to multiply it."""
    return numbers.reshape(numbers.shape + (1,) * len(space.shape))
