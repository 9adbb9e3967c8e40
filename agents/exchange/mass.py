"""Weight that can be split and merged, whatever a conserving learner's messages hold."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from grassroots.agents.clock import Clock
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.learning.learner import Learner, Neighbour
from grassroots.learning.registry import find_method


class Mass(NamedTuple):
    state: Arrays | None = None
    """A learner's message, or None for no rows."""
    fraction: float = 1.0
    """How much of it this is."""
    rows: float = 0.0
    """How many rows that makes, however they have faded."""
    unit: float = 0.0
    """Each count has one unit in all, which spreads as the rows do. So once it has mixed, anybody's
    `rows / unit` is the network's rows, and no agent needs to know how many others there are."""

    def times(self, factor: float) -> "Mass":
        return Mass(self.state, self.fraction * factor, self.rows * factor, self.unit * factor)

    def to_arrays(self, name: str) -> dict[str, Array]:
        return {name: np.array(self[1:]), **nest(name, self.state or {})}


class Scales:
    """Merges and compares masses, by means of learners that it makes for the purpose."""

    def __init__(self, learner: Learner, clock: Clock) -> None:
        self._learner, self._clock = learner, clock
        self._method = find_method(learner.settings)
        self._empty: Learner | None = None
        self._empty_s = 0.0

    def holding(
        self, parts: Iterable[Mass], members: float, now: float, guide: Mass | None = None
    ) -> Learner:
        """A learner of these parts. The network has `members` times their rows, or the guide's."""
        learner = self._method(self._learner.settings, self._learner.feature_names)
        learner.give(1)
        learner.elapse(self._clock.read(now))
        learner.slot, learner.members = self._learner.slot, members
        if guide is not None and guide.state is not None:
            learner.guide, learner.members = guide.state, members * guide.fraction
        learner.combine([Neighbour(p.state, p.fraction) for p in parts if p.state is not None])
        return learner

    def merge(
        self, parts: Iterable[Mass], members: float, now: float, guide: Mass | None = None
    ) -> Mass:
        parts = list(parts)
        rows, unit = sum(part.rows for part in parts), sum(part.unit for part in parts)
        filled = [part for part in parts if part.state is not None]
        if len(filled) > 1:
            return Mass(self.holding(filled, members, now, guide).message(), 1.0, rows, unit)
        return (filled[0] if filled else Mass())._replace(rows=rows, unit=unit)

    def effective_rows(self, mass: Mass, now: float) -> float:
        if mass.state is None:
            return 0.0
        rows = self._empty_learner(now).rows(mass.state)
        return mass.rows if rows is None else rows * mass.fraction

    def _empty_learner(self, now: float) -> Learner:
        """One is kept, unless the network's clock goes back, where a learner cannot follow."""
        time_s = self._clock.read(now)
        if self._empty is None or time_s < self._empty_s:
            self._empty = self.holding([], 1, now)
        elif time_s > self._empty_s:
            self._empty.elapse(time_s - self._empty_s)
        self._empty_s = time_s
        return self._empty

    def difference(self, first: Mass, second: Mass, now: float) -> float:
        """In what they say of the rows, or relatively in how many they say the network has."""
        if first is second or (first.state is None and second.state is None):
            return 0.0
        if first.state is None or second.state is None:
            return math.inf
        one = self.effective_rows(first, now) * second.unit
        other = self.effective_rows(second, now) * first.unit
        in_number = abs(one - other) / (max(one, other) or 1)
        return max(in_number, self._learner.difference(first.state, second.state))

    def from_arrays(self, name: str, arrays: Arrays) -> Mass:
        """The inverse of `Mass.to_arrays`. Raises `MessageError` if the state does not fit."""
        numbers: list[Any] = arrays[name].tolist()
        if state := unnest(name, arrays):
            self._learner.check(state)
        return Mass(state or None, *numbers)
