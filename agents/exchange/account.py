"""An agent's own rows, from a block of the source to the ledger and on into the count.

A block is *released* into the own summary as soon as it is full. It is *poured* into the count only
when it matters: once the unpoured rows are a twentieth of the agent's, or change what its rows say,
or no more are coming. An agent that is about to exchange anyway pours too. So all pour together,
and one diffusion serves them all.
"""

import math

from grassroots.agents.clock import Clock
from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.ledger import Copy, Ledger
from grassroots.agents.exchange.lying import Liar
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.agents.intake import Intake, Place
from grassroots.core.arrays import Array
from grassroots.learning.learner import Learner
from grassroots.protocol.items import Version

# New rows are spread at the latest when they are this share of the agent's own.
_UNPOURED_MAX = 0.05
# Under a half-life, also this share of what the own summary still weighs.
_UNPOURED_WEIGHT_MAX = 0.25
# A change in the own summary matters at this many times the tolerance, unless it could be chance:
# the largest of a few hundred sampling errors stays within this many times the typical one.
_SURPRISE_TOLERANCES = 3
_SURPRISE_ERRORS = 6


class Account:
    def __init__(
        self,
        learner: Learner,
        ledger: Ledger,
        holding: Holding,
        scales: Scales,
        intake: Intake,
        clock: Clock,
        liar: Liar,
    ) -> None:
        self.unpoured = Mass()
        self.poured = Mass()
        """The own summary, as of the last pouring."""
        self.learned_s = 0.0
        """How far the learner's time has come."""
        self._learner, self._ledger, self._holding = learner, ledger, holding
        self._scales, self._intake, self._clock = scales, intake, clock
        self._liar, self._is_finished = liar, False
        self._preview = Mass(), Mass()
        """What was held at the last block, and what pouring would have made of it."""

    @property
    def is_unfinished(self) -> bool:
        """Whether the source has ended, and the learner has yet to be told."""
        return self._intake.is_spent and not self._is_finished

    def release(self, rows: Array, now: float, *, last: bool) -> bool:
        """Learn whole blocks, or the `last` rows. Returns whether it is time to pour."""
        learner, ledger, time_s = self._learner, self._ledger, self._clock.read(now)
        learner.elapse(max(time_s - self.learned_s, 0))
        self.learned_s, self._is_finished = max(time_s, self.learned_s), last
        learner.guide, learner.span_s = ledger.own.mass.state, self._intake.span_s(now)
        if len(rows):
            learner.adapt(rows)
        if last:
            learner.finish()
        if not len(rows) and learner.point() is None:
            return False
        told = self._liar.tell(truth := learner.message())
        learner.give(1)
        self.add(Mass(told, 1.0, len(rows)), now, self._intake.taken.bookmark)
        if told is not truth and learner.refinement:
            # A liar's answers must bear its story out.
            learner.refinement.restart(ledger.own.mass.state)
        return self._matters(now)

    def _matters(self, now: float) -> bool:
        own, rows = self._ledger.own.mass, self.unpoured.rows
        weight = self._scales.effective_rows(own, now)
        if rows >= min(_UNPOURED_MAX * own.rows, _UNPOURED_WEIGHT_MAX * weight):
            return True
        chance = _SURPRISE_ERRORS * math.sqrt(rows) / weight
        least = max(_SURPRISE_TOLERANCES * self._holding.tolerance(now), chance)
        return self._scales.difference(own, self.poured, now) > least

    def add(self, block: Mass, now: float, bookmark: str | None) -> None:
        ledger, holding = self._ledger, self._holding
        self.unpoured = holding.merged_beside([self.unpoured, block], holding.mass, now)
        self._preview = holding.mass, holding.merged([holding.mass, self.unpoured], now)
        is_all = ledger.since is ledger.own.mass
        own = holding.merged_beside([ledger.own.mass, block], self._preview[1], now)
        since = (
            own if is_all else holding.merged_beside([ledger.since, block], self._preview[1], now)
        )
        ledger.replace_own(own, bookmark)
        ledger.since = since

    def pour(self, now: float) -> None:
        if self.unpoured.state is None:
            return
        holding, (before, after) = self._holding, self._preview
        is_current = before is holding.mass
        holding.mass = after if is_current else holding.merged([holding.mass, self.unpoured], now)
        self.unpoured, self.poured = Mass(), self._ledger.own.mass

    def contribute(self) -> None:
        """All of the own summary has gone into a new count."""
        self.unpoured, self.poured = Mass(), self._ledger.own.mass

    def reclaim(self, copy: Copy, now: float) -> None:
        """Take a later copy as the base. A file is then read on from where its rows end."""
        ledger, bookmark = self._ledger, copy.bookmark
        ledger.rebase(copy.version)
        if bookmark and self._intake.seek(Place.parse(bookmark)):
            ledger.since = Mass()
        self._intake.drop_restored()
        own = self._holding.merged_beside([copy.mass, ledger.since], self._holding.mass, now)
        ledger.replace_own(own, bookmark)
        self.replaced()

    def forget(self, era: int, *, keep_this_life: bool) -> None:
        ledger = self._ledger
        self._intake.drop_restored()
        if not keep_this_life or (ledger.since.state is None and self._intake.position):
            ledger.since = Mass()
            self._intake.drop_ready()
        ledger.rebase(Version(era))
        ledger.replace_own(ledger.since, self._intake.taken.bookmark)
        self.replaced()

    def replaced(self) -> None:
        """The own summary has changed by something else than rows that the learner saw."""
        self.contribute()
        if self._learner.refinement:
            self._learner.refinement.restart(self._ledger.own.mass.state)
