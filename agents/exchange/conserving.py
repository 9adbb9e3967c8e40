"""Conserving exchange: push-sum in pairs, in counts that begin from the agents' own summaries.

The invariant: within one count, what the agents hold and what is under way between them adds up to
every agent's own rows, each once. Exchanges keep it, since a link delivers a parcel exactly once.
Whatever else might break it is a reason for doubt, and so for another count:

- this agent has restarted, or a neighbour says that an earlier run of it was in the count
- the model has gained columns, for which every link begins afresh
- it has been told to stand in for an absent agent, or to stop, or has a later copy of one
- it has got back rows that it had lost, or some agent's rows were forgotten
- a link was taken away while a parcel was on it

Until that count begins, the agent makes do with what it has.
"""

import math
from typing import Any

from grassroots.agents.exchange.account import Account
from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.exchange.count import Count
from grassroots.agents.exchange.counting import Label
from grassroots.agents.exchange.custody import Custody
from grassroots.agents.exchange.gossip import Gossip, Visits
from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.inheritance import Inheritance
from grassroots.agents.exchange.ledger import Copy, Ledger
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.agents.exchange.packing import Content, Given, Lodged, Packing, read
from grassroots.agents.exchange.pair import Pair
from grassroots.agents.exchange.showing import Showing
from grassroots.agents.exchange.wave import Heard
from grassroots.agents.exchange.widening import widen_mass, widen_masses
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.limits import AGENTS_MAX
from grassroots.learning.learner import Learner
from grassroots.protocol.items import Claim, Decline, Notice, Version
from grassroots.protocol.link import InOrder, Link
from grassroots.protocol.messages import Books, Message, Roster

# With no more rows to come, agents agree this finely: about the square root of rounding error.
_CALM_TOLERANCE_MIN = 1e-8
# A count is taken as mixed after this many rounds, if new rows never let it come to rest.
_SETTLING_ROUNDS_MAX = 40
# Beyond its round trips, a visit waits this long for a neighbour that is busy with another.
_DEADLINE_MARGIN_S = 0.05
# Files are usually read within this time, and a wave then does what exchanges would have.
_READING_S = 30.0
# Fewer rows than this say too little of a sensor's spread, and too much of themselves.
_PROFILE_ROWS = 50


class Conserving(Exchange):
    link_type = InOrder

    def __init__(self, learner: Learner, surroundings: Surroundings, now: float) -> None:
        super().__init__(learner, surroundings, now)
        links, interval_s = self._links, self.settings.interval or 0.0
        self._scales = scales = Scales(learner, self._clock)
        self._ledger, self._inheritance = Ledger(self._name, self._incarnation), Inheritance()
        self._holding = holding = Holding(scales)
        sources = self._intake, self._clock, self._liar
        self._account = Account(learner, self._ledger, holding, scales, *sources)
        packing = Packing(learner, holding)
        self._custody = Custody(self._ledger, links, packing, self._affords, interval_s)
        self._gossip = gossip = Gossip(holding, scales, links, packing, self._affords, self._pour)
        self._visits, self._showing = (
            Visits(gossip, self._is_due, lambda pair: self._rota.turn(pair.link.peer, links.round)),
            Showing(holding, gossip, interval_s),
        )
        parts = self._ledger, self._account, holding, gossip
        self._count = Count(learner, *parts, links, self._affords, now)
        self._started_at, self._is_new, self._step = now, True, 0
        self._entered = 0, 0
        """How many counts it has entered, and the round in which it entered the last."""
        self._intake.pace(self._batch_rows, self.settings.block_rows)

    # A round: release a block, then exchange with each neighbour in turn that would learn from it.

    def has_work(self, now: float) -> bool:
        return self._has_rows() or any(self._is_due(pair, now) for pair in self._gossip.turns)

    def _can_begin(self) -> bool:
        """Rows that are learned alone lose nothing, unless they use up the `rounds`."""
        label = self._count.counting.label
        return self.settings.rounds is None or all(p.is_ready(label) for p in self._gossip.turns)

    def adapt(self, now: float) -> None:
        if self._rota.changes:
            self._links.next_round()
        if self._has_rows() and (self.exhausted or not self._rota.sits_out(self._links.round)):
            self._step += 1
            rows = self._intake.take(rest=self.exhausted)
            is_last = self.exhausted or self._intake.is_spent
            if (len(rows) or is_last) and self._account.release(rows, now, last=is_last):
                self._custody.moved = True
                self._pour(now)

    def send(self, now: float) -> None:
        patience_s = self.settings.deadline
        if patience_s is None:
            patience_s = 4 * self._typical_round_trip_s() + _DEADLINE_MARGIN_S
        # While a file is being read, the next block would soon undo a thorough exchange.
        self._visits.begin(patience_s, now, only_one=self._intake.is_piling_up)

    def wait(self, now: float) -> float:
        return self._visits.wait(now)

    def combine(self, now: float) -> None:
        """Each parcel was merged as it came, so what is left is to show the result."""
        self._show(now)

    def _batch_rows(self) -> int:
        return self.settings.batch or max(self.learner.batch_rows(), self.settings.block_rows)

    def _has_rows(self) -> bool:
        return self._intake.has_rows and not self._intake.is_behind

    def _is_due(self, pair: Pair, now: float) -> bool:
        is_free = pair.is_ready(self._count.counting.label) and now >= self._waits_for_wave_until()
        return is_free and self._is_apart(pair, now) and self._gossip.can_give(now)

    def _is_apart(self, pair: Pair, now: float) -> bool:
        finest = max(self.learner.tolerance, _CALM_TOLERANCE_MIN)
        tolerance = finest if self._count.is_calm else self._holding.tolerance(now)
        return (
            bool(pair.link.peer.share) and max(self._gossip.gap(pair, now), pair.strain) > tolerance
        )

    def _waits_for_wave_until(self) -> float:
        if self._count.wave is not None:
            return math.inf
        is_reading = not (self._intake.live or self._count.counting.label.number)
        return (
            self._started_at + _READING_S if is_reading and self.learner.refinement else -math.inf
        )

    def _pour(self, now: float) -> None:
        """Rows that the budget cannot spread would only skew the model, so they wait."""
        if self._account.unpoured.state is None:
            return
        if self._links.budget.is_tight(now):
            self.starved_until = self._links.budget.eases_at
        else:
            self._account.pour(now)
            self.books_revision += 1

    # Between rounds.

    def attend(self, now: float) -> float:
        count = self._count
        if self._account.is_unfinished:
            self._account.release(self._intake.take(), now, last=True)
        rests_at = -math.inf if self.exhausted else self._intake.rests_at
        if resting := now >= rests_at:
            self._pour(now)
        if now >= self._count_at():
            count.begin(self._incarnation * AGENTS_MAX % 2**61 + self.learner.slot, now)
        count.announce(self._told_step(), now, resting=resting)
        wave_at = count.ride(now)
        if self.learner.refinement:
            count.wish(self._scales.effective_rows(self._ledger.own.mass, now), now)
        # A wave goes first, since it is the model that people are waiting for.
        free_at = self._waits_for_wave_until()
        is_held = now < free_at and not (count.wave and count.wave.is_broken)
        lodged, lodge_at = self._custody.attend(now, final=resting, held=is_held)
        self.save_first |= lodged
        moments = [moment for moment in (rests_at, free_at) if moment > now]
        return min([*moments, self._count_at(), wave_at, lodge_at, self._show(now)])

    def _count_at(self) -> float:
        """Without a wave, a count needs rounds to mix."""
        return math.inf if self.exhausted and not self.learner.refinement else self._count.begins_at

    def _told_step(self) -> int:
        return 0

    def _show(self, now: float) -> float:
        holding, was_recounting = self._holding, self._holding.recounting
        if self._entered[0] != self._count.entered:
            self._entered = self._count.entered, self.rounds
            self.books_revision += 1
        if not holding.settled and holding.mass.unit > 0:
            is_late = self.rounds - self._entered[1] >= _SETTLING_ROUNDS_MAX
            holding.settled = is_late or self._gossip.is_level(now)
        is_racing = not (self._intake.live or self._intake.ended)
        is_prompt = is_racing or self.exhausted or not self.revision
        changed, wake = self._showing.update(now, is_calm=self._count.is_calm, is_prompt=is_prompt)
        self.revision += changed
        self.books_revision += was_recounting != holding.recounting
        return wake

    def is_unfinished(self, now: float) -> bool:
        wave = self._count.wave
        is_waiting = self._showing.is_waiting or (wave is not None and not wave.is_broken)
        return is_waiting or self._count_at() < math.inf or self._account.is_unfinished

    # The links.

    def opened(self, link: Link, now: float) -> None:
        self._gossip.open(link, now)
        self._custody.opened(link)
        if self._count.wave:
            self._count.wave.lose(link)

    def closed(self, link: Link, now: float) -> None:
        if self._gossip.close(link, now):
            self._count.counting.doubt(now)
        self._custody.closed(link)
        if self._count.wave:
            self._count.wave.lose(link)

    def read(self, item: Message, arrays: Arrays | None) -> Content:
        return read(item, arrays, self.learner, self._name)

    def deliver(self, link: Link, content: Content, now: float) -> None:
        pair, count = self._gossip.pairs[link], self._count
        match content:
            case Notice():
                count.hear(pair, content, now)
            case Claim():
                self._custody.hear(link, content)
            case Lodged(name, copy):
                self._receive_copy(name, copy, now)
            case _ if pair.label != count.counting.label:
                pass  # It is of a count that this agent has left.
            case Mass():
                self._gossip.size_up(content)
                self.messages_used += self._gossip.take(pair, content, now)
            case Given(mass):
                self._gossip.accept(pair, mass, now)
                self.messages_used += 1
            case Decline():
                self._gossip.declined(pair, now)
            case Heard() if count.wave:
                count.wave.hear(link, content)

    def _receive_copy(self, name: str, copy: Copy, now: float) -> None:
        ledger = self._ledger
        if not (ledger.is_ahead(copy.version) if name == self._name else ledger.keep(name, copy)):
            return
        if name == self._name:
            self._account.reclaim(copy, now)
            self._inheritance.parcels.clear()
        if name == self._name or name in ledger.wards:
            self._count.counting.doubt(now)
        self.books_revision += 1

    def owes(self, link: Link, now: float) -> bool:
        pair = self._gossip.pairs[link]
        if self._custody.owes(link, final=True):
            return True
        is_untold = self._count.is_untold(pair, self._told_step())
        return link.peer.is_neighbour and (
            is_untold or (not self.exhausted and self._is_apart(pair, now))
        )

    # The rest of the agent.

    def adopt(self, roster: Roster, now: float) -> None:
        super().adopt(roster, now)
        ledger, counting, holding = self._ledger, self._count.counting, self._holding
        self._gossip.arrange()
        eras = ledger.forget(roster.forgotten)
        if self._name in eras:
            is_later = now - self._started_at < roster.time_s - eras[self._name] / 1000
            self._account.forget(eras[self._name], keep_this_life=is_later)
        if eras and not self._is_new:
            holding.void(now)
            counting.doubt(now, urgent=True)
        if self._is_new:
            counting.label = Label(0, max(int(1000 * roster.reset_s), 0))
            holding.mass = holding.mass._replace(unit=float(roster.founder))
        if set(roster.wards) - set(ledger.wards) or self._count.wards.keys() - set(roster.wards):
            counting.doubt(now)
        for parcel in self._inheritance.settle(roster.arrived):
            self._account.add(parcel, now, ledger.own.bookmark)
            self._account.replaced()
            counting.doubt(now)
        ledger.wards, self._is_new = roster.wards, False
        self.books_revision += 1

    def count_members(self, members: int) -> None:
        self.learner.members = self._holding.members = members

    def shown(self, now: float) -> Learner:
        return self._holding.learner(now)

    def withheld(self, now: float) -> float:
        mass = self._holding.merged([self._holding.mass, self._account.unpoured], now)
        return self._gossip.farthest(mass, now)

    def books(self) -> Books:
        # An agent whose budget has let nothing out yet has its rows to itself.
        is_apart = self._gossip.turns and all(
            pair.is_owed and not pair.agreed for pair in self._gossip.turns
        )
        own = 0 if is_apart else round(self._account.poured.rows)
        counted = ({self._name: own} if own else {}) | self._count.wards
        is_recounting = self._holding.recounting or self._count.counting.doubted_at < math.inf
        return Books(self._ledger.life, self._ledger.base, tuple(counted.items()), is_recounting)

    def profile(self) -> Array | None:
        own = self._account.poured
        return self.learner.profile(own.state) if own.state and own.rows >= _PROFILE_ROWS else None

    def copies(self) -> tuple[tuple[str, Version], ...]:
        return tuple((name, copy.version) for name, copy in self._ledger.copies.items())

    @property
    def arrived(self) -> tuple[tuple[str, int], ...]:
        return self._inheritance.arrived

    def carry_over(self, before: Exchange, now: float) -> None:
        fits = before.learner.identity == self.learner.identity
        fits &= before.learner.feature_names == self.learner.feature_names
        if fits and isinstance(before, Conserving) and before._ledger.since.state is not None:
            self._account.add(before._ledger.since, now, None)
            self._pour(now)
            self._account.replaced()

    def widen_from(self, before: Exchange, now: float) -> None:
        assert isinstance(before, Conserving)
        learner, narrow, ledger, old = self.learner, before.learner, self._ledger, before._ledger
        learner.widen_from(narrow, old.own.mass.state)
        record, arrays = before.state(now)
        masses = widen_masses(arrays, learner, narrow)
        self.restore(record, masses | nest("learner", learner.state()), now)
        # This is no new life: a keeper may yet hand back rows that were lost before it began.
        ledger.life, ledger.base, self._started_at = old.life, old.base, before._started_at
        ledger.since = widen_mass(old.since, learner, narrow)
        self.rounds, self.messages_used = before.rounds, before.messages_used

    def begin_here(self) -> None:
        """Its keepers get the bookmark, so that no backup brings the earlier rows back."""
        self._ledger.replace_own(self._ledger.own.mass, self._intake.taken.bookmark)

    def stop(self, now: float) -> None:
        if self._intake.live and self._intake.has_rows and not self.exhausted:
            rows = self._intake.take(self._intake.waiting_rows)
            self._account.release(rows, now, last=self._intake.ended)
        self._custody.attend(now, final=True)

    def state(self, now: float) -> tuple[dict[str, Any], Arrays]:
        (ledger, entries), (inheritance, parcels) = self._ledger.state(), self._inheritance.state()
        record = {
            "ledger": ledger,
            "inheritance": inheritance,
            "count": self._count.counting.label,
            "counted": self._count.wards,
            "step": self._step,
            "learned_s": self._account.learned_s,
        }
        arrays = nest("learner", self.learner.state()) | self._holding.state() | entries | parcels
        return record, arrays

    def restore(self, record: dict[str, Any], arrays: Arrays, now: float) -> None:
        self.learner.restore(unnest("learner", arrays))
        self._ledger.restore(record["ledger"], arrays, self._scales)
        self._inheritance.restore(record["inheritance"], arrays, self._scales)
        self._holding.restore(arrays, is_first_count=not record["count"][0])
        self._account.contribute()
        self._account.learned_s, self._step = record["learned_s"], record["step"]
        self._count.counting.label, self._count.wards = Label(*record["count"]), record["counted"]
        self._count.counting.doubt(now)
        self._is_new, self._count.is_resumed = False, True
        self.revision += 1
