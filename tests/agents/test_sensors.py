"""Sensors that come and go in a simulated fleet, against pandas' pairwise correlations."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from grassroots.coordinator.membership import Membership
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.plan import make_plan
from grassroots.experiments.sharing import Share
from grassroots.experiments.simulator import Simulation
from grassroots.reports.notices import notices
from grassroots.streams.block import Block
from support.learners import deviation_db
from support.sensors import distance, readings
from support.simulated import look, model_of, roll_back, status_of

SUBSETS = "abc", "dcb", "ead", "bef"


def fleet(tables, late=None, **settings):
    """Agents `a0`, `a1` and so on, of which the coordinator knows no column beforehand.

    `late` says when some of them first start.
    """
    faults = [
        {"crash": True, "agents": [f"a{k}"], "at": 0, "duration": at}
        for k, at in (late or {}).items()
    ]
    experiment = Experiment.parse({"components": 2, "timeout": 900, "faults": faults, **settings})
    plan = make_plan({f"a{k}": readings(9) for k in range(len(tables))}, experiment, Path())
    shares = {f"a{k}": Share(table) for k, table in enumerate(tables)}
    plan = replace(
        plan,
        shares=shares,
        columns=(),
        settings=plan.settings.model_copy(update={"reference": "none"}),
    )
    network = Simulation(plan)
    for device in network.devices.values():
        device.saves = True
    return network


def assert_whole(network, tables, tolerance=1e-5, absent=()):
    """Every agent has every column, and each row once."""
    assert network.run().summary["ending"] == "finished"
    pooled = pd.concat(tables)
    for name in network.devices:
        if name not in absent:
            model = model_of(network, name)
            assert distance(model, pooled) < tolerance
            assert model.rows == pytest.approx(len(pooled), rel=1e-3)
            np.testing.assert_allclose(model.mean, pooled[list(model.feature_names)].mean(), 1e-4)


def shares(subsets=SUBSETS, rows=4000):
    return [readings(rows, seed=k)[list(names)] for k, names in enumerate(subsets)]


@pytest.mark.parametrize("subsets", [("abc", "bcd", "cde"), ("abcd", "bcde", "ace"), SUBSETS])
def test_agents_with_different_subsets_join_in_turn(subsets):
    tables = shares(subsets)
    network = fleet(tables, {k: 10 * k for k in range(1, len(tables))})
    assert_whole(network, tables)
    assert not status_of(network)["drops"]


@pytest.mark.usefixtures("coarse_replay")
@pytest.mark.parametrize("seed", range(5))
def test_each_row_counts_once_whatever_happens_while_the_model_widens(seed):
    rng, tables = np.random.default_rng(seed), shares()
    late = {2: rng.uniform(3, 12), 3: rng.uniform(13, 25)}
    network = fleet(tables, late, rate=200, loss=0.1, delay=0.02, seed=seed)
    for name in rng.choice(["a0", "a1"], 2):
        down_s, kill = rng.uniform(1, 15), bool(rng.integers(2))
        network.at(rng.uniform(2, 25), lambda n=name, s=down_s, k=kill: network.stop(n, s, kill=k))
    network.at(rng.uniform(2, 25), lambda: network.crash_coordinator(rng.uniform(1, 8)))
    roll_back(network, "a0", 2.5, rng.uniform(26, 35))
    assert_whole(network, tables)


def test_an_absent_agents_rows_are_widened_by_its_keeper():
    tables = shares(("abc", "abc", "bcd"))
    network = fleet(tables, {2: 30})
    network.at(5, lambda: network.stop("a0", math.inf, kill=True))
    assert_whole(network, tables, absent=["a0"])


def test_an_agent_that_missed_the_change_exchanges_nothing_until_it_has_heard():
    tables = shares(("abc", "abc", "bcd"))
    network = fleet(tables, {2: 10})
    network.at(5, lambda: network.stop("a0", 15, kill=False))
    network.at(18, lambda: network.crash_coordinator(20))
    seen = look(network, 35, lambda: [model_of(network, name) for name in ("a0", "a1")])
    assert_whole(network, tables)
    assert [len(model.mean) for model in seen[0]] == [3, 4]
    assert seen[0][1].rows == pytest.approx(12_000, rel=1e-3)


def test_a_coordinator_that_lost_its_folder_takes_the_agents_order():
    tables = shares(("abc", "dcb", "eda"))
    network = fleet(tables, {0: 5, 1: 10})

    def lose():
        network.crash_coordinator(1)
        network.coordinator.membership = Membership()

    network.at(20, lose)
    network.at(60, lambda: None)
    assert_whole(network, tables)
    assert status_of(network)["columns"] == list("edabc")


def test_agents_that_only_a_third_links_return_after_a_reset():
    network = fleet(shares(("ab", "de", "bcd"), 20_000), {0: 1, 1: 2}, rate=1000, components=3)
    network.at(6, lambda: network.coordinator.reset(network.now))
    assert network.run().summary["ending"] == "finished"
    assert sorted(model_of(network, "a0").feature_names) == list("abcde")


@pytest.mark.parametrize(("narrow", "wide"), [(60, 70), (80, 90)])
def test_a_truncated_model_widens(narrow, wide):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 2)) @ rng.normal(size=(2, wide)) + rng.normal(size=(6000, wide))
    table = pd.DataFrame(rows + 50).add_prefix("s")
    tables = [table.iloc[:2000, :narrow], table.iloc[2000:4000, :narrow], table.iloc[4000:, 5:]]
    network, pooled = fleet(tables, {2: 10}, scale=True), pd.concat(tables)
    assert network.run().summary["ending"] == "finished"
    # The pairs of the first five columns with the last ten were never seen.
    model, known = model_of(network, "a0"), pooled.corr().fillna(table.corr())
    assert deviation_db([model.components.T], np.linalg.eigh(known)[1][:, -2:]) < -40
    assert model.rows == pytest.approx(6000, rel=1e-3)


def change_columns(network, name, table, row, names):
    """From that row on, the agent's source has those of the table's columns."""
    device = network.devices[name]
    opening = device._open

    def changed(block):
        first = block.start.rows
        if first < row:
            return block
        rows = table[names].to_numpy()[first : first + len(block.rows)]
        return Block(rows, None, block.start, columns=tuple(names))

    def reopen(position):
        replay = opening(position)
        replay._blocks = map(changed, replay._blocks)
        return replay

    device._open = reopen


@pytest.mark.parametrize("names", ["abcd", "ab", "dba"])
@pytest.mark.parametrize("row", [2000, 3990])
def test_a_source_changes_its_columns_and_no_reading_is_lost(names, row):
    table, other = readings(4000), readings(4000, seed=1)[list("abc")]
    network = fleet([table[list("abc")], other], rate=200)
    change_columns(network, "a0", table, row, list(names))
    parts = [table[:row][list("abc")], table[row:][list(names)], other]
    assert_whole(network, parts, 1e-5 if row == 2000 else 0.2)
    assert status_of(network)["epoch"] == 1


def test_a_new_column_waits_for_the_coordinator_and_the_others_do_not():
    table = readings(8000)
    network = fleet([table[list("abc")]] * 2, rate=200)
    change_columns(network, "a0", table, 2000, list("abcd"))
    network.at(5, lambda: network.crash_coordinator(20))
    seen = look(network, 24, lambda: model_of(network, "a0"))
    network.run()
    assert seen[0].feature_names == tuple("abc")
    assert seen[0].rows > 8000
    assert model_of(network, "a1").feature_names == tuple("abcd")
    assert model_of(network, "a1").rows == pytest.approx(16_000, rel=1e-3)


@pytest.mark.usefixtures("coarse_replay")
@pytest.mark.parametrize("settings", [{"monitor": True}, {"robust": True}, {"half_life": "1h"}])
def test_other_ways_of_learning_take_a_new_column(settings):
    table = readings(6000)
    network = fleet([readings(6000, k)[list("abc")] for k in range(3)], rate=200, **settings)
    change_columns(network, "a0", table, 2000, list("abcd"))
    network.run()
    model = model_of(network, "a1")
    assert distance(model, table[list("abcd")]) < 0.1
    assert model.rows > 15_000
    assert not status_of(network)["alarms"]


def test_a_method_that_cannot_widen_goes_on_and_says_so():
    table = readings(2000)
    network = fleet([table[list("abc")]] * 2, rate=200, method="atc", batch=20)
    change_columns(network, "a0", table, 500, list("abd"))
    assert network.run().summary["ending"] == "finished"
    assert model_of(network, "a0").feature_names == tuple("abc")
    assert "missing c; extra d. The method atc" in " ".join(notices(status_of(network)))
