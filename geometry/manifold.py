"""What diffusion needs from a manifold.

Every operation takes arrays with any leading batch axes, which broadcast. A point's own axes,
`Manifold.shape`, come last.

The manifolds of this package take complex arrays as well as real ones. A transpose is then the
conjugate transpose, and an inner product is the real part of the Hermitian one.
"""

from abc import ABC, abstractmethod

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.median import weiszfeld

# The paper takes ten steps. They end sooner once the rest would move the mean by less than this.
MEAN_ITERATIONS_MAX = 10
MEAN_TOLERANCE = 1e-9
# Most medians settle in under 20. The slow ones are those along which the cost is all but level.
MEDIAN_ITERATIONS_MAX = 100


class Manifold(ABC):
    """A Riemannian manifold. The metric is that of the surrounding space unless overridden."""

    shape: tuple[int, ...]
    dtype: type[float] | type[complex] = float
    """The kind of number in a random point. All else follows the arrays that it is given."""

    @abstractmethod
    def projection(self, point: Array, vector: Array) -> Array:
        """The part of `vector` that is tangent at `point`."""

    @abstractmethod
    def exp(self, point: Array, tangent_vector: Array) -> Array:
        """Follow the geodesic that leaves `point` along `tangent_vector`, for unit time."""

    @abstractmethod
    def log(self, point: Array, other: Array) -> Array:
        """The shortest tangent vector at `point` whose `exp` is `other`."""

    @abstractmethod
    def random_point(self, rng: "np.random.Generator") -> Array:
        """One point, which depends on `rng` alone."""

    @abstractmethod
    def contains(self, point: Array) -> bool:
        """Whether a finite array of the right shape lies on the manifold, up to rounding."""

    def random_array(self, rng: "np.random.Generator") -> Array:
        """A standard normal array of the surrounding space."""
        real = rng.standard_normal(self.shape)
        if not np.issubdtype(self.dtype, np.complexfloating):
            return real
        array: Array = (real + 1j * rng.standard_normal(self.shape)) / np.sqrt(2)
        return array

    def transport(self, point: Array, target: Array, tangent_vector: Array) -> Array:
        """Carry a tangent vector at `point` to `target`.

        Projection is a vector transport on any submanifold of the surrounding space. A quotient
        must override it, because `target` may be any of the arrays that stand for one point.
        """
        return self.projection(target, tangent_vector)

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        """A cheaper stand-in for `exp` that agrees with it for short vectors."""
        return self.exp(point, tangent_vector)

    def inner_product(self, point: Array, first: Array, second: Array) -> Array:
        product: Array = np.sum(first.conj() * second, axis=tuple(range(-len(self.shape), 0))).real
        return product

    def norm(self, point: Array, tangent_vector: Array) -> Array:
        norm: Array = np.sqrt(self.inner_product(point, tangent_vector, tangent_vector))
        return norm

    def distance(self, point: Array, other: Array) -> Array:
        return self.norm(point, self.log(point, other))

    def gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        """The Riemannian gradient of a function with this Euclidean gradient."""
        return self.projection(point, euclidean_gradient)

    def pull(self, point: Array, points: Array, weights: Array) -> Array:
        """`Σ weights · log(point, points)`: minus half the gradient of the Fréchet variance.

        `points` is (..., k, *shape) and `weights` is (..., k).
        """
        logs = self.log(np.expand_dims(point, -1 - len(self.shape)), points)
        return self.weighted_sum(logs, weights)

    def weighted_sum(self, vectors: Array, weights: Array) -> Array:
        """(..., k, *shape) and (..., k) to (..., *shape), in the surrounding space."""
        spread = weights.reshape(weights.shape + (1,) * len(self.shape))
        total: Array = (spread * vectors).sum(axis=-1 - len(self.shape))
        return total

    def chordal_mean(self, start: Array, points: Array, weights: Array) -> Array:
        """A stand-in for `frechet_mean` that needs no logarithm, for points close together."""
        chord = self.weighted_sum(points, weights) - start
        return self.retraction(start, self.projection(start, chord))

    def frechet_mean(self, start: Array, points: Array, weights: Array) -> Array:
        """The point that minimises `Σ weights · distance²`, by steepest descent from `start`."""
        mean = start
        for _ in range(MEAN_ITERATIONS_MAX):
            pull = self.pull(mean, points, weights)
            converged = self.norm(mean, pull).max() < MEAN_TOLERANCE
            mean = self.exp(mean, pull)
            if converged:
                break
        return mean

    def frechet_steps(self, start: Array, points: Array, weights: Array, iterations: int) -> Array:
        """Exactly this many steps of steepest descent from `start` towards `frechet_mean`."""
        for _ in range(iterations):
            start = self.exp(start, self.pull(start, points, weights))
        return start

    def median(
        self, start: Array, points: Array, weights: Array, iterations: int = MEDIAN_ITERATIONS_MAX
    ) -> Array:
        """The point that minimises `Σ weights · distance`, in at most `iterations` from `start`.

        Points that hold less than half of the weight cannot carry it off, wherever they lie.
        """
        return weiszfeld(self, start, points, weights, iterations)
