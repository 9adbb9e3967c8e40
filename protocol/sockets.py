"""Encrypted ZeroMQ sockets on an asyncio loop: one that listens, and one that dials."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Callable

import zmq
from zmq.utils import z85

from grassroots.core.errors import NetworkError
from grassroots.protocol.addresses import Address
from grassroots.protocol.codec import FRAME_BYTES_MAX
from grassroots.protocol.keys import KeyPair

# Plain ints: arithmetic on pyzmq's enums costs more than a send.
_EVENTS, _IN, _OUT = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.POLLOUT)
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)
# Ready sockets never yield, so a flood on one must not starve the rest of the loop.
_DRAIN_MAX = 64
_OPTIONS = {
    zmq.LINGER: 0,
    zmq.SNDHWM: 32,
    zmq.RCVHWM: 32,
    # Up to here the codec counts an oversized frame. A larger one costs its sender the connection.
    zmq.MAXMSGSIZE: 2 * FRAME_BYTES_MAX,
    # ZeroMQ's own heartbeats can abort the process, so TCP finds dead connections instead.
    zmq.TCP_MAXRT: 5_000,
    zmq.TCP_KEEPALIVE: 1,
    # Only where the protocol's own heartbeats have stopped: a probe costs as much as one.
    zmq.TCP_KEEPALIVE_IDLE: 3_600,
    zmq.CONNECT_TIMEOUT: 2_000,
    zmq.HANDSHAKE_IVL: 10_000,
    zmq.RECONNECT_IVL: 50,
    zmq.RECONNECT_IVL_MAX: 1_000,
}


class Reader:
    """A socket that calls `_read` for each message that arrives."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], kind: int) -> None:
        try:
            self.socket = context.socket(kind)
        except zmq.ZMQError as error:
            raise NetworkError(f"cannot open a socket: {error}; raise `ulimit -n`") from error
        for option, value in _OPTIONS.items():
            self.socket.set(option, value)
        self._loop = asyncio.get_running_loop()
        self._descriptor = self.socket.fileno()
        self._loop.add_reader(self._descriptor, self.drain)

    def drain(self) -> None:
        """Read what has arrived. Call it after a send too: the descriptor is edge-triggered."""
        if self.socket.closed:
            return
        for _ in range(_DRAIN_MAX):
            if not self._events() & _IN:
                return
            self._read()
        self._loop.call_soon(self.drain)

    def close(self, linger_ms: int = 0) -> None:
        self._loop.remove_reader(self._descriptor)
        self.socket.close(linger_ms)

    def _events(self) -> int:
        events: int = self.socket.get(_EVENTS)  # type: ignore[assignment]
        return events

    def _read(self) -> None:
        raise NotImplementedError

    def _last_frame(self) -> zmq.Frame:
        """Messages have one frame. Of any other, only the last frame is looked at."""
        frame = self.socket.recv(_NOBLOCK, False)
        while frame.more:
            frame = self.socket.recv(_NOBLOCK, False)
        return frame


class Gate(Reader):
    """The ZAP handler. Without one, CURVE admits any key and does not say whose it is."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], admits: Callable[[str], bool]):
        super().__init__(context, zmq.REP)
        self._admits = admits
        self.socket.bind("inproc://zeromq.zap.01")
        self.drain()

    def _read(self) -> None:
        version, request, _, _, _, mechanism, *credentials = self.socket.recv_multipart()
        key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
        status = b"200" if key and self._admits(key.decode()) else b"400"
        self.socket.send_multipart([version, request, status, b"", key, b""])


class HandshakeWatch(Reader):
    """Counts a socket's failed handshakes: the only trace that a wrong key leaves."""

    def __init__(self, watched: Reader, events: int) -> None:
        super().__init__(watched.socket.context, zmq.PAIR)
        self.failures = 0
        self._watched = watched
        endpoint = f"inproc://handshakes-{secrets.token_hex(8)}"
        watched.socket.monitor(endpoint, events)
        # A full monitor would block ZeroMQ's I/O thread.
        self.socket.rcvhwm = 0
        self.socket.connect(endpoint)
        self.drain()

    def close(self, linger_ms: int = 0) -> None:
        self._watched.socket.disable_monitor()
        super().close()

    def _read(self) -> None:
        self._last_frame()
        self.failures += 1
        # ZeroMQ backs off only while TCP fails, so it would offer the wrong key 20 times a second.
        if isinstance(self._watched, Dialler):
            self._watched.disconnect()


class Listener(Reader):
    """Accepts connections, and hands on each frame with its sender's key and the way back."""

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        keys: KeyPair,
        on_frame: Callable[[str, bytes, bytes], None],
    ) -> None:
        super().__init__(context, zmq.ROUTER)
        self._on_frame = on_frame
        self.socket.curve_server = True
        self.socket.curve_secretkey = keys.secret.encode()
        self.socket.zap_domain = b"grassroots"
        self.socket.router_mandatory = True
        self.socket.backlog = 1_024
        # Some builds of libzmq lack this option. The gate is always up before the listener.
        with contextlib.suppress(zmq.ZMQError):
            self.socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)

    def bind(self, address: Address) -> Address:
        """Listen on a numeric address, and return it with the port that was taken."""
        self.socket.ipv6 = ":" in address.host
        try:
            self.socket.bind(f"tcp://{address}")
        except zmq.ZMQError as error:
            raise NetworkError(
                f"cannot listen on {address}: {os.strerror(error.errno or 0)}"
            ) from None
        self.drain()
        return Address(address.host, int(self.socket.get_string(zmq.LAST_ENDPOINT).split(":")[-1]))

    def send(self, route: bytes, frame: bytes) -> bool:
        """Whether the connection still exists. A frame that meets a full queue is dropped."""
        try:
            self.socket.send(route, _NOBLOCK | _MORE)
            self.socket.send(frame, _NOBLOCK)
        except zmq.ZMQError as error:
            return error.errno == zmq.EAGAIN
        return True

    def _read(self) -> None:
        route = self.socket.recv(_NOBLOCK)
        frame = self._last_frame()
        self._on_frame(str(frame.get("User-Id")), frame.bytes, route)


class Dialler(Reader):
    """One connection to the holder of `key`."""

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        keys: KeyPair,
        key: str,
        on_frame: Callable[[str, bytes, None], None],
    ) -> None:
        super().__init__(context, zmq.DEALER)
        self.connected = False
        self._key, self._on_frame = key, on_frame
        self._waiting: bytes | None = None
        self.socket.curve_secretkey = keys.secret.encode()
        self.socket.curve_publickey = keys.public.encode()
        self.socket.curve_serverkey = key.encode()
        self.socket.immediate = True
        # An empty frame on each connection gives a listener that has restarted the way back.
        self.socket.probe_router = True
        # Nobody who could guess the route can take it over once this connection closes.
        self.socket.routing_id = b"r" + secrets.token_bytes(16)

    def connect(self, address: Address) -> None:
        self.socket.ipv6 = ":" in address.host
        self.socket.connect(f"tcp://{address}")
        self.drain()

    def disconnect(self) -> None:
        with contextlib.suppress(zmq.ZMQError):  # It may have done so already.
            self.socket.disconnect(self.socket.get_string(zmq.LAST_ENDPOINT))
        self.drain()

    def send(self, frame: bytes) -> None:
        """Send now or, if nothing newer comes first, as soon as the connection is made."""
        try:
            self.socket.send(frame, _NOBLOCK)
            self._waiting = None
        except zmq.Again:
            self._waiting = frame

    def _events(self) -> int:
        events = super()._events()
        self.connected = bool(events & _OUT)
        if self.connected and self._waiting is not None:
            self.send(self._waiting)
            return super()._events()
        return events

    def _read(self) -> None:
        self._on_frame(self._key, self._last_frame().bytes, None)
