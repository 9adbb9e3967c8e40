"""What a network adds to one machine's alarms."""

import json

import numpy as np
import pandas as pd
import pytest

from grassroots.coordinator.admin import accept
from support.fleet import Fleet, eventually
from support.machines import batch_model, machine, watch
from support.pooled import save
from support.shell import grassroots
from support.simulated import operate, simulation, status_of


def like(seed, m, kind="gaussian"):
    """Machines of one design, whose levels differ by a few deviations."""
    return machine(kind, m, seed=seed, design=0) + 3 * np.random.default_rng(seed).normal(size=8)


def model_of_a_fleet(kind):
    return batch_model(machine(kind, 8000, seed=99, design=0), 3)


@pytest.mark.parametrize("kind", ["gaussian", "slow", "heavy"])
def test_a_newcomer_s_early_fault_is_caught_only_with_the_fleet_and_is_not_learned(kind):
    fleet, caught, alone, false = model_of_a_fleet(kind), [], [], []
    for seed in range(10):
        rows = like(seed, 1200, kind)
        rows[100:200, seed % 8] += 6
        rows[1000:1100, seed % 8] += 6
        alarm = watch(rows, fleet).table["alarm"]
        caught.append(alarm[100:200].any() and alarm[1000:1100].any())
        alone.append(watch(rows).table["alarm"][100:200].any())
        false.append(np.r_[alarm[:100], alarm[230:1000]].mean())
    assert sum(caught) >= 9
    assert not any(alone)
    assert np.mean(false) < 0.02


def test_a_newcomer_of_another_design_still_finishes_its_warm_up():
    rows = 30 * machine("slow", 2000, design=4)
    table = watch(rows, model_of_a_fleet("gaussian")).table
    assert not np.isnan(table["t2"][400:]).any()
    assert not table["alarm"][450:].any()


def test_a_live_newcomer_is_watched_from_its_first_rows(tmp_path):
    shares = [like(seed, 1500) for seed in range(3)]
    shares[2] = shares[2][:300]
    shares[2][100:200, 5] += 6
    *old, new = save(tmp_path, shares, ".csv")
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 3, "--monitor")
        for path in old:
            fleet.agent(path.stem, "--source", path)
        eventually(lambda: fleet.status().get("explained_variance_ratio"))
        fleet.agent("new", "--source", new)
        eventually(lambda: len(fleet.status()["alarms"]) == 2)
        raised = fleet.status()["alarms"][0]
        assert (raised["agent"], raised["sensors"]) == ("new", ["s5"])
        assert 100 <= raised["row"] < 120
        assert [name for name, a in fleet.agents().items() if a["warming_up"]] == ["new"]
        assert "warming up" in grassroots("status", "--state", fleet.state).stdout


@pytest.mark.parametrize("count", [4, 9])
def test_a_machine_that_is_sick_from_its_first_row_is_unlike_its_peers(tmp_path, count):
    shares = [like(seed, 1500) for seed in range(count)]
    shares[2][:, 7] += 120
    files = save(tmp_path, shares, ".csv")
    printed = grassroots("simulate", *files, "--monitor", "-p", 3, "--out", tmp_path / "out").stdout
    assert "a2: unlike peers (s7)" in printed
    told = {
        path.name: [json.loads(line) for line in path.read_text().splitlines()]
        for path in (tmp_path / "out/scores").glob("*.events.jsonl")
    }
    [event] = told.pop("a2.events.jsonl")
    assert (event["event"], event["cause"], event["sensors"]) == (
        "standing",
        "unlike peers",
        ["s7"],
    )
    assert event["observed"][0] - event["expected"][0] == pytest.approx(120, abs=12)
    assert not any(told.values())
    assert pd.read_csv(tmp_path / "out/scores/a2.csv").alarm.sum() == 0


@pytest.mark.usefixtures("coarse_replay")
def test_being_unlike_can_be_accepted():
    shares = [like(seed, 3000) for seed in range(5)]
    shares[0][:, 1] += 120
    network = simulation(shares, monitor=True, rate=100)
    operate(network, 20, accept, "a0")
    network.run()
    status = status_of(network)
    told = [(event["event"], event["cause"]) for event in status["alarms"]]
    assert told == [("standing", "unlike peers"), ("resolved", "accepted")]
    assert status["open"] == []


@pytest.mark.parametrize("rate", [None, 10], ids=["files", "paced"])
@pytest.mark.parametrize(("struck", "is_one"), [(5, True), (2, False)])
@pytest.mark.usefixtures("coarse_replay")
def test_a_change_that_strikes_most_machines_at_once_is_one_event(rate, struck, is_one):
    shares = [like(seed, 1500) for seed in range(6)]
    for index in range(struck):
        shares[index][1000 + 5 * index : 1100, 2] += 12
    network = simulation(shares, monitor=True, **({"rate": rate} if rate else {}))
    network.run()
    events = status_of(network)["alarms"]
    raised = [event for event in events if event["event"] == "raised"]
    if is_one:
        assert [(event["cause"], event["sensors"]) for event in raised] == [("fleet-wide", ["x2"])]
        assert raised[0]["agents"] == [f"a{index}" for index in range(struck)]
    else:
        assert sorted(event["agent"] for event in raised) == ["a0", "a1"]
    assert len(events) == 2 * len(raised)
    assert status_of(network)["open"] == []
