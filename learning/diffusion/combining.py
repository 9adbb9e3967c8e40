"""The ways to combine a neighbourhood's estimates into one.

A rule takes the manifold, the k estimates (..., k, *shape), their weights (..., k), which sum to
1, and their ages in rounds (..., k). The agent's own estimate comes first.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.geometry.manifold import Manifold

Combiner: TypeAlias = Callable[[Manifold, Array, Array, Array], Array]


def own(manifold: Manifold, points: Array) -> Array:
    return points[(..., 0) + (slice(None),) * len(manifold.shape)]


def frechet(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """The weighted Fréchet mean of equations 8 and 10."""
    return manifold.frechet_mean(own(manifold, points), points, weights)


def step(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """One Riemannian step towards the neighbours."""
    point = own(manifold, points)
    return manifold.exp(point, manifold.pull(point, points, weights))


def chordal(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
    """The average in the surrounding space, brought back to the manifold."""
    return manifold.chordal_mean(own(manifold, points), points, weights)


def guarded(name: str, rule: Combiner) -> Combiner:
    """A user's rule, with its result checked, so that a mistake stops at the agent that made it."""
    if rule in (frechet, step, chordal):
        return rule

    def checked(manifold: Manifold, points: Array, weights: Array, ages: Array) -> Array:
        point = np.array(rule(manifold, points, weights, ages), dtype=float)
        fits = point.shape == own(manifold, points).shape and np.isfinite(point).all()
        if not (fits and manifold.contains(point)):
            raise SettingsError(f"the rule {name} returned what is not a point of the manifold")
        return point

    return checked
