"""Sensors that come and go, in real processes."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from zmq.utils import z85

from support import stored
from support.fleet import Fleet, eventually
from support.sensors import distance, readings
from support.shell import grassroots

SUBSETS = {"north": "abc", "east": "dcb", "south": "ead"}


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 2)
        yield fleet


def start(fleet, name, table, *options):
    table.to_csv(path := fleet.folder / f"{name}.csv", index=False)
    fleet.agent(name, "--source", path, *options)
    return path


def agree(fleet, names, tables):
    pooled = pd.concat(tables)

    def is_whole(model):
        return distance(model, pooled) < 0.02 and abs(model.rows - len(pooled)) < 1

    eventually(lambda: all(is_whole(fleet.model(name)) for name in names))
    print({name: (distance(fleet.model(name), pooled), fleet.model(name).rows) for name in names})


def test_three_agents_with_different_sensors_join_in_turn(fleet):
    tables = {}
    for seed, (name, columns) in enumerate(SUBSETS.items()):
        tables[name] = readings(2000, seed)[list(columns)]
        start(fleet, name, tables[name])
        agree(fleet, tables, tables.values())
    assert fleet.status()["columns"] == list("abcde")


def test_a_sensor_added_to_a_followed_file_reaches_the_model(fleet):
    tables = [readings(1000, seed)[list("abc")] for seed in range(2)]
    path = start(fleet, "north", tables[0], "--follow")
    start(fleet, "east", tables[1])
    agree(fleet, ["north", "east"], tables)
    for seed, columns in enumerate(["abcd", "bdc"], start=2):
        tables.append(readings(1000, seed)[list(columns)])
        path.rename(path.with_suffix(f".{seed}"))
        tables[-1].to_csv(path, index=False)
        agree(fleet, ["north", "east"], tables)
    assert all(process.poll() is None for process in fleet.processes.values())
    assert fleet.status()["epoch"] == 1


def test_a_key_that_appears_in_a_feed_reaches_the_model(fleet):
    pipe = fleet.agent("north", "--source", "-", stdin=subprocess.PIPE).stdin
    tables = []
    for seed, columns in enumerate(["abc", "abcd", "bcd"]):
        tables.append(readings(500, seed)[list(columns)])
        pipe.write(tables[-1].to_json(orient="records", lines=True).encode())
        pipe.flush()
        agree(fleet, ["north"], tables)


def test_a_slip_is_named_in_the_status_and_in_the_agents_log(fleet):
    table = readings(300)[list("abc")]
    start(fleet, "north", table.rename(columns={"a": "temperature"}))
    eventually(lambda: fleet.model("north"))
    start(fleet, "east", table.rename(columns={"a": "temprature"}))
    remark = "temprature looks like a slip for temperature"
    eventually(lambda: remark in str(fleet.agents().get("east", {}).get("notes")))
    assert remark in " ".join(grassroots("status", "--state", fleet.state).stdout.split())
    assert remark in fleet.log("east")
    assert remark in fleet.log("coordinator")


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_checkpoint_of_an_earlier_release_is_widened(version, tmp_path):
    shutil.copytree(
        Path(__file__).parents[1] / "stored" / version / "plain", tmp_path, dirs_exist_ok=True
    )
    tables = [pd.DataFrame(stored.rows(k, stored.HALF)).add_prefix("s") for k in range(3)]
    tables[2] = tables[2].rename(columns={"s3": "extra"})
    for name in ("coordinator", *stored.NAMES):
        (tmp_path / name / "key").write_bytes(z85.encode(hashlib.sha256(name.encode()).digest()))
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 2)
        start(fleet, "a2", tables[2])
        eventually(lambda: "extra" in fleet.status().get("columns", ()))
        for name in stored.NAMES:
            fleet.agent(name)
        agree(fleet, ["a0", "a1", "a2"], tables)


def test_a_slip_in_a_followed_files_new_header_is_named(fleet):
    table = readings(300)[list("abc")]
    path = start(fleet, "north", table.rename(columns={"a": "temperature"}), "--follow")
    eventually(lambda: fleet.model("north"))
    path.rename(path.with_suffix(".old"))
    table.rename(columns={"a": "temprature"}).to_csv(path, index=False)
    eventually(lambda: "looks like a slip" in str(fleet.agents()["north"]["notes"]))
