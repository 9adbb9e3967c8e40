"""The points that learners make up: the first, a repaired one, and those that a liar sends."""

from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import MessageError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.manifold import Manifold

Lie: TypeAlias = Literal["random", "opposite"]


def seeded_start(manifold: Manifold, seed: int) -> Array:
    """The point that every agent of a network with this seed starts from."""
    # The second word keeps the start independent of data that was drawn from the same seed.
    return manifold.random_point(np.random.default_rng([seed, 0xA7C]))


def is_point(manifold: Manifold, array: Array) -> bool:
    """Whether an array of the right shape is on the manifold, and small enough to compute with."""
    return bool(np.abs(array).max() <= MAGNITUDE_MAX) and manifold.contains(array)


def nearest(manifold: Manifold, array: Array) -> Array:
    """A point near an array that lies close to the manifold. Raises `MessageError` if it is far."""
    if isinstance(manifold, Grassmann) and (basis := manifold.polished(array)) is not None:
        return basis
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        point = manifold.retraction(array, np.zeros_like(array))
        if is_point(manifold, point):
            return point
    raise MessageError("off-manifold", "the point is too far from the manifold to be repaired")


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
