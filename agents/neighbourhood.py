"""An agent's links as its roster changes, and every frame that goes over them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.protocol.budget import Budget
from grassroots.protocol.codec import decode, decode_arrays, encode
from grassroots.protocol.differences import Replica, applied
from grassroots.protocol.faults import Hold, Injector
from grassroots.protocol.items import Difference, Packet, Ping
from grassroots.protocol.link import SILENT_AFTER_S, Link
from grassroots.protocol.messages import Message, Peer

# An agent's sessions are its incarnation times this, plus a count of the links that it has made.
_SESSIONS = 2**20


class Subscriber(Protocol):
    """Whoever uses the links."""

    link_type: type[Link]

    def opened(self, link: Link, now: float) -> None:
        """The link is new, or has begun a new session and dropped what was under way."""

    def closed(self, link: Link, now: float) -> None: ...

    def read(self, item: Message, arrays: Arrays | None) -> Any:
        """An item's content. Raises `MessageError`, and the item is then not acknowledged."""

    def deliver(self, link: Link, content: Any, now: float) -> None: ...


def _unshared(item: bytes, base: int, read: Callable[[], Any]) -> Any:
    return read()


class Medium(NamedTuple):
    """What a host of many agents can do for them more cheaply than each for itself."""

    hold: Hold | None = None
    """Keeps the frames that faults delay, so that the agent need not wake to let them out."""
    share: Callable[[bytes, int, Callable[[], Any]], Any] = _unshared
    """An estimate goes to several neighbours, who can share the work of reading it. This gives
    what `read` does, which for honest agents depends only on the item and its base's `id`."""


class Neighbourhood:
    def __init__(self, name: str, incarnation: int, medium: Medium) -> None:
        self.links: dict[str, Link] = {}
        """By the peer's key."""
        self.active: list[Link] = []
        """Those to neighbours."""
        self.frames: list[tuple[str, bytes]] = []
        """To be sent, each with its receiver's key."""
        self.round = 0
        """The label of this agent's round, which every packet carries."""
        self.bytes_sent = 0
        self.due = -math.inf
        """No link needs `poll` before this."""
        self.revision = 0
        """Goes up when a link comes, goes, falls silent or answers again."""
        self.budget, self.injector = Budget(), Injector(name, medium.hold)
        self._session, self._share = incarnation * _SESSIONS % 2**62, medium.share

    @property
    def greeting_s(self) -> float:
        """A new link that is not up after this long is not worth waiting for."""
        return self.injector.stretched_s(SILENT_AFTER_S)

    def serve(self, subscriber: Subscriber, epoch: int, width: int, heartbeat_s: float) -> None:
        """Drop every link, and make those of the next `rewire` for a new user."""
        self.links, self.active, self._width = {}, [], width
        self._subscriber, self._epoch, self._heartbeat_s = subscriber, epoch, heartbeat_s

    def rewire(self, peers: Sequence[Peer], now: float) -> None:
        old, self.links = self.links, {}
        for peer in peers:
            if (link := old.pop(peer.key, None)) is None:
                self._session += 1
                kind = self._subscriber.link_type
                link = kind(peer, self._epoch, self._session, self._heartbeat_s, self._width)
                self._subscriber.opened(link, now)
            self.links[peer.key], link.peer = link, peer
            link.probe()
        self.active = [link for link in self.links.values() if link.peer.is_neighbour]
        for link in old.values():
            self._subscriber.closed(link, now)
        self.due = now
        self.revision += 1

    def receive(self, link: Link, frame: bytes, now: float) -> None:
        """Raises `MessageError` for a frame that is wrong or has been seen before."""
        link.bytes_received += len(frame)
        message, was_up = decode(frame), link.up
        try:
            if isinstance(message, Packet):
                self._take(link, message, now)
            elif not isinstance(message, Ping):
                raise MessageError("malformed", "a neighbour may only send a packet or a ping")
            elif answer := link.ping(message, now):
                self._transmit(link, answer, now)
        finally:
            if (due := link.due) < self.due:
                self.due = due
            self.revision += link.up != was_up

    def next_round(self) -> None:
        """The label jumps to keep up with the neighbours', so that ages mean rounds."""
        self.round = max([self.round + 1, *[link.peer_round for link in self.links.values()]])

    def send(self, link: Link, item: bytes, now: float, *, ask: bool = False) -> None:
        self._transmit(link, link.send(item, self.round, now, ask=ask), now)
        if (due := link.due) < self.due:
            self.due = due

    def release(self, now: float) -> None:
        """Let out the frames that injected faults have held until now."""
        if now >= self.injector.due:
            revision = self.injector.revision
            self.frames += self.injector.poll(now)
            # Idle links would otherwise not show a fault until their next heartbeat.
            for link in self.links.values() if revision != self.injector.revision else ():
                link.probe()
                self.due = now

    def poll(self, now: float) -> None:
        if now < self.due:
            return
        self.due = math.inf
        for link in self.links.values():
            if now >= (due := link.due):
                was_up = link.up
                for message in link.poll(self.round, now):
                    self._transmit(link, message, now)
                self.revision += link.up != was_up
                due = link.due
            if due < self.due:
                self.due = due

    def _take(self, link: Link, packet: Packet, now: float) -> None:
        if link.greet(packet):
            self._subscriber.opened(link, now)
        content = None
        if packet.item is not None and link.wants(packet):
            content = self._read(link, packet.number, packet.item)
        for delivered in link.receive(packet, content, now):
            self._subscriber.deliver(link, delivered, now)
        if packet.item is not None and content is None:
            raise MessageError("replayed", "its item has arrived before, or is out of date")

    def _read(self, link: Link, number: int, packed: bytes) -> Any:
        item, difference, content = self._share(packed, 0, partial(self._read_whole, packed))
        if difference is not None:
            replicas = link.received_replicas[type(item)]
            base = replicas.base_of(difference)
            read = partial(self._read_difference, item, difference, base)
            _, replica, content = self._share(packed, id(base), read)
            replicas.receive(number, difference, replica, is_early=link.is_early(number))
        return content

    def _read_whole(self, packed: bytes) -> tuple[Message, Difference | None, Any]:
        """The item, and either the difference that it holds or its content."""
        payload = getattr(item := decode(packed), "arrays", None)
        if isinstance(payload, Difference):
            return item, payload, None
        arrays = None if payload is None else decode_arrays(payload)
        return item, None, self._subscriber.read(item, arrays)

    def _read_difference(
        self, item: Message, difference: Difference, base: Replica | None
    ) -> tuple[Replica | None, Replica, Any]:
        """The base is part of the result, so that its `id` stays its own while that is kept."""
        replica = applied(base, difference)
        return base, replica, self._subscriber.read(item, replica.arrays)

    def _transmit(self, link: Link, message: Packet | Ping, now: float) -> None:
        frame, peer = encode(message), link.peer
        # To the link, a frame that the budget stops is one more that was lost.
        if self.budget.pay(size := len(frame), now):
            link.bytes_sent += size
            self.bytes_sent += size
            if self.injector.send(peer.name, peer.key, frame, now):
                self.frames.append((peer.key, frame))
