"""The two ways of exchanging, where a round has no deadline."""

import math

from grassroots.agents.exchange.conserving import Conserving
from grassroots.agents.exchange.latest import Heard, Latest, Partner
from grassroots.protocol.link import InOrder

# A peer that keeps to lockstep is never more than two estimates ahead.
_INBOX_MAX = 4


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
            due = [p for p in self._peers.values() if not p.served and self._owes(p)]
            if not all(peer.is_lost for peer in due):
                return math.inf
        self._awaited = [p for p in self._awaited if p.link.received < p.link.sent]
        return now if all(peer.is_lost for peer in self._awaited) else math.inf

    def _is_ready(self, peer: Partner) -> bool:
        return peer.link.up and peer.link.sent <= peer.link.received

    def _owes(self, peer: Partner) -> bool:
        return peer.lacks_news or peer.asked or peer.link.received > peer.link.sent

    def _file(self, inbox: list[Heard], heard: Heard) -> list[Heard]:
        return [*inbox, heard][-_INBOX_MAX:]

    def _collect(self, peer: Partner) -> Heard | None:
        due = len(peer.inbox) - max(peer.link.received - peer.link.sent, 0)
        if due <= 0:
            return None
        heard = peer.inbox[due - 1]
        del peer.inbox[:due]
        return heard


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
        return [pair.heard.round if pair.heard else -1 for pair in self._gossip.turns]
