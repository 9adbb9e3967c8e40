"""The false points that an agent sends when a fault makes it lie."""

from typing import Literal, TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.manifold import Manifold

Lie: TypeAlias = Literal["random", "opposite"]


def false_point(kind: Lie, manifold: Manifold, point: Array, rng: "np.random.Generator") -> Array:
    return manifold.random_point(rng) if kind == "random" else _opposite(manifold, point)


def _opposite(manifold: Manifold, point: Array) -> Array:
    """The point furthest from this one or, where none is furthest, its mirror image.

    It depends on the point alone, so liars pull the same way in every round.
    """
    anchor = manifold.random_point(np.random.default_rng(0))
    if isinstance(manifold, Grassmann):
        # A negated basis spans the same subspace. The last p of these lie as far outside as any.
        return np.linalg.qr(np.hstack([point, anchor])).Q[:, -point.shape[1] :]
    if manifold.contains(-point):
        return -point
    return manifold.exp(anchor, -manifold.log(anchor, point))
