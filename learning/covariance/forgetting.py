"""How the weight of rows fades. A summary is dated by its newest row, on the network's clock.

A half-life in time needs nothing more. A half-life in rows depends on rows that other agents
learn, perhaps beyond a partition, so no agent can apply it as it goes. Instead each summary has an
*age profile*: what its rows would weigh under each of a range of paces in time. Profiles add up
exactly. The network's profile gives the one pace that leaves as many rows as the half-life would,
and summaries that meet are weighed at that pace.
"""

import math
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.messages import PACES, Dated

# Older than this is as good as gone, and the weight must not underflow.
_HALF_LIVES_MAX = 200
# A date further ahead than this comes of a clock that was wrong, and must not outweigh the present.
_CLOCK_SKEW_S_MAX = 10.0


class Forgetting(NamedTuple):
    half_life_s: float | None
    half_life_rows: float | None

    def since(self, date_s: float, now_s: float) -> float:
        """What is left by now of the weight at that date, if no rows have come."""
        return decay(now_s - date_s, self.half_life_s) if self.half_life_s else 1.0

    def add(
        self, held: Dated, count: int, now_s: float, span_s: float
    ) -> tuple[Dated, float, Array | None]:
        """Count new rows into `held`. Also returns how far it has faded, and the rows' weights."""
        summary, rows, date_s, ages, error, refined, unknown = held
        kept, weights = self.since(date_s, now_s), None
        if self.half_life_rows and ages is not None:
            kept, weights = (
                decay(count, self.half_life_rows),
                row_weights(count, self.half_life_rows),
            )
            ages = aged(ages, now_s - date_s) + count * _spread_over(span_s)
        total = rows * kept + (count if weights is None else float(weights.sum()))
        summary = summary.times(kept) if kept < 1 else summary
        return (
            Dated(summary, total, now_s, ages, error, refined * rows * kept / total, unknown),
            kept,
            weights,
        )

    def alike(
        self,
        parts: list[Dated],
        now_s: float,
        members: float,
        network: Array | None,
        date_s: float | None = None,
    ) -> list[Dated]:
        """The parts as of one date, by default the newest one's.

        The network has `members` times the rows of the profile `network`, or else of these parts.
        """
        if date_s is None:
            date_s = min(max(part.date_s for part in parts), now_s + _CLOCK_SKEW_S_MAX)
        if self.half_life_s:
            parts = [part.faded(self.since(part.date_s, date_s)) for part in parts]
        elif self.half_life_rows:
            profiles = [aged(p.ages, date_s - p.date_s) for p in parts if p.ages is not None]
            network = np.sum(profiles, axis=0) if network is None else network
            pace = pace_of(members * network, self.half_life_rows)
            parts = [
                part.faded(weight_at(ages, pace) / (part.rows or np.inf))._replace(ages=ages)
                for part, ages in zip(parts, profiles, strict=True)
            ]
        return [part._replace(date_s=date_s) for part in parts]


def decay(age: float, half_life: float) -> float:
    return float(0.5 ** min(max(age, 0) / half_life, _HALF_LIVES_MAX))


def row_weights(count: int, half_life_rows: float) -> Array:
    """(count,): the weights of consecutive rows, just after the last."""
    ages = np.arange(count - 1, -1, -1) / half_life_rows
    weights: Array = 0.5 ** np.minimum(ages, _HALF_LIVES_MAX)
    return weights


def _spread_over(seconds: float) -> Array | float:
    """The profile of one row that came at some moment in the last while."""
    if not seconds:
        return 1.0
    lengths = np.maximum(seconds * PACES, 1e-30)
    return np.asarray(-np.expm1(-lengths) / lengths)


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
