"""Each row has its fair weight, whatever becomes of the agents. Shares are read off tag columns."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from grassroots.coordinator import admin
from support.pooled import uneven_rows
from support.simulated import (
    counters_of,
    fill_disk,
    look,
    model_of,
    operate,
    roll_back,
    rows_by_agent,
    simulation,
    status_of,
    tagged,
)

pytestmark = pytest.mark.usefixtures("coarse_replay")

LENGTHS = [1000, 2050, 3000, 1500, 777, 2500, 1200]
SHARES = tagged(uneven_rows(0, LENGTHS, features=3))


def network_of(shares=SHARES, **settings):
    return simulation(shares, **{"rate": 100, "reference": "none", **settings})


def assert_rows(network, expected, rtol=1e-6, atol=1e-3):
    """Run to the end, where every agent that is running has these rows from each."""
    outcome = network.run()
    assert outcome.summary["ending"] == "finished"
    running = [a["name"] for a in outcome.summary["network"]["agents"] if a["health"] == "ok"]
    assert running
    for name in running:
        assert_allclose(rows_by_agent(outcome.models[name], len(expected)), expected, rtol, atol)
    return outcome


def end_for_good(network, name, at, *, kill=True):
    network.at(at, lambda: network.stop(name, math.inf, kill=kill))


@pytest.mark.parametrize("down_s", [0.1, 15])
def test_repeated_kills_change_no_share(down_s):
    network = network_of()
    for k in range(20):
        network.at(1.3 * k + 1, lambda k=k: network.stop(f"a{k % 7}", down_s, kill=True))
    assert_rows(network, LENGTHS)


def test_a_power_cut_of_the_whole_site_changes_no_share():
    network = network_of()
    network.at(8, lambda: network.crash_coordinator(40))
    for k, name in enumerate(network.devices):
        network.at(8, lambda name=name, k=k: network.stop(name, 1 + 3 * k, kill=True))
    assert_rows(network, LENGTHS)


@pytest.mark.parametrize("backup_at", [3, None], ids=["backup", "wiped"])
@pytest.mark.parametrize("down_s", [1, 30])
def test_an_agent_gets_back_the_rows_that_its_disk_has_lost(backup_at, down_s):
    network = network_of()
    roll_back(network, "a2", backup_at, 20, down_s)
    soon = look(network, 20 + down_s + 1, lambda: counters_of(network, "a2").rows)
    assert_rows(network, LENGTHS)
    assert soon[0] > 1900


def test_a_full_disk_counts_no_row_twice():
    network = network_of()
    fill_disk(network, "a2", 2, 21)
    network.at(20, lambda: network.stop("a2", 2, kill=True))
    assert_rows(network, LENGTHS)


@pytest.mark.parametrize("kill", [True, False])
@pytest.mark.parametrize("apart_s", [0, 20])
def test_the_rows_of_agents_that_have_gone_stay(kill, apart_s):
    network = network_of()
    for k in range(4):
        end_for_good(network, f"a{k}", 35 + apart_s * k, kill=kill)
    accounts = assert_rows(network, LENGTHS).summary["network"]["accounts"]
    assert [account["rows"] for account in accounts] == LENGTHS
    assert [account["kept_by"] is not None for account in accounts] == [True] * 4 + [False] * 3


def test_rows_outlive_every_agent_that_ever_kept_them():
    shares = tagged(uneven_rows(1, [300 + 10 * k for k in range(14)], features=2))
    late = [{"crash": True, "agents": f"a{k}", "duration": 20 * (k - 2)} for k in range(3, 14)]
    network = network_of(shares, faults=late)
    for k in range(11):
        end_for_good(network, f"a{k}", 20 * k + 25, kill=k % 2 == 0)
    assert_rows(network, [len(rows) for rows in shares])


@pytest.mark.parametrize(("kill", "least"), [(True, 1900), (False, 2000)])
def test_an_agent_that_goes_in_mid_file_leaves_its_released_rows(kill, least):
    network = network_of()
    end_for_good(network, "a2", 20.05, kill=kill)
    outcome = network.run()
    kept = outcome.summary["network"]["accounts"][2]["rows"]
    assert least <= kept <= 2000
    assert_allclose(rows_by_agent(outcome.model, 7), [1000, 2050, kept, *LENGTHS[3:]], rtol=1e-6)


@pytest.mark.parametrize("dead", [True, False])
def test_forgetting_a_poisoned_agent_leaves_no_trace_of_it(dead):
    shares = [rows.copy() for rows in SHARES]
    shares[3][500:, :3] = 1e60
    shares[0][::3, 0] = np.nan
    network = network_of(shares)
    if dead:
        end_for_good(network, "a3", 35)
    operate(network, 60, admin.forget, "a3")
    model = assert_rows(network, [*LENGTHS[:3], 0, *LENGTHS[4:]]).model
    clean = network_of(shares[:3] + shares[4:]).run().model
    assert_allclose(model.covariance(), clean.covariance(), atol=1e-6)


def test_a_forgotten_agent_that_returns_brings_only_its_later_rows():
    network = network_of()
    network.at(10.05, lambda: network.stop("a2", 30, kill=False))
    operate(network, 25, admin.forget, "a2")
    # It had read 144 pieces of 7 rows.
    assert_rows(network, [1000, 2050, 3000 - 144 * 7, *LENGTHS[3:]])


def test_forgetting_the_only_agent_with_rows_leaves_no_model():
    network = network_of([SHARES[0], np.full((5, 10), np.nan), np.full((5, 10), np.nan)])
    operate(network, 20, admin.forget, "a0")
    models = look(network, 30, lambda: [model_of(network, name) for name in network.devices])
    with pytest.raises(ValueError, match="no rows"):
        network.run()
    assert models[0] == [None] * 3


@pytest.mark.parametrize("coordinator_away_s", [0, 10])
def test_rows_read_after_a_reset_count_though_the_agents_slept_through_it(coordinator_away_s):
    network = network_of()
    for name in network.devices:
        network.at(5.005, lambda name=name: network.stop(name, 10, kill=False))
    operate(network, 10, admin.reset)
    if coordinator_away_s:
        network.at(14, lambda: network.crash_coordinator(coordinator_away_s))
    # Each had read 72 pieces of 7 rows.
    assert_rows(network, np.array(LENGTHS) - 72 * 7)


def test_the_old_model_is_shown_until_a_recount_has_settled():
    network = network_of(delay="50ms")
    network.at(40, lambda: network.stop("a0", 1, kill=True))
    seen = [look(network, 40 + k / 10, lambda: model_of(network, "a1")) for k in range(100)]
    network.run()
    for (model,) in seen:
        assert_allclose(rows_by_agent(model, 7), LENGTHS, rtol=0.1)


def test_a_flapping_agent_comes_to_cause_one_count_an_hour_and_spoils_no_share():
    lengths = LENGTHS[:3]
    network = network_of(tagged(uneven_rows(0, lengths, features=3)), timeout=None)
    for at in range(100, 12 * 3600, 120):
        network.at(at, lambda: network.stop("a0", 15, kill=True))

    def sent():
        return counters_of(network, "a1").bytes_sent

    first, before, after = (look(network, at, sent) for at in (99, 8 * 3600, 12 * 3600))
    meanwhile = look(network, 11.5 * 3600, lambda: model_of(network, "a1"))
    assert_rows(network, lengths)
    assert after[0] - before[0] < 8 * first[0]
    assert_allclose(rows_by_agent(meanwhile[0], 3), lengths, rtol=0.01)


def test_the_status_says_while_a_count_is_due():
    network = network_of()
    network.at(40, lambda: network.stop("a0", 1, kill=True))
    during, after = (look(network, at, lambda: status_of(network)) for at in (41.2, 50))
    network.run()
    assert (during[0]["recounting"], after[0]["recounting"]) == (True, False)


def test_a_half_life_in_time_runs_on_while_an_agent_is_down():
    shares = tagged(uneven_rows(2, [1000, 4000, 4000], features=2))
    network = network_of(shares, half_life="10s")
    network.at(12, lambda: network.stop("a0", 25, kill=True))
    model = network.run().model
    # A block is dated when it is full.
    weights = [sum(0.5 ** ((40 - t) / 10) for t in range(1, len(s) // 100 + 1)) for s in shares]
    assert_allclose(model.mean[-3:], np.divide(weights, sum(weights)), rtol=0.02)


@pytest.mark.parametrize("cut_at", [0, 10])
@pytest.mark.parametrize("half_life", [1000, "2s"])
def test_a_healed_partition_wipes_neither_side(half_life, cut_at):
    shares = tagged(uneven_rows(3, [6000] * 5, features=2))
    cut = [{"partition": True, "agents": "a0", "at": cut_at, "duration": 61 - cut_at}]
    model = network_of(shares, half_life=half_life, faults=cut).run().model
    assert_allclose(model.mean[-5:], 0.2, atol=0.04)


@pytest.mark.parametrize("action", [admin.forget, admin.reset])
def test_no_backup_brings_back_rows_that_were_forgotten_or_reset(action):
    network = network_of()
    operate(network, 35, action, *["a2"] * (action is admin.forget))
    roll_back(network, "a2", 5, 45)
    if action is admin.forget:
        assert_rows(network, [1000, 2050, 0, *LENGTHS[3:]])
    else:
        with pytest.raises(ValueError, match="no rows"):
            network.run()


def test_forgetting_the_last_rows_takes_them_from_the_coordinator_too():
    network = network_of([SHARES[0], np.full((5, 10), np.nan)])
    operate(network, 20, admin.forget, "a0")
    seen = [look(network, at, lambda: network.coordinator.metrics.model) for at in (19, 30)]
    with pytest.raises(ValueError, match="no rows"):
        network.run()
    assert (seen[0][0].rows, seen[1][0]) == (pytest.approx(1000), None)


def test_every_agent_that_has_used_up_its_rounds_has_a_model():
    outcome = network_of(SHARES[:4], rate=None, rounds=3, lockstep=True).run()
    assert len(outcome.models) == 4


@pytest.mark.parametrize(("agents", "half_life"), [(4, 200), (20, 500)])
def test_a_half_life_shorter_than_the_blocks_keeps_the_shares_and_is_remarked_on(
    agents, half_life, monkeypatch
):
    monkeypatch.undo()  # Rows come singly, so that the blocks are equal.
    outcome = network_of(tagged(uneven_rows(4, [1000] * agents, 2)), half_life=half_life).run()
    assert_allclose(outcome.model.mean[-agents:], 1 / agents, rtol=0.1)
    assert "lower --block" in outcome.summary["caveats"][-1]


@pytest.mark.parametrize("at", [3, 6, 9])
def test_an_agent_that_comes_back_alone_from_an_unsettled_first_count_shows_its_new_rows(at):
    network = network_of(SHARES[:3], delay="800ms")
    network.at(at, lambda: network.crash_coordinator(500))
    network.at(at, lambda: network.stop("a1", 1, kill=True))
    for name in ("a0", "a2"):
        end_for_good(network, name, at)
    seen = look(network, 60, lambda: model_of(network, "a1"))
    network.at(61, network.interrupt)
    network.run()
    assert rows_by_agent(seen[0], 7)[1] >= LENGTHS[1]
