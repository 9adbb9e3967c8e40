"""What each version of the formats stored must open, whole, in this release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from grassroots.core.model import Model
from grassroots.estimators import StreamingPCA
from grassroots.streams.formats.headers import recall
from grassroots.streams.live.backlog import Backlog
from support.fleet import Fleet
from support.pooled import msd_db, pooled_basis
from support.shell import grassroots
from support.stored import HALF, HEADER, MESSAGE, NAMES, learn, rows, subscriber

NETWORKS = sorted(Path(__file__).parent.glob("[0-9]*/*"))
stored = pytest.mark.parametrize("network", NETWORKS, ids=lambda p: f"{p.parent.name}-{p.name}")


@stored
def test_a_model_opens_and_scores(network, tmp_path):
    path = network / "a0" / "model.npz"
    with np.load(path) as arrays:
        saved = {name: arrays[name] for name in arrays if name != "format_version"}
    np.testing.assert_equal(Model.load(path).to_arrays(), saved)
    np.testing.assert_array_equal(StreamingPCA.load(path).components_, saved["components"])
    spoiled = np.vstack([rows(0, 200), rows(0, 200) + np.array([0, 0, 0, 50])])
    np.savetxt(tmp_path / "rows.csv", spoiled, delimiter=",", header="s0,s1,s2,s3", comments="")
    lines = grassroots("score", path, tmp_path / "rows.csv").stdout.splitlines()
    alarms = np.genfromtxt(lines, delimiter=",", names=True)["alarm"]
    assert (alarms[:200].max(), alarms[-1]) == (0, 1)


@stored
def test_a_record_of_events_is_listed(network, tmp_path):
    shutil.copytree(network / "coordinator", tmp_path, dirs_exist_ok=True)
    events = json.loads(grassroots("alarms", "--state", tmp_path, "--json").stdout)
    left = sorted(event["agent"] for event in events if event["event"] == "left")
    assert left == list(NAMES) * (tmp_path / "events.sqlite").exists()


def test_a_backlog_keeps_its_messages():
    folders = sorted(Path(__file__).parent.glob("*/plain/a0/backlog"))
    found = [[message for _, message in Backlog(folder).records()] for folder in folders]
    assert found == [[MESSAGE]] * max(1, len(folders))


def test_a_kept_header_is_recalled():
    folders = sorted(Path(__file__).parent.glob("*/plain/a0/headers"))
    found = [recall(subscriber(folder.parent), "pump") for folder in folders]
    assert found == [HEADER] * max(1, len(folders))


@stored
def test_a_network_goes_on_where_it_stopped(network, tmp_path):
    shutil.copytree(network, tmp_path, dirs_exist_ok=True)
    with Fleet(tmp_path) as fleet:
        learn(fleet, network.name, 2 * HALF)
        assert all(f"resuming after {HALF} rows" in fleet.log(name) for name in NAMES)
        model = fleet.model("a1")
    assert model.rows == pytest.approx(4 * HALF, rel=0.2 if network.name == "monitor" else 1e-3)
    shares = [rows(agent, 2 * HALF) / model.scale for agent in range(2)]
    if network.name == "monitor":
        shares = [share - share.mean(axis=0) for share in shares]
    pooled = pooled_basis(shares, 2)
    assert msd_db([model.components.T], pooled) < (-100 if network.name == "plain" else -10)
