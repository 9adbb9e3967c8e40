"""Riemannian gradient tracking, on any manifold with a vector transport.

An agent sends its `point` and, tangent to it, its `potential`: the running sum of its pulls, over
the step. In a round it moves by `pull − step × tracker`. In flat space the points are those of
DIGing (Nedić, Olshevsky and Shi, 2017) with half the links' weights. Summing the trackers, as that
does, would sum the whole path of descent, and so long a vector makes curvature tell in transport.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.geometry.manifold import Manifold
from grassroots.learning.learner import Neighbour

# At half their weights no links can oscillate, which leaves room for the longest step.
_LAZINESS = 0.5
# Of a bound, over one link. A bound that no longer holds anywhere so fades away.
_FADING = 0.9


class Forces(NamedTuple):
    """Tangent vectors at an agent's point. Both vanish, everywhere, only at a pooled optimum."""

    pull: Array
    """Towards the neighbours' points."""
    tracker: Array
    """The own gradient, and what crosses the links. Its mean is that of all the gradients."""


def forces(
    manifold: Manifold, own: Arrays, gradient: Array, neighbours: Sequence[Neighbour]
) -> Forces:
    if not neighbours:
        return Forces(np.zeros_like(gradient), gradient)
    point, weights = own["point"], np.array([n.weight for n in neighbours])
    points, potentials = (
        np.array([n.state[k] for n in neighbours]) for k in ("point", "potential")
    )
    gaps = manifold.transport(points, point, potentials) - own["potential"]
    crossing = _LAZINESS * manifold.weighted_sum(gaps, weights)
    return Forces(manifold.pull(point, points, weights), gradient + crossing)


def moved(manifold: Manifold, own: Arrays, point: Array, strain: Array) -> dict[str, Array]:
    """The arrays of an agent that has gone to this point. `strain` is its pull over its step."""
    potential = manifold.transport(own["point"], point, own["potential"] + _LAZINESS * strain)
    # Rounding would otherwise build up outside the tangent space, where no move undoes it.
    return {"point": point, "potential": manifold.projection(point, potential)}


def steepest(own: Array, neighbours: Sequence[Neighbour]) -> Array:
    """The `curvature` to step by: this agent's own, or that of a steeper one nearby."""
    bound: Array = np.max([own, *(_FADING * n.state["curvature"] for n in neighbours)], axis=0)
    return bound
