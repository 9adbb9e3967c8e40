import json

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings

from grassroots.coordinator import admin
from grassroots.coordinator.continuity import continue_model
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Membership
from grassroots.coordinator.metrics import SAMPLES_MAX
from grassroots.coordinator.status import status
from grassroots.coordinator.store import Store
from grassroots.core.errors import NetworkError, SettingsError, StorageError
from grassroots.core.settings.commands import Network
from grassroots.protocol.codec import decode, encode, encode_arrays
from grassroots.protocol.effects import Send
from grassroots.protocol.items import Version
from grassroots.protocol.messages import (
    Beat,
    Books,
    Counters,
    Join,
    Leave,
    LinkReport,
    Refusal,
    Report,
    Roster,
)
from support.fuzzing import mutations

SETTINGS = Network.parse({"components": 1})


def join(name, **changes):
    return Join(name, b"secret", 1, 0, f"{name}:1", ("x", "y"))._replace(**changes)


def report(serial, angle=0.0):
    point = encode_arrays({"point": np.array([[np.cos(angle)], [np.sin(angle)]])})
    links = (LinkReport("b", True, False, False, 5, 1, 1, 0, 9, 9, 0.1),)
    return Report(
        1, serial, 1, True, "flowing", False, counters=Counters(), links=links, point=point
    )


def tell(coordinator, key, message, now=1.0):
    """The last message that each key gets in return."""
    coordinator.receive(key, encode(message), now)
    return {receiver: decode(frame) for receiver, frame in sent(coordinator, now + 0.2)}


def sent(coordinator, now):
    effects = coordinator.advance(now).effects
    return [frame for effect in effects if isinstance(effect, Send) for frame in effect.frames]


def network(names="abc", **options):
    coordinator = Coordinator(SETTINGS, Membership(), b"secret", 0, 0, **options)
    for index, name in enumerate(names):
        tell(coordinator, name.upper(), join(name), index / 4)
    return coordinator


def serial(coordinator, key):
    return coordinator.contacts[key].roster.serial


@pytest.mark.parametrize(
    ("key", "message", "cause"),
    [
        ("D", join("d", secret=b""), "wrong token"),
        ("D", join("a"), "belongs to another key"),
        ("A", join("z"), "belongs to the agent a"),
        ("A", join("a", incarnation=0), "has started since"),
        ("D", join("d", columns=("v", "w")), "no column in common with the model: it has v, w"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(key, message, cause):
    coordinator = network()
    answers = tell(coordinator, key, message)
    assert list(answers) == [key]
    assert cause in answers[key].reason.replace("'", "")
    assert coordinator.membership == network().membership


def test_an_enrolled_agent_needs_no_token_and_may_move():
    answers = tell(network(), "A", join("a", secret=b"", incarnation=2, address="elsewhere:2"))
    assert isinstance(answers["A"], Roster)
    assert answers["B"].peers[0].address == "elsewhere:2"


def test_the_first_agent_cannot_fix_columns_that_the_settings_rule_out():
    wide = Network.parse({"components": 3})
    coordinator = Coordinator(wide, Membership(), b"secret", 0, 0)
    assert "3 components" in tell(coordinator, "A", join("a"))["A"].reason
    assert isinstance(tell(coordinator, "B", join("b", columns=tuple("xyz")))["B"], Roster)


def test_learning_waits_for_the_quorum():
    coordinator = network("ab", quorum=3)
    assert not coordinator.membership.started
    assert set(tell(coordinator, "C", join("c"))) == set("ABC")


def test_a_silent_agent_is_suspect_and_then_dead():
    coordinator, health = network("ab"), []
    for now in range(1, 14):
        tell(coordinator, "A", report(serial(coordinator, "A")), now)
        health.append(status(coordinator, now)["agents"][1]["health"])
    assert list(dict.fromkeys(health)) == ["ok", "suspect", "dead"]
    assert coordinator.contacts["A"].roster.peers == ()


def test_a_coordinator_that_was_stalled_blames_nobody():
    coordinator = network()
    coordinator.advance(500)
    assert len(coordinator.graph) == 3


def test_a_missed_roster_is_sent_again():
    coordinator = network()
    coordinator.receive("A", encode(report(0)), 1)
    assert decode(sent(coordinator, 1)[0][1]).serial == serial(coordinator, "A")


def test_revoking_shuts_a_key_out_and_freeing_needs_a_dead_agent():
    coordinator = network()
    admin.revoke(coordinator, 1, "a")
    answers = tell(coordinator, "A", join("a"))
    assert answers["A"] == Refusal("its key was revoked")
    assert [peer.name for peer in answers["B"].peers] == ["c"]
    with pytest.raises(NetworkError, match="stop it first"):
        admin.free(coordinator, 1, "b")
    tell(coordinator, "B", Leave(1, None))
    admin.free(coordinator, 2, "b")
    assert isinstance(tell(coordinator, "new key", join("b"), 3)["new key"], Roster)


def test_faults_need_permission():
    with pytest.raises(SettingsError, match="--allow-faults"):
        admin.inject(network(), 1, {"loss": 0.5})


def test_distances_are_those_of_plane_geometry():
    coordinator = network("ab", reference=lambda rows: np.array([[1.0], [0.0]]))
    for key, angle in (("A", 0.1), ("B", 0.3)):
        tell(coordinator, key, report(serial(coordinator, key), angle))
    coordinator.sample(2)
    sample = coordinator.metrics.samples[-1]
    assert sample.disagreement_db == pytest.approx(10 * np.log10(0.1**2))
    assert sample.msd_db == pytest.approx(10 * np.log10((0.1**2 + 0.3**2) / 2))


def test_the_history_is_bounded_and_spans_the_run():
    coordinator = network("a")
    tell(coordinator, "A", report(serial(coordinator, "A"))._replace(point=None))
    for now in range(3 * SAMPLES_MAX):
        coordinator.sample(coordinator.origin + now)
    samples = coordinator.metrics.samples
    assert len(samples) <= SAMPLES_MAX
    assert (samples[0].time_s, samples[-1].time_s) == pytest.approx((0, 3 * SAMPLES_MAX - 1), abs=1)


def test_the_membership_is_stored(tmp_path):
    store, membership = Store(tmp_path), network().membership
    store.save(membership)
    assert store.load() == membership
    (tmp_path / "membership.json").write_text('{"format_version": 1')
    with pytest.raises(StorageError, match="cannot resume"):
        store.load()


@pytest.mark.parametrize(
    ("columns", "change", "refusal"),
    [
        (5, {"components": 4, "scale": True, "center": False, "seed": 3, "half_life": "1h"}, None),
        (100, {"components": 1}, None),
        (300, {"components": 1}, None),
        (300, {"components": 20}, None),
        (300, {"components": 40}, "rank was 56"),
        (300, {"scale": True}, "scale was False"),
        (5, {"components": 6}, "6 components cannot"),
        (5, {"robust": True}, "robust was False"),
        (5, {"half_life": 100}, "half_life in rows was False"),
        (5, {"method": "atc"}, "method was covariance"),
    ],
)
def test_the_model_goes_on_under_the_settings_that_its_summaries_allow(columns, change, refusal):
    old = {"components": min(columns, 10)}
    membership = Membership(columns=tuple(map(str, range(columns))), started=True)
    Coordinator(Network.parse(old), membership, b"", 0, 0)
    identity, new = membership.identity, Network.parse(old | change)
    if refusal:
        with pytest.raises(SettingsError, match=refusal):
            continue_model(membership, new, 0, reset=False)
    settings = continue_model(membership, new, 0, reset=True)
    assert membership.epoch == 1 + bool(refusal)
    assert Coordinator(settings, membership, b"", 0, 0).membership.identity == identity


def test_an_agent_of_the_old_protocol_is_told_to_upgrade_in_its_own_version():
    coordinator = network()
    coordinator.receive("A", msgpack.packb((1, "report", ())), 1)
    version, kind, (reason,) = msgpack.unpackb(dict(sent(coordinator, 1))["A"])
    assert (version, kind) == (1, "refusal")
    assert "upgrade Grassroots on this agent" in reason
    assert status(coordinator, 1)["refused"][0]["name"] == "a"


def test_the_keeper_of_the_latest_copy_stands_in_and_hands_back_what_was_lost():
    coordinator = network("abcdefghij")

    def say(key, now, **fields):
        message = report(serial(coordinator, key))._replace(**fields)
        tell(coordinator, key, message, now)

    def roster(key):
        return coordinator.contacts[key].roster

    far = next(name for name in "cdefghij" if name not in coordinator.graph["a"])
    say("B", 3, copies=(("a", Version(0, 1, 100)),))
    say(far.upper(), 3, copies=(("a", Version(0, 1, 200)),))
    tell(coordinator, "A", Leave(1, None), 4)
    assert (roster("B").wards, roster(far.upper()).wards) == ((), ("a",))
    tell(coordinator, "A", join("a", incarnation=2), 5)
    say("A", 6, incarnation=2, books=Books(2, Version(0, 1, 100)))
    assert roster(far.upper()).wards == ()
    assert {peer.name: peer.weight for peer in roster("A").peers}[far] == 0
    say("A", 7, incarnation=2, books=Books(2, Version(0, 1, 200)))
    assert far not in [peer.name for peer in roster("A").peers]


def test_forgetting_needs_an_agent_with_rows():
    with pytest.raises(NetworkError, match="no agent called z"):
        admin.forget(network(), 1, "z")


FRAMES = list(map(encode, [join("a"), join("d"), report(4), Beat(4, 1, True), Leave(1, "why")]))


@settings(max_examples=300)
@given(mutations(FRAMES), mutations(FRAMES))
def test_no_frame_breaks_the_coordinator(first, second):
    coordinator = network()
    tell(coordinator, "A", report(serial(coordinator, "A")))
    for now, frame in enumerate((first, second), start=2):
        for key in "AD":
            coordinator.receive(key, frame, now)
        assert all(msgpack.unpackb(frame) for _, frame in sent(coordinator, now + 0.5))
    assert coordinator.membership.named("b").key == "B"
    json.dumps(status(coordinator, 5), allow_nan=False)


def test_a_restarted_coordinator_knows_which_agents_report_seldom():
    coordinator = network("a")
    tell(coordinator, "B", join("b", heartbeat_s=100.0))
    again = Coordinator(SETTINGS, coordinator.membership, b"secret", 0, 0)
    for now in range(60):
        again.advance(now)
    assert [agent["health"] for agent in status(again, 60)["agents"]] == ["dead", "ok"]
