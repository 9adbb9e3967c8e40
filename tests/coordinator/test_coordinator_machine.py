import json

import numpy as np
import pytest
from hypothesis import given, settings

from grassroots.coordinator import admin
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Membership
from grassroots.coordinator.metrics import SAMPLES_MAX
from grassroots.coordinator.status import status
from grassroots.coordinator.store import Store
from grassroots.core.errors import NetworkError, SettingsError, StorageError
from grassroots.core.settings.network import Network
from grassroots.protocol.codec import decode, encode, encode_arrays
from grassroots.protocol.messages import Counters, Join, Leave, LinkReport, Refusal, Report, Roster
from support.fuzzing import mutations

SETTINGS = Network.parse({"components": 1})


def join(name, **changes):
    return Join(name, b"secret", 1, 0, f"{name}:1", ("x", "y"))._replace(**changes)


def report(serial, angle=0.0):
    point = encode_arrays({"point": np.array([[np.cos(angle)], [np.sin(angle)]])})
    links = (LinkReport("b", True, False, False, 1, 1, 0, 9, 9, 0.1),)
    return Report(1, serial, True, "flowing", Counters(), {}, links, (), False, (), point)


def tell(coordinator, key, message, now=1.0):
    """The last message that each key gets in return."""
    coordinator.receive(key, encode(message), now)
    coordinator.advance(now + 0.2)
    answers = {receiver: decode(frame) for receiver, frame in coordinator.outgoing}
    coordinator.outgoing.clear()
    return answers


def network(names="abc", **options):
    coordinator = Coordinator(SETTINGS, Membership(SETTINGS.identity), b"secret", 0, **options)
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
        ("D", join("d", columns=("x", "w")), "missing y; extra w"),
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
    coordinator = Coordinator(wide, Membership(wide.identity), b"secret", 0)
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
    assert decode(coordinator.outgoing[0][1]).serial == serial(coordinator, "A")


def test_revoking_shuts_a_key_out_and_freeing_needs_a_dead_agent():
    coordinator = network()
    admin.revoke(coordinator, 1, "a")
    answers = tell(coordinator, "A", join("a"))
    assert answers["A"] == Refusal("its key was revoked")
    assert answers["B"].revoked == ("A",)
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
    tell(coordinator, "A", report(serial(coordinator, "A"))._replace(arrays=None))
    for now in range(3 * SAMPLES_MAX):
        coordinator.sample(coordinator.origin + now)
    samples = coordinator.metrics.samples
    assert len(samples) <= SAMPLES_MAX
    assert (samples[0].time_s, samples[-1].time_s) == (0, pytest.approx(3 * SAMPLES_MAX - 1))


def test_the_membership_is_stored_and_guards_its_model(tmp_path):
    store, membership = Store(tmp_path), network().membership
    store.save(membership)
    assert store.load(SETTINGS.identity, reset=True) == membership
    other = Network.parse({"components": 2}).identity
    with pytest.raises(SettingsError, match="components was 1"):
        store.load(other, reset=False)
    assert store.load(other, reset=True).epoch == membership.epoch + 1
    (tmp_path / "membership.json").write_text('{"format_version": 1')
    with pytest.raises(StorageError, match="cannot resume"):
        store.load(other, reset=True)


FRAMES = list(map(encode, [join("a"), join("d"), report(4), Leave(1, "why")]))


@settings(max_examples=300)
@given(mutations(FRAMES), mutations(FRAMES))
def test_no_frame_breaks_the_coordinator(first, second):
    coordinator = network()
    tell(coordinator, "A", report(serial(coordinator, "A")))
    for now, frame in enumerate((first, second), start=2):
        for key in "AD":
            coordinator.receive(key, frame, now)
        coordinator.advance(now + 0.5)
    assert all(decode(frame) for _, frame in coordinator.outgoing)
    assert coordinator.membership.named("b").key == "B"
    json.dumps(status(coordinator, 5), allow_nan=False)
