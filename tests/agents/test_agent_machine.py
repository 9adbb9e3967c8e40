"""One agent's machine, with this test as its coordinator, its one neighbour and its host."""

import contextlib
import logging

import numpy as np
import pytest
from hypothesis import given, settings

from grassroots.agents.effects import Emit, Save
from grassroots.agents.machine import Agent
from grassroots.agents.session import Identity
from grassroots.agents.web import _families
from grassroots.core.errors import GrassrootsError
from grassroots.core.settings.sending import Sending
from grassroots.protocol.codec import decode, encode, encode_arrays
from grassroots.protocol.effects import Send
from grassroots.protocol.items import Claim, Decline, Deposit, Notice, Packet, Parcel, Version
from grassroots.protocol.messages import Beat, Join, Peer, Receipt, Report, Roster
from grassroots.streams.block import Block, Position
from support.fuzzing import mutations
from support.learners import feed, new_learner

COLUMNS = ("a", "b", "c")
ROWS = np.random.default_rng(0).standard_normal((5000, 3)) * [3, 2, 1]
PEER = Peer("friend", "friend's key", None, 0.5)
MESSAGE = feed(new_learner(3, components=1), ROWS[:100] + 9).message()
NOTICE = Notice(0, 0, 0, 0, False, 0, 0)


def roster(epoch=1, peers=(PEER,), **learning):
    learning = {"components": 1, "interval": 0.0, **learning}
    return Roster(1, epoch, 0, 2, COLUMNS, learning, peers, (), 0.0, None, 0, founder=True)


def parcel(**changes):
    arrays = {name: changes.get(name, lambda a: a)(array) for name, array in MESSAGE.items()}
    return Parcel(1.0, 100, 0.0, encode_arrays(arrays))


class Bench:
    def __init__(self, incarnation=1, **options):
        identity = Identity("me", incarnation, None, "hub", b"")
        self.agent = Agent(identity, 0, 0, live=True, **options)
        self.agent.name_columns(COLUMNS)
        self.now, self.effects, self.items, self.offered = 0.0, [], 0, 0

    def work(self, seconds=0.5):
        """The effects of this while."""
        effects, end = [], self.now + seconds
        while self.now < end:
            step = self.agent.advance(self.now)
            effects += step.effects
            self.now = min(max(step.wake, self.now + 1e-4), end)
        self.effects += effects
        return effects

    def obey(self, message):
        self.agent.receive("hub", encode(message._replace(time_s=self.now)), self.now)

    def offer(self, rows):
        self.agent.offer(Block(rows, None, Position("mark", self.offered)), self.now)
        self.offered += len(rows)

    def packet(self, item):
        """The neighbour's next, which acknowledges all that it was sent."""
        last = sent(self.effects, PEER.key, Packet)
        received = max(packet.number for packet in last)
        head = 1, 7, last[-1].session, received, 0.0, None, False, 0
        return Packet(*head, self.items + 1, encode(item))

    def hear(self, item):
        self.agent.receive(PEER.key, encode(self.packet(item)), self.now)
        self.items += 1

    def model(self):
        return self.agent.model(self.now)


def sent(effects, key, kind):
    frames = [frame for effect in effects if isinstance(effect, Send) for frame in effect.frames]
    messages = [decode(frame) for receiver, frame in frames if receiver == key]
    if kind in (Deposit, Parcel):
        messages = [decode(m.item) for m in messages if isinstance(m, Packet) and m.item]
    return [message for message in messages if isinstance(message, kind)]


def saves(effects):
    return [effect.arrays for effect in effects if isinstance(effect, Save)]


def alone(rows, sending=None, **learning):
    bench = Bench(sending=sending)
    bench.obey(roster(peers=(), **learning))
    bench.offer(ROWS[:rows])
    bench.work(5)
    return bench


def taught(rows=100, **learning):
    """An agent that has read some rows, and has a parcel on its way to its one neighbour."""
    bench = Bench()
    bench.obey(roster(**learning))
    bench.work()
    bench.hear(NOTICE)
    bench.offer(ROWS[:rows])
    bench.work()
    return bench


@pytest.mark.parametrize(
    ("kind", "key", "damage"),
    [
        ("stranger", "another key", lambda b: encode(b.packet(parcel()))),
        ("malformed", PEER.key, lambda b: encode(b.packet(parcel()))[:-5]),
        ("malformed", PEER.key, lambda b: encode(roster(epoch=9))),
        ("malformed", PEER.key, lambda b: encode(b.packet(roster(epoch=9)))),
        ("version", PEER.key, lambda b: b"\x93\x01" + encode(b.packet(parcel()))[2:]),
        ("epoch", PEER.key, lambda b: encode(b.packet(parcel())._replace(epoch=2))),
        ("replayed", PEER.key, lambda b: encode(b.packet(parcel())._replace(session=6))),
        ("shape", PEER.key, lambda b: encode(b.packet(parcel(spread=lambda a: a[1:])))),
        ("non-finite", PEER.key, lambda b: encode(b.packet(parcel(spread=lambda a: a * np.nan)))),
        ("off-manifold", PEER.key, lambda b: encode(b.packet(parcel(totals=lambda a: -a)))),
        ("oversized", PEER.key, lambda b: bytes(17 * 2**20)),
    ],
)
def test_a_bad_message_is_counted_logged_once_and_changes_nothing(kind, key, damage, caplog):
    bench = taught()
    before, frame = bench.model().mean, damage(bench)
    with caplog.at_level(logging.INFO, "grassroots"):
        for _ in range(50):
            bench.agent.receive(key, frame, bench.now)
        bench.work(10)
    assert bench.agent.figures(bench.now).drops == {kind: 50}
    assert len(caplog.records) == 1
    np.testing.assert_array_equal(bench.model().mean, before)


def test_a_parcel_that_is_replayed_is_merged_once():
    bench = taught()
    frame = encode(bench.packet(parcel()))
    for _ in range(4):
        bench.agent.receive(PEER.key, frame, bench.now)
        bench.work()
    # Half of the agent's own 100 rows went to the neighbour.
    np.testing.assert_allclose(bench.model().mean, ROWS[:100].mean(axis=0) + 9 * 100 / 150)
    assert bench.agent.figures(bench.now).drops == {"replayed": 3}


def test_no_second_parcel_goes_to_a_neighbour_that_does_not_answer():
    bench = taught()
    bench.offer(ROWS[100:])
    bench.work(60)
    assert len(set(sent(bench.effects, PEER.key, Parcel))) == 1


def test_a_link_that_is_taken_away_with_a_parcel_on_it_loses_nothing():
    bench = taught()
    assert sent(bench.effects, PEER.key, Parcel)
    bench.obey(roster(peers=()))
    bench.offer(ROWS[100:200] + 9)
    bench.work(10)
    # Without the half that was in the parcel, the first rows would weigh less than the later ones.
    np.testing.assert_allclose(bench.model().mean, ROWS[:200].mean(axis=0) + 4.5)
    assert bench.model().rows == pytest.approx(200)


def test_a_reset_forgets_the_model_and_an_older_roster_cannot_undo_it():
    bench = taught()
    bench.obey(roster(epoch=2)._replace(reset_s=bench.now))
    bench.work()
    assert bench.model() is None
    assert bench.agent.position == Position("mark", 100)
    bench.offer(ROWS[100:200])
    bench.work(10)
    bench.obey(roster(epoch=1))
    bench.work(10)
    assert bench.agent.figures(bench.now).drops == {"epoch": 1}
    np.testing.assert_allclose(bench.model().mean, ROWS[100:200].mean(axis=0))


@pytest.mark.parametrize(
    "learning", [{}, {"method": "cta", "batch": 10}, {"monitor": True}, {"robust": True}]
)
def test_an_agent_goes_on_from_its_checkpoint_as_if_it_had_not_stopped(learning):
    bench, again = alone(650, **learning), Bench(2)
    again.agent.restore(saves(bench.agent.stop(None, bench.now))[0], 0, 0)
    again.obey(roster(peers=(), **learning))
    for each in (bench, again):
        each.offer(ROWS[650:1000])
        each.work(5)
    for name, array in bench.model().to_arrays().items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(again.model().to_arrays()[name], array, atol=1e-9)


@pytest.mark.parametrize(("sending", "rows"), [(None, 1200), (Sending(block=500), 1000)])
def test_rows_reach_the_model_in_whole_blocks_and_the_last_at_the_end(sending, rows):
    bench = alone(1299, sending)
    assert bench.model().rows == rows
    bench.agent.end(bench.now)
    bench.work()
    assert bench.model().rows == 1299


def test_a_row_that_is_added_to_an_ended_source_waits_for_a_block():
    bench = alone(250)
    bench.agent.end(bench.now)
    bench.work()
    for added, learned in ((1, 250), (98, 250), (30, 379)):
        saved, offered, bench = saves(bench.agent.stop(None, bench.now))[0], bench.offered, Bench(2)
        bench.agent.restore(saved, 0, 0)
        bench.obey(roster(peers=()))
        bench.offer(ROWS[offered : offered + added])
        bench.agent.end(bench.now)
        bench.work(5)
        assert (bench.model().rows, bench.agent.figures(bench.now).source) == (learned, "ended")


def test_rows_that_were_scored_are_not_scored_again_after_two_restarts():
    saved = saves(alone(100, monitor=True).agent.stop(None, 5))[0]
    for scored_since, lines in ((50, 0), (0, 10)):
        bench = Bench(2)
        bench.agent.restore(saved, scored_since, 0)
        bench.obey(roster(peers=(), monitor=True))
        bench.offer(ROWS[:30])
        tables = [effect.table for effect in bench.work() if isinstance(effect, Emit)]
        assert sum(len(table["alarm"]) for table in tables) == lines
        saved = saves(bench.agent.stop(None, bench.now))[0]


def test_a_parcel_that_the_budget_cannot_answer_is_declined_whole():
    bench = Bench(sending=Sending(budget=5e4))
    bench.obey(roster())
    bench.work()
    bench.hear(NOTICE)
    for _ in range(30):
        bench.hear(parcel())
        bench.work(0.1)
    items = [decode(p.item) for p in sent(bench.effects, PEER.key, Packet) if p.item]
    answered = len({item for item in items if isinstance(item, Parcel)})
    assert any(isinstance(item, Decline) for item in items)
    assert 0 < bench.agent.figures(bench.now).counters.messages_used <= answered < 30


def test_empty_rows_do_not_make_up_a_block():
    bench = alone(100)
    bench.offer(np.vstack([np.full((99, 3), np.nan), ROWS[:1]]))
    bench.work(60)
    assert bench.model().rows == 100


def test_a_summary_is_saved_before_it_is_lodged():
    bench = taught()
    bench.hear(Claim(7, Version(), Version()))
    effects = bench.work()
    lodging = next(k for k, effect in enumerate(effects) if sent([effect], PEER.key, Deposit))
    assert saves(effects[:lodging])


def test_rows_that_wait_for_their_block_are_saved_within_a_minute_and_then_nothing_is():
    bench = alone(100)
    bench.offer(ROWS[:7])
    assert [len(saved["intake.ready"]) for saved in saves(bench.work(60))] == [7]
    assert saves(bench.work(600)) == []


def test_a_save_that_failed_is_tried_again_though_nothing_changes():
    bench = alone(100)
    bench.agent.save_failed(bench.now)
    assert len(saves(bench.work(10))) == 1


def test_an_alarm_does_not_wait_for_a_block_and_is_saved_at_once():
    bench = alone(600, monitor=True)
    bench.offer(ROWS[:30] + 20)
    effects = bench.agent.advance(bench.now).effects
    events = [event for effect in effects if isinstance(effect, Emit) for event in effect.events]
    assert [event["event"] for event in events] == ["raised"]
    assert saves(effects)


def test_a_report_has_only_what_the_coordinator_is_not_known_to_have():
    bench = alone(100)
    (lost,) = sent(bench.work(3), "hub", Report)
    assert None not in (lost.counters, lost.point, lost.books)
    bench.obey(Receipt(True, lost.number))
    assert len(encode(sent(bench.work(30), "hub", Beat)[0])) < 16
    routine = sent(bench.work(40), "hub", Report)[0]
    assert (routine.point, routine.books, routine.links) == (None, None, None)


def test_the_metrics_show_a_coordinator_that_has_fallen_silent_and_the_agent_stays_ready():
    def joined():
        families = {family.name: family for family in _families(bench.agent, bench.now)}
        return families["grassroots_agent_joined"].samples[0].value

    bench = alone(100)
    assert joined() == 1
    bench.work(20)
    assert (joined(), bench.agent.is_ready) == (0, True)


FRAMES = [
    encode(message)
    for message in (
        parcel(),
        NOTICE._replace(number=3),
        Claim(7, Version(), Version(0, 5, 9)),
        Deposit("me", Version(0, 5, 900), '[["mark",900],900]', encode_arrays(MESSAGE)),
        roster()._replace(wards=("x",), forgotten=(("me", 5),)),
        Receipt(True, 2),
    )
]


@settings(max_examples=400)
@given(mutations(FRAMES), mutations(FRAMES))
def test_no_frame_breaks_the_agent(first, second):
    bench = taught()
    # Only the coordinator can end an agent, and then with a message for a person.
    for frame in (first, second):
        bench.agent.receive(PEER.key, frame, bench.now)
        packet = bench.packet(NOTICE)._replace(item=frame)
        bench.agent.receive(PEER.key, encode(packet), bench.now)
        bench.items = bench.agent.figures(bench.now).links[0].received
        bench.work(1)
    with contextlib.suppress(GrassrootsError):
        bench.agent.receive("hub", first, bench.now)
    assert sent(bench.work(5), "hub", Report | Beat | Join)
    if (model := bench.model()) is not None:
        np.testing.assert_allclose(np.linalg.norm(model.components, axis=1), 1)
