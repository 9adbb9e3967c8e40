"""Products of manifolds, in which each factor moves by itself and squared distances add up."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.manifold import Manifold


class Product(Manifold):
    """A point is one flat array: the factors' points, end to end. So is a tangent vector."""

    def __init__(self, *factors: Manifold) -> None:
        ends = list(accumulate((math.prod(factor.shape) for factor in factors), initial=0))
        self.factors, self.shape = factors, (ends[-1],)
        self.dtype = complex if any(factor.dtype is complex for factor in factors) else float
        self._spans = [slice(*span) for span in pairwise(ends)]

    def split(self, array: Array) -> list[Array]:
        """(..., size) to each factor's (..., *shape)."""
        return [
            array[..., span].reshape(array.shape[:-1] + factor.shape)
            for factor, span in zip(self.factors, self._spans, strict=True)
        ]

    def join(self, *parts: Array) -> Array:
        """Undo `split`. The parts' batch axes broadcast."""
        flat = [
            part.reshape(*part.shape[: part.ndim - len(factor.shape)], math.prod(factor.shape))
            for factor, part in zip(self.factors, parts, strict=True)
        ]
        batch = np.broadcast_shapes(*(part.shape[:-1] for part in flat))
        joined = np.empty(batch + self.shape, np.result_type(*flat))
        for span, part in zip(self._spans, flat, strict=True):
            joined[..., span] = part
        return joined

    def _each(self, *arrays: Array) -> Iterator[tuple[Manifold, tuple[Array, ...]]]:
        """Each factor, with its part of each array."""
        return zip(self.factors, zip(*map(self.split, arrays), strict=True), strict=True)

    def projection(self, point: Array, vector: Array) -> Array:
        return self.join(*(f.projection(*parts) for f, parts in self._each(point, vector)))

    def gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        each = self._each(point, euclidean_gradient)
        return self.join(*(f.gradient(*parts) for f, parts in each))

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return self.join(*(f.retraction(*parts) for f, parts in self._each(point, tangent_vector)))

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        return self.join(*(f.exp(*parts) for f, parts in self._each(point, tangent_vector)))

    def log(self, point: Array, other: Array) -> Array:
        return self.join(*(f.log(*parts) for f, parts in self._each(point, other)))

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        each = self._each(point, target, tangent_vector)
        return self.join(*(f.transport(*parts) for f, parts in each))

    def inner_product(self, point: Array, first: Array, second: Array) -> Array:
        each = self._each(point, first, second)
        return np.asarray(sum(f.inner_product(*parts) for f, parts in each))

    def distance(self, point: Array, other: Array) -> Array:
        squares = sum(f.distance(*parts) ** 2 for f, parts in self._each(point, other))
        distance: Array = np.sqrt(squares)
        return distance

    def random_point(self, rng: "np.random.Generator") -> Array:
        return self.join(*(factor.random_point(rng) for factor in self.factors))

    def contains(self, point: Array) -> bool:
        return all(f.contains(*parts) for f, parts in self._each(point))

    def chordal_mean(self, start: Array, points: Array, weights: Array) -> Array:
        each = self._each(start, points)
        return self.join(*(f.chordal_mean(own, all_, weights) for f, (own, all_) in each))

    def frechet_mean(self, start: Array, points: Array, weights: Array) -> Array:
        each = self._each(start, points)
        return self.join(*(f.frechet_mean(own, all_, weights) for f, (own, all_) in each))


class Power(Manifold):
    """`count` copies of one manifold. A point is (count, *factor.shape): a batch to the factor."""

    def __init__(self, factor: Manifold, count: int) -> None:
        self.factor, self.shape, self.dtype = factor, (count, *factor.shape), factor.dtype

    def projection(self, point: Array, vector: Array) -> Array:
        return self.factor.projection(point, vector)

    def gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        return self.factor.gradient(point, euclidean_gradient)

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return self.factor.retraction(point, tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        return self.factor.exp(point, tangent_vector)

    def log(self, point: Array, other: Array) -> Array:
        return self.factor.log(point, other)

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        return self.factor.transport(point, target, tangent_vector)

    def inner_product(self, point: Array, first: Array, second: Array) -> Array:
        product: Array = self.factor.inner_product(point, first, second).sum(axis=-1)
        return product

    def distance(self, point: Array, other: Array) -> Array:
        distance: Array = np.linalg.norm(self.factor.distance(point, other), axis=-1)
        return distance

    def random_point(self, rng: "np.random.Generator") -> Array:
        return np.stack([self.factor.random_point(rng) for _ in range(self.shape[0])])

    def contains(self, point: Array) -> bool:
        return self.factor.contains(point)

    def chordal_mean(self, start: Array, points: Array, weights: Array) -> Array:
        return self.factor.chordal_mean(start, self._by_copy(points), weights[..., None, :])

    def frechet_mean(self, start: Array, points: Array, weights: Array) -> Array:
        return self.factor.frechet_mean(start, self._by_copy(points), weights[..., None, :])

    def _by_copy(self, points: Array) -> Array:
        """(..., k, count, *factor.shape) to (..., count, k, *factor.shape)."""
        return points.swapaxes(-len(self.shape), -len(self.shape) - 1)
