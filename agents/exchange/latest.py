"""Latest-wins exchange, the paper's: a message is a copy of an estimate, until a newer one comes.

Nothing is conserved, so a lost message or a restart needs no repair: the weight of a neighbour that
goes unheard stays with the agent. An agent sends when its estimate has moved, and answers a
neighbour whose estimate has.

A learner *iterates* if its estimate moves with neither rows nor neighbours, as one that holds its
rows does. Its rounds then follow one another as if rows kept coming.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.exchange.compressing import Packer
from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.learning.learner import Learner, Neighbour
from grassroots.protocol.codec import encode
from grassroots.protocol.items import Difference, Estimate
from grassroots.protocol.link import Link, Newest
from grassroots.protocol.messages import Message

# Beyond two round trips, a round waits this long for a neighbour's own arithmetic.
_DEADLINE_MARGIN_S = 0.01
# Under top-k most of a neighbour's entries are old, and at full weight would hold an agent still.
# So weights shrink with the share that is sent.
_DAMPING_PER_SHARE = 2
# Leaving a link out sets a learner that tracks far back, so it first sits out any burst of loss.
_LOST_AFTER_S = 60.0


class Heard(NamedTuple):
    round: int
    news: bool
    state: Arrays
    """Empty if the link was not in force."""


@dataclass(eq=False)
class Partner:
    link: Link
    inbox: list[Heard] = field(default_factory=list)
    last_used: Heard | None = None
    round_heard: int = 0
    """That of its latest estimate."""
    lacks_news: bool = True
    asked: bool = False
    """A peer that is moving needs answers, even from an agent whose own pulls cancel out."""
    served: bool = False
    """Whether it has been sent this round's estimate."""
    lost_at: float = math.inf
    is_lost: bool = False
    """For a learner that tracks: whether the link has been down for so long that it is left out."""


class Latest(Exchange):
    """Subclasses say which estimates a round waits for, and which it uses."""

    is_passive = True

    def __init__(self, learner: Learner, surroundings: Surroundings, now: float) -> None:
        super().__init__(learner, surroundings, now)
        self._peers: dict[Link, Partner] = {}
        self._awaited: list[Partner] = []
        self._announced: Arrays | None = None
        self._moved = False
        self._size = 0
        self._encoded: tuple[tuple[Any, ...], bytes] = (), b""
        """The last estimate's fields and item, which the next neighbour is usually sent too."""
        share = self.settings.top_share
        self._damping = min(_DAMPING_PER_SHARE * share, 1.0) if share else 1.0
        self._summed: list[Partner] = []
        """For a learner that tracks: those whose estimates its last round had."""
        self._adapted_at = math.inf
        self._iterates = learner.tracks
        self._has_learned = False
        """Whether the last round had rows, or was a step of a learner that iterates."""
        self._had_rows = False
        self._intake.pace(learner.batch_rows, 1)

    def has_work(self, now: float) -> bool:
        # Only a round without rows can show whether the learner iterates.
        if self._intake.waiting_rows or (
            self._has_learned and (self._iterates or self._intake.ended)
        ):
            return True
        if self.learner.tracks and self._summed != self._audible():
            return True
        if self._liar.has_turned:
            self._spread_news()
        if self._moved:
            self._moved, announced = False, self._announced
            if not (announced and self.learner.agrees(self.learner.message(), announced)):
                self._spread_news()
                self._has_learned = self._iterates
        if self._is_driven or (self._iterates and self._has_learned):
            return True
        peers = self._peers.values()
        return any(peer.inbox for peer in peers) or (
            any(self._is_ready(peer) and self._owes(peer) for peer in peers)
            and self._affords(self._size, now)
        )

    def _can_begin(self) -> bool:
        return all(link.up for link in self._peers)

    def adapt(self, now: float) -> None:
        if now > self._adapted_at:
            self.learner.elapse(now - self._adapted_at)
        self._adapted_at, self._awaited = now, []
        self._links.next_round()
        for peer in self._peers.values():
            peer.served = False
        if self._rota.sits_out(self._links.round):
            return
        rows = self._intake.take()
        self._had_rows = len(rows) > 0
        before = None if self._had_rows else self.learner.message()
        self.learner.adapt(rows)
        self.revision += 1
        self._has_learned = before is None or self._has_stepped(before)
        if self._has_learned:
            self._spread_news()

    def send(self, now: float) -> None:
        due = [
            p for p in self._peers.values() if not p.served and self._is_ready(p) and self._owes(p)
        ]
        if not (due or self._iterates):
            return
        message = self.learner.message()
        self._announced = self._announced or message
        told = self._liar.tell(message, is_new=self._had_rows or self._is_driven)
        packer = Packer(self.settings, Estimate, told, self._repaired)
        for peer in due:
            if not self._affords(self._size, now):
                return
            self._awaited += [peer] * peer.lacks_news
            self._serve(peer, told, packer, now)

    def _serve(self, peer: Partner, told: Arrays, packer: Packer, now: float) -> None:
        link, round, peer.served = peer.link, self._links.round, True
        if self._rota.turn(link.peer, round).share:
            packed = packer.pack(link)
            if (fields := (round, peer.lacks_news, packed.payload)) != self._encoded[0]:
                self._encoded = fields, encode(Estimate(*fields))
            self._size = len(item := self._encoded[1])
            # What compression has left out is news as well.
            is_whole = packed.arrays is told or self.learner.agrees(told, packed.arrays)
            peer.lacks_news, peer.asked = not is_whole, False
        else:
            item = encode(Estimate(round, peer.lacks_news, None))
            # What it is owed waits for the link's turn, if it has one.
            if not link.peer.share:
                peer.lacks_news = peer.asked = False
        self._links.send(link, item, now)

    def combine(self, now: float) -> None:
        fresh = {peer: h for peer in self._peers.values() if (h := self._collect(peer)) and h.state}
        if self._rota.sits_out(self._links.round) and not fresh:
            return
        neighbours = [n for p in self._peers.values() if (n := self._neighbour(p, fresh.get(p)))]
        # Late estimates bring the weights of other topologies.
        if self._rota.changes and (total := sum(n.weight for n in neighbours)) > 1:
            neighbours = [n._replace(weight=n.weight / total) for n in neighbours]
        before = None if neighbours or self._had_rows else self.learner.message()
        self.learner.combine(neighbours)
        self._has_learned |= before is not None and self._has_stepped(before)
        self._summed = self._audible() if self.learner.tracks else []
        self.messages_used += len(neighbours)
        self.age_total += sum(neighbour.age for neighbour in neighbours)
        self.revision += 1
        self._moved = bool(neighbours) or self._iterates

    def attend(self, now: float) -> float:
        due = math.inf
        if not self.learner.tracks:
            return due
        for link, peer in self._peers.items():
            peer.lost_at = math.inf if link.up else min(peer.lost_at, now + _LOST_AFTER_S)
            was_lost, peer.is_lost = peer.is_lost, now >= peer.lost_at
            if peer.is_lost != was_lost:
                due = now
            elif not peer.is_lost:
                due = min(due, peer.lost_at)
        return due

    def opened(self, link: Link, now: float) -> None:
        self.closed(link, now)
        self._peers[link] = Partner(link)
        # The order of a sum decides its last bits, so it is the roster's and not the greetings'.
        self._peers = dict(sorted(self._peers.items(), key=lambda pair: pair[0].peer.name))

    def closed(self, link: Link, now: float) -> None:
        self._peers.pop(link, None)
        self._awaited = [peer for peer in self._awaited if peer.link is not link]

    def read(self, item: Message, arrays: Arrays | None) -> Heard:
        if not isinstance(item, Estimate):
            raise MessageError("malformed", "this method's agents send only estimates")
        if arrays is None:
            return Heard(item.round, item.news, {})
        if isinstance(item.arrays, Difference) and item.arrays.base:
            return Heard(item.round, item.news, self._repaired(arrays))
        self.learner.check(arrays)
        return Heard(item.round, item.news, arrays)

    def _repaired(self, arrays: Arrays) -> Arrays:
        """What a learner has mended passes its check. By default it mends nothing."""
        if (mended := self.learner.repaired(arrays)) is arrays:
            self.learner.check(arrays)
        return mended

    def deliver(self, link: Link, content: Heard, now: float) -> None:
        peer = self._peers[link]
        peer.inbox = self._file(peer.inbox, content)
        peer.round_heard = content.round
        peer.asked |= content.news

    def owes(self, link: Link, now: float) -> bool:
        return self._owes(self._peers[link]) and not self.exhausted

    def shown(self, now: float) -> Learner:
        return self.learner

    def stop(self, now: float) -> None:
        """Rows that cannot be read again are learned at once."""
        if self._intake.position is None and self._intake.waiting_rows and not self.exhausted:
            self.learner.adapt(self._intake.take(self._intake.waiting_rows))
            self.learner.combine([])

    def state(self, now: float) -> tuple[dict[str, Any], Arrays]:
        return {}, self.learner.state()

    def restore(self, record: dict[str, Any], arrays: Arrays, now: float) -> None:
        self.learner.restore(arrays)

    def _neighbour(self, peer: Partner, fresh: Heard | None) -> Neighbour | None:
        """What this round has from a peer. A learner that tracks needs every link's latest."""
        link, round, settings = peer.link, self._links.round, self.settings
        if (heard := fresh or peer.last_used) is None:
            return None
        peer.last_used, age = heard, round - heard.round if round > heard.round else 0
        if self.learner.tracks:
            weight = 0.0 if peer.is_lost else link.peer.weight
        elif settings.late == "drop" and age and not settings.waits:
            weight = 0.0
        elif fresh or (settings.late == "reuse" and not settings.waits):
            weight = self._rota.turn(link.peer, heard.round if fresh else round).weight
        else:
            weight = 0.0
        return (
            Neighbour(heard.state, weight * self._damping, age, link.peer.name) if weight else None
        )

    @property
    def _is_driven(self) -> bool:
        """Whether it goes on until its rounds are used up, however little its estimate moves."""
        return self._iterates and self.settings.rounds is not None

    def _audible(self) -> list[Partner]:
        return [peer for peer in self._peers.values() if peer.last_used and not peer.is_lost]

    def _has_stepped(self, before: Arrays) -> bool:
        """Whether a step that had nothing to go on, and began at this message, calls for more."""
        after = self.learner.message()
        if not self._iterates and after is not before:
            self._iterates = not all(np.array_equal(a, before.get(k, ())) for k, a in after.items())
        return self._is_driven or (self._iterates and not self.learner.agrees(after, before))

    def _spread_news(self) -> None:
        self._announced = None
        for peer in self._peers.values():
            peer.lacks_news = True

    def _is_ready(self, peer: Partner) -> bool:
        return peer.link.up

    def _owes(self, peer: Partner) -> bool:
        return peer.lacks_news or peer.asked

    @abstractmethod
    def _file(self, inbox: list[Heard], heard: Heard) -> list[Heard]:
        """The inbox, once this has arrived."""

    @abstractmethod
    def _collect(self, peer: Partner) -> Heard | None:
        """Take the latest estimate that is due. Those for a later round stay."""


class LatestInTime(Latest):
    """A round waits until a deadline, and `late` says what becomes of a message that misses it."""

    link_type = Newest
    _deadline = -math.inf

    def adapt(self, now: float) -> None:
        super().adapt(now)
        patience_s = self.settings.deadline
        if patience_s is None:
            patience_s = 2 * self._typical_round_trip_s() + _DEADLINE_MARGIN_S
        self._deadline = now + patience_s

    def wait(self, now: float) -> float:
        while self._awaited and self._awaited[-1].round_heard >= self._links.round:
            self._awaited.pop()
        # A fixed deadline is the round's length whenever someone goes unheard.
        unheard = self.settings.deadline and not all(link.up for link in self._peers)
        return self._deadline if self._awaited or unheard else now

    def _file(self, inbox: list[Heard], heard: Heard) -> list[Heard]:
        # The oldest may be the one for this round, and the newest the one for the next.
        return [*inbox[:1], heard] if heard.state else inbox

    def _collect(self, peer: Partner) -> Heard | None:
        if not peer.inbox:
            return None
        due = [heard for heard in peer.inbox if heard.round <= self._links.round]
        del peer.inbox[: len(due)]
        return due[-1] if due else None
