"""Conserving exchange: push-sum in pairs, in counts that begin from the agents' own summaries.

The invariant: within one count, what the agents hold and what is under way between them adds up to
every agent's own rows, each once. Exchanges keep it, since a link delivers a parcel exactly once.
Whatever else might break it is a reason for doubt, and so for another count:

- this agent has restarted, or a neighbour says that an earlier run of it was in the count
- it has been told to stand in for an absent agent, or to stop, or has a later copy of one
- it has got back rows that it had lost, or some agent's rows were forgotten
- a link was taken away while a parcel was on it

Until that count begins, the agent makes do with what it has. Where merging loses something, a count
begins with a `Wave`, and one is also begun whenever enough rows have come since the last.
"""

import math
from collections import deque
from typing import Any, NamedTuple, TypeAlias

from grassroots.agents.exchange.account import Account
from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.exchange.counting import Counting, Label
from grassroots.agents.exchange.custody import Custody
from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.inheritance import Inheritance
from grassroots.agents.exchange.ledger import Copy, Ledger
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.agents.exchange.pair import Pair
from grassroots.agents.exchange.wave import Heard, Wave
from grassroots.agents.intake import Place
from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.errors import MessageError
from grassroots.core.limits import AGENTS_MAX
from grassroots.learning.learner import Learner
from grassroots.protocol.codec import decode_arrays, encode, encode_arrays
from grassroots.protocol.link import SILENT_AFTER_S, InOrder, Link
from grassroots.protocol.messages import (
    Books,
    Call,
    Claim,
    Decline,
    Deposit,
    Echo,
    Message,
    Notice,
    Parcel,
    Roster,
    Version,
)

# This far from any source that is still giving rows, agents agree as finely as the learner can.
_CALM_HOPS = 5
_CALM_TOLERANCE_MIN = 1e-8
# A count is taken as mixed after this many rounds, if new rows never let it come to rest.
_SETTLING_ROUNDS_MAX = 40
# How long an earlier count's estimate outlasts one that has too few rows, or forgotten ones.
_SHORT_S, _SHORT_CALM_S, _VOID_S = 600.0, 5.0, 3.0
# While rows keep coming, an estimate is shown once exchanges end, or after this time and rounds.
_UNSHOWN_S, _UNSHOWN_ROUNDS = 2.0, 10
_DEADLINE_MARGIN_S = 0.05
_OUTBOX_MAX = 8
# While rows keep coming, a wave is worth its bytes once this share of an agent's has had none, and
# no sooner than this after the last.
_UNREFINED_MAX, _WAVE_GAP_S = 0.5, 60.0
# Files are usually read within this time, and a wave then does what exchanges would have.
_READING_S = 30.0
# Fewer rows than this say too little of a sensor's spread, and too much of themselves.
_PROFILE_ROWS = 50


class _Lodged(NamedTuple):
    name: str
    copy: Copy


_Content: TypeAlias = Mass | Decline | Notice | Heard | Claim | _Lodged


class Conserving(Exchange):
    link_type = InOrder

    def __init__(self, learner: Learner, surroundings: Surroundings, now: float) -> None:
        super().__init__(learner, surroundings, now)
        self._scales = Scales(learner, self._clock)
        self._ledger, self._inheritance = Ledger(self._name, self._incarnation), Inheritance()
        self._counting, self._holding = Counting(), Holding(self._scales)
        self._account = Account(
            learner, self._ledger, self._holding, self._scales, self._intake, self._clock
        )
        self._custody = Custody(
            self._ledger, self._links, self._affords, self.settings.interval or 0.0
        )
        self._pairs: dict[Link, Pair] = {}
        self._turns: deque[Pair] = deque()
        """The pairs that have a weight, in the order of their next visits."""
        self._visits_left, self._deadline = 0, -math.inf
        self._visited: Pair | None = None
        self._counted_wards: dict[str, int] = {}
        self._hops, self._step = 0, 0
        self._started_at, self._joined_round, self._unshown_since = now, 0, math.inf
        self._is_new, self._is_resumed = True, False
        self._parcel_bytes = 0
        self._wave: Wave | None = None
        self._refined_rows = 0.0
        """How many of its own rows this agent last put into a wave."""
        self._intake.pace(self._batch_rows, self.settings.block_rows)

    # A round: release a block, then exchange with each neighbour in turn that would learn from it.

    def has_work(self, now: float) -> bool:
        return self._has_rows() or any(self._is_due(pair, now) for pair in self._turns)

    def adapt(self, now: float) -> None:
        if self._has_rows():
            self._step += 1
            rows = self._intake.take(rest=self.exhausted)
            is_last = self.exhausted or self._intake.is_spent
            if (len(rows) or is_last) and self._account.release(rows, now, last=is_last):
                self._custody.moved = True
                self._pour(now)

    def send(self, now: float) -> None:
        # While a file is being read, the next block would soon undo a thorough exchange.
        self._visits_left = len(self._turns)
        self._visit(now)
        self._visits_left *= not self._intake.is_piling_up

    def wait(self, now: float) -> float:
        while self._visited and (self._visited.given is None or now >= self._deadline):
            self._visit(now)
        return self._deadline if self._visited else now

    def combine(self, now: float) -> None:
        """Each parcel was merged as it came, so what is left is to show the result."""
        self._show(now)

    def _batch_rows(self) -> int:
        return self.settings.batch or max(self.learner.batch_rows(), self.settings.block_rows)

    def _has_rows(self) -> bool:
        return self._intake.has_rows and not self._intake.is_behind

    def _is_due(self, pair: Pair, now: float) -> bool:
        if not pair.is_ready(self._counting.label) or len(pair.link.outbox) >= _OUTBOX_MAX:
            return False
        if now < self._waits_for_wave_until():
            return False
        return self._is_apart(pair, now) and self._affords(self._parcel_bytes, now)

    def _waits_for_wave_until(self) -> float:
        if self.learner.refinement is None:
            return -math.inf
        if self._wave is not None:
            return math.inf
        is_reading = not (self._intake.live or self._counting.label.number)
        return self._started_at + _READING_S if is_reading else -math.inf

    def _is_apart(self, pair: Pair, now: float) -> bool:
        if self._hops >= _CALM_HOPS:
            tolerance = max(self.learner.tolerance, _CALM_TOLERANCE_MIN)
        else:
            tolerance = self._holding.tolerance(now)
        return pair.gap(self._holding.mass, self._scales, now) > tolerance

    def _visit(self, now: float) -> None:
        self._visited = None
        while self._visits_left > 0 and self._turns and self._visited is None:
            self._visits_left -= 1
            self._turns.rotate(-1)
            if self._is_due(self._turns[-1], now):
                self._visited = self._turns[-1]
                self._give(self._visited, now)
        patience_s = self.settings.deadline
        if patience_s is None:
            patience_s = 4 * self._typical_round_trip_s() + _DEADLINE_MARGIN_S
        self._deadline = now + patience_s

    def _pour(self, now: float) -> None:
        """Rows that the budget cannot spread would only skew the model, so they wait."""
        if self._account.unpoured.state is None:
            return
        if self._links.budget.is_tight(now):
            self.starved_until = self._links.budget.eases_at
        else:
            self._account.pour(now)
            self.books_revision += 1

    def _give(self, pair: Pair, now: float) -> None:
        self._pour(now)
        half = self._holding.mass = pair.given = self._holding.mass.times(0.5)
        arrays = None if half.state is None else encode_arrays(half.state)
        self._parcel_bytes = len(arrays or b"") or self._parcel_bytes
        self._links.send(pair.link, encode(Parcel(*half[1:], arrays)), now)
        pair.parcel_number = pair.link.sent
        pair.is_owed = pair.is_declined = False

    def _take(self, pair: Pair, parcel: Mass, now: float) -> None:
        holding = self._holding
        if pair.given is None and not self._affords(self._parcel_bytes, now):
            pair.is_owed = True
            self._links.send(pair.link, encode(Decline()), now)
            return
        if pair.given is None:
            self._give(pair, now)
        given, pair.given, is_undisturbed = pair.given, None, holding.mass is pair.given
        assert given is not None
        holding.mass = holding.merged([holding.mass, parcel], now)
        pair.agreed = holding.mass if is_undisturbed else holding.merged([given, parcel], now)
        self.messages_used += 1

    # Between rounds.

    def attend(self, now: float) -> float:
        if self._account.is_unfinished:
            self._account.release(self._intake.take(), now, last=True)
        rests_at = -math.inf if self.exhausted else self._intake.rests_at
        if now >= rests_at:
            self._pour(now)
        self._announce(now, resting=now >= rests_at)
        if self.learner.refinement and self._wave is None:
            self._wish(now)
        if now >= (count_at := self._count_at()):
            self._counting.begin(self._incarnation * AGENTS_MAX % 2**61 + self.learner.slot, now)
            self._restart(now, founder=True)
            self._announce(now, resting=now >= rests_at)
        wave_at = self._ride(self._wave, now) if self._wave else math.inf
        # A wave goes first, since it is the model that people are waiting for.
        is_brewing = now < self._waits_for_wave_until() and not (
            self._wave and self._wave.is_broken
        )
        lodged, lodge_at = self._custody.attend(now, final=now >= rests_at, held=is_brewing)
        self.save_first |= lodged
        moments = (
            rests_at,
            self._count_at(),
            wave_at,
            lodge_at,
            self._waits_for_wave_until(),
            self._show(now),
        )
        return min([moment for moment in moments if moment > now], default=math.inf)

    @property
    def _has_unrefined(self) -> bool:
        return bool(self.learner.refinement) and self._ledger.own.mass.rows != self._refined_rows

    def _wish(self, now: float) -> None:
        own = self._ledger.own.mass
        if self._has_unrefined and self._hops >= _CALM_HOPS:
            self._counting.wish(now + _DEADLINE_MARGIN_S)
        elif own.rows - self._refined_rows > _UNREFINED_MAX * self._scales.effective_rows(own, now):
            self._counting.wish(max(self._holding.joined_at, self._started_at) + _WAVE_GAP_S)

    def _ride(self, wave: Wave, now: float) -> float:
        """Take the wave as far as it can go, and return when to look at it again."""
        label = self._counting.label
        is_early = now < self._started_at + SILENT_AFTER_S
        has_spread = all(
            pair.label == label and pair.told is not None and pair.told[0] == label
            for pair in self._turns
            if pair.link.up or is_early
        )
        wake = wave.advance(now, has_spread=has_spread)
        if wave.is_broken:
            self._counting.doubt(now)
        elif wave.share is not None:
            holding, self._wave = self._holding, None
            holding.settled = True
            holding.mass = holding.merged([holding.mass, wave.share], now)
            self.messages_used += 1
            for pair in self._turns:
                pair.agreed = pair.agreed or wave.share
        return min(wake, self._started_at + SILENT_AFTER_S) if is_early else wake

    def _count_at(self) -> float:
        """An agent that hears nobody would only count itself."""
        if self._counting.due == math.inf or (self.exhausted and not self.learner.refinement):
            return math.inf
        heard = [pair.link.up and pair.heard is not None for pair in self._turns]
        if all(heard):
            return self._counting.due
        is_worthwhile = any(heard) or self._holding.is_voided
        return (
            max(self._counting.due, self._started_at + SILENT_AFTER_S)
            if is_worthwhile
            else math.inf
        )

    def _restart(
        self, now: float, *, founder: bool = False, parent: Link | None = None, late: bool = False
    ) -> None:
        """Enter the count that has just been labelled. One that is joined `late` may have this
        agent's rows already, from an earlier run or a stand-in, so they wait for the next."""
        accounts = {} if late else self._ledger.accounts()
        masses, refinement = [copy.mass for copy in accounts.values()], self.learner.refinement
        self._wave, self._refined_rows = None, 0.0
        if refinement and (founder or parent):
            own = accounts[self._name].mass.state if self._name in accounts else None
            wards = [c.mass.state for n, c in accounts.items() if n != self._name and c.mass.state]
            self._holding.restart([], now)
            means = self._links, self._holding, self._affords, self.learner.check
            self._wave = Wave(refinement, refinement.answerer(own, wards), masses, parent, *means)
            self._refined_rows = self._ledger.own.mass.rows
        else:
            self._holding.restart([Mass(unit=float(founder)), *masses], now)
        self._account.contribute()
        self._counted_wards = {n: c.version.rows for n, c in accounts.items() if n != self._name}
        self._joined_round, self._is_resumed = self.rounds, False
        self.books_revision += 1
        for pair in self._pairs.values():
            pair.restart()
        if late:
            self._counting.doubt(now)

    def _announce(self, now: float, *, resting: bool) -> None:
        hops = [pair.heard.hops + 1 for pair in self._turns if pair.heard and pair.link.up]
        self._hops = min([_CALM_HOPS, *hops]) if resting else 0
        counting, standing = self._counting, (self._counting.label, self._hops, self._told_step())
        for pair in self._turns:
            if pair.told != standing and pair.link.up and len(pair.link.outbox) < _OUTBOX_MAX:
                pair.told, met = standing, pair.met == counting.label
                waiting = counting.heat(now), counting.wait_s(now)
                place = self._wave.place(pair.link) if self._wave else ()
                notice = Notice(*counting.label, *waiting, met, *standing[1:], *place)
                self._links.send(pair.link, encode(notice), now)

    def _told_step(self) -> int:
        return 0

    def _show(self, now: float) -> float:
        """Bring the published estimate up to date if that is due, or return when it may be."""
        holding, is_calm = self._holding, self._hops >= _CALM_HOPS
        if not holding.settled and holding.mass.unit > 0:
            is_late = self.rounds - self._joined_round >= _SETTLING_ROUNDS_MAX
            holding.settled = is_late or self._is_level(now)
        if holding.recounting:
            if holding.is_voided:
                until = holding.joined_at + (0 if holding.settled else _VOID_S)
            elif holding.settled:
                until = holding.joined_at + holding.is_short * (
                    _SHORT_CALM_S if is_calm else _SHORT_S
                )
            else:
                until = math.inf
            if now < until:
                return until
        if holding.is_shown(exactly=is_calm):
            self._unshown_since = math.inf
            return math.inf
        # Between an agent's exchanges its mass leans towards its own rows: not worth showing.
        self._unshown_since = min(self._unshown_since, now)
        due = self._unshown_since + max(_UNSHOWN_S, _UNSHOWN_ROUNDS * (self.settings.interval or 0))
        is_steady = holding.settled and (self._intake.live or self._intake.ended) and self.revision
        if is_steady and now < due and not (self.exhausted or self._is_level(now)):
            return due
        self._unshown_since, was_recounting = math.inf, holding.recounting
        self.revision += holding.show(now, 0 if is_calm else holding.tolerance(now))
        self.books_revision += was_recounting
        return math.inf

    def _is_level(self, now: float) -> bool:
        """Whether this agent hears some neighbour, if it has any, and is near all that it hears."""
        pairs = [pair for pair in self._turns if pair.link.up]
        mass, tolerance = self._holding.mass, self._holding.tolerance(now)
        return bool(pairs or not self._turns) and all(
            pair.given is None and pair.gap(mass, self._scales, now) <= tolerance for pair in pairs
        )

    def is_unfinished(self, now: float) -> bool:
        holding = self._holding
        is_waiting = holding.recounting and (holding.settled or holding.is_voided)
        is_waiting |= self._unshown_since < math.inf and not holding.recounting
        is_waiting |= self._wave is not None and not self._wave.is_broken
        return is_waiting or self._count_at() < math.inf or self._account.is_unfinished

    # The links.

    def opened(self, link: Link, now: float) -> None:
        old = self._pairs.get(link)
        self._pairs[link] = Pair(link, met=(old.label or old.met) if old else None)
        self._custody.opened(link)
        if old is not None:
            self._drop(old, now)
        self._arrange()

    def closed(self, link: Link, now: float) -> None:
        pair = self._pairs.pop(link)
        if pair.is_under_way:
            self._counting.doubt(now)
        self._custody.closed(link)
        self._drop(pair, now)
        self._arrange()

    def _drop(self, pair: Pair, now: float) -> None:
        if self._wave:
            self._wave.lose(pair.link)
        # A parcel that was never answered probably never arrived.
        self._take_back(pair, now)

    def _take_back(self, pair: Pair, now: float) -> None:
        if pair.given is not None:
            self._holding.mass = self._holding.merged([self._holding.mass, pair.given], now)
            pair.given = None

    def _arrange(self) -> None:
        self._turns = deque(pair for link, pair in self._pairs.items() if link.peer.weight)

    def read(self, item: Message) -> _Content:
        match item:
            case Parcel(fraction, rows, unit, arrays):
                self._parcel_bytes = len(arrays or b"") or self._parcel_bytes
                return Mass(None if arrays is None else self._checked(arrays), fraction, rows, unit)
            case Deposit(name, version, bookmark, arrays):
                if name == self._name and bookmark is not None:
                    Place.parse(bookmark)
                mass = Mass(None if arrays is None else self._checked(arrays), 1.0, version.rows)
                return _Lodged(name, Copy(version, bookmark, mass))
            case Call() | Echo():
                return Heard(item, None if item.arrays is None else decode_arrays(item.arrays))
            case Decline() | Notice() | Claim():
                return item
        raise MessageError("malformed", "this method's agents do not send this")

    def deliver(self, link: Link, content: _Content, now: float) -> None:
        pair = self._pairs[link]
        if isinstance(content, Mass):
            if pair.label == self._counting.label:
                self._take(pair, content, now)
        elif isinstance(content, Decline):
            if pair.label == self._counting.label:
                self._take_back(pair, now)
                pair.is_declined = True
        elif isinstance(content, Notice):
            self._hear(pair, content, now)
        elif isinstance(content, Heard):
            if self._wave and pair.label == self._counting.label:
                self._wave.hear(link, content)
        elif isinstance(content, Claim):
            self._custody.hear(link, content)
        elif content.name != self._name:
            if self._ledger.keep(*content):
                self.books_revision += 1
                if content.name in self._ledger.wards:
                    self._counting.doubt(now)
        elif self._ledger.is_ahead(content.copy.version):
            self._account.reclaim(content.copy, now)
            self._inheritance.parcels.clear()
            self._counting.doubt(now)
            self.books_revision += 1

    def _hear(self, pair: Pair, notice: Notice, now: float) -> None:
        is_first, was_in, pair.heard = pair.heard is None, pair.label, notice
        label, counting = Label(notice.number, notice.founder), self._counting
        counting.hear(notice, now)
        if label > counting.label:
            counting.join(label)
            was_away = notice.met or pair.met is not None or self._is_resumed
            self._restart(
                now, parent=pair.link if notice.open else None, late=is_first and was_away
            )
            if not label.number:
                # Two first counts have met, as after a coordinator lost its folder.
                counting.doubt(now)
        elif is_first and notice.met and label == counting.label:
            counting.doubt(now)
        elif (
            was_in != label == counting.label
            and notice.child
            and not (self._wave and self._wave.adopt(pair.link))
        ):
            # It is waiting in a tree that had closed.
            counting.doubt(now)

    def owes(self, link: Link, now: float) -> bool:
        pair, label = self._pairs[link], self._counting.label
        if self._custody.owes(link, final=True):
            return True
        if not link.peer.weight:
            return False
        is_untold = pair.told != (label, self._hops, self._told_step())
        return is_untold or (not self.exhausted and self._is_apart(pair, now))

    # The rest of the agent.

    def adopt(self, roster: Roster, now: float) -> None:
        super().adopt(roster, now)
        ledger, counting, holding = self._ledger, self._counting, self._holding
        self._arrange()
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
        if set(roster.wards) - set(ledger.wards) or self._counted_wards.keys() - set(roster.wards):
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
        agreed = [pair.agreed or Mass() for pair in self._turns]
        return max([self._scales.difference(mass, one, now) for one in agreed], default=0.0)

    def books(self) -> Books:
        # An agent whose budget has let nothing out yet has its rows to itself.
        is_apart = self._turns and all(pair.is_owed and not pair.agreed for pair in self._turns)
        own = 0 if is_apart else round(self._account.poured.rows)
        counted = ({self._name: own} if own else {}) | self._counted_wards
        is_recounting = self._holding.recounting or self._counting.doubted_at < math.inf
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
            "count": self._counting.label,
            "counted": self._counted_wards,
            "step": self._step,
            "learned_s": self._account.learned_s,
        }
        arrays = nest("learner", self.learner.state()) | self._holding.state() | entries | parcels
        return record, arrays

    def restore(self, record: dict[str, Any], arrays: Arrays, now: float) -> None:
        self.learner.restore(unnest("learner", arrays))
        self._ledger.restore(record["ledger"], arrays, self._scales)
        self._inheritance.restore(record["inheritance"], arrays, self._scales)
        self._holding.restore(arrays)
        self._account.contribute()
        self._account.learned_s, self._step = record["learned_s"], record["step"]
        self._counting.label, self._counted_wards = Label(*record["count"]), record["counted"]
        self._counting.doubt(now)
        self._is_new, self._is_resumed = False, True
        self.revision += 1


class ConservingInLockstep(Conserving):
    """An agent takes its next rows only once every neighbour has taken as many rounds' worth.
    One that has none keeps pace with its neighbours, so that it holds nobody up."""

    def _has_rows(self) -> bool:
        return super()._has_rows() and min(self._steps(), default=self._step) >= self._step

    def _told_step(self) -> int:
        is_idle = self.exhausted or not (self._intake.has_rows or self._intake.is_behind)
        if is_idle and (steps := self._steps()):
            self._step = max(self._step, min(min(steps) + 1, max(steps)))
        return self._step

    def _steps(self) -> list[int]:
        return [pair.heard.round if pair.heard else -1 for pair in self._turns]
