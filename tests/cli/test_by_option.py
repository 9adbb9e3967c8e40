"""`--by` on the command line: one export of three machines, of which one has a fault."""

import json

import numpy as np
import pandas as pd
import pytest

from support.shell import grassroots

NAMES = ["press 1", "press 2", "press 3"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng, machines = tmp_path_factory.mktemp("by"), np.random.default_rng(0), []
    for number, name in enumerate(NAMES):
        rows = 8 * number + rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 4))
        frame = pd.DataFrame(rows, columns=["flow", "heat", "load", "speed"]).assign(fault=0)
        if number == 1:
            frame.loc[1400:1599, "flow"] -= 3
            frame.loc[1400:1599, "fault"] = 1
        times = pd.date_range("2026-03-01", periods=2000, freq="min")
        machines.append(frame.assign(time=times, machine=name))
    pd.concat(machines).sort_values("time").to_csv(folder / "export.csv", index=False)
    return folder


@pytest.mark.parametrize("command", ["run", "simulate"])
def test_the_fault_is_caught_on_its_machine_alone(folder, command):
    options = ["--by", "machine", "--labels", "fault", "--monitor", "-p", "1", "--out", command]
    assert "Warning" not in grassroots(command, "export.csv", *options, cwd=folder).stdout
    pooled = json.loads((folder / command / "summary.json").read_text())["labels"]["pooled"]
    assert (pooled["incidents_caught"], pooled["incidents"]) == (1, 1)
    for name in NAMES:
        scores = pd.read_csv(folder / command / "scores" / f"{name}.csv")
        assert (len(scores), scores.time[1400]) == (2000, "2026-03-01 23:20:00")
        assert scores.alarm.any() == scores.alarm[1400:1420].any() == (name == "press 2")


def test_without_it_the_option_is_named(folder):
    shown = grassroots("simulate", "export.csv", "-p", "1", "--out", "mixed", cwd=folder).stdout
    assert "Warning: column 'machine' splits the rows into 3 unlike groups" in shown
    assert "give --by machine" in shown
