"""Rows from an MQTT broker, and scores to one. A lost broker is dialled again, for ever."""

import hashlib
import os
import re
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import Any
from urllib.parse import unquote

from grassroots.core.arrays import Arrays
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.formatting import json_record, json_rows
from grassroots.streams.live.backlog import Backlog
from grassroots.streams.live.messages import Inbox, Message, read_messages
from grassroots.streams.live.topics import is_tag
from grassroots.streams.live.urls import Url
from grassroots.streams.mailbox import batched
from grassroots.streams.sink import LINGER_S, UNSENT_ROWS_MAX, Sink, may_wait
from grassroots.streams.source import Blocks, Source, log

_KEEPALIVE_S = 15
_RETRY_S = (0.1, 5)
_IN_FLIGHT_MAX = 1000
_OURS = re.compile(rb'"t2":[^,]+,"q":[^,]+,"flag":|^\{"agent":".*?","event":"')
"""The scores and events of any agent."""


class _Broker:
    """One connection, kept up by paho's own thread."""

    def __init__(self, url: Url, warn: Callable[[str, str], None], *options: str) -> None:
        self.url, self._warn, self.topic = url, warn, unquote(url.path[1:])
        if not self.topic:
            raise SettingsError(f"{url} names no topic: give mqtt://HOST:PORT/TOPIC")
        self.options = url.options(*options, *["ca", "cert", "key"] * (url.scheme == "mqtts"))
        if self.options.setdefault("qos", "1") not in ("0", "1", "2"):
            raise SettingsError(f"{url}: qos is 0, 1 or 2")
        self._tls = self._tls_context() if url.scheme == "mqtts" else None
        self.refusal: str | None = None
        """Why the broker turned us away, if it has never let us in."""
        self.on_refusal: Callable[[], object] = lambda: None
        self.has_connected, self._is_closed = threading.Event(), False

    def _tls_context(self) -> ssl.SSLContext:
        ca, cert, key = map(self.options.get, ("ca", "cert", "key"))
        if "" in (ca, cert, key) or (key and not cert):
            raise SettingsError(f"{self.url}: ca, cert and key each name a file; key needs cert")
        try:
            context = ssl.create_default_context(cafile=ca)
            if cert:
                context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise SettingsError(f"{self.url}: cannot use its ca, cert or key: {error}") from None
        return context

    def open(self, session: str = "", **callbacks: Callable[..., object]) -> None:
        """The broker keeps a named `session`, and its messages, while the client is away."""
        url = self.url
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise SettingsError(f"{url} needs: pip install 'grassroots[mqtt]'") from None
        client = Client(CallbackAPIVersion.VERSION2, session, not session, manual_ack=True)
        self.client: Any = client
        if user := url.username or os.environ.get("GRASSROOTS_MQTT_USERNAME"):
            client.username_pw_set(user, url.password or os.environ.get("GRASSROOTS_MQTT_PASSWORD"))
        if self._tls:
            client.tls_set_context(self._tls)
        client.reconnect_delay_set(*_RETRY_S)  # type: ignore[arg-type]
        client.max_inflight_messages_set(_IN_FLIGHT_MAX)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail, client.on_subscribe = self._failed, self._subscribed
        for name, callback in callbacks.items():
            setattr(client, name, callback)
        client.connect_async(url.host, url.port or (8883 if self._tls else 1883), _KEEPALIVE_S)
        client.loop_start()

    def _connected(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if self._is_closed:
            client.disconnect()
        elif reason.is_failure:
            is_final = reason != "Server unavailable"
            self._complain(f"the broker refused the connection: {reason}", is_final=is_final)
        else:
            log.info("%s: connected", self.url)
            self.has_connected.set()
            if client.on_message:  # A broker that restarts may have forgotten the subscription.
                client.subscribe(self.topic, qos=1)

    def _subscribed(self, _client: Any, _data: Any, _id: int, reasons: Any, _more: Any) -> None:
        if reasons[0].is_failure:
            self._give_up("the broker refused the subscription")

    def _failed(self, *_: Any) -> None:
        error = sys.exception()  # paho calls this while it handles it, and passes it no other way.
        is_final = isinstance(error, ssl.SSLCertVerificationError)
        self._complain(f"cannot reach the broker: {error}", is_final=is_final)

    def _disconnected(self, *_: Any) -> None:
        if not (self._is_closed or self.refusal):
            hint = "the broker hung up: does it need mqtts://, or a cert and a key?"
            self._complain("lost the broker" if self.has_connected.is_set() else hint)

    def _complain(self, problem: str, *, is_final: bool = False) -> None:
        self._warn(problem, problem)
        if is_final and not self.has_connected.is_set():
            self._give_up(problem)

    def _give_up(self, problem: str) -> None:
        self.refusal = f"{self.url}: {problem}"
        self.on_refusal()

    def close(self) -> None:
        self._is_closed = True
        self.client.disconnect()


class MqttSource(Source):
    """A message is acknowledged once it is in the backlog, if an agent has given it one."""

    live = True

    def __init__(self, url: Url, reading: Reading) -> None:
        super().__init__(str(url), reading)
        self._broker, self._inbox = _Broker(url, self.warn, "client"), Inbox(self)
        self._broker.on_refusal = self._inbox.close
        self._backlog: Backlog | None = None
        self._latest: deque[tuple[int, str, bytes]] = deque(maxlen=_IN_FLIGHT_MAX)
        """Those whose acknowledgement the broker may have missed."""
        levels = re.sub(r"^\$(?:share/[^/]+|queue)/", "", self._broker.topic).split("/")
        wild = [index for index, level in enumerate(levels) if "+" in level or "#" in level]
        if "#" in levels[:-1] or any(len(levels[index]) > 1 for index in wild):
            raise SettingsError(f"{url}: + stands for one whole level of a topic, # for the last")
        self._named_from = min(wild, default=len(levels) - 1 if reading.period else None)

    def _session(self) -> str:
        # Every broker takes 23 letters and digits. Another topic must not inherit the subscription.
        digest = self.folder and hashlib.sha256(f"{self.key} {self._broker.topic}".encode())
        own = f"grassroots{digest.hexdigest()[:13]}" if digest else ""
        return self._broker.options.get("client") or own

    def saved(self, position: Position) -> None:
        if self._backlog and position.is_fleeting:
            self._backlog.forget(position.mark["offset"])

    def generate(self, position: Position | None) -> Blocks:
        position = position if position and position.is_fleeting else None
        self._backlog = Backlog(self.folder / "backlog") if self.folder else None
        first, unsaved = position.mark["offset"] if position else 0, []
        for number, (mid, payload, topic, at) in self._backlog.records() if self._backlog else ():
            self._latest.append((mid, topic, payload))
            unsaved += [Message(payload, topic, at, number)] * (number >= first)
        if position and first not in (message.number for message in unsaved[:1]):
            position = Position(position.mark | {"readings": 0}, 0)
        self._broker.open(self._session(), on_message=self._receive)
        with closing(self._broker), closing(self._inbox):
            yield from read_messages(chain(batched(unsaved), self._batches()), self, position)

    def _batches(self) -> Iterator[list[Message]]:
        yield from self._inbox.batches()
        if self._broker.refusal:
            raise NetworkError(self._broker.refusal)

    def _receive(self, client: Any, _data: Any, received: Any) -> None:
        if self.closed.is_set():
            return
        start, payload = self._named_from, received.payload
        topic = "" if start is None else received.topic.split("/", start)[-1] or received.topic
        is_repeat = received.dup and (received.mid, topic, payload) in self._latest
        # A retained message is an old one. Only a mode stands until it is next published.
        is_old = received.retain and not is_tag(topic, self.reading)
        if not (is_repeat or is_old or _OURS.search(payload)):
            message = Message(payload, topic, time.time())
            if received.qos or self._inbox.admits(message):
                self._inbox.deliver(self._kept(message, received.mid))
        client.ack(received.mid, received.qos)

    def _kept(self, message: Message, mid: int) -> Message:
        self._latest.append((mid, message.topic, message.payload))
        if self._backlog is None:
            return message
        try:
            self._backlog.append(mid, message.payload, message.topic, message.at)
        except OSError as error:
            self.warn("backlog", f"a restart would lose the latest rows: {error.strerror}")
        return message._replace(number=self._backlog.number)


class MqttSink(Sink):
    """Rows go to TOPIC and events to TOPIC/events. paho queues them while the broker is away."""

    def __init__(self, url: Url) -> None:
        super().__init__(str(url))
        self._broker = _Broker(url, self.warn, "qos")
        if set(self._broker.topic) & set("+#"):
            raise SettingsError(f"{url}: scores go to one topic, which cannot hold + or #")
        self._qos = int(self._broker.options["qos"])
        self._unsent, self._changed = 0, threading.Condition()
        self._broker.open(on_publish=lambda *_: self._count(-1), on_socket_close=self._cut_off)

    def write(self, table: Arrays) -> None:
        client, is_patient = self._broker.client, may_wait()
        if is_patient and not (self._unsent or self.dropped):
            self._broker.has_connected.wait(LINGER_S)
        for row in json_rows(table):
            while is_patient and client.is_connected() and not self._falls_to(UNSENT_ROWS_MAX - 1):
                pass
            self._publish(self._broker.topic, row, self._qos, UNSENT_ROWS_MAX)

    def event(self, record: Mapping[str, Any]) -> None:
        topic = f"{self._broker.topic}/events"
        self._publish(topic, json_record(record), self._qos or 1, 2 * UNSENT_ROWS_MAX)

    def _publish(self, topic: str, content: bytes, qos: int, unsent_max: int) -> None:
        client = self._broker.client
        if self._unsent >= unsent_max or not (qos or client.is_connected()):
            self.drop(1)
        else:
            self._count(1)
            client.publish(topic, content, qos)

    def _count(self, change: int) -> None:
        with self._changed:
            self._unsent = max(0, self._unsent + change)
            self._changed.notify_all()

    def _cut_off(self, *_: Any) -> None:
        if self._unsent and not self._qos:  # paho forgets these.
            self.drop(self._unsent)
            self._count(-self._unsent)

    def _falls_to(self, unsent: int) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._unsent <= unsent, LINGER_S)

    def close(self) -> None:
        while (unsent := self._unsent) and self._falls_to(unsent - 1 if may_wait() else 0):
            pass
        if unsent:
            self._count(-unsent)
            self.drop(unsent)
        self._broker.close()
