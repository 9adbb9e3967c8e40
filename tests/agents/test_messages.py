"""Compressed messages, and false ones."""

import numpy as np
import pytest

from grassroots.coordinator.admin import configure, inject
from grassroots.core.errors import SettingsError
from grassroots.experiments import run, simulate
from support.pooled import msd_db, pooled_basis, uneven_rows
from support.simulated import operate, simulation

SHARES = uneven_rows(0, [150] * 4, features=10)
ATC = {"components": 2, "method": "atc", "combine": "chordal"}
STORM = {"loss": 0.2, "duplicate": 0.3, "reorder": 0.3}
CRASH = {"crash": True, "agents": "a1", "at": 0.03, "duration": 0.5}


def drops(outcome):
    return {kind for a in outcome.summary["network"]["agents"] for kind in a["drops"]}


def test_eight_bits_cost_under_a_decibel_for_a_third_of_the_bytes():
    plain, small = (simulate(SHARES, compress=way, **ATC).summary for way in ("none", "8bit"))
    assert small["msd_db"] < plain["msd_db"] + 1
    assert small["bytes_sent"] < plain["bytes_sent"] / 3


@pytest.mark.parametrize(("way", "lockstep"), [("8bit", True), ("4bit", False), ("top-25%", False)])
def test_compressed_estimates_survive_a_storm_and_a_restart(way, lockstep):
    settings = ATC | STORM | {"batch": 5, "lockstep": lockstep}
    outcome = simulation(SHARES, compress=way, faults=[CRASH], **settings).run()
    assert outcome.summary["disagreement_db"] < -60
    assert drops(outcome) <= {"replayed", "stranger"}


@pytest.mark.parametrize(("way", "gaps"), [("8bit", 0), ("4bit", 0), ("8bit", 0.1)])
def test_compressed_summaries_conserve_every_row(way, gaps):
    rng = np.random.default_rng(0)
    shares = [np.where(rng.random(s.shape) < gaps, np.nan, s) + 1e3 for s in SHARES]
    expected = simulation(shares).run().model.components.T if gaps else pooled_basis(shares, 2)
    outcome = simulation(shares, compress=way, faults=[CRASH], **STORM).run()
    assert msd_db(outcome.points.values(), expected) < -120
    assert outcome.model.rows == pytest.approx(600, rel=1e-6)
    assert drops(outcome) <= {"replayed", "stranger"}


def test_a_summary_of_many_columns_takes_two_fifths_of_the_bytes():
    shares = uneven_rows(0, [200] * 6, features=40)
    plain, small = (simulate(shares, components=2, compress=w).summary for w in (None, "8bit"))
    assert small["bytes_sent"] < 0.4 * plain["bytes_sent"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"compress": "top-10%"}, "needs every entry"),
        ({"liars": 1, "method": "deepca"}, "give --rounds"),
        ({"compress": "top-0%"}, "give 8bit, 4bit"),
        ({"liars": 4}, "leave one honest"),
        ({"liars": 9}, "9 liars among 4"),
        ({"liars": "1%"}, "none of them"),
        ({"stragglers": 1}, "how slow"),
        ({"faults": [{"lie": "stuck"}]}, "name the agents"),
    ],
    ids=str,
)
def test_what_cannot_be_done_is_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        simulate(SHARES, components=2, **settings)


@pytest.mark.parametrize("lie", ["random", "opposite", "stuck"])
@pytest.mark.parametrize(
    "method", [ATC | {"batch": 3}, {"block": 10, "batch": 10}], ids=["atc", "cov"]
)
def test_a_lie_passes_every_check_and_does_harm(lie, method):
    clean = simulation(SHARES, **method).run()
    fault = {"lie": lie, "agents": "a0", "at": 0.02 * ("method" in method)}
    lied = simulation(SHARES, faults=[fault], **method).run()
    assert lied.summary["ending"] == "finished"
    assert drops(lied) <= {"replayed"}
    assert msd_db([lied.points["a1"]], clean.points["a1"]) > -35


def test_the_distances_are_those_of_the_honest_agents():
    network = simulation(SHARES, allow_faults=True, rounds=100, **ATC)
    operate(network, 0.01, inject, {"lie": "opposite", "agents": "a2"})
    points, metrics = network.run().points, network.coordinator.metrics
    honest = [point for name, point in points.items() if name != "a2"]
    assert metrics.latest.msd_db == pytest.approx(msd_db(honest, pooled_basis(SHARES, 2)))


def test_the_seed_picks_the_liars_and_more_liars_include_fewer():
    def liars(**settings):
        network = simulation(SHARES * 3, rounds=1, **ATC, **settings)
        network.run()
        return network.coordinator.metrics.liars

    assert liars(liars=2) < liars(liars="25%") != liars(liars=3, seed=1)


def test_live_agents_compress_and_lie_as_simulated_ones_do():
    settings = ATC | {"compress": "8bit", "liars": 1, "lockstep": True, "rounds": 60}
    live, simulated = run(SHARES, **settings), simulate(SHARES, **settings)
    for name, point in live.points.items():
        assert msd_db([point], simulated.points[name]) < -25


def test_a_base_is_never_an_estimate_that_was_lost_before_an_empty_one():
    settings = ATC | {"compress": "8bit", "participation": 0.6, "loss": 0.3, "rounds": 60}
    assert drops(simulation(SHARES, **settings).run()) <= {"replayed"}


def test_compression_keeps_the_weights_that_a_half_life_in_rows_gives():
    plain, small = (
        simulation(SHARES, half_life=200, compress=w, timeout=1).run() for w in (None, "8bit")
    )
    assert small.summary["ending"] == "finished"
    assert small.model.rows == pytest.approx(plain.model.rows, rel=1e-3)
    assert msd_db(small.points.values(), plain.model.components.T) < -50


def test_an_operator_can_compress_a_running_fleet_but_not_break_it():
    network = simulation(SHARES, rate=100)

    def change():
        with pytest.raises(SettingsError, match="needs every entry"):
            configure(network.coordinator, network.now, {"compress": "top-10%"})
        configure(network.coordinator, network.now, {"compress": "8bit"})

    network.at(1, change)
    assert msd_db(network.run().points.values(), pooled_basis(SHARES, 2)) < -120
