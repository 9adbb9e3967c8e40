"""`schema.json`, in which an agent keeps what its source's columns were judged to be."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest

from support.fleet import Fleet, eventually


def run_on(fleet, name, counts, rows):
    """Feed an agent a column of `counts` and two sensors, until its model has so many rows."""
    pipe = fleet.agent(name, "--source", "-", stdin=subprocess.PIPE).stdin
    table = np.column_stack([counts, np.random.default_rng(rows).normal(size=(len(counts), 2))])
    np.savetxt(pipe, table, "%g", ",", header="n,a,b", comments="")
    pipe.close()
    eventually(lambda: (model := fleet.model(name)) and model.rows > rows - 1)
    assert fleet.kill(name, signal.SIGTERM) == 0
    return fleet.model(name)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Its agent has taken a column that counted up for row numbers, and has stopped."""
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.coordinator("-p", 1)
        assert run_on(fleet, "pump", np.arange(100), 100).feature_names == ("a", "b")
        yield fleet


def test_a_restart_keeps_the_roles_that_were_judged(fleet):
    path, like_a_sensor = fleet.folder / "pump/schema.json", np.sin(np.arange(100))
    judged = json.loads(path.read_text())["roles"]
    assert judged["a"] == judged["b"] == "sensor" != judged["n"]
    assert run_on(fleet, "pump", like_a_sensor, 200).feature_names == ("a", "b")
    assert json.loads(path.read_text())["roles"] == judged
    path.unlink()
    assert run_on(fleet, "pump", like_a_sensor, 300).feature_names == ("a", "b", "n")


@pytest.mark.parametrize("content", [b'{"roles": {"n"', b"{}", b'{"roles": 5}'])
def test_a_damaged_file_is_named_and_left_as_it_is(fleet, content, tmp_path):
    shutil.copytree(fleet.folder / "pump", tmp_path / "pump")
    (path := tmp_path / "pump/schema.json").write_bytes(content)
    with Fleet(tmp_path) as copy:
        assert copy.agent("pump", token=fleet.state / "token").wait(60) == 1
        assert f"Error: cannot read {path}" in copy.log("pump")
        assert "delete it" in copy.log("pump")
    assert path.read_bytes() == content
