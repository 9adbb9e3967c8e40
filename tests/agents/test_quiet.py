"""What leaves an agent, and how much of it."""

import numpy as np
import pytest

from grassroots.core.errors import SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.experiments.device import Device
from grassroots.learning.registry import check_names
from grassroots.protocol.codec import decode
from grassroots.protocol.items import Deposit, Packet
from support.pooled import msd_db, pooled_basis, uneven_rows
from support.simulated import bases, counters_of, look, model_of, simulation, status_of


def sent(network):
    counters = [counters_of(network, name) for name in network.devices]
    return np.array([each.bytes_sent + each.bytes_reported for each in counters])


def test_six_agents_send_little_in_their_first_hour_and_end_at_the_pooled_components():
    shares = uneven_rows(0, [3601] * 6, features=20)
    network = simulation(shares, components=3, rate=1, timeout=None)
    hour = look(network, 3599, lambda: sent(network))
    assert msd_db(bases(network.run()), pooled_basis(shares, 3)) < -100
    assert hour[0].max() < 1.5e6


@pytest.mark.usefixtures("coarse_replay")
def test_a_block_that_would_move_the_model_reaches_every_agent_within_seconds():
    shares = uneven_rows(1, [8000] * 8)
    shares[0][7000:7100, 0] += 50
    network = simulation(shares, rate=10, timeout=None)

    def variances():
        return np.array([model_of(network, name).variance[0] for name in network.devices])

    before, after = look(network, 709, variances), look(network, 713, variances)
    network.run()
    assert before[0].max() < 1
    expected = np.concatenate([rows[:7100] for rows in shares])[:, 0].var()
    np.testing.assert_allclose(after[0], expected, rtol=0.1)


@pytest.mark.parametrize("monitor", [False, True])
def test_nothing_that_leaves_an_agent_depends_on_the_rows_of_an_unfilled_block(
    monitor, monkeypatch
):
    def leaves(last_rows):
        rows, left = uneven_rows(2, [2000])[0], []
        rows[1200:1249] += last_rows
        monkeypatch.setattr(Device, "_publish", lambda self, arrays: left.append(arrays))
        network = simulation([rows, rows[:5], rows[5:9]], rate=10, monitor=monitor, timeout=128.9)
        post = network.devices["a0"]._post
        network.devices["a0"]._post = lambda name, frames: left.extend(frames) or post(name, frames)
        network.run()
        return left

    quiet, nudged = leaves(0), leaves(1e-3)
    assert len(quiet) > 100
    np.testing.assert_equal(quiet, nudged)


def test_a_file_s_last_rows_leave_with_its_last_block(monkeypatch):
    monkeypatch.setattr("grassroots.agents.exchange.custody._GAP_S_MIN", 0)
    monkeypatch.setattr("grassroots.agents.exchange.custody._BYTES_PER_S", 1e12)
    network, counts = simulation(uneven_rows(3, [501, 501]), interval="1s"), set()
    post = network.devices["a0"]._post

    def spy(name, frames):
        items = [decode(m.item) for _, f in frames if isinstance(m := decode(f), Packet) and m.item]
        counts.update(item.version.rows for item in items if isinstance(item, Deposit))
        post(name, frames)

    network.devices["a0"]._post = spy
    network.run()
    assert max(counts) == 501
    assert np.diff(sorted({0, *counts})).min() >= 100


@pytest.mark.usefixtures("coarse_replay")
@pytest.mark.parametrize("method", ["covariance", "atc"])
def test_a_budget_caps_the_bytes_and_the_status_shows_what_is_lost(method):
    shares = uneven_rows(4, [8700] * 4, features=20)
    settings = {"rate": 0.1, "budget": "200kB/day", "timeout": None, "reference": "none"}
    network = simulation(shares, method=method, **settings)
    day = look(network, 86_400, lambda: sent(network))
    statuses = [look(network, 3600 * hour, lambda: status_of(network)) for hour in range(1, 24)]
    outcome = network.run()
    assert outcome.summary["ending"] == "finished"
    assert 5e4 < day[0].min() <= day[0].max() < 2e5
    agents = [agent for (status,) in statuses for agent in status["agents"]]
    assert {agent["health"] for agent in agents} <= {"ok", "unwell"}
    assert any("its budget" in problem for agent in agents for problem in agent["problems"])
    if method == "covariance":
        assert any(agent["withheld"] for agent in agents)
        assert msd_db(bases(outcome), pooled_basis(shares, 2)) < -20


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budget": "5 parsecs"}, "not a budget such as"),
        ({"budget": "1kB/day"}, "at least 50kB/day"),
        ({"block": 0}, "block"),
        ({"block": 50, "method": "atc"}, "does not support block"),
        ({"combine": "chordal"}, "--combine is for atc and cta"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        check_names(Learning.parse({"components": 1, **settings}))


@pytest.mark.parametrize(
    ("text", "bytes_a_day"), [("5MB/day", 5e6), ("100 kB/h", 2.4e6), (7e4, 7e4)]
)
def test_a_budget_is_in_bytes_a_day(text, bytes_a_day):
    assert Learning.parse({"components": 1, "budget": text}).budget == pytest.approx(bytes_a_day)
