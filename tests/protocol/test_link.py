import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.errors import MessageError
from grassroots.protocol.items import Ping
from grassroots.protocol.link import InOrder, Newest
from grassroots.protocol.messages import Peer

PEER = Peer("other", "key", None, 0.25)


def end(session, kind=InOrder):
    return kind(PEER, 1, session, 60.0)


def transfer(message, sender, receiver, now):
    """The items that this delivers."""
    if isinstance(message, Ping):
        if answer := receiver.ping(message, now):
            sender.ping(answer, now)
        return []
    receiver.greet(message)
    wanted = message.item is not None and receiver.wants(message)
    return receiver.receive(message, message.item if wanted else None, now)


def greeted(a, b, now=0.0):
    for _ in range(3):
        for sender, receiver in ((a, b), (b, a)):
            for message in sender.poll(0, now):
                transfer(message, sender, receiver, now)
    assert a.up
    assert b.up
    return a, b


@given(st.integers(0, 2**32), st.floats(0, 0.7))
def test_every_item_arrives_once_and_in_order_over_a_bad_channel(seed, loss):
    rng, links = random.Random(seed), (end(10), end(20))
    in_flight, arrived, now = [], ([], []), 0.0
    while min(map(len, arrived)) < 20:
        now += 0.05
        assert now < 10_000
        for side, link in enumerate(links):
            messages = link.poll(0, now)
            if link.up and link.sent < 20 and rng.random() < 0.5:
                messages.append(link.send(b"%d" % link.sent, 0, now))
            in_flight += [(side, m) for m in messages * rng.choice([1, 2]) if rng.random() > loss]
        rng.shuffle(in_flight)
        for side, message in in_flight[2:] or in_flight[:1]:
            in_flight.remove((side, message))
            arrived[side].extend(transfer(message, links[side], links[1 - side], now))
    assert arrived[0] == arrived[1] == [b"%d" % number for number in range(20)]


def test_a_peer_that_does_not_answer_is_tried_ever_more_seldom():
    a, _ = greeted(end(10), end(20))
    a.send(b"x", 1, 0.0)
    tries = []
    while (now := a.due) < 86_400:
        tries += a.poll(1, now)
    assert not a.up
    assert len(tries) < 86_400 / 60 + 100
    assert sum(message.item is not None for message in tries) < 10


def test_a_restart_begins_a_session_that_takes_nothing_of_the_last():
    a, b = greeted(end(10), end(20))
    old = a.send(b"old", 0, 0.0)
    unanswered = b.send(b"lost", 0, 0.0)
    restarted, _ = greeted(end(11), b, 1.0)
    assert b.outbox == []
    assert not restarted.wants(unanswered)
    assert transfer(restarted.send(b"new", 0, 1.0), restarted, b, 1.0) == [b"new"]
    with pytest.raises(MessageError, match="replayed"):
        transfer(old._replace(number=2), a, b, 1.0)


def test_only_the_newest_item_is_kept_for_resending():
    a, b = greeted(end(10, Newest), end(20, Newest))
    first, second = (a.send(item, 0, 0.0) for item in (b"1", b"2"))
    assert a.outbox == [(2, b"2")]
    assert [transfer(packet, a, b, 0.0) for packet in (second, first)] == [[b"2"], []]


def test_an_idle_link_sends_one_small_heartbeat_each_way():
    links, sent = greeted(end(10), end(20)), []
    while (now := min(link.due for link in links)) < 601:
        assert now > -math.inf
        for sender, receiver in (links, links[::-1]):
            for message in sender.poll(0, now):
                transfer(message, sender, receiver, now)
                sent += [message] * (now > 1)
    assert sent == [Ping(True)] * 10
    assert all(link.up for link in links)
