"""Latest-wins exchange, the paper's: a message is a copy of an estimate, until a newer one comes.

Nothing is conserved, so a lost message or a restart needs no repair: the weight of a neighbour that
goes unheard stays with the agent. An agent sends when its estimate has moved, and answers a
neighbour whose estimate has.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.learning.learner import Learner, Neighbour
from grassroots.protocol.codec import encode, encode_arrays
from grassroots.protocol.link import SILENT_AFTER_S, InOrder, Link, Newest
from grassroots.protocol.messages import Estimate, Message

_DEADLINE_MARGIN_S = 0.01
# A peer that keeps to lockstep is never more than two estimates ahead.
_INBOX_MAX = 4


class _Heard(NamedTuple):
    round: int
    news: bool
    state: Arrays


@dataclass
class _Peer:
    link: Link
    inbox: list[_Heard] = field(default_factory=list)
    last_used: _Heard | None = None
    round_heard: int = 0
    """That of its latest estimate."""
    lacks_news: bool = True
    asked: bool = False
    """A peer that is moving needs answers, even from an agent whose own pulls cancel out."""
    served: bool = False
    """Whether it has been sent this round's estimate."""


class Latest(Exchange):
    """Subclasses say which estimates a round waits for, and which it uses."""

    def __init__(self, learner: Learner, surroundings: Surroundings, now: float) -> None:
        super().__init__(learner, surroundings, now)
        self._peers: dict[Link, _Peer] = {}
        self._awaited: list[_Peer] = []
        self._announced: Arrays | None = None
        self._moved = False
        self._size = 0
        self._adapted_at, self._greeted_by = math.inf, math.inf
        self._intake.pace(learner.batch_rows, 1)

    def has_work(self, now: float) -> bool:
        if self._intake.waiting_rows:
            return True
        if self._moved:
            self._moved, announced = False, self._announced
            if not (announced and self.learner.agrees(self.learner.message(), announced)):
                self._spread_news()
        peers = self._peers.values()
        return any(peer.inbox for peer in peers) or (
            any(self._is_ready(peer) and self._owes(peer) for peer in peers)
            and self._affords(self._size, now)
        )

    def ready_at(self, now: float) -> float:
        # Rows that are learned alone are wasted, so the first round waits for the greetings.
        if self.rounds or all(link.up for link in self._peers):
            return now
        self._greeted_by = min(self._greeted_by, now + SILENT_AFTER_S)
        return self._greeted_by

    def adapt(self, now: float) -> None:
        if now > self._adapted_at:
            self.learner.elapse(now - self._adapted_at)
        self._adapted_at, links = now, self._links
        # The label jumps to keep up with the neighbours', so that ages mean rounds.
        links.round = max([links.round + 1, *[link.peer_round for link in self._peers]])
        rows = self._intake.take()
        self.learner.adapt(rows)
        self.revision += 1
        if len(rows):
            self._spread_news()
        self._awaited = []
        for peer in self._peers.values():
            peer.served = False

    def send(self, now: float) -> None:
        due = [
            p for p in self._peers.values() if not p.served and self._is_ready(p) and self._owes(p)
        ]
        if not due:
            return
        message = self.learner.message()
        self._announced = self._announced or message
        arrays, items = encode_arrays(message), dict[bool, bytes]()
        self._size = len(arrays)
        for peer in due:
            if not self._affords(self._size, now):
                return
            if (news := peer.lacks_news) not in items:
                items[news] = encode(Estimate(self._links.round, news, arrays))
            self._links.send(peer.link, items[news], now)
            self._awaited += [peer] * news
            peer.served, peer.lacks_news, peer.asked = True, False, False

    def combine(self, now: float) -> None:
        neighbours = []
        for link, peer in self._peers.items():
            if heard := self._collect(peer):
                age = max(self._links.round - heard.round, 0)
                neighbours.append(Neighbour(heard.state, link.peer.weight, age))
                self.age_total += age
        self.learner.combine(neighbours)
        self.messages_used += len(neighbours)
        self.revision += 1
        self._moved = bool(neighbours)

    def opened(self, link: Link, now: float) -> None:
        self.closed(link, now)
        self._peers[link] = _Peer(link)
        # The order of a sum decides its last bits, so it is the roster's and not the greetings'.
        self._peers = dict(sorted(self._peers.items(), key=lambda pair: pair[0].peer.name))

    def closed(self, link: Link, now: float) -> None:
        self._peers.pop(link, None)
        self._awaited = [peer for peer in self._awaited if peer.link is not link]

    def read(self, item: Message) -> _Heard:
        if not isinstance(item, Estimate):
            raise MessageError("malformed", "this method's agents send only estimates")
        return _Heard(item.round, item.news, self._checked(item.arrays))

    def deliver(self, link: Link, content: _Heard, now: float) -> None:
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

    def _spread_news(self) -> None:
        self._announced = None
        for peer in self._peers.values():
            peer.lacks_news = True

    def _is_ready(self, peer: _Peer) -> bool:
        return peer.link.up

    def _owes(self, peer: _Peer) -> bool:
        return peer.lacks_news or peer.asked

    @abstractmethod
    def _file(self, inbox: list[_Heard], heard: _Heard) -> list[_Heard]:
        """The inbox, once this has arrived."""

    @abstractmethod
    def _collect(self, peer: _Peer) -> _Heard | None:
        """Take the estimate that this round uses. Those for a later round stay."""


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

    def _file(self, inbox: list[_Heard], heard: _Heard) -> list[_Heard]:
        # The oldest may be the one for this round, and the newest the one for the next.
        return [*inbox[:1], heard]

    def _collect(self, peer: _Peer) -> _Heard | None:
        due = [heard for heard in peer.inbox if heard.round <= self._links.round]
        del peer.inbox[: len(due)]
        peer.last_used = due[-1] if due else peer.last_used
        heard, late = peer.last_used, self.settings.late
        if heard is None or (late == "drop" and heard.round < self._links.round):
            return None
        return heard if due or late == "reuse" else None


class LatestInLockstep(Latest):
    """Estimates go in pairs: an end sends its nth only once it has the other's (n − 1)th, answers
    each with one of its own, and uses the other's nth in the round in which it sent its nth."""

    link_type = InOrder

    def has_work(self, now: float) -> bool:
        # A round's rows must not depend on how fast a file is read.
        return not self._intake.is_behind and super().has_work(now)

    def wait(self, now: float) -> float:
        """A neighbour that asks again is kept waiting only if it is in a later round. So the rounds
        fall along any chain of waiting agents, and no such chain can close into a deadlock."""
        unserved = False
        for link, peer in self._peers.items():
            if peer.served and link.received > link.sent:
                peer.served = bool(peer.inbox) and peer.inbox[-1].round > self._links.round
            unserved |= not peer.served
        if unserved:
            self.send(now)
            if any(not peer.served and self._owes(peer) for peer in self._peers.values()):
                return math.inf
        while self._awaited and self._awaited[-1].link.received >= self._awaited[-1].link.sent:
            self._awaited.pop()
        return math.inf if self._awaited else now

    def _is_ready(self, peer: _Peer) -> bool:
        return peer.link.up and peer.link.sent <= peer.link.received

    def _owes(self, peer: _Peer) -> bool:
        return peer.lacks_news or peer.asked or peer.link.received > peer.link.sent

    def _file(self, inbox: list[_Heard], heard: _Heard) -> list[_Heard]:
        return [*inbox, heard][-_INBOX_MAX:]

    def _collect(self, peer: _Peer) -> _Heard | None:
        due = len(peer.inbox) - max(peer.link.received - peer.link.sent, 0)
        if due <= 0:
            return None
        heard = peer.inbox[due - 1]
        del peer.inbox[:due]
        return heard
