import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.errors import MessageError
from grassroots.protocol.link import Delivery, Link, Parcel
from grassroots.protocol.messages import Peer

PEER = Peer("other", "key", None, 0.25)


def transfer(message, link, now):
    wanted = message.arrays is not None and link.wants(message)
    link.receive(message, Delivery(Parcel(*message[8:]), {}) if wanted else None, now)


def greeted(now=0.0, links=None):
    a, b = links or (Link(PEER, 1, 10), Link(PEER, 1, 20))
    for _ in range(3):
        for sender, receiver in ((a, b), (b, a)):
            for message in sender.poll(now):
                transfer(message, receiver, now)
    assert a.up
    assert b.up
    return a, b


@given(st.integers(0, 2**32), st.floats(0, 0.7))
def test_every_parcel_arrives_once_and_in_order_over_a_bad_channel(seed, loss):
    rng, links = random.Random(seed), (Link(PEER, 1, 10), Link(PEER, 1, 20))
    in_flight, arrived, now = [], ([], []), 0.0
    while min(map(len, arrived)) < 20:
        now += 0.05
        assert now < 10_000
        for side, link in enumerate(links):
            messages = link.poll(now)
            if link.ready and link.sent < 20 and rng.random() < 0.5:
                messages.append(link.send(0, b"%d" % link.sent, now))
            assert len(link.outbox) <= 2
            in_flight += [
                (1 - side, m) for m in messages * rng.choice([1, 2]) if rng.random() > loss
            ]
        rng.shuffle(in_flight)
        for side, message in in_flight[2:] or in_flight[:1]:
            in_flight.remove((side, message))
            transfer(message, links[side], now)
            arrived[side].extend(delivery.parcel.arrays for delivery in links[side].inbox)
            links[side].inbox = []
    assert arrived[0] == arrived[1] == [b"%d" % number for number in range(20)]


def test_no_second_parcel_goes_to_a_peer_that_does_not_answer():
    a, _ = greeted()
    a.send(1, b"x", 0.0)
    assert not a.ready
    resent = [message for step in range(1, 6000) for message in a.poll(step / 100)]
    assert not a.up
    assert len(resent) < 80
    assert sum(message.arrays is not None for message in resent) < 10


def test_a_restart_from_an_old_checkpoint_jumps_to_the_peers_numbers():
    a, b = greeted()
    for number in range(3):
        old = a.send(number, b"old", 0.0)
        transfer(old, b, 0.0)
        transfer(b.send(number, b"reply", 0.0), a, 0.0)
        a.inbox, b.inbox = [], []
    restarted, _ = greeted(1.0, (Link(PEER, 1, 11), b))
    assert (restarted.sent, restarted.received) == (3, 3)
    transfer(restarted.send(9, b"new", 1.0), b, 1.0)
    assert [delivery.parcel.arrays for delivery in b.inbox] == [b"new"]
    with pytest.raises(MessageError, match="replayed"):
        transfer(old._replace(number=5), b, 1.0)


def test_an_unpaired_link_holds_a_bounded_number_of_the_latest():
    a, b = greeted()
    a.paired = b.paired = False
    for number in range(50):
        transfer(a.send(number, b"x", 0.0), b, 0.0)
    assert [delivery.parcel.round for delivery in b.inbox] == [0, 49]
    assert len(a.outbox) == 1


def test_an_idle_link_sends_only_heartbeats():
    links, count = greeted(), 0
    while (now := min(link.due for link in links)) < 600:
        assert now > -math.inf
        for sender, receiver in (links, links[::-1]):
            for message in sender.poll(now):
                transfer(message, receiver, now)
                count += 1
    assert count <= 2 * 600 / 5
    assert all(link.up for link in links)
