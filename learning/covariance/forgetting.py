"""How the weight of rows fades. A summary is dated by its newest row, on the network's clock.

A half-life in time needs nothing more. A half-life in rows depends on rows that other agents
learn, perhaps beyond a partition, so no agent can apply it as it goes. Instead each summary has an
*age profile*: what its rows would weigh under each of a range of paces in time. Profiles add up
exactly. The network's profile gives the one pace that leaves as many rows as the half-life would,
and summaries that meet are weighed at that pace.
"""

import math

import numpy as np

from grassroots.core.arrays import Array

# Older than this is as good as gone, and the weight must not underflow.
_HALF_LIVES_MAX = 200
PACES = np.append(0, 2.0 ** np.arange(-26, 14))
"""Per second: none, and then by doublings from once in two years to once in 0.1 ms."""


def decay(age: float, half_life: float) -> float:
    return float(0.5 ** min(max(age, 0) / half_life, _HALF_LIVES_MAX))


def row_weights(count: int, half_life_rows: float) -> Array:
    """(count,): the weights of consecutive rows, just after the last."""
    ages = np.arange(count - 1, -1, -1) / half_life_rows
    weights: Array = 0.5 ** np.minimum(ages, _HALF_LIVES_MAX)
    return weights


def aged(profile: Array, seconds: float) -> Array:
    return profile * np.exp(-seconds * PACES) if seconds > 0 else profile


def pace_of(profile: Array, half_life_rows: float) -> float:
    """The pace at which these rows weigh what they would, learned in turn under the half-life."""
    per_row = math.log(2) / half_life_rows
    weight = -math.expm1(-per_row * profile[0]) / per_row
    return float(np.interp(-math.log(weight + 1e-300), -np.log(profile + 1e-300), PACES))


def weight_at(profile: Array, pace: float) -> float:
    """Exact for rows of one age, whose weight falls exponentially with the pace."""
    return math.exp(np.interp(pace, PACES, np.log(profile + 1e-300)))
