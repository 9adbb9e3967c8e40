import contextlib
import logging

import numpy as np
import pytest
from hypothesis import given, settings

from grassroots.agents.checkpoint import restore, snapshot
from grassroots.agents.intake import Intake
from grassroots.agents.machine import Agent
from grassroots.agents.session import Identity
from grassroots.core.errors import GrassrootsError
from grassroots.protocol.codec import decode, encode, encode_arrays
from grassroots.protocol.messages import Exchange, Peer, Receipt, Roster
from grassroots.streams.source import Block, Position
from support.fuzzing import mutations

COLUMNS = ("a", "b", "c")
ROWS = np.random.default_rng(0).standard_normal((5000, 3)) * [3, 2, 1]
PEER = Peer("friend", "friend's key", None, 0.5)


def roster(epoch=1, peers=(PEER,), revoked=(), **learning):
    learning = {"components": 1, "interval": 0.0, **learning}
    return Roster(1, epoch, 0, 2, COLUMNS, learning, peers, revoked, (), 0.0, None, 0)


def new_agent(incarnation=1):
    intake = Intake(has_source=True, live=False, now=0)
    agent = Agent(Identity("me", incarnation, None, "hub", b""), intake, 0, checkpoint_s=2)
    agent.name_columns(COLUMNS)
    return agent


def taught(rows=100, **learning):
    """An agent that has read some rows, and has a parcel on its way to its one neighbour."""
    agent = new_agent()
    agent.receive("hub", encode(roster(**learning)), 0)
    agent.receive(PEER.key, encode(Exchange(1, 7, 1, 0, 0, 0.0, None, False)), 0)
    agent.intake.offer(Block(ROWS[:rows], None, Position(None, 0)), 0)
    work(agent, 0)
    return agent


def work(agent, now):
    for step in range(200):
        agent.advance(now + step / 1000)


def parcel(agent, **changes):
    arrays = {k: changes.get(k, lambda a: a)(a) for k, a in agent.rounds.learner.message().items()}
    return Exchange(1, 7, 1, 0, 0, 0.0, None, False, 1, 1, 0.5, True, encode_arrays(arrays))


def weight(agent):
    return agent.rounds.learner.message()["totals"][0]


@pytest.mark.parametrize(
    ("kind", "key", "damage"),
    [
        ("stranger", "another key", lambda agent: encode(parcel(agent))),
        ("malformed", PEER.key, lambda agent: encode(parcel(agent))[:-5]),
        ("malformed", PEER.key, lambda agent: encode(roster(epoch=9))),
        ("version", PEER.key, lambda agent: b"\x93\x02" + encode(parcel(agent))[2:]),
        ("epoch", PEER.key, lambda agent: encode(parcel(agent)._replace(epoch=2))),
        ("replayed", PEER.key, lambda agent: encode(parcel(agent)._replace(incarnation=6))),
        ("shape", PEER.key, lambda agent: encode(parcel(agent, spread=lambda a: a[1:]))),
        ("non-finite", PEER.key, lambda agent: encode(parcel(agent, spread=lambda a: a * np.nan))),
        ("off-manifold", PEER.key, lambda agent: encode(parcel(agent, totals=lambda a: -a))),
        ("oversized", PEER.key, lambda agent: bytes(17 * 2**20)),
    ],
)
def test_a_bad_message_is_counted_logged_once_and_changes_nothing(kind, key, damage, caplog):
    agent = taught()
    before, frame = weight(agent), damage(agent)
    with caplog.at_level(logging.INFO, "grassroots"):
        for _ in range(50):
            agent.receive(key, frame, 1)
        work(agent, 1)
    assert agent.drops.counts == {kind: 50}
    assert len(caplog.records) == 1
    assert weight(agent) == before


def test_a_parcel_that_is_replayed_is_merged_once():
    agent = taught()
    before, frame = weight(agent), encode(parcel(agent))
    for now in range(1, 5):
        agent.receive(PEER.key, frame, now)
        work(agent, now)
    given_again = agent.rounds.neighbourhood.links[PEER.key].outbox[1:]
    assert len(given_again) == 1
    assert weight(agent) in (pytest.approx(1.5 * before / 2), pytest.approx(before))
    assert agent.drops.counts == {"replayed": 3}


@pytest.mark.parametrize(("revoked", "when"), [((), 400), ((PEER.key,), 1)])
def test_a_parcel_for_a_neighbour_that_is_gone_is_taken_back(revoked, when):
    agent = taught()
    assert weight(agent) < 100
    agent.receive("hub", encode(roster(peers=(), revoked=revoked)), 1)
    work(agent, when)
    assert weight(agent) == pytest.approx(100)


def test_a_reset_forgets_the_model_and_an_older_roster_cannot_undo_it():
    agent = taught()
    agent.receive("hub", encode(roster(epoch=2)), 1)
    agent.receive("hub", encode(roster(epoch=1)), 1)
    assert agent.model() is None
    assert (agent.roster.epoch, agent.intake.position) == (2, Position(None, 100))


@pytest.mark.parametrize(
    "learning", [{}, {"method": "cta", "batch": 10}, {"monitor": True}, {"robust": True}]
)
def test_a_checkpoint_holds_everything(learning):
    agent = taught(600, **learning)
    saved, again = snapshot(agent), new_agent(2)
    restore(again, saved, 5)
    np.testing.assert_equal(snapshot(again), saved)
    np.testing.assert_allclose(again.model().components, agent.model().components, atol=1e-12)


def test_no_more_than_a_fiftieth_of_the_rows_spreads_unsaved():
    agent, saved = taught(0, batch=7), 0
    agent.intake.offer(Block(ROWS, None, Position(None, 0)), 0)
    for step in range(1000):
        agent.advance(1 + step / 10_000)
        if agent.save_due:
            saved = agent.intake.rows
            agent.schedule.saved(agent.rounds.steps, saved, 1)
        assert agent.intake.rows - saved <= 0.02 * agent.intake.rows
    assert agent.intake.rows == len(ROWS)


FRAMES = [encode(parcel(taught())), encode(roster()), encode(Receipt(True, 2, True, 0))]


@settings(max_examples=400)
@given(mutations(FRAMES), mutations(FRAMES))
def test_no_frame_breaks_the_agent(first, second):
    agent = taught(20)
    # Only the coordinator can end an agent, and then with a message for a person.
    for frame in (first, second):
        agent.receive(PEER.key, frame, 1)
        with contextlib.suppress(GrassrootsError):
            agent.receive("hub", frame, 1)
        for step in range(5):
            agent.advance(1 + step)
    if (model := agent.model()) is not None:
        np.testing.assert_allclose(np.linalg.norm(model.components, axis=1), 1)
    assert all(len(frame) < 2000 for _, frame in agent.outgoing)
    assert decode(agent.outgoing[0][1])


def test_a_save_that_failed_is_tried_again_though_nothing_changes():
    agent = taught()
    agent.schedule.saved(agent.rounds.steps, agent.intake.rows, 1)
    agent.schedule.failed()
    agent.advance(2)
    assert not agent.save_due
    agent.advance(3)
    assert agent.save_due


def test_an_alarm_is_saved_at_once():
    agent = taught(600, monitor=True)
    agent.schedule.saved(agent.rounds.steps, agent.intake.rows, 1)
    agent.intake.offer(Block(ROWS[:100] + 20), 1)
    work(agent, 1.5)
    assert [event["event"] for event in agent.events] == ["raised"]
    assert agent.save_due
