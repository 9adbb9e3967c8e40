"""Truncated summaries reach the pooled PCA, and say how near they are."""

import math
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

from grassroots.estimators import StreamingPCA
from support.learners import deviation_db, pca
from support.simulated import bases, look, model_of, roll_back, simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PROBLEMS = int(os.environ.get("GRASSROOTS_WIDE_PROBLEMS", 10))


def sites(seed, agents=8, n=300, private=45, rows=200, p=3, noise=0.0):
    """Each site has more strong directions than a message holds, but the shared ones lead."""
    rng = np.random.default_rng(seed)

    def along(count):
        return np.linalg.qr(rng.normal(size=(n, count))).Q.T

    shared = along(p) * np.linspace(1.8, 1.5, p)[:, None]
    return [
        rng.normal(size=(rows, p)) @ shared
        + 2 * rng.normal(size=(rows, private)) @ along(private)
        + noise * rng.normal(size=(rows, n))
        for _ in range(agents)
    ]


def learn(shares, **settings):
    outcome = simulation(shares, **{"components": 3, "reference": "none", **settings}).run()
    assert outcome.summary["ending"] == "finished"
    return outcome


@pytest.mark.parametrize("faults", [{}, {"loss": 0.3, "delay": "20ms"}, {"topology": "ring"}])
def test_directions_that_are_weak_at_every_site_are_found(faults):
    shares = sites(0)
    outcome, rows = learn(shares, **faults), np.vstack(shares)
    assert deviation_db(bases(outcome), pca(rows, 3)) < -55
    variances = np.linalg.eigvalsh(np.cov(rows.T, bias=True))[:-4:-1]
    assert_allclose(outcome.model.explained_variance, variances, rtol=1e-4)
    assert outcome.summary["error_db"] < -50
    assert outcome.summary["caveats"] == []


def test_a_direction_that_every_summary_lacks_wholly_is_found():
    rng, shares = np.random.default_rng(1), []
    for k in range(4):
        white = np.linalg.qr(np.hstack([np.ones((200, 1)), rng.normal(size=(200, 41))])).Q[:, 1:]
        rows = np.zeros((200, 161))
        rows[:, 40 * k : 40 * k + 40], rows[:, 160] = (
            white[:, :40] * np.linspace(3, 2.5, 40),
            2 * white[:, 40],
        )
        shares.append(rows)
    assert abs(learn(shares, components=1).model.components[0, 160]) > 0.9999


@pytest.mark.parametrize("unit", [1e4, 1e9, 1e12])
def test_a_column_in_huge_units_leaves_the_other_components_right(unit):
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(2000, 3)) @ (rng.normal(size=(3, 200)) * [[3], [2], [1]])
    rows = (rows + rng.normal(size=rows.shape)) * np.where(np.arange(200) == 7, unit, 1)
    right = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:3] ** 2 / len(rows)
    streamed = StreamingPCA(3)
    for batch in np.split(rows, 10):
        streamed.partial_fit(batch)
    for model in (
        learn(np.split(rows, 4)).model,
        StreamingPCA(3).fit(rows).model_,
        streamed.model_,
    ):
        assert_allclose(model.explained_variance, right, rtol=0.005)


@pytest.mark.parametrize("settings", [{"scale": True}, {"center": False}, {"components": 0.1}])
def test_every_kind_of_component_is_refined(settings):
    shares = [rows + 0.05 for rows in sites(3, noise=0.1)]
    rows, model = np.vstack(shares), learn(shares, **settings).model
    rows = (rows - model.mean) / model.scale
    axes = np.linalg.svd(rows, full_matrices=False)[2][: len(model.components)].T
    assert deviation_db([model.components.T], axes) < -50


def random_problem(seed):
    rng = np.random.default_rng(seed)
    agents, n, p = rng.integers(1, 9), rng.choice([130, 300, 600, 2200]), int(rng.integers(1, 9))
    shares = sites(
        seed, agents, n, rng.choice([5, 60]), rng.choice([30, 300]), p, rng.choice([0, 0.3, 2])
    )
    units = np.exp(rng.choice([0, 1]) * rng.normal(size=n))
    shares = [(rows + rng.choice([0, 0.1]) * rng.normal(size=n)) * units for rows in shares]
    return rng, shares, p


@pytest.mark.parametrize("seed", range(PROBLEMS))
def test_the_stated_error_is_honest(seed):
    rng, shares, p = random_problem(seed)
    network, rows = simulation(shares, components=p, reference="none"), np.vstack(shares)
    # Only a truncated copy is left of an agent that dies.
    if len(shares) > 2 and rng.random() < 0.3:
        network.at(20, lambda: network.stop("a1", math.inf, kill=True))
    axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:p].T
    streamed = StreamingPCA(p)
    for share in shares:
        streamed.partial_fit(share)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **options: None)
        fitted = StreamingPCA(p).fit(rows)
    for model in (network.run().model, fitted.model_, streamed.model_):
        assert deviation_db([model.components.T], axes) < model.extras["error_db"] + 3


def test_a_run_that_ends_short_says_so_first():
    network = simulation(sites(4, agents=4), components=3, reference="none", rate=20, timeout=9)
    assert network.run().summary["caveats"][0].startswith("The components may be short")


def test_a_stream_is_refined_as_it_grows_and_exactly_after_kills():
    shares = sites(5, agents=5, rows=1500, private=30)
    network = simulation(shares, components=3, reference="none", rate=10)
    network.at(100, lambda: network.stop("a1", 2, kill=True))
    meanwhile = look(network, 65, lambda: model_of(network, "a0"))
    assert deviation_db(bases(network.run()), pca(np.vstack(shares), 3)) < -55
    so_far = pca(np.vstack([rows[:600] for rows in shares]), 3)
    assert deviation_db([meanwhile[0].components.T], so_far) < -20


@pytest.mark.parametrize("seed", range(PROBLEMS))
def test_a_wave_that_is_broken_at_any_moment_counts_no_row_twice(seed):
    rng, shares = np.random.default_rng(seed), sites(seed, agents=6, n=130, private=4)
    at, name = rng.uniform(0.3, 3), f"a{rng.integers(6)}"
    cut = [{"partition": True, "agents": "a0,a3", "at": at, "duration": rng.choice([1, 40])}]
    faults = cut if seed % 3 == 0 else []
    network = simulation(shares, components=3, reference="none", delay="30ms", faults=faults)
    if seed % 3 == 1:
        network.at(at, lambda: network.stop(name, 1, kill=True))
    elif seed % 3 == 2:
        roll_back(network, name, None, at)
    outcome, rows = network.run(), np.vstack(shares)
    assert outcome.summary["ending"] == "finished"
    assert deviation_db(bases(outcome), pca(rows, 3)) < -55
    assert_allclose([model.rows for model in outcome.models.values()], len(rows), rtol=1e-4)


@pytest.mark.parametrize("half_life", ["20s", 1000])
def test_the_detail_fades_with_the_summary(half_life):
    shares = [
        np.vstack(pair) for pair in zip(sites(6, 5, rows=800), sites(7, 5, rows=800), strict=True)
    ]
    outcome = learn(shares, rate=10, half_life=half_life)
    blocks = np.repeat(np.arange(16)[::-1], 100)
    weights = np.tile(0.5 ** (blocks / 2), 5)
    axes = np.linalg.eigh(np.cov(np.vstack(shares).T, aweights=weights))[1][:, -3:]
    assert deviation_db(bases(outcome), axes) < (-50 if half_life == "20s" else -15)
