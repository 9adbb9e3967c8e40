"""Frames to and from peers that are known by their keys, over whichever connection works.

One end of a link dials first. If nothing comes of that, the other end dials too. An answer goes
back the way the peer was last heard. Delivery is not promised: the state machines resend.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import zmq

from grassroots.core.errors import GrassrootsError, NetworkError
from grassroots.protocol.addresses import Address, resolve
from grassroots.protocol.keys import KeyPair
from grassroots.protocol.sockets import Dialler, Gate, HandshakeWatch, Listener, Reader

# Time for the first end's handshake, so that most links have only one connection.
SECOND_DIAL_S = 1.0
# A socket that was turned away never connects again, so it is replaced: soon at first, since a
# neighbour may simply not have had its roster yet, and then slowly enough for any handshake.
REDIAL_S = (0.25, 0.5, 1.0, 2.0, 3.0)
# Anyone with the coordinator's public key can connect, so the ways back are bounded.
_ROUTES_MAX = 8_192


@dataclass
class _Contact:
    address: str | None
    dial_at: float
    dialler: Dialler | None = None
    connecting: asyncio.Task[None] | None = None
    watch: HandshakeWatch | None = None
    failures: int = 0


class Transport:
    def __init__(self, keys: KeyPair, on_frame: Callable[[str, bytes], None]) -> None:
        self._keys, self._on_frame = keys, on_frame
        self._loop = asyncio.get_running_loop()
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._contacts: dict[str, _Contact] = {}
        self._routes: dict[str, bytes] = {}
        self._listener: Listener | None = None
        self._gate: Gate | None = None
        self._watch: HandshakeWatch | None = None
        self._server: str | None = None

    async def listen(self, address: Address, *, anyone: bool = False) -> Address:
        """Accept the keys given to `know`, or else `anyone` who knows this end's public key."""
        try:
            numeric = await resolve(address)
        except OSError as error:
            raise NetworkError(f"cannot listen on {address}: {error.strerror or error}") from None
        if self._listener is None:
            self._gate = Gate(self._context, lambda key: anyone or key in self._contacts)
            self._listener = Listener(self._context, self._keys, self._receive)
            if anyone:
                self._watch = HandshakeWatch(self._listener, zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL)
        return self._listener.bind(numeric)

    def know(self, addresses: Mapping[str, str | None], *, server: str | None = None) -> None:
        """Set the peers: each key's address, if it has one. The `server` never dials back."""
        self._server = server
        for key in list(self._contacts):
            if key not in addresses or addresses[key] != self._contacts[key].address:
                self._hang_up(self._contacts.pop(key))
                self._routes.pop(key, None)
        for key in addresses.keys() - self._contacts.keys():
            first = key == server or self._listener is None or self._keys.public < key
            dial_at = -math.inf if first else self._loop.time() + SECOND_DIAL_S
            self._contacts[key] = _Contact(addresses[key], dial_at)

    def send(self, frames: Iterable[tuple[str, bytes]]) -> None:
        """Send each frame to its key, without blocking. `on_frame` may be called meanwhile."""
        used: set[Reader] = set()
        for key, frame in frames:
            route = self._routes.get(key)
            if route is not None and self._listener is not None:
                used.add(self._listener)
                if self._listener.send(route, frame):
                    continue
                del self._routes[key]
            if dialler := self._dialler(key):
                used.add(dialler)
                dialler.send(frame)
        for reader in used:
            reader.drain()

    def unreachable(self, key: str) -> bool:
        """Whether dialling this peer has failed for some seconds.

        Asking dials it again if that is due, which `send` does not while the peer's own dial works.
        """
        contact = self._contacts.get(key)
        if contact is None or contact.dialler is None:
            return False
        self._dialler(key)
        return contact.failures >= 3

    def failed_handshakes(self) -> int:
        """How often the wrong key was used: by those who dialled here, or for the `server`."""
        watch = self._contacts[self._server].watch if self._server else self._watch
        return watch.failures if watch else 0

    def close(self, linger_ms: int = 0) -> None:
        """Close every socket. What is queued gets `linger_ms` to leave."""
        for contact in self._contacts.values():
            self._hang_up(contact, linger_ms)
        for reader in (self._watch, self._listener, self._gate):
            if reader is not None:
                reader.close(linger_ms if reader is self._listener else 0)
        self._context.term()

    def _receive(self, key: str, frame: bytes, route: bytes | None) -> None:
        last = self._routes.pop(key, None)
        if route is not None:
            if route != last and key in self._contacts:
                # The peer may have been down until now, so earlier failures say nothing.
                self._contacts[key].failures = 0
            if len(self._routes) >= _ROUTES_MAX:
                del self._routes[next(iter(self._routes))]
            self._routes[key] = route
        if frame:
            self._on_frame(key, frame)

    def _dialler(self, key: str) -> Dialler | None:
        contact = self._contacts.get(key)
        if contact is None or contact.address is None:
            return None
        now = self._loop.time()
        if contact.dialler is not None and contact.dialler.connected:
            contact.failures, contact.dial_at = 0, now + REDIAL_S[-1]
        elif now >= contact.dial_at and (contact.connecting is None or contact.connecting.done()):
            contact.failures += contact.dialler is not None
            contact.dial_at = now + REDIAL_S[min(contact.failures, len(REDIAL_S) - 1)]
            self._dial(key, contact, contact.address)
        return contact.dialler

    def _dial(self, key: str, contact: _Contact, address: str) -> None:
        failed = contact.watch.failures if contact.watch else 0
        self._hang_up(contact)
        contact.dialler = Dialler(self._context, self._keys, key, self._receive)
        if key == self._server:
            contact.watch = HandshakeWatch(contact.dialler, zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL)
            contact.watch.failures = failed if contact.failures else 0
        contact.connecting = self._loop.create_task(self._connect(contact.dialler, address))

    @staticmethod
    async def _connect(dialler: Dialler, address: str) -> None:
        # Given a name, ZeroMQ would look it up in its I/O thread and stall every link.
        try:
            dialler.connect(await resolve(Address.parse(address)))
        except (OSError, GrassrootsError, zmq.ZMQError):
            return  # The peer shows as unreachable, and is dialled again.

    @staticmethod
    def _hang_up(contact: _Contact, linger_ms: int = 0) -> None:
        if contact.connecting is not None:
            contact.connecting.cancel()
        for reader in (contact.watch, contact.dialler):
            if reader is not None:
                reader.close(linger_ms)
        contact.watch = contact.dialler = None
