"""One end of the link between two agents, over a channel that loses, repeats and reorders.

A link carries numbered items, and knows nothing of what they hold. Its numbers belong to one
*session*. An end that starts afresh, as after a restart, takes a higher session and sends nothing
but greetings until the peer has named it. The peer then drops what was under way, and both ends
number from 1 again. So nothing of a link is ever stored.

`InOrder` delivers every item of a session exactly once. `Newest` delivers only the latest.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

from grassroots.core.errors import MessageError
from grassroots.protocol.items import Packet, Ping
from grassroots.protocol.messages import LinkReport, Peer
from grassroots.protocol.replicas import Replicas
from grassroots.protocol.round_trip import RoundTrip

# An acknowledgement waits this long for an item to ride on.
ACK_DELAY_S = 0.02
# Several resends fit in this time, so a link that is only lossy stays up.
SILENT_AFTER_S = 2.0
# A peer that has been silent for a while is tried after this share of that while.
_OUTAGE_SHARE = 0.1
# Items that overtake a lost one are kept up to this far ahead. Any others are simply resent.
_EARLY_MAX = 16
# TCP sends about this much in its first round trip. The rest is given the time of a slow uplink.
_SMALL_BYTES = 2**14
_BYTES_PER_S = 4e5
# A report names a session in two bytes: by its remainder after this prime.
_SESSION_TAGS = 65_521
# Each try waits this many times as long as the last. The count stops before the power overflows.
_BACK_OFF, _TRIES_MAX = 1.5, 30
# More than the first few greetings on a link take.
_TRIED_BYTES = 300


def is_down(end: "Link | LinkReport") -> bool:
    """A link that has only just been made is not up either, but has had no time to come up."""
    return not end.up and end.bytes_sent > _TRIED_BYTES


class Link(ABC):
    def __init__(
        self, peer: Peer, epoch: int, session: int, heartbeat_s: float, width: int = 0
    ) -> None:
        """Every packet carries the `epoch` and the `width` of its sender's model."""
        self.peer, self._width = peer, width
        self.up = False
        """Greeted, and not fallen silent since."""
        self.resent = self.bytes_sent = self.bytes_received = 0
        self._epoch, self._session, self._heartbeat_s = epoch, session, heartbeat_s
        self._round_trip = RoundTrip()
        self._begin(0)

    def _begin(self, heard: int) -> None:
        self.sent = self.received = self.acknowledged = 0
        self.sent_replicas = defaultdict[type, Replicas](Replicas)
        self.received_replicas = defaultdict[type, Replicas](Replicas)
        """For compressed items, by their kind."""
        self.outbox: list[tuple[int, bytes]] = []
        """The numbered items that the peer has not acknowledged."""
        self.peer_round = 0
        self.up, self._heard, self._tries = False, heard, 0
        self._early: dict[int, Any] = {}
        self._clock_offset: float | None = None
        self._retry_at, self._answer_at, self._unanswered_since = -math.inf, math.inf, math.inf

    @property
    def due(self) -> float:
        """When `poll` has something to send."""
        return self._retry_at if self._retry_at < self._answer_at else self._answer_at

    @property
    def round_trip_s(self) -> float:
        return self._round_trip.usual_s

    def probe(self) -> None:
        """The peer may have come, gone or moved: find out at once."""
        if not (self.up and self.outbox):
            self._tries, self._retry_at = 0, -math.inf

    def send(self, item: bytes, round: int, now: float, *, ask: bool = False) -> Packet:
        """With `ask`, the peer acknowledges it at once."""
        was_idle = not self.outbox
        self.sent += 1
        self._keep((self.sent, item))
        if was_idle:
            self._retry_at = now + self._patience_s()
        if now < self._unanswered_since:
            self._unanswered_since = now
        return self._packet(now, ask, round, self.sent, item)

    def poll(self, round: int, now: float) -> list[Packet | Ping]:
        """The greetings, resends, heartbeats and acknowledgements that are due."""
        if now >= self._retry_at:
            return self._retry(round, now)
        return [self._packet(now, False, round)] if now >= self._answer_at else []

    def ping(self, message: Ping, now: float) -> Ping | None:
        """The answer to a heartbeat. An end that is not up greets the peer instead."""
        if not self.up:
            self._retry_at = now
            return None
        if not self.outbox:
            self._settle(0, now)
        return Ping(False) if message.ask else None

    def greet(self, packet: Packet) -> bool:
        """Whether this packet begins a new session. Raises `MessageError` for an ended one's."""
        # The link stays down until both ends have had the roster that added the columns.
        if packet.width not in (0, self._width):
            raise MessageError("epoch", "it belongs to a model of fewer or more columns")
        if packet.epoch != self._epoch:
            raise MessageError("epoch", "it belongs to a model from before or after a reset")
        if packet.session < self._heard:
            raise MessageError("replayed", "it is from before the sender's restart")
        if is_new := packet.session > self._heard:
            self._begin(packet.session)
        return is_new

    def wants(self, packet: Packet) -> bool:
        """Whether `receive` would keep this packet's item, so that it is worth decoding."""
        is_new = packet.number > self.received and packet.number not in self._early
        return is_new and packet.heard == self._session

    def is_early(self, number: int) -> bool:
        """Whether this item must wait for an earlier one."""
        return False

    def receive(self, packet: Packet, content: Any, now: float) -> list[Any]:
        """Take a packet after `greet`, with its item's decoded `content` if that was wanted.

        Returns the contents that are now delivered.
        """
        self._clock_offset = packet.stamp - now
        if packet.heard != self._session:
            self.up, self._retry_at = False, now
            return []
        if packet.ask:
            self._answer_at = min(self._answer_at, now)
        elif packet.item is not None and self._answer_at == math.inf:
            self._answer_at = now + ACK_DELAY_S
        if packet.echo is not None:
            self._round_trip.add(now - packet.echo)
        self._settle(packet.received, now)
        if packet.round > self.peer_round:
            self.peer_round = packet.round
        return [] if content is None else self._deliver(packet.number, content)

    def report(self, *, pending: bool, unreachable: bool) -> LinkReport:
        return LinkReport(
            self.peer.name,
            self.up,
            unreachable,
            pending,
            (self._session + self._heard) % _SESSION_TAGS,
            self.sent,
            self.received,
            self.resent,
            self.bytes_sent,
            self.bytes_received,
            self.round_trip_s,
        )

    @abstractmethod
    def _keep(self, numbered: tuple[int, bytes]) -> None:
        """Put an item in the outbox."""

    @abstractmethod
    def _deliver(self, number: int, content: Any) -> list[Any]: ...

    @abstractmethod
    def _arrived(self, number: int) -> range:
        """The items that the peer must have had, if it acknowledges this one."""

    def _retry(self, round: int, now: float) -> list[Packet | Ping]:
        is_heartbeat = self.up and self._unanswered_since == math.inf and not self.outbox
        self._unanswered_since = min(self._unanswered_since, now)
        silent_s = now - self._unanswered_since
        if silent_s > max(SILENT_AFTER_S, 2.5 * self._patience_s()):
            self.up = False
        self._tries = min(self._tries + 1, _TRIES_MAX)
        patience_s = self._patience_s()
        longest_s = min(max(1.0, _OUTAGE_SHARE * silent_s), self._heartbeat_s)
        self._retry_at = now + max(patience_s, min(patience_s * _BACK_OFF**self._tries, longest_s))
        if is_heartbeat and now < self._answer_at:
            return [Ping(True)]
        if not (self.up and self.outbox):
            return [self._packet(now, True, round)]
        self.resent += len(self.outbox)
        return [self._packet(now, False, round, *numbered) for numbered in self.outbox]

    def _settle(self, number: int, now: float) -> None:
        """The peer is alive, and has this end's items up to `number`."""
        if number > self.acknowledged:
            self.acknowledged = number
        for replicas in self.sent_replicas.values():
            replicas.acknowledge(self._arrived(number))
        progress = bool(self.outbox) and number >= self.outbox[0][0]
        if progress:
            self.outbox = [numbered for numbered in self.outbox if numbered[0] > number]
        if not self.outbox:
            # One end is a little later, so that it answers the other's heartbeat and sends none.
            later = self._session < self._heard
            self._tries, self._retry_at = 0, now + self._heartbeat_s * (1 + later / 16)
        elif not self.up:
            self._tries, self._retry_at = 0, now
        elif progress:
            self._tries, self._retry_at = 0, now + self._patience_s()
        self.up, self._unanswered_since = True, math.inf

    def _patience_s(self) -> float:
        return self._round_trip.longest_s + 2 * ACK_DELAY_S

    def _packet(
        self, now: float, ask: bool, round: int, number: int = 0, item: bytes | None = None
    ) -> Packet:
        echo = None if self._clock_offset is None else now + self._clock_offset
        self._answer_at, self._clock_offset = math.inf, None
        epoch, session, heard, received = self._epoch, self._session, self._heard, self.received
        return Packet(
            epoch, session, heard, received, now, echo, ask, round, number, item, self._width
        )


class InOrder(Link):
    """Its user bounds the outbox, by sending little until the peer has answered."""

    def is_early(self, number: int) -> bool:
        return number > self.received + 1

    def _keep(self, numbered: tuple[int, bytes]) -> None:
        self.outbox.append(numbered)

    def _arrived(self, number: int) -> range:
        return range(number + 1)

    def _patience_s(self) -> float:
        """Round trips are timed on small packets, and a large item is costly to send twice."""
        excess = -_SMALL_BYTES
        for _, item in self.outbox:
            excess += len(item)
        return super()._patience_s() + (excess / _BYTES_PER_S if excess > 0 else 0.0)

    def _deliver(self, number: int, content: Any) -> list[Any]:
        if number <= self.received + _EARLY_MAX:
            self._early[number] = content
        delivered = []
        while self.received + 1 in self._early:
            self.received += 1
            delivered.append(self._early.pop(self.received))
        return delivered


class Newest(Link):
    def _keep(self, numbered: tuple[int, bytes]) -> None:
        self.outbox = [numbered]

    def _arrived(self, number: int) -> range:
        return range(number, number + 1)

    def _deliver(self, number: int, content: Any) -> list[Any]:
        self.received = number
        return [content]
