"""Small networks that were stopped halfway, whose files `tests/stored/` keeps.

After a change of format, `python -m support.stored stored/VERSION`, run in `tests/`, adds a set.
"""

import hashlib
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from zmq.utils import z85

from grassroots.core.settings.reading import Reading
from grassroots.streams.formats.headers import remember
from grassroots.streams.formats.layout import Layout
from grassroots.streams.live.backlog import Backlog
from grassroots.streams.opening import open_source
from support.fleet import Fleet, eventually
from support.pooled import save

NAMES = ("a0", "a1")
HALF = 500
MESSAGE = [7, b'{"s0": 1.5}', "pump", 1_800_000_000.5]
"""As MQTT keeps one: its id, payload, topic and time."""
HEADER = Layout(";", ("time", "flow"), 2, 2, 2, [["time", "flow"]], 1, [])
CASES = {
    "plain": [],
    "atc": ["--method", "atc"],
    "monitor": ["--monitor", "--robust", "--half-life", 5000, "--rank", 3],
}


def rows(agent, count):
    """From a formula, since NumPy may change its random streams."""
    ticks = np.arange(agent * 10_000, agent * 10_000 + count)[:, None]
    noise = (ticks**2 * np.array([7919, 6007, 3301, 1201]) % 10_007) / 10_007
    return noise * [8, 4, 1, 1] @ (np.eye(4) + np.eye(4, k=1)) + agent


def subscriber(folder):
    """A source that is never started, and keeps its headers there."""
    source = open_source("mqtt://127.0.0.1/plant/+", Reading())
    source.belong_to(folder, "a0")
    return source


def learn(fleet, case, count):
    """Run the network until each agent has read `count` rows, and stop it."""
    for name in ("coordinator", *NAMES):
        (fleet.folder / name).mkdir(exist_ok=True)
        key = z85.encode(hashlib.sha256(name.encode()).digest())
        (fleet.folder / name / "key").write_bytes(key)
    fleet.coordinator("-p", 2, "--agents", 2, "--interval", 0, *CASES[case])
    for path in save(fleet.folder, [rows(agent, count) for agent in range(2)], ".csv"):
        fleet.agent(path.stem, "--source", path)

    def is_done():
        before = [agent["counters"] for agent in fleet.agents().values()]
        time.sleep(0.5)
        after = [agent["counters"] for agent in fleet.agents().values()]
        return before == after and [counters.get("rows") for counters in after] == [count] * 2

    eventually(is_done)
    for name in NAMES:
        assert fleet.kill(name, signal.SIGTERM) == 0
    # Their departures are events in the record.
    eventually(lambda: all(agent["health"] == "left" for agent in fleet.agents().values()))
    assert fleet.kill("coordinator", signal.SIGTERM) == 0


def write(target):
    keep = shutil.ignore_patterns("*.csv", "*.log", "key", "token", "lock", "control.json", "st*")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
            learn(fleet, case, HALF)
            shutil.copytree(folder, target / case, ignore=keep)
    Backlog(target / "plain" / "a0" / "backlog").append(*MESSAGE)
    remember(subscriber(target / "plain" / "a0"), "pump", HEADER)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
