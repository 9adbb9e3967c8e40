"""Rows from a ZeroMQ socket, and scores to one."""

import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import zmq

from grassroots.core.arrays import Arrays
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.formatting import json_record, json_rows
from grassroots.streams.limits import LINE_BYTES_MAX
from grassroots.streams.live.messages import Inbox, Message, read_messages
from grassroots.streams.live.urls import LOOPBACK, Url
from grassroots.streams.sink import UNSENT_ROWS_MAX, Sink
from grassroots.streams.source import Blocks, Source, log

_UNREAD_MESSAGES_MAX = {"sub": 100_000, "pull": 100}
"""A publisher drops without a word what does not fit, so there must be room for its bursts."""
_UNSENT_EVENTS_MAX = 1000
_LINGER_MS = 1000


class _Endpoint:
    """A PUB or PULL socket binds and a SUB or PUSH socket connects, unless the address says."""

    def __init__(self, url: Url, kinds: tuple[str, str], *extra: str) -> None:
        self.url, self.options = url, url.options("socket", "bind", "connect", *extra)
        self.kind = self.options.get("socket", kinds[0]).lower()
        if self.kind not in kinds:
            raise SettingsError(f"{url}: the socket is {' or '.join(kinds)}, not {self.kind!r}")
        if url.scheme == "tcp" and (not url.port or url.path.strip("/") or url.username):
            raise SettingsError(f"{url} is not of the form tcp://HOST:PORT")
        usually = self.kind in ("pub", "pull") or url.host == "*"
        self._binds = "bind" in self.options or (usually and "connect" not in self.options)

    def open(self, options: Mapping[zmq.SocketOption, int]) -> zmq.Socket[bytes]:
        """A socket with a context of its own, where a slow name server holds up no other."""
        socket: zmq.Socket[bytes] = zmq.Context().socket(getattr(zmq, self.kind.upper()))
        # Keepalive finds a peer that lost power, which would otherwise never be dialled again.
        common = {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 30, zmq.TCP_KEEPALIVE_INTVL: 10}
        common |= {zmq.IPV6: ":" in self.url.host, zmq.LINGER: 0}
        for option, value in (*common.items(), *options.items()):
            socket.set(option, value)
        address = str(self.url).rstrip("/").replace("://localhost:", f"://{LOOPBACK}:")
        try:
            (socket.bind if self._binds else socket.connect)(address)
        except zmq.ZMQError as error:
            socket.context.destroy(0)
            verb = "listen on" if self._binds else "connect to"
            reason = zmq.strerror(error.errno or 0)
            raise NetworkError(f"cannot {verb} {address}: {reason}") from None
        if self._binds and self.url.host not in (LOOPBACK, "localhost", "::1", ""):
            log.warning("%s is open to all who can reach it, without encryption", address)
        return socket


class ZeroMQSource(Source):
    """The last frame of a message is its content. A PULL socket holds its senders back."""

    live = True

    def __init__(self, url: Url, reading: Reading) -> None:
        super().__init__(str(url), reading)
        self._endpoint = _Endpoint(url, ("sub", "pull"), "topic")
        self._topic = self._endpoint.options.get("topic", "").encode()

    def generate(self, position: Position | None) -> Blocks:
        kind, inbox = self._endpoint.kind, Inbox(self)
        # ZeroMQ gives up for good on a peer that passes its limit, so ours is met first.
        options = {zmq.MAXMSGSIZE: 16 * LINE_BYTES_MAX, zmq.RCVHWM: _UNREAD_MESSAGES_MAX[kind]}
        socket = self._endpoint.open(options)
        if kind == "sub":
            socket.subscribe(self._topic)
        threading.Thread(target=self._receive, args=(socket, inbox), daemon=True).start()
        try:
            yield from read_messages(inbox.batches(), self)
        finally:
            inbox.close()
            # This interrupts the receiver, and waits for it and for any name server.
            if not sys.is_finalizing():
                threading.Thread(target=socket.context.term, daemon=True).start()

    def _receive(self, socket: zmq.Socket[bytes], inbox: Inbox) -> None:
        with socket, suppress(zmq.ContextTerminated):
            while not inbox.is_closed:
                frames = socket.recv_multipart()
                if self._topic and len(frames) == 1:
                    frames = frames[0].split(b" ", 1)
                message = Message(frames[-1], at=time.time())
                # A subscription also brings every topic that begins alike.
                is_wanted = self._topic in (b"", frames[0])
                if is_wanted and (self._endpoint.kind == "pull" or inbox.admits(message)):
                    inbox.deliver(message)


class ZeroMQSink(Sink):
    """Two frames a message: the topic, `scores` or `events`, and a JSON object."""

    def __init__(self, url: Url) -> None:
        super().__init__(str(url))
        options = {zmq.SNDHWM: UNSENT_ROWS_MAX, zmq.LINGER: _LINGER_MS, zmq.MAXMSGSIZE: 1024}
        self._socket = _Endpoint(url, ("pub", "push")).open(options)
        self._events: deque[bytes] = deque()

    def write(self, table: Arrays) -> None:
        self._send_events()
        rows = json_rows(table)
        for index, row in enumerate(rows):
            if self._events or not self._send(b"scores", row):
                self.drop(len(rows) - index)
                return

    def event(self, record: Mapping[str, Any]) -> None:
        self._events.append(json_record(record))
        self._send_events()
        if len(self._events) > _UNSENT_EVENTS_MAX:
            self._events.popleft()
            self.drop(1)

    def _send_events(self) -> None:
        """Events that found the queue full are kept, and go before any later row."""
        while self._events and self._send(b"events", self._events[0]):
            self._events.popleft()

    def _send(self, topic: bytes, content: bytes) -> bool:
        with suppress(zmq.Again):
            self._socket.send_multipart((topic, content), zmq.NOBLOCK)
            return True
        return False

    def close(self) -> None:
        if not self._socket.closed:
            self._send_events()
            self.dropped += len(self._events)
            self._socket.context.destroy()
