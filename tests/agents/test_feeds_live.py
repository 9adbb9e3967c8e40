"""Agents on a real Mosquitto and real node_exporters, each started by the installed command."""

import json
import signal
import threading
import time

import numpy as np

from support.broker import broker  # noqa: F401
from support.exporter import exporting
from support.fleet import Fleet, eventually


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def test_no_row_is_lost_or_scored_twice_across_restarts(broker, tmp_path):  # noqa: F811
    rows, scores = np.random.default_rng(0).normal(size=(1200, 3)), tmp_path / "scores.csv"
    times = [f"{i // 60}:{i % 60:02}" for i in range(len(rows))]
    messages = [
        json.dumps({"time": at, "a": a, "b": b, "c": c})
        for at, (a, b, c) in zip(times, rows.tolist(), strict=True)
    ]

    def publish(some):
        for first in range(0, len(some), 20):
            broker.publish("rows", *some[first : first + 20])
            time.sleep(0.02)

    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1, "--monitor")
        fleet.agent("pump", "--source", broker.url("rows"), "--scores", scores)
        broker.wait_for_subscriber("rows")
        for first, stop in ((0, signal.SIGKILL), (400, signal.SIGTERM), (800, signal.SIGKILL)):
            sender = threading.Thread(target=publish, args=[messages[first : first + 300]])
            sender.start()
            eventually(lambda first=first: len(lines(scores)) > first + 50)
            fleet.kill("pump", stop)
            sender.join()
            broker.publish("rows", *messages[first + 300 : first + 400])
            fleet.restart("pump")
        eventually(lambda: times[-1] in lines(scores)[-1])
        assert fleet.kill("pump", signal.SIGTERM) == 0
    assert [line.partition(",")[0] for line in lines(scores)[1:]] == times
    assert len([*(tmp_path / "pump/backlog").iterdir()]) <= 2


def test_hosts_with_different_devices_form_a_fleet_that_alarms(tmp_path):
    with (
        Fleet(tmp_path) as fleet,
        exporting(tmp_path / "proc1", 2, ["sda"], ["eth0"]) as small,
        exporting(tmp_path / "proc2", 8, ["nvme0n1", "sdb"], ["enp3s0", "wlan0"], 1) as large,
    ):
        fleet.coordinator("-p", 2, "--monitor", "--warm-up", 160)
        for name, host in (("small", small), ("large", large)):
            scores = tmp_path / f"{name}.csv"
            fleet.agent(name, "--source", host.url, "--period", "30ms", "--scores", scores)
        healthy = eventually(lambda: (count := len(lines(scores))) > 170 and count)
        large.load = 0.9

        def raised():
            events = map(json.loads, lines(tmp_path / "large.events.jsonl"))
            return [
                event
                for event in events
                if event["event"] == "raised" and event["row"] >= healthy - 1
            ]

        assert eventually(raised)[0]["sensors"]
        eventually(lambda: [agent["health"] for agent in fleet.agents().values()] == ["ok", "ok"])
