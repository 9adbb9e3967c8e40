"""When what an agent holds becomes the estimate that it publishes."""

import math

from grassroots.agents.exchange.gossip import Gossip
from grassroots.agents.exchange.holding import Holding

# How long an earlier count's estimate outlasts one that has too few rows, or forgotten ones.
_SHORT_S, _SHORT_CALM_S, _VOID_S = 600.0, 5.0, 3.0
# An estimate is shown once the exchanges have ended, or after this time and this many rounds.
_UNSHOWN_S, _UNSHOWN_ROUNDS = 2.0, 10


class Showing:
    def __init__(self, holding: Holding, gossip: Gossip, interval_s: float) -> None:
        self._holding, self._gossip = holding, gossip
        self._patience_s = max(_UNSHOWN_S, _UNSHOWN_ROUNDS * interval_s)
        self._unshown_since = math.inf

    @property
    def is_waiting(self) -> bool:
        """Whether time alone will change the estimate."""
        holding = self._holding
        if holding.recounting:
            return holding.settled or holding.is_voided
        return self._unshown_since < math.inf

    def update(self, now: float, *, is_calm: bool, is_prompt: bool) -> tuple[bool, float]:
        """Returns whether the estimate has changed, and when to be called again.

        Between an agent's exchanges its mass leans towards its own rows. That is shown only
        `is_prompt`, or while a first count has yet to settle.
        """
        holding = self._holding
        if holding.recounting and now < (until := self._kept_until(is_calm)):
            return False, until
        if holding.is_shown(exactly=is_calm):
            self._unshown_since = math.inf
            return False, math.inf
        self._unshown_since = min(self._unshown_since, now)
        due = self._unshown_since + self._patience_s
        if holding.settled and now < due and not (is_prompt or self._gossip.is_level(now)):
            return False, due
        self._unshown_since = math.inf
        return holding.show(now, 0 if is_calm else holding.tolerance(now)), math.inf

    def _kept_until(self, is_calm: bool) -> float:
        holding = self._holding
        if holding.is_voided:
            return holding.joined_at + (0 if holding.settled else _VOID_S)
        if not holding.settled:
            return math.inf
        return holding.joined_at + holding.is_short * (_SHORT_CALM_S if is_calm else _SHORT_S)
