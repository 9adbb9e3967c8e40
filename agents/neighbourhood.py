"""An agent's links, as its roster changes.

A link that leaves the roster is *retired*: it carries no new parcels, but those under way are
still delivered. Only the receiver knows whether they arrived, so taking them back at once could
count them twice. They are taken back when the link has been retired for `RETIRED_S`.
"""

import math
from collections.abc import Callable, Collection, Sequence

from grassroots.core.errors import MessageError
from grassroots.core.limits import NEIGHBOURS_MAX
from grassroots.learning.learner import Learner, Neighbour
from grassroots.protocol.codec import decode_arrays, encode
from grassroots.protocol.faults import Injector
from grassroots.protocol.link import Delivery, Link, Parcel
from grassroots.protocol.messages import Exchange, Peer

RETIRED_S = 300.0
HEARTBEAT_S = 5.0


class Neighbourhood:
    def __init__(
        self,
        learner: Learner,
        injector: Injector,
        post: Callable[[tuple[str, bytes]], None],
        *,
        epoch: int,
        incarnation: int,
    ) -> None:
        self.links: dict[str, Link] = {}
        """By the peer's key."""
        self.active: list[Link] = []
        self.returned: list[Neighbour] = []
        self.bytes_sent = 0
        self.due = -math.inf
        """No link needs `poll` before this."""
        self.revision = 0
        """Goes up when the set of peers, or an address, may have changed."""
        self._learner, self._injector, self._post = learner, injector, post
        self._epoch, self._incarnation = epoch, incarnation
        self._expiry: dict[str, float] = {}

    def rewire(self, peers: Sequence[Peer], revoked: Collection[str], now: float) -> None:
        for peer in peers:
            link = self.link(peer)
            link.stale |= not link.peer.weight
            link.peer = peer
            link.wake()
            self._expiry.pop(peer.key, None)
        self.active = [self.links[peer.key] for peer in peers if peer.weight]
        current, settings = {peer.key for peer in peers}, self._learner.settings
        for key, link in list(self.links.items()):
            link.paired = self._learner.conserves or settings.waits
            link.heartbeat_s = max(HEARTBEAT_S, 5 * (settings.interval or 0))
            if key not in current:
                link.peer = link.peer._replace(weight=0.0)
                self._expiry.setdefault(key, now + RETIRED_S)
                if key in revoked:
                    self._forget(key)
        for key in list(self._expiry)[:-NEIGHBOURS_MAX]:
            self._forget(key)
        self.due = now
        self.revision += 1

    def link(self, peer: Peer) -> Link:
        if peer.key not in self.links:
            self.links[peer.key] = Link(peer, self._epoch, self._incarnation)
        return self.links[peer.key]

    def receive(self, link: Link, message: Exchange, now: float) -> None:
        """Raises `MessageError` for a message that is wrong or has been seen before."""
        if message.epoch != self._epoch:
            raise MessageError("epoch", "it belongs to a model from before or after a reset")
        delivery = None
        if message.arrays is not None and link.wants(message):
            state = decode_arrays(message.arrays)
            self._learner.check(state)
            parcel = Parcel(
                message.number, message.round, message.weight, message.news, message.arrays
            )
            delivery = Delivery(parcel, state)
        link.receive(message, delivery, now)
        self.due = min(self.due, link.due)
        if message.arrays is not None and delivery is None:
            raise MessageError("replayed", "its parcel has arrived before, or is out of date")

    def send(self, link: Link, round: int, arrays: bytes, now: float) -> None:
        self._transmit(link, link.send(round, arrays, now), now)
        self.due = min(self.due, link.due)

    def poll(self, round: int, now: float) -> None:
        for key in [key for key, expiry in self._expiry.items() if now >= expiry]:
            self._forget(key)
        self.due = min(self._expiry.values(), default=math.inf)
        for link in self.links.values():
            if now >= link.due:
                for message in link.poll(now):
                    # A greeting tells a newcomer the round, or its first parcel would seem ancient.
                    bare = message.arrays is None
                    self._transmit(link, message._replace(round=round) if bare else message, now)
            self.due = min(self.due, link.due)

    def take_back(self) -> list[Neighbour]:
        """This agent's own parcels that will never be delivered."""
        returned, self.returned = self.returned, []
        return returned

    def _transmit(self, link: Link, message: Exchange, now: float) -> None:
        frame, peer = encode(message), link.peer
        link.bytes_sent += len(frame)
        self.bytes_sent += len(frame)
        if self._injector.send(peer.name, peer.key, frame, now):
            self._post((peer.key, frame))

    def _forget(self, key: str) -> None:
        del self._expiry[key]
        link = self.links.pop(key)
        if self._learner.conserves:
            self.returned += [Neighbour(decode_arrays(p.arrays), p.weight) for p in link.outbox]
        self.revision += 1
