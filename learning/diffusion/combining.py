"""The ways to combine a neighbourhood's estimates into one. Each is a `Combiner`."""

import numpy as np
from pydantic import Field

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.geometry.manifold import Manifold
from grassroots.learning.combiner import Combiner
from grassroots.learning.options import Options


def own(manifold: Manifold, points: Array) -> Array:
    return points[(..., 0) + (slice(None),) * len(manifold.shape)]


def frechet(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """The weighted Fréchet mean of equations 8 and 10."""
    return manifold.frechet_mean(own(manifold, points), points, weights)


class Frechet(Options):
    iterations: int | None = Field(
        None, ge=1, le=1000, description="Take just this many descent steps. By default, converge."
    )

    def build(self) -> Combiner:
        if (count := self.iterations) is None:
            return frechet
        return lambda manifold, points, weights, ages: manifold.frechet_steps(
            own(manifold, points), points, weights, count
        )


def step(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """One Riemannian step towards the neighbours."""
    point = own(manifold, points)
    return manifold.exp(point, manifold.pull(point, points, weights))


def chordal(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """The average in the surrounding space, brought back to the manifold."""
    return manifold.chordal_mean(own(manifold, points), points, weights)


def guarded(name: str, rule: Combiner) -> Combiner:
    """A user's rule, with its result checked, so that a mistake stops at the agent that made it."""
    if getattr(rule, "__module__", None) == __name__:
        return rule

    def checked(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
        point = np.asarray(rule(manifold, points, weights, ages))
        is_real, point = np.isrealobj(point), np.array(point.real, dtype=float)
        fits = is_real and point.shape == own(manifold, points).shape and np.isfinite(point).all()
        if not (fits and manifold.contains(point)):
            raise SettingsError(f"the rule {name} returned what is not a point of the manifold")
        return point

    return checked
