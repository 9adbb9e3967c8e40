"""deepca and gradient tracking against the answer for the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from grassroots.core.errors import DataError, SettingsError
from grassroots.experiments import run, simulate
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.spd import SPD
from grassroots.geometry.sphere import Sphere
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.tracking import base
from grassroots.learning.tracking.sample import Sample
from support.learners import new_learner
from support.pooled import msd_db, pooled_basis, uneven_rows
from support.rounds import KITE, learners, play_round

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SITES = uneven_rows(0, [20, 300, 60, 150])
TRIANGLE = np.full((3, 3), 1 / 3)


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry._METHODS, "registered", {})
    return lambda *a, **k: registry.register_method("own", Diffusion(*a, order="tracking", **k))


def come_to_rest(network, sites, weights):
    for _ in range(4000):
        sent = play_round(network, sites, weights)
        sites = [rows[:0] for rows in sites]
        if all(learner.message() is last for learner, last in zip(network, sent, strict=True)):
            return network
    raise AssertionError("the learners never came to rest")


def rested(sites, weights=TRIANGLE, **settings):
    return come_to_rest(learners(len(sites), sites[0].shape[1], **settings), sites, weights)


@pytest.mark.parametrize(
    ("method", "scale"), [("deepca", False), ("deepca", True), ("tracking", True)]
)
def test_the_model_is_that_of_pairwise_complete_correlations(method, scale):
    rng = np.random.default_rng(0)
    sites = [rows[:, :4] * 1e20 + 1e24 for rows in SITES[1:]]
    sites[0][rng.random(sites[0].shape) < 0.1] = np.nan
    table = pd.DataFrame(np.vstack(sites))
    deviations = table.std(ddof=0).to_numpy()
    matrix = table.corr().to_numpy() * (1 if scale else np.outer(deviations, deviations))
    variances, axes = np.linalg.eigh(matrix)
    model = rested(sites, method=method, components=1, scale=scale)[2].model()
    assert msd_db([model.components.T], axes[:, -1:]) < -100
    assert_allclose(model.explained_variance, variances[-1:], rtol=1e-5)
    assert_allclose(model.mean, table.mean(), rtol=1e-9)
    assert_allclose(model.variance, deviations**2, rtol=1e-5)
    assert model.rows == pytest.approx(table.count().max())


def test_deepca_finds_what_is_weak_at_every_site_with_or_without_spare_columns():
    rng = np.random.default_rng(0)
    sites = [
        rng.normal(size=(400, 9)) * (1 + 3 * np.eye(9)[k] + 2.5 * np.eye(9)[8]) for k in range(3)
    ]
    sites = [np.c_[rows, np.full(400, 0.1)] for rows in sites]
    for options in ({}, {"spare": 0, "mixing": 15}):
        network = rested(sites, method="deepca", components=1, options=options)
        assert msd_db([learner.point() for learner in network], pooled_basis(sites, 1)) < -80


@pytest.mark.parametrize("method", ["deepca", "tracking"])
def test_no_history_leaves_a_trace(method):
    """One agent is wiped, and another leaves with its rows, in the middle of mixing."""
    sites = [rows[:, :4] for rows in SITES]
    network = learners(4, 4, method=method, components=1)
    for turn in range(90):
        play_round(network, [rows[: None if turn == 0 else 0] for rows in sites], KITE)
    network = [new_learner(4, method=method, components=1), *network[1:3]]
    come_to_rest(network, [sites[0], sites[1][:0], sites[2][:0]], TRIANGLE)
    assert msd_db([learner.point() for learner in network], pooled_basis(sites[:3], 1)) < -100


def test_live_agents_reach_the_pooled_components():
    outcome = run(SITES, method="deepca", components=2)
    assert msd_db(outcome.points.values(), pooled_basis(SITES, 2)) < -80


@pytest.mark.parametrize(
    "fault",
    [
        {"loss": 0.3, "jitter": "20ms"},
        {"at": "0.2s", "duration": "1s", "agents": ["agent1"], "crash": True},
        {"at": "0.2s", "agents": ["agent0"], "peers": ["agent1"], "partition": True},
    ],
    ids=["loss", "crash", "cut"],
)
def test_faults_do_not_move_the_answer(fault):
    network = {"topology": "complete", "delay": "5ms", "faults": [fault], "timeout": 600}
    outcome = simulate(SITES, method="deepca", components=2, **network)
    assert outcome.summary["ending"] == "finished"
    assert msd_db(outcome.points.values(), pooled_basis(SITES, 2)) < -80


def test_in_flat_space_the_points_are_those_of_diging(register):
    sites, step = [rows[:20, :3] for rows in SITES], 0.1
    register(Euclidean, lambda point, rows: point - rows.mean(axis=0), step, start=np.zeros(3))
    network, weights = learners(4, 3, method="own", components=1), (KITE + np.eye(4)) / 2
    means = np.array([rows.mean(axis=0) for rows in sites])
    points, trackers = np.zeros((4, 3)), -means
    for turn in range(30):
        play_round(network, [rows[: None if turn == 0 else 0] for rows in sites], KITE)
        points, before = weights @ points - step * trackers, points
        trackers = weights @ trackers + points - before
    assert_allclose([learner.point() for learner in network], points, atol=1e-12)


def test_a_plug_in_reaches_the_leading_axis_on_the_sphere(register):
    sphere, sites = Sphere(8), SITES[:3]
    register(sphere, lambda x, rows: -sphere.projection(x, rows.T @ (rows @ x)) / len(rows), 0.1)
    points = [learner.point()[:, None] for learner in rested(sites, method="own", components=1)]
    assert msd_db(points, np.linalg.svd(np.vstack(sites), full_matrices=False)[2][:1].T) < -140


def test_a_plug_in_reaches_the_covariance_on_positive_definite_matrices(register):
    sites = [rows[:, :2] for rows in SITES[:3]]
    register(SPD(2), lambda point, rows: point - rows.T @ rows / len(rows), 0.2)
    rows = np.vstack(sites)
    for learner in rested(sites, method="own", components=1):
        assert_allclose(learner.point(), rows.T @ rows / len(rows), rtol=1e-7)


def test_a_step_that_is_too_long_is_an_error_or_a_note(register, monkeypatch):
    register(Euclidean, lambda point, rows: point - rows.mean(axis=0), 50)
    with pytest.raises(DataError, match="diverged"):
        rested(SITES[:3], method="own", components=1)
    monkeypatch.setattr(base, "ROUNDS_MAX", 150)
    for learner in rested(SITES[:3], method="tracking", components=1, step=50):
        assert "had not converged after 150 rounds" in learner.notes[0]


def test_a_long_source_is_sampled_evenly():
    sample, rows = Sample(1, 2000), np.arange(50_000.0)[:, None]
    held = sample.empty()
    for batch in np.split(rows, [7, 1500, 2600, 30_000]):
        held = sample.added(held, batch, 0, 0)
    counts, _ = np.histogram(np.unique(held["rows"]), 10, (0, len(rows)))
    assert counts.sum() == 2000
    assert_allclose(counts, 200, rtol=0.25)
    assert "sample of 2,000" in Sample.notes(held)[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"late": "drop"}, "waits for every message"),
        ({"step": 0.1}, "no step"),
        ({"combine": "median"}, "its own way"),
        ({"components": 0.9}, "share of variance"),
        ({"half_life": 100}, "half-life"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        new_learner(4, **{"method": "deepca", "components": 1} | settings)
