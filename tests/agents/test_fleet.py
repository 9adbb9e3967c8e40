"""Coordinators and agents as separate commands, killed, cut off and tampered with."""

import json
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support.broker import broker  # noqa: F401
from support.fleet import Fleet, eventually, free_port
from support.namespaces import hosts
from support.pooled import msd_db, pooled_basis, save, uneven_rows
from support.shell import grassroots
from support.simulated import rows_by_agent, tagged

SHARES = uneven_rows(0, [1500] * 3)
# Docker kills a process that has not ended this long after SIGTERM.
GRACE_S = 10


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def start(fleet, shares, *options):
    names = [path.stem for path in save(fleet.folder, shares, ".csv")]
    for name in names:
        fleet.agent(name, "--source", fleet.folder / f"{name}.csv", "--checkpoint", "0.3", *options)
    return names


def deviation(fleet, names, shares):
    models = [fleet.model(name) for name in names]
    if None in models:
        return np.inf
    return msd_db([model.components.T for model in models], pooled_basis(shares, 2))


def converge(fleet, names, shares):
    eventually(lambda: deviation(fleet, names, shares) < -60)


def feed(fleet, name, rows):
    """Write to an agent's standard input."""
    np.savetxt(fleet.processes[name].stdin, rows, delimiter=",")
    fleet.processes[name].stdin.flush()


def rows_read(fleet):
    return {name: agent["counters"].get("rows", 0) for name, agent in fleet.agents().items()}


def test_agents_may_start_first_and_a_late_one_that_only_dials_joins_in(fleet):
    names = start(fleet, SHARES[:2])
    fleet.coordinator("-p", 2)
    converge(fleet, names, SHARES[:2])
    fleet.agent("late", "--source", save(fleet.folder, SHARES, ".csv")[2], "--dial-only")
    converge(fleet, [*names, "late"], SHARES)
    assert fleet.agents()["late"]["address"] is None
    secret = (fleet.state / "token").read_text().split(":")[1][:60]
    assert not any(secret in fleet.log(name) for name in fleet.processes)


def test_agents_and_the_coordinator_are_killed_and_come_back(fleet):
    shares = uneven_rows(1, [3000] * 8)
    fleet.coordinator("-p", 2, "--agents", 8)
    names = start(fleet, [rows[:1000] for rows in shares], "--follow")

    def grow(part):
        for name, rows in zip(names, shares, strict=True):
            with (fleet.folder / f"{name}.csv").open("a") as file:
                np.savetxt(file, rows[part], delimiter=",")

    eventually(lambda: all(map(fleet.model, names)))
    grow(np.s_[1000:2000])
    eventually(lambda: fleet.model("a2").rows > 8100)
    for name in ("a0", "a1", "coordinator"):
        fleet.kill(name)
    assert fleet.model("a0").components.shape == (2, 8)
    fleet.restart("a0")
    grow(np.s_[2000:])
    # More than the 16,000 rows that there were while the coordinator ran.
    eventually(lambda: fleet.model("a2").rows > 17_000 and "resuming" in fleet.log("a0"))
    fleet.restart("coordinator")
    fleet.restart("a1", "--listen", f"127.0.0.2:{free_port()}")
    eventually(lambda: list(rows_read(fleet).values()) == [3000] * 8)
    converge(fleet, names, shares)
    eventually(lambda: (fleet.latest("disagreement_db") or 0) < -60)


def has_rows(fleet, names, expected):
    models = [fleet.model(name) for name in names]
    return None not in models and all(
        np.allclose(rows_by_agent(model, len(expected)), expected, atol=0.1) for model in models
    )


def kill_and_rejoin(fleet, name):
    """Returns once the agent has written a model in its new life."""
    fleet.kill(name)
    (fleet.folder / name / "model.npz").unlink(missing_ok=True)
    fleet.restart(name)
    eventually(lambda: fleet.model(name))


def test_shares_are_exact_through_kills_a_backup_a_wiped_folder_a_death_and_forgetting(fleet):
    lengths = [2000, 2345, 1800, 2100]
    fleet.coordinator("-p", 2)
    names = start(fleet, tagged(uneven_rows(4, lengths, features=3)), "--rate", 400)
    eventually(lambda: len(read := rows_read(fleet)) == 4 and min(read.values()) > 300)
    fleet.kill("a1", signal.SIGSTOP, wait=False)
    shutil.copytree(fleet.folder / "a1", fleet.folder / "backup")
    fleet.kill("a1", signal.SIGCONT, wait=False)
    for name in ("a0", "a2", "a0"):
        kill_and_rejoin(fleet, name)
    for name in ("a1", "a2"):
        fleet.kill(name, signal.SIGTERM if name == "a2" else signal.SIGKILL)
        shutil.rmtree(fleet.folder / name)
    (fleet.folder / "backup").rename(fleet.folder / "a1")
    eventually(lambda: fleet.agents()["a2"]["health"] in ("left", "dead"))
    grassroots("admin", "free", "--state", fleet.state, "a2")
    for name in ("a1", "a2"):
        fleet.restart(name, "--rate", 10_000)
    eventually(lambda: has_rows(fleet, names, lengths))

    fleet.kill("a3", signal.SIGTERM)
    eventually(
        lambda: "a3: 2,100 rows, kept by" in grassroots("status", "--state", fleet.state).stdout
    )
    assert has_rows(fleet, names[:3], lengths)
    grassroots("admin", "forget", "--state", fleet.state, "a3")
    eventually(lambda: has_rows(fleet, names[:3], [*lengths[:3], 0]))


def test_a_feed_s_rows_survive_a_restored_backup_and_single_ones_change_no_model(fleet):
    rows = tagged(uneven_rows(5, [900, 200], features=3))

    def run():
        fleet.agent("a0", "--source", "-", stdin=subprocess.PIPE)

    fleet.coordinator("-p", 2)
    np.savetxt(fleet.folder / "a1.csv", rows[1], delimiter=",")
    fleet.agent("a1", "--source", fleet.folder / "a1.csv")
    run()
    feed(fleet, "a0", rows[0][:300])
    eventually(lambda: has_rows(fleet, ["a0", "a1"], [300, 200]))
    fleet.kill("a0", signal.SIGTERM)
    backup = (fleet.folder / "a0" / "checkpoint.npz").read_bytes()
    run()
    feed(fleet, "a0", rows[0][300:700])
    eventually(lambda: has_rows(fleet, ["a0", "a1"], [700, 200]))
    fleet.kill("a0", signal.SIGTERM)
    (fleet.folder / "a0" / "checkpoint.npz").write_bytes(backup)
    run()
    eventually(lambda: fleet.agents()["a0"]["health"] == "ok" and not fleet.status()["recounting"])
    feed(fleet, "a0", rows[0][700:899])
    eventually(lambda: rows_read(fleet)["a0"] >= 499 and has_rows(fleet, ["a0", "a1"], [800, 200]))
    feed(fleet, "a0", rows[0][899:])
    eventually(lambda: has_rows(fleet, ["a0", "a1"], [900, 200]))


def test_changed_settings_take_effect_on_running_and_resumed_agents_and_keep_the_rows(fleet):
    listen = f"127.0.0.1:{free_port()}"
    fleet.coordinator("-p", 1, "--monitor", listen=listen)
    names = start(fleet, SHARES[:2])
    eventually(lambda: all((model := fleet.model(n)) and model.rows > 2999 for n in names))
    before = [fleet.model(name) for name in names]
    fleet.kill("a1", signal.SIGTERM)
    fleet.kill("coordinator", signal.SIGTERM)
    changes = ["--false-alarm-rate", "20%", "--alarm-shift", 30, "--half-life", "1s"]
    fleet.coordinator("-p", 3, "--monitor", *changes, listen=listen)
    fleet.restart("a1")
    eventually(lambda: all(len(fleet.model(n).components) == 3 for n in names))
    for name, old in zip(names, before, strict=True):
        new = fleet.model(name)
        assert new.rows < 0.9 * old.rows
        assert new.extras["alarms.baseline.limits"][1] < old.extras["alarms.baseline.limits"][1] / 2
        tolerances = [model.extras["alarms.baseline.tolerances"][0] for model in (old, new)]
        assert tolerances[1] > 5 * tolerances[0]
        np.testing.assert_allclose(new.covariance(), old.covariance(), atol=0.5)


def test_sigterm_saves_everything_even_when_all_others_are_gone(fleet):
    """A pipe cannot be read again, and no neighbour has a copy of the rows of an unfilled block."""
    shares = dict(zip(["a0", "a1"], tagged(uneven_rows(6, [400, 400], features=3)), strict=True))

    def run(part, *options):
        for name, rows in shares.items():
            fleet.agent(name, "--source", "-", *options, stdin=subprocess.PIPE)
            feed(fleet, name, rows[part])

    fleet.coordinator("-p", 2)
    run(np.s_[:200], "--checkpoint", "1h")
    eventually(lambda: list(rows_read(fleet).values()) == [200, 200])
    for name, rows in shares.items():
        feed(fleet, name, rows[200:250])
    eventually(lambda: list(rows_read(fleet).values()) == [250, 250])
    for name in ("coordinator", *shares):
        fleet.kill(name, signal.SIGTERM, wait=False)
        assert fleet.processes[name].wait(GRACE_S) == 0
    run(np.s_[250:])
    eventually(lambda: has_rows(fleet, shares, [300, 300]))
    # The rows that were waiting are held until the coordinator has said that there was no reset.
    fleet.restart("coordinator")
    eventually(lambda: has_rows(fleet, shares, [400, 400]))


def test_intruders_change_nobodys_model(fleet):
    fleet.coordinator("-p", 2)
    names = start(fleet, SHARES)
    converge(fleet, names, SHARES)
    poison = fleet.folder / "poison.csv"
    poison.write_text(
        (fleet.folder / "a0.csv").read_text().split("\n")[0] + "\n" + "1e6,0,0,0,0,0,0,9e6\n" * 9000
    )
    address = (fleet.state / "token").read_text().strip().split("@")[1]
    grassroots("admin", "init", "--state", fleet.folder / "other", "--advertise", address)
    fleet.agent("stranger", "--source", poison, token=fleet.folder / "other" / "token")

    # The revoked agent keeps its roster and its neighbours' keys, and never hears the refusal.
    fleet.kill("a2")
    grassroots("admin", "revoke", "--state", fleet.state, "a2")
    eventually(lambda: len(fleet.status()["links"]) == 1 and fleet.status()["links"][0]["up"])
    fleet.agent("a2", "--source", poison, "--coordinator", f"127.0.0.1:{free_port()}")
    old_token = fleet.folder / "old-token"
    old_token.write_text((fleet.state / "token").read_text())
    grassroots("admin", "token", "--state", fleet.state)
    stale = fleet.agent("stale", "--source", poison, token=old_token)
    impostor = fleet.agent("a0", "--source", poison, folder="impostor")

    assert (stale.wait(60), impostor.wait(60)) == (1, 1)
    assert "wrong token" in fleet.log("stale")
    assert "belongs to another key" in fleet.log("impostor")
    eventually(lambda: "wrong token" in fleet.log("stranger"))
    eventually(lambda: deviation(fleet, ["a2"], SHARES) > -10)
    fleet.kill("a2")
    assert fleet.agent("a2", "--source", poison).wait(60) == 1
    assert "revoked" in fleet.log("a2")
    assert deviation(fleet, names[:2], SHARES) < -60
    assert list(fleet.agents()) == names[:2]


def test_no_old_checkpoint_undoes_a_reset(fleet):
    fleet.coordinator("-p", 2)
    names = start(fleet, SHARES[:2])
    converge(fleet, names, SHARES[:2])
    fleet.kill("a1", signal.SIGTERM)
    grassroots("admin", "reset", "--state", fleet.state)
    eventually(lambda: fleet.model("a0") is None)
    fleet.restart("a1")
    fleet.agent("new", "--source", save(fleet.folder, SHARES, ".csv")[2])
    converge(fleet, [*names, "new"], SHARES[2:])


def test_injected_faults_are_applied_and_cleared(fleet):
    fleet.coordinator("-p", 2, "--allow-faults", "--agents", 3)
    fleet.agent("a0", "--source", save(fleet.folder, SHARES, ".csv")[0])
    eventually(fleet.agents)
    grassroots("inject", "--state", fleet.state, "--partition", "--agents", "a0")
    for name in ("a1", "a2"):
        fleet.agent(name, "--source", fleet.folder / f"{name}.csv")
    converge(fleet, ["a0"], SHARES[:1])
    converge(fleet, ["a1", "a2"], SHARES[1:])
    grassroots("inject", "--state", fleet.state, "--clear")
    converge(fleet, ["a0", "a1", "a2"], SHARES)
    grassroots("inject", "--state", fleet.state, "--crash", "--agents", "a1")
    assert fleet.processes["a1"].wait(30) == -signal.SIGKILL


def test_a_full_disk_or_a_damaged_checkpoint_overwrites_nothing(fleet):
    fleet.coordinator("-p", 2)
    converge(fleet, start(fleet, SHARES[:1]), SHARES[:1])
    files = [fleet.folder / "a0" / name for name in ("checkpoint.npz", "model.npz")]
    assert fleet.kill("a0", signal.SIGTERM) == 0
    good = [path.read_bytes() for path in files]

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    (fleet.folder / "a0.log").write_text("")
    fleet.agent("a0", "--source", fleet.folder / "a0.csv", preexec_fn=fill_disk)
    eventually(lambda: "cannot write" in " ".join(fleet.agents()["a0"]["problems"]))
    assert fleet.kill("a0", signal.SIGTERM) == 1
    assert [path.read_bytes() for path in files] == good

    files[0].write_bytes(good[0][:900] + bytes(50) + good[0][950:])
    assert fleet.agent("a0").wait(60) == 1
    assert "checkpoint.npz is damaged" in fleet.log("a0")
    assert files[1].read_bytes() == good[1]


def test_a_state_folder_serves_one_process(fleet):
    fleet.coordinator("-p", 2)
    eventually(lambda: fleet.status()["agents"] == [] and "settings" in fleet.status())
    again = grassroots("coordinator", "-p", 2, "--state", fleet.state, status=1)
    assert "another process is using" in again.stderr


def test_a_firewall_cuts_the_network_in_two_and_it_heals(fleet):
    early, late = uneven_rows(2, [200] * 4), uneven_rows(3, [200] * 4)
    whole = [np.concatenate(pair) for pair in zip(early, late, strict=True)]
    names = ["a0", "a1", "a2", "a3"]

    def feed_all(shares):
        for name, rows in zip(names, shares, strict=True):
            feed(fleet, name, rows)

    def agree(side):
        one, other = (fleet.model(name).components.T for name in side)
        return msd_db([one], other) < -40 and deviation(fleet, side, early) > -25

    with hosts(4) as places:
        fleet.coordinator("-p", 2, listen=f"{places[0].address}:7470", prefix=places[0].prefix)
        for name, host in zip(names, places, strict=True):
            options = ["--source", "-", "--checkpoint", "0.3"]
            fleet.agent(name, *options, prefix=host.prefix, stdin=subprocess.PIPE)
        feed_all(early)
        converge(fleet, names, early)
        for index, host in enumerate(places):
            host.block(places[2:] if index < 2 else places[:2])
        feed_all(late)
        eventually(lambda: "a3 is gone" in fleet.log("coordinator"))
        # A connection that TCP kept would be tried ever more seldom, and so be slow to heal.
        eventually(lambda: not any(host.is_retransmitting() for host in places))
        eventually(lambda: agree(names[:2]) and agree(names[2:]))
        for side in (names[:2], names[2:]):
            assert deviation(fleet, side, whole) > -25
        for host in places:
            host.unblock()
        converge(fleet, names, whole)


def test_rows_from_a_broker_come_back_as_alarms_across_its_restart(fleet, broker):  # noqa: F811
    rng = np.random.default_rng(0)

    def publish(count, offset):
        rows = rng.standard_normal((count, 3)) + np.array([offset, 0, 0])
        broker.wait_for_subscriber("rows")
        broker.publish("rows", *(json.dumps(dict(zip("abc", row, strict=True))) for row in rows))

    events = broker.subscribe("scores/events")
    fleet.coordinator("-p", 1, "--monitor")
    fleet.agent("pump", "--source", broker.url("rows"), "--scores", broker.url("scores"))
    publish(600, 0)
    publish(60, 12)
    raised = json.loads(events.get(timeout=60)[1])
    assert (raised["agent"], raised["event"], raised["sensors"][0]) == ("pump", "raised", "a")
    eventually(lambda: fleet.agents()["pump"]["alarm"])
    broker.restart()
    broker.wait_for_subscriber("scores/events")
    publish(400, 0)
    assert json.loads(events.get(timeout=60)[1])["event"] == "cleared"
    publish(60, 12)
    assert json.loads(events.get(timeout=60)[1])["event"] == "raised"
    grassroots("admin", "accept", "--state", fleet.state, "pump")
    assert json.loads(events.get(timeout=60)[1])["cause"] == "accepted"
    eventually(lambda: len(fleet.status()["alarms"]) == 4)


def test_after_a_reset_the_columns_may_change(fleet):
    fleet.coordinator("-p", 2)
    converge(fleet, start(fleet, SHARES[:1]), SHARES[:1])
    fleet.kill("a0", signal.SIGTERM)
    fleet.restart("a0", "--columns", "s0,s1,s2")
    eventually(lambda: fleet.agents()["a0"]["health"] == "ok")
    assert len(fleet.status()["columns"]) > 3
    grassroots("admin", "reset", "--state", fleet.state)
    eventually(lambda: fleet.status().get("columns") == ["s0", "s1", "s2"])
    eventually(lambda: fleet.agents()["a0"]["source"] == "ended")
