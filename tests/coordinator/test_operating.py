"""Being told, looking back, muting and changing settings."""

import json
import math
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest

from grassroots.agents.cadence import Cadence
from grassroots.coordinator import admin
from grassroots.coordinator.destinations import destinations
from grassroots.coordinator.events import Events, Moment, seconds
from grassroots.coordinator.paging import FLAPS, Notice, Pager
from grassroots.coordinator.speaker import Speaker
from grassroots.coordinator.tuning import with_changes
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.protocol.messages import Event
from support.fleet import Fleet, eventually
from support.machines import machine
from support.shell import grassroots
from support.simulated import counters_of, look, model_of, operate, simulation, status_of


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_up = server.is_up
            (server.taken if is_up else server.refused).append(notice)
            self.send_response(200 if is_up else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_up, server.taken, server.refused = True, [], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_faults_are_told_and_listed_through_a_mute_and_outages(hook, tmp_path):
    rows, began = machine("gaussian", 800), time.time()
    rows[700:, 2] += 12

    def feed(name, part):
        np.savetxt(fleet.processes[name].stdin, part, delimiter=",")
        fleet.processes[name].stdin.flush()

    def told(notices):
        return {notice["agent"] for notice in notices if notice["event"] == "raised"}

    def listed():
        events = json.loads(grassroots("alarms", "--state", fleet.state, "--json").stdout)
        return [event for event in events if event["event"] == "raised"]

    with Fleet(tmp_path) as fleet:
        url = f"http://127.0.0.1:{hook.server_port}/s3cret"
        fleet.coordinator("-p", 2, "--monitor", "--notify", url)
        for name in "abc":
            fleet.agent(name, "--source", "-", stdin=subprocess.PIPE)
        for name in "abc":
            feed(name, rows[:700])
        eventually(
            lambda: [a["counters"].get("rows") for a in fleet.agents().values()] == [700] * 3
        )
        grassroots("admin", "mute", "b", "--for", "2h", "--state", fleet.state)
        feed("b", rows[700:])
        feed("a", rows[700:])
        eventually(lambda: told(hook.taken))

        hook.is_up = False
        fleet.kill("coordinator")
        feed("c", rows[700:])
        eventually(lambda: "raised" in fleet.log("c"))
        restarted = time.time()
        fleet.restart("coordinator")
        eventually(lambda: "c" in told(hook.refused))
        fleet.kill("coordinator")
        events = listed()
        assert sorted((e["agent"], e["muted"]) for e in events) == [
            ("a", False),
            ("b", True),
            ("c", False),
        ]
        assert all(began < seconds(event["time"]) < restarted for event in events)

        hook.is_up = True
        fleet.restart("coordinator")
        eventually(lambda: told(hook.taken) == {"a", "c"})
        assert len(fleet.status()["open"]) == len(listed()) == 3
        grassroots("admin", "unmute", "b", "--state", fleet.state)
        eventually(lambda: "b" in told(hook.taken))
        assert "[muted] row 7" in grassroots("alarms", "--state", fleet.state).stdout
        assert "s3cret" not in fleet.log("coordinator")


async def test_apprise_delivers_a_notice_as_text_and_a_refusal_is_an_error(hook):
    pytest.importorskip("apprise")
    (service,) = destinations([f"json://127.0.0.1:{hook.server_port}/s3cret"])
    notice = {"agent": "pump", "text": "<b>flow</b> is *low*", "time": "noon"}
    for event in ("raised", "cleared"):
        await service.send(notice | {"event": event})
    assert [(taken["title"], taken["type"], taken["message"]) for taken in hook.taken] == [
        ("Grassroots: pump raised", "failure", "<b>flow</b> is *low*\nAt noon"),
        ("Grassroots: pump cleared", "success", "<b>flow</b> is *low*\nAt noon"),
    ]
    hook.is_up = False
    with pytest.raises(NetworkError, match="did not take it"):
        await service.send(notice | {"event": "raised"})
    assert len(hook.refused) == 1
    assert "s3cret" not in service.name


def notices(script):
    """What a receiver gets, if each step of the script is done to the events in its second."""
    events, pager, sent = Events(), Pager(), []
    for now in range(len(script) + 1000):
        if now < len(script):
            script[now](events)
        for write in events.unwritten():
            pager.hear(write.news, write.records, now)
        while isinstance(notice := pager.next(now), Notice):
            pager.settled(notice, now)
            sent += [notice.body] if notice.body else []
    assert pager.next(1e6) == math.inf
    return [(notice["event"], notice["cause"]) for notice in sent]


def test_a_flapping_alarm_is_left_open_until_it_is_calm():
    flaps = [Event(1, n + 1, ("raised", "cleared")[n % 2], "shift") for n in range(200)]
    script = [lambda events, flap=flap: events.add("a", flap, 1, 0) for flap in flaps]
    assert notices(script) == [("raised", "shift"), ("cleared", "shift")] * FLAPS


def test_a_storm_is_one_notice():
    def alarm(events):
        for name in range(200):
            events.add(str(name), Event(1, 1, "raised", "shift"), 200, 0)

    def die(events):
        for name in range(200):
            events.depart(str(name), None, Moment(0, 1), left=False, muted=False)

    assert notices([alarm, die]) == [("raised", "fleet-wide"), ("dead", "several")]


def test_a_muted_agent_learns_nothing():
    network = simulation([machine("gaussian", 2000)], rate=100)
    operate(network, 5, admin.mute, "a0", "10s")
    network.run()
    assert model_of(network, "a0").rows == pytest.approx(1000, abs=100)


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.usefixtures("coarse_replay")
def test_a_mute_outlasts_an_agents_restart_though_the_coordinator_is_away(kill):
    network = simulation([machine("gaussian", 6000)], rate=100)
    operate(network, 5, admin.mute, "a0", "40s")
    network.at(14, lambda: network.crash_coordinator(100))
    network.at(15, lambda: network.stop("a0", 1, kill=kill))
    early, late, ended = (look(network, at, lambda: model_of(network, "a0")) for at in (9, 44, 55))
    read = look(network, 44, lambda: counters_of(network, "a0").rows)
    network.run()
    assert late[0].rows == early[0].rows < 700
    assert read[0] > 3000
    assert ended[0].rows == pytest.approx(early[0].rows + 1000, abs=100)


def test_a_reset_closes_an_alarm():
    rows = machine("gaussian", 1000)
    rows[700:, 2] += 12
    network = simulation([rows], rate=100, monitor=True)
    operate(network, 8, admin.reset)
    network.run()
    last = status_of(network)["alarms"][-1]
    assert (last["event"], last["cause"]) == ("cleared", "reset")


@pytest.mark.usefixtures("coarse_replay")
def test_settings_change_on_the_running_fleet():
    rows = machine("gaussian", 1500)
    network = simulation([rows, rows], rate=100, monitor=True)
    started = network.coordinator.settings
    operate(network, 6, admin.configure, {"components": "3"})
    operate(network, 7, admin.configure, {"alarm-window": "40"}, "a1")
    midway = look(network, 9, lambda: status_of(network))
    network.run()
    coordinator = network.coordinator
    assert len(model_of(network, "a0").components) == 3
    # Another window needs another warm-up.
    assert [agent["warming_up"] for agent in midway[0]["agents"]] == [False, True]
    assert with_changes(started, coordinator.membership).components == 3
    for values, cause in [({"robust": "true"}, "robust was False"), ({"sede": "1"}, "mean seed")]:
        with pytest.raises(SettingsError, match=cause):
            admin.configure(coordinator, network.now, values)


def test_an_agent_that_is_cut_off_does_not_speak_for_the_network():
    graph, speaker = nx.complete_graph("abc"), Speaker()
    speaker.name, agents = "a", {}
    for name in graph:
        links = [SimpleNamespace(peer=peer, up="a" not in (name, peer)) for peer in graph[name]]
        agents[name] = SimpleNamespace(links=links, point=np.eye(1))
        speaker.hear(name, agents[name])
    speaker.review(graph, agents)
    assert speaker.name == "b"


def test_a_source_that_speaks_once_a_minute_is_not_silent():
    cadence = Cadence()
    for now in range(0, 600, 60):
        cadence.hear(now)
        assert 60 < cadence.silent_after_s <= 180
