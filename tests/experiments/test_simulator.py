import numpy as np
import pytest

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.generating import Generated
from grassroots.experiments.local import simulate
from support.pooled import msd_db, pooled_basis, uneven_rows
from support.simulated import bases, counters_of, look, model_of, simulation

SHARES = uneven_rows(0, [400] * 6)
POOLED = pooled_basis(SHARES, 2)
STORM = {"loss": 0.3, "jitter": "30ms", "reorder": 0.2, "duplicate": 0.1, "corrupt": 0.05}


def test_one_seed_gives_one_result_bit_for_bit():
    faults = [{"crash": True, "agents": "a1", "at": 0.2, "duration": 1}]
    first, second, other = (
        simulation(SHARES, **STORM, faults=faults, seed=s).run() for s in (1, 1, 2)
    )
    np.testing.assert_equal(first.estimates, second.estimates)
    assert (first.samples, first.summary) == (second.samples, second.summary)
    assert first.samples != other.samples


def test_faults_change_neither_the_generated_rows_nor_their_weight():
    calm, stormy = (simulate(Generated(rows=200), components=2, agents=5, **f) for f in ({}, STORM))
    assert stormy.summary["time_s"] > 10 * calm.summary["time_s"]
    np.testing.assert_allclose(calm.model.covariance(), stormy.model.covariance(), atol=1e-6)
    assert stormy.model.rows == pytest.approx(1000, rel=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda shares: [shares[0], shares[1][:40] + 3, shares[2][:400] - 2],
        lambda shares: [rows[:10] for rows in shares],
        lambda shares: [rows * 1e-6 for rows in shares],
        lambda shares: [rows * 1e6 for rows in shares],
        lambda shares: [rows + 1e8 for rows in shares],
        lambda shares: [np.where(np.arange(30) % 7, rows, 5.0) for rows in shares],
        lambda shares: shares[:1],
    ],
    ids=["lengths", "ten rows", "tiny", "huge", "offset", "constant", "alone"],
)
def test_awkward_data_gives_the_pooled_components(change):
    shares = change(uneven_rows(1, [4000] * 4, features=30))
    outcome = simulation(shares, components=3).run()
    assert msd_db(bases(outcome), pooled_basis(shares, 3)) < -60
    assert outcome.summary["msd_db"] < -60


def test_the_reported_deviation_is_the_oracles():
    outcome = simulation(SHARES, method="atc", combine="chordal").run()
    assert outcome.summary["msd_db"] == pytest.approx(msd_db(bases(outcome), POOLED), abs=1e-6)


def test_a_slow_link_needs_no_tuning():
    outcome = simulation(SHARES, delay="300ms").run()
    assert msd_db(bases(outcome), POOLED) < -60
    links = outcome.summary["network"]["links"]
    assert links
    assert [link["round_trip_s"] for link in links] == pytest.approx([0.6] * len(links), rel=0.1)
    assert sum(sum(link["resent"]) for link in links) == 0


def test_a_straggler_does_not_set_the_pace_and_keeps_its_weight():
    outcome = simulation(SHARES, rate=100, faults=[{"pause": "1s", "agents": "a0"}]).run()
    rounds = [agent["counters"]["rounds"] for agent in outcome.summary["network"]["agents"]]
    assert min(rounds[1:]) > 3 * rounds[0]
    assert msd_db(bases(outcome), POOLED) < -60


def test_the_rest_finish_without_an_agent_that_is_gone_for_good():
    outcome = simulation(SHARES, rate=100, faults=[{"crash": True, "agents": "a0", "at": 2}]).run()
    assert outcome.summary["ending"] == "finished"
    assert outcome.summary["disagreement_db"] < -60
    assert list(outcome.estimates)[-1] == "a0"
    assert [agent["health"] for agent in outcome.summary["network"]["agents"]][:2] == ["dead", "ok"]


def test_a_partition_for_good_ends_with_each_side_at_its_own_answer():
    cut = [{"partition": True, "agents": "a0,a1"}]
    found = bases(simulation(SHARES[:4], faults=cut).run())
    assert msd_db(found[:2], pooled_basis(SHARES[:2], 2)) < -60
    assert msd_db(found[2:], pooled_basis(SHARES[2:4], 2)) < -60


def test_a_partition_heals_within_ten_seconds():
    cut = [{"partition": True, "agents": "a0,a1", "at": 2, "duration": 15}]
    network = simulation(SHARES[:4], rate=100, faults=cut)

    def deviation():
        found = [model_of(network, name).components.T for name in network.devices]
        return msd_db(found, pooled_basis(SHARES[:4], 2))

    before, after = look(network, 16.9, deviation), look(network, 27, deviation)
    network.run()
    assert after[0] < -40 < -25 < before[0]


@pytest.mark.parametrize("method", ["covariance", "atc"])
def test_a_late_joiner_takes_up_the_model_and_does_not_drag_it_back(method):
    shares = [*SHARES, SHARES[0][:1]]
    late = [{"crash": True, "agents": "a6", "duration": 30}]
    network = simulation(shares, method=method, faults=late)
    before = look(network, 29, lambda: model_of(network, "a0").components.T)
    assert msd_db(bases(network.run()), before[0]) < -30


def test_a_network_that_agrees_sends_only_heartbeats():
    network = simulation(SHARES)

    def count():
        counters = [counters_of(network, name) for name in network.devices]
        return np.array([(c.rounds, c.bytes_sent + c.bytes_reported) for c in counters])

    before, after = look(network, 60, count), look(network, 660, count)
    network.run()
    rounds, size = (after[0] - before[0]).T
    assert not rounds.any()
    assert size.max() / 600 < 10


def test_the_interval_bounds_the_rounds():
    outcome = simulation(SHARES, interval="1min", timeout=3600).run()
    assert 10 < outcome.summary["rounds"] <= 1 + outcome.summary["time_s"] / 60


def test_after_a_jump_a_forgetting_network_follows():
    before, after = uneven_rows(2, [1500] * 4), uneven_rows(3, [1500] * 4)
    shares = [np.concatenate(pair) for pair in zip(before, after, strict=True)]
    outcome = simulation(shares, half_life=500, rate=500).run()
    assert msd_db(bases(outcome), pooled_basis(after, 2)) < -18
    assert msd_db(bases(simulation(shares).run()), pooled_basis(after, 2)) > -5


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"components": 9}, SettingsError, "9 components cannot be learned from 8"),
        ({"faults": [{"crash": True, "agents": "zed"}]}, SettingsError, "a fault names zed"),
        ({"lockstep": True, "loss": 1}, SettingsError, "would wait for ever"),
        ({"topology": "rign"}, SettingsError, "neither a file nor one of"),
        ({"agents": 2}, SettingsError, "cuts up one file"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(settings, error, cause):
    with pytest.raises(error, match=cause):
        simulation(SHARES, **settings)


def test_mismatched_columns_are_named():
    with pytest.raises(DataError, match=r"a1 differs from a0.*missing.*x7"):
        simulation([SHARES[0], SHARES[1][:, :7]])


def test_atc_is_measured_after_combining_even_in_the_middle_of_a_round():
    def steady_db(method):
        settings = {
            "lockstep": True,
            "rounds": 600,
            "step": 0.08,
            "combine": "chordal",
            "report": 0.01,
        }
        outcome = simulate(Generated(), components=5, agents=8, method=method, **settings)
        return np.mean([sample.msd_db for sample in outcome.samples if 300 < sample.rounds < 590])

    assert steady_db("atc") < steady_db("cta") - 1.5


@pytest.mark.parametrize(
    ("settings", "caveat"),
    [
        ({"loss": 1}, "do not agree"),
        ({"rounds": 2}, "left unread at"),
        ({"rate": 100, "faults": [{"crash": True, "agents": "a3", "at": 1}]}, "at the end: a3"),
    ],
)
def test_a_model_of_only_some_rows_says_so(settings, caveat):
    assert caveat in " ".join(simulation(SHARES, **settings).run().summary["caveats"])
    assert simulation(SHARES).run().summary["caveats"] == []


@pytest.mark.parametrize("seed", range(4))
def test_a_limit_on_rounds_ends_a_lossy_network(seed):
    settings = {"agents": 3 + seed, "rounds": 20, "loss": 0.3, "delay": "2ms", "timeout": 60}
    outcome = simulate(Generated(rows=20), components=2, seed=seed, **settings)
    assert outcome.summary["ending"] == "finished"


@pytest.mark.parametrize("method", ["covariance", "atc"])
def test_lockstep_ends_when_a_late_agents_neighbours_have_used_up_their_rounds(method):
    late = {"crash": True, "agents": ["agent0", "agent1"], "duration": 1}
    settings = {"lockstep": True, "rounds": 3, "batch": 10, "topology": "ring", "timeout": 60}
    rows = uneven_rows(0, [100] * 5)
    summary = simulate(rows, components=2, method=method, faults=[late], **settings).summary
    assert summary["ending"] == "finished"
    assert "Rows were left unread at agent0" in summary["caveats"][0]


def test_the_coordinator_follows_a_network_that_keeps_a_share_of_the_variance():
    outcome = simulate(uneven_rows(0, [100] * 3), components=0.9, rate=100)
    assert len(outcome.model.components) > 1
    assert outcome.summary["network"]["drops"] == {}
    assert outcome.samples[-2].msd_db < -10
