"""Gaps, markers and odd sites, through a simulated network and against pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from grassroots.estimators import StreamingPCA
from support.learners import deviation_db, feed, new_learner
from support.simulated import simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def plant(seed, m, n):
    """Sensors that follow two loads, about means of their own."""
    rng = np.random.default_rng(seed)
    loads = rng.normal(size=(m, 2)) @ [np.full(n, 2.0), rng.normal(size=n)]
    return rng, loads + 0.6 * rng.normal(size=(m, n)) + rng.uniform(200, 400, n)


def learn(rows, agents=3, **settings):
    return simulation(np.array_split(rows, agents), reference="none", **settings).run()


def correlation(model):
    deviations = np.sqrt(model.variance)
    return model.covariance() / np.outer(deviations, deviations)


def punch(rng, rows, pattern):
    m, n = rows.shape
    match pattern:
        case "slow":
            rows[np.arange(m) % 25 > 0, 0] = np.nan
        case "two slow":
            rows[np.arange(m) % 20 > 0, :2] = np.nan
        case "scattered":
            rows[rng.random((m, n)) < 0.6] = np.nan
        case "one site":
            rows[: 2 * m // 3, : n // 2] = np.nan
    return rows


@pytest.mark.parametrize("n", [7, 130])
@pytest.mark.parametrize("pattern", ["slow", "two slow", "scattered", "one site"])
def test_gaps_give_the_pairwise_correlations(pattern, n):
    rng, rows = plant(n, 9000, n)
    table = pd.DataFrame(punch(rng, rows, pattern))
    alone = StreamingPCA(2)
    for batch in np.array_split(rows, 7):
        alone.partial_fit(batch)
    for model in (learn(rows).model, alone.model_):
        assert_allclose(model.mean, table.mean(), rtol=1e-9)
        assert_allclose(model.variance, table.var(ddof=0), rtol=1e-6)
        assert np.sqrt(np.mean((correlation(model) - table.corr().to_numpy()) ** 2)) < 0.008
        assert "gaps.unknown" not in model.extras


@given(st.integers(0, 2**32), st.lists(st.integers(0, 80), max_size=6), st.floats(0, 0.5))
def test_pairs_merge_exactly_in_any_batches(seed, cuts, share):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(80, 2)) @ [[1, 0.3], [0, 1]] * [1e-6, 1e9] + [5, -3e12]
    rows[rng.random(rows.shape) < share] = np.nan
    learner = new_learner(2, components=1)
    for batch in np.split(rows, sorted(cuts)):
        learner.adapt(batch)
    assert_allclose(correlation(learner.model()), pd.DataFrame(rows).corr(), atol=1e-7)


@pytest.mark.parametrize("n", [5, 130])
def test_pairs_that_were_never_seen_together_are_unknown_and_spoil_no_other(n):
    _, rows = plant(1, 6000, n)
    rows[:3000, 0] = rows[3000:, 1] = np.nan
    outcome, known = learn(rows, 2), pd.DataFrame(rows).corr().to_numpy()
    assert np.argwhere(outcome.model.extras["gaps.unknown"]).tolist() == [[0, 1], [1, 0]]
    assert "unknown: x0 with x1" in " ".join(outcome.summary["caveats"])
    assert np.nanmax(np.abs(correlation(outcome.model) - known)) < 0.02


@pytest.mark.parametrize("n", [5, 130])
@pytest.mark.parametrize("spike", [3e3, -1e7, 1e60])
def test_a_spike_beside_a_gap_stays_in_its_own_sensor(spike, n):
    _, rows = plant(2, 3000, n)
    rows[1700, :2] = spike, np.nan
    model, table = learn(rows, scale=True).model, pd.DataFrame(rows)
    assert_allclose(model.variance, table.var(ddof=0), rtol=0.002)
    assert_allclose(correlation(model)[1:, 1:], table.corr().to_numpy()[1:, 1:], atol=0.03)


@pytest.mark.parametrize("n", [4, 130])
@pytest.mark.parametrize("share", [0.002, 0.03, 0.3])
@pytest.mark.parametrize("marker", [-9999, -200, 65535, 999.9, -32768, -88888, 1e30])
def test_a_marker_is_a_gap_and_is_named(marker, share, n):
    rng, rows = plant(3, 6000, n)
    marked = rng.choice(2000, int(2000 * share), replace=False)
    right = np.delete(rows[:, 2], marked)
    rows[marked, 2] = marker
    outcome = learn(rows)
    assert outcome.model.mean[2] == pytest.approx(right.mean(), abs=0.01)
    assert outcome.model.variance[2] == pytest.approx(right.var(), rel=0.01)
    assert f"At a0, {marker:.10g} in x2 is taken" in " ".join(outcome.summary["caveats"])


def test_a_sensor_that_starts_dead_and_a_second_marker_are_both_found():
    _, rows = plant(4, 3000, 3)
    right = rows[1:, 0][499::2].mean()
    rows[:500, 0], rows[501::2, 0] = -9999, 65535
    assert learn(rows, 1).model.mean[0] == pytest.approx(right)


@pytest.mark.parametrize("run", [1, 300])
@pytest.mark.parametrize(("level", "noise"), [(0, 0), (20, 0.1), (1500, 0), (-15, 0)])
def test_a_real_second_level_is_data(level, noise, run):
    if run == 1 and level and not noise:
        pytest.skip("one far value at scattered moments is what a marker is")
    rng, rows = plant(5, 6000, 4)
    off = np.repeat(rng.random(6000 // run) < 0.3, run)
    rows[off, :2] = level + noise * rng.normal(size=(off.sum(), 2))
    outcome = learn(rows)
    assert_allclose(outcome.model.mean, rows.mean(axis=0))
    assert not any(agent["notes"] for agent in outcome.summary["network"]["agents"])


@pytest.mark.parametrize("spike", [1e4, 1e9, -1e80])
@pytest.mark.parametrize("batch", [1, 500])
def test_a_spike_does_not_outlive_many_half_lives(spike, batch):
    _, rows = plant(6, 3000, 3)
    spiked = rows.copy()
    spiked[1000, 0] = spike
    clean, model = (
        feed(new_learner(3, components=1, half_life=100, batch=batch), r).model()
        for r in (rows, spiked)
    )
    assert_allclose(model.variance, clean.variance, rtol=0.05)


def test_a_lone_spike_counts_where_nothing_is_forgotten():
    _, rows = plant(7, 3000, 3)
    rows[500, 0] = 1e7
    assert_allclose(learn(rows).model.variance, rows.var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("agents", [3, 12])
@pytest.mark.parametrize(
    "convert", [lambda x: 1000 * x, lambda x: x / 14.5, lambda x: 1.8 * x + 32, lambda x: x - 273]
)
def test_a_site_in_other_units_is_named_with_its_sensor(convert, agents):
    _, rows = plant(8, 400 * agents, 6)
    rows[400:800, 4] = convert(rows[400:800, 4])
    summary = learn(rows, agents).summary
    found = {
        a["name"]: [odd["sensor"] for odd in a["unlike"]] for a in summary["network"]["agents"]
    }
    assert {name: odd for name, odd in found.items() if odd} == {"a1": ["x4"]}
    assert summary["caveats"][0].startswith("a1 is unlike the other agents in x4")


def test_no_station_of_beijing_is_called_unlike_and_no_reading_a_marker(data):
    names = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
    tables = [pd.read_csv(path, low_memory=False)[names] for path in sorted(data.glob("beijing/*"))]
    shares = [table.apply(pd.to_numeric, errors="coerce").to_numpy() for table in tables]
    outcome = simulation(shares, components=3, scale=True, reference="none").run()
    axes = np.linalg.eigh(pd.DataFrame(np.vstack(shares)).corr())[1][:, :-4:-1]
    assert outcome.summary["caveats"] == []
    assert deviation_db([outcome.model.components.T], axes) < -100
