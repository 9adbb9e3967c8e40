"""One end of the link between two agents, over a channel that loses, repeats and reorders.

Each end numbers the parcels that it sends, and every message says how many have arrived.

A *paired* link delivers every parcel exactly once and in order. An end may send parcel n + 1
only when it has the other's parcel n, so at most two are ever under way, and neither agent can
drain its weight into a slow or dead neighbour. An *unpaired* link delivers only the latest.

After a restart an end's numbers may be behind, since they come from a checkpoint. So it cuts no
parcel until it is *greeted*: until a message names its new incarnation. From then on the peer
ignores the old incarnation, and both ends can jump to the other's numbers.
"""

import math
from typing import NamedTuple

from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.protocol.messages import Exchange, LinkReport, Peer

# An acknowledgement waits this long for a parcel to ride on.
ACK_DELAY_S = 0.02
SILENT_AFTER_S = 2.0


class Parcel(NamedTuple):
    number: int
    round: int
    weight: float
    news: bool
    arrays: bytes


class Delivery(NamedTuple):
    parcel: Parcel
    state: Arrays
    """The parcel's arrays, decoded and checked."""


class Link:
    def __init__(self, peer: Peer, epoch: int, incarnation: int) -> None:
        self.peer = peer
        self.paired = True
        self.heartbeat_s = 5.0
        self.sent = self.settled = self.received = 0
        self.outbox: list[Parcel] = []
        self.inbox: list[Delivery] = []
        self.latest: Delivery | None = None
        """The last one that was used."""
        self.stale = True
        """Whether the peer has yet to be sent this agent's news."""
        self.up = False
        """Greeted, and not fallen silent since."""
        self.round_heard = 0
        """The round of the peer's latest parcel."""
        self.peer_round = 0
        """The round that the peer is known to have reached."""
        self.round_trip_s = 0.0
        self.resent = self.bytes_sent = self.bytes_received = 0
        self._epoch, self._incarnation, self._heard = epoch, incarnation, 0
        self._early: Delivery | None = None
        self._clock_offset: float | None = None
        self._tries, self._asked = 0, False
        self._slowest_s = 0.0
        self._retry_at, self._answer_at, self._unanswered_since = -math.inf, math.inf, math.inf

    @property
    def ready(self) -> bool:
        """Whether a new parcel may be sent."""
        return self.up and self.peer.weight > 0 and (self.sent <= self.received or not self.paired)

    @property
    def owes(self) -> bool:
        """Whether the peer should get a parcel: for this agent's news, or in return for its own."""
        behind = self.paired and self.received > self.sent
        return self.peer.weight > 0 and (self.stale or self._asked or behind)

    @property
    def due(self) -> float:
        """When `poll` has something to send."""
        return min(self._retry_at, self._answer_at)

    def wake(self) -> None:
        """The peer may have come back or moved: if it is down, try it at once."""
        if not self.up:
            self._tries, self._retry_at = 0, -math.inf

    def send(self, round: int, arrays: bytes, now: float) -> Exchange:
        if not self.outbox:
            self._retry_at = now + self._patience_s()
        self.sent += 1
        parcel = Parcel(self.sent, round, self.peer.weight, self.stale, arrays)
        self.outbox = [*self.outbox, parcel] if self.paired else [parcel]
        self.stale = self._asked = False
        self._unanswered_since = min(self._unanswered_since, now)
        return self._message(now, False, parcel)

    def poll(self, now: float) -> list[Exchange]:
        """The greetings, resends, heartbeats and acknowledgements that are due."""
        if now >= self._retry_at:
            if self.outbox or self.peer.weight > 0:
                return self._retry(now)
            self._retry_at = now + self.heartbeat_s
        return [self._message(now, False)] if now >= self._answer_at else []

    def wants(self, message: Exchange) -> bool:
        """Whether `receive` would keep this message's parcel, so that it is worth decoding."""
        return (
            message.number > self.received
            and message.heard == self._incarnation
            and message.incarnation >= self._heard
        )

    def receive(self, message: Exchange, delivery: Delivery | None, now: float) -> None:
        if message.incarnation < self._heard:
            raise MessageError("replayed", "it is from before the sender's restart")
        if message.incarnation > self._heard:
            self._heard, self._early = message.incarnation, None
            self.round_heard = self.peer_round = 0
            self.up, self.stale = False, True
        self._clock_offset = message.stamp - now
        if message.heard != self._incarnation:
            self.up, self._retry_at, self._answer_at = False, now, now
            return
        if message.ask or message.arrays is not None:
            self._answer_at = min(self._answer_at, now if message.ask else now + ACK_DELAY_S)
        if message.echo is not None:
            self._time(now - message.echo)
        self._settle(message.received, now)
        if self.paired:
            self._keep_in_order(message.settled, delivery)
        elif delivery is not None:
            # The oldest may be the one for this round, and the newest the one for the next.
            self.inbox = [*self.inbox[:1], delivery]
            self.received = message.number
        else:
            self.received = max(self.received, message.settled)
        # A peer that is moving needs answers, even from an agent whose own pulls cancel out.
        self._asked |= delivery is not None and message.news
        self.peer_round = max(self.peer_round, message.round)
        if delivery is not None:
            self.round_heard = message.round

    def report(self, *, pending: bool, unreachable: bool) -> LinkReport:
        return LinkReport(
            self.peer.name,
            self.up,
            unreachable,
            pending or bool(self.outbox),
            self.sent,
            self.received,
            self.resent,
            self.bytes_sent,
            self.bytes_received,
            self.round_trip_s,
        )

    def _retry(self, now: float) -> list[Exchange]:
        self._unanswered_since = min(self._unanswered_since, now)
        if now - self._unanswered_since > max(SILENT_AFTER_S, 4 * self.round_trip_s):
            self.up = False
        self._tries = min(self._tries + 1, 30)
        patience_s = self._patience_s()
        backoff_s = min(patience_s * 1.5**self._tries, self.heartbeat_s / 5)
        self._retry_at = now + max(patience_s, backoff_s)
        if not (self.up and self.outbox):
            return [self._message(now, True)]
        self.resent += len(self.outbox)
        return [self._message(now, False, parcel) for parcel in self.outbox]

    def _settle(self, number: int, now: float) -> None:
        """The peer is alive, and has this end's parcels up to `number`."""
        progress = number > self.settled
        if progress:
            self.settled, self.sent = number, max(self.sent, number)
            self.outbox = [parcel for parcel in self.outbox if parcel.number > number]
        if not self.outbox:
            self._tries, self._retry_at = 0, now + self.heartbeat_s
        elif not self.up:
            self._tries, self._retry_at = 0, now
        elif progress:
            self._tries, self._retry_at = 0, now + self._patience_s()
        self.up, self._unanswered_since = True, math.inf

    def _keep_in_order(self, settled: int, delivery: Delivery | None) -> None:
        self.received = max(self.received, settled)
        for arrival in (delivery, self._early):
            if arrival is None:
                continue
            # A peer that keeps to the pairing never fills the inbox.
            if arrival.parcel.number == self.received + 1 and len(self.inbox) < 4:
                self.received += 1
                self.inbox.append(arrival)
            elif arrival is delivery and arrival.parcel.number > self.received:
                self._early = arrival
        if self._early is not None and self._early.parcel.number <= self.received:
            self._early = None

    def _time(self, sample_s: float) -> None:
        """Smooth the round trip. One wild sample, as after an outage, moves it little."""
        sample_s = min(max(sample_s, 1e-6), 60.0)
        self._slowest_s = max(min(sample_s, 4 * self._slowest_s + 0.1), 0.9 * self._slowest_s)
        known_s = min(self.round_trip_s, 8 * sample_s) or sample_s
        self.round_trip_s = known_s + (min(sample_s, 4 * known_s + 0.1) - known_s) / 4

    def _patience_s(self) -> float:
        return max(1.5 * self.round_trip_s, self._slowest_s) + 2 * ACK_DELAY_S

    def _message(self, now: float, ask: bool, parcel: Parcel | tuple[()] = ()) -> Exchange:
        echo = None if self._clock_offset is None else now + self._clock_offset
        self._answer_at, self._clock_offset = math.inf, None
        header = self._epoch, self._incarnation, self._heard, self.received, self.settled
        return Exchange(*header, now, echo, ask, *parcel)
