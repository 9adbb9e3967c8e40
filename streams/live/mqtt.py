"""Rows from an MQTT broker, and scores to one. A lost broker is dialled again, for ever."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from grassroots.core.arrays import Arrays
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks, log
from grassroots.streams.formatting import json_record, json_rows
from grassroots.streams.limits import INBOX_BYTES, POLL_S
from grassroots.streams.live.messages import MESSAGE_OVERHEAD_BYTES, count_dropped, read_messages
from grassroots.streams.live.resampling import Sample, is_single_value, resample
from grassroots.streams.live.urls import Url
from grassroots.streams.mailbox import Mailbox
from grassroots.streams.sinks import QueuedSink
from grassroots.streams.source import Position

_DIGIT = re.compile(rb"\d")
_GREETINGS_MAX = 20
_KEEPALIVE_S = 15
_RETRY_S = (0.1, 5)
_UNACKNOWLEDGED_ROWS_MAX = 100
_UNSENT_MESSAGES_MAX = 1000


class _Message(NamedTuple):
    sample: Sample
    is_retained: bool


class _Broker:
    """One connection, kept up by paho's own thread."""

    def __init__(self, url: Url, warn: Callable[[str, str], None]) -> None:
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise SettingsError(f"{url} needs: pip install 'grassroots[mqtt]'") from None
        self.topic = unquote(url.path[1:])
        if not self.topic:
            raise SettingsError(f"{url} names no topic: give mqtt://HOST:PORT/TOPIC")
        self._url, self._warn = url, warn
        self._tls = url.options(*(("ca", "cert", "key") if url.scheme == "mqtts" else ()))
        self.client: Any = Client(CallbackAPIVersion.VERSION2)
        self.refusal: str | None = None
        """Why the broker turned us away, if it has never let us in."""
        self.on_connect: Callable[[], object] = lambda: None
        self._has_connected = self._is_closed = False

    def open(self) -> None:
        client, url = self.client, self._url
        if username := url.username or os.environ.get("GRASSROOTS_MQTT_USERNAME"):
            client.username_pw_set(
                username, url.password or os.environ.get("GRASSROOTS_MQTT_PASSWORD")
            )
        if url.scheme == "mqtts":
            try:
                client.tls_set(*map(self._tls.get, ("ca", "cert", "key")))
            except (OSError, ValueError) as error:
                raise SettingsError(f"{url}: cannot use its ca, cert or key: {error}") from None
        client.reconnect_delay_set(*_RETRY_S)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail = self._failed
        client.connect_async(
            url.host, url.port or (8883 if url.scheme == "mqtts" else 1883), _KEEPALIVE_S
        )
        client.loop_start()

    def _connected(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if self._is_closed:
            client.disconnect()
        elif reason.is_failure:
            self._warn("refused", f"the broker refused the connection: {reason}")
            if not self._has_connected and reason != "Server unavailable":
                self.refusal = f"{self._url}: the broker refused the connection: {reason}"
        else:
            log.info("%s: connected", self._url)
            self._has_connected = True
            self.on_connect()

    def _failed(self, *_: Any) -> None:
        # paho calls this while it handles the error, and passes the error no other way.
        self._warn("unreachable", f"cannot reach the broker, and will try again: {sys.exception()}")

    def _disconnected(self, *_: Any) -> None:
        if self._has_connected and not self._is_closed:
            self._warn("lost", "lost the broker, and will try again")

    def close(self) -> None:
        self._is_closed = True
        self.client.disconnect()


class MqttSource(BaseSource):
    """A row in each message, or, if messages hold single values, one sensor on each topic."""

    live = True

    def __init__(self, url: Url, reading: Reading) -> None:
        super().__init__(str(url), reading)
        self._broker = _Broker(url, self.warn)
        self._inbox: Mailbox[_Message] = Mailbox(INBOX_BYTES)
        levels = self._broker.topic.split("/")
        wild = [index for index, level in enumerate(levels) if "+" in level or "#" in level]
        if "#" in levels[:-1] or any(len(levels[index]) > 1 for index in wild):
            raise SettingsError(f"{url}: + stands for one whole level of a topic, # for the last")
        self._shared_levels = min(wild, default=len(levels) - 1)
        self._has_many_topics = bool(wild)

    def generate(self, position: Position | None) -> Blocks:
        broker = self._broker
        broker.client.on_message, broker.client.on_subscribe = self._receive, self._subscribed
        # A broker that restarts has forgotten the subscription.
        broker.on_connect = lambda: broker.client.subscribe(broker.topic, qos=1)
        broker.open()
        try:
            batches = self._batches()
            head = self._until_a_number(batches)
            batches = chain([head], batches)
            if self.reading.period or self._holds_single_values(head):
                yield from resample(([m.sample for m in batch] for batch in batches), self)
            else:
                # A retained row is an old one, and comes again with every connection.
                fresh = (
                    [m.sample.payload for m in batch if not m.is_retained] for batch in batches
                )
                yield from read_messages(fresh, self)
        finally:
            broker.close()

    def _until_a_number(self, batches: Iterator[list[_Message]]) -> list[_Message]:
        """A status such as `online` does not show what kind of feed this is."""
        head: list[_Message] = []
        for batch in batches:
            head = head[-_GREETINGS_MAX:] + batch
            if any(_DIGIT.search(message.sample.payload) for message in batch):
                break
        return head

    def _holds_single_values(self, messages: list[_Message]) -> bool:
        payloads = filter(_DIGIT.search, (message.sample.payload for message in messages))
        decimal = self.reading.decimal
        return self._has_many_topics and any(is_single_value(p, decimal) for p in payloads)

    def _batches(self) -> Iterator[list[_Message]]:
        wait_s = min(POLL_S, (self.reading.period or 1) / 10)
        while not self.closed.is_set():
            if self._broker.refusal:
                raise NetworkError(self._broker.refusal)
            yield self._inbox.take(wait_s) or []

    def _subscribed(self, _client: Any, _data: Any, _id: int, reasons: Any, _more: Any) -> None:
        if reasons[0].is_failure:
            self._broker.refusal = f"{self.origin}: the broker refused the subscription"

    def _receive(self, _client: Any, _data: Any, message: Any) -> None:
        name = message.topic.split("/", self._shared_levels)[-1]
        item = _Message(Sample(name, message.payload, time.monotonic()), message.retain)
        if not self._inbox.put(item, len(message.payload) + len(name) + MESSAGE_OVERHEAD_BYTES):
            count_dropped(self)


class MqttSink(QueuedSink):
    """Rows go to TOPIC and events to TOPIC/events, each at least once while it fits the queue."""

    def __init__(self, url: Url) -> None:
        self._broker = broker = _Broker(url, self.warn)
        if set(broker.topic) & set("+#"):
            raise SettingsError(f"{url}: scores go to one topic, which cannot hold + or #")
        super().__init__(str(url))
        self._acknowledged = threading.Condition()
        self._waiting = 0
        self._is_closed = False
        broker.client.max_queued_messages_set(_UNSENT_MESSAGES_MAX)
        broker.client.max_inflight_messages_set(_UNSENT_MESSAGES_MAX)
        broker.client.on_publish = lambda *_: self._count(-1)
        broker.open()

    def write(self, table: Arrays) -> None:
        if rows := json_rows(table):
            self.queue(b"\n".join(rows), len(rows))

    def send(self, data: bytes, rows: int) -> None:
        for row in data.split(b"\n"):
            # paho's queue is kept nearly empty, so that an event always finds room in it.
            with self._acknowledged:
                self._acknowledged.wait_for(
                    lambda: self._waiting < _UNACKNOWLEDGED_ROWS_MAX or self._is_closed
                )
            if self._is_closed:
                return
            self._publish(self._broker.topic, row)
            self.sent += 1

    def event(self, record: Mapping[str, Any]) -> None:
        self._publish(f"{self._broker.topic}/events", json_record(record))

    def _publish(self, topic: str, content: bytes) -> None:
        self._count(1)
        if self._broker.client.publish(topic, content, qos=1).rc.name == "MQTT_ERR_QUEUE_SIZE":
            self._count(-1)
            self.drop(1)

    def _count(self, change: int) -> None:
        with self._acknowledged:
            self._waiting += change
            self._acknowledged.notify_all()

    def close(self) -> None:
        if self._is_closed:
            return
        self.finish()
        with self._acknowledged:
            if not self._acknowledged.wait_for(lambda: not self._waiting, 1):
                self.drop(self._waiting)
            self._is_closed = True
            self._acknowledged.notify_all()
        self._broker.close()
