"""Addresses, and messages as a ZeroMQ socket on loopback brings them."""

import time
from itertools import permutations

import numpy as np
import pytest
import zmq

from grassroots.core.errors import GrassrootsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.opening import open_source
from support.broker import wait_until


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.rcvtimeo, socket.sndhwm = 0, 30_000, 0
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def test_subscribes_to_a_topic_and_skips_bad_messages(publisher, listen):
    feed = listen(f"{publisher.last_endpoint.decode()}?topic=pump")
    publisher.recv()
    for topic in (b"fan", b"pump10"):
        publisher.send_multipart([topic, b'{"a": 0, "b": 0}'])
        publisher.send(topic + b' {"a": 0, "b": 0}')
    for content in (
        b'{\n"a": 1,\n"b": 2\n}',
        b"\xff",
        b"{",
        b" " * 2**21,
        b'[{"a":3,"b":4},{"b":6}]',
    ):
        publisher.send_multipart([b"pump", content])
    publisher.send(b'pump {"a": 7, "b": 8}')
    np.testing.assert_array_equal(feed.rows(4), [[1, 2], [3, 4], [np.nan, 6], [7, 8]])
    assert feed.skipped == 3


def test_counts_what_a_publisher_sends_too_fast(publisher, listen, monkeypatch):
    monkeypatch.setattr("grassroots.streams.limits.INBOX_BYTES", 1000)
    feed = listen(publisher.last_endpoint.decode())
    publisher.recv()
    for index in range(500):
        publisher.send_json([[index, 1], [index, 2]])
        publisher.send_string(f"{index},3\n{index},4\n")
    wait_until(lambda: feed.dropped > 1000)
    assert feed.is_behind(time.monotonic())
    received = []
    wait_until(
        lambda: (
            received.extend(getattr(feed.take(), "rows", ()))
            or len(received) + feed.dropped == 2000
        )
    )


def test_a_feed_is_behind_while_its_rows_wait(publisher, listen):
    feed = listen(publisher.last_endpoint.decode())
    publisher.recv()
    publisher.send_json([1, 2])
    wait_until(lambda: feed.is_behind(time.monotonic() + 60))
    feed.take()
    assert not feed.is_behind(time.monotonic() + 60)


def test_says_that_a_port_is_taken(publisher, listen):
    feed = listen(f"{publisher.last_endpoint.decode()}?socket=pull")
    assert "cannot listen on" in str(wait_until(lambda: feed.error))


def test_an_address_without_a_host_is_loopback():
    assert open_source("tcp://:5555?socket=pull", Reading()).origin == "tcp://127.0.0.1:5555"


@pytest.mark.parametrize(
    "address",
    [
        "mqtt://me:s3cret@127.0.0.1:1",
        "mqtt://me:s3cret/x@127.0.0.1:1/a",
        "mqtt://me:s3cret@127.0.0.1:port/a",
        "mqtt://me:s3cret@127.0.0.1:1/a/#/b",
        "mqtt://127.0.0.1:1/a?password=s3cret",
        "mqtt://me:s3cret@127.0.0.1:1/a?ca=ca.pem",
        "mqtts://me:s3cret@127.0.0.1:1/a?ca=",
        "mqtts://me:s3cret@127.0.0.1:1/a?ca=absent.pem",
        "mqtts://me:s3cret@127.0.0.1:1/a?key=key.pem",
        "tcp://127.0.0.1:1?topic=a&topic=b",
        "tcp://me:s3cret@127.0.0.1:1",
        "tcp://127.0.0.1:1?socket=req",
        "ftp://me:s3cret@127.0.0.1:1/a",
    ],
)
def test_refuses_a_bad_address_without_showing_its_password(address):
    with pytest.raises(GrassrootsError) as caught:
        open_source(address, Reading())
    assert "s3cret" not in str(caught.value)


FORMATS = {
    "json": lambda n: [f'{{"a": {i}.5, "b": 2}}' for i in range(n)],
    "text": lambda n: ["a,b", *(f"{i}.5,2" for i in range(n))],
    "points": lambda n: [f"m a={i}.5,b=2 {1_800_000_000 + i}000000000" for i in range(n)],
}


@pytest.mark.parametrize(("first", "then"), list(permutations(FORMATS, 2)))
def test_a_sender_may_change_its_format(publisher, listen, first, then):
    feed = listen(publisher.last_endpoint.decode())
    publisher.recv()
    for kind in (first, then):
        for message in FORMATS[kind](4):
            publisher.send_string(message)
        assert feed.rows(4).tolist() == [[i + 0.5, 2] for i in range(4)]
    assert (feed.columns, feed.skipped) == (("a", "b"), 0)


@pytest.mark.parametrize("greeting", ["1", "online", "v1.2 ready; 3,4", "[1]", "boot ok=1"])
def test_a_greeting_does_not_decide_the_format(publisher, listen, greeting, monkeypatch):
    monkeypatch.setattr("grassroots.streams.limits.FEED_WAIT_S", 30)
    feed = listen(publisher.last_endpoint.decode())
    publisher.recv()
    for message in (greeting, *FORMATS["json"](10)):
        publisher.send_string(message)
    assert feed.rows(10).tolist() == [[i + 0.5, 2] for i in range(10)]


def test_rows_without_any_of_the_columns_do_not_end_a_feed(publisher, listen):
    feed = listen(publisher.last_endpoint.decode(), columns="a")
    publisher.recv()
    for message in (*FORMATS["json"](3), "[1, 2]", "[1, 2]", "[1, 2]", *FORMATS["json"](3)):
        publisher.send_string(message)
    rows = feed.rows(6)
    while (~np.isnan(rows)).sum() < 6:
        rows = np.vstack([rows, feed.rows(1)])
    assert rows[~np.isnan(rows)].tolist() == [0.5, 1.5, 2.5] * 2
