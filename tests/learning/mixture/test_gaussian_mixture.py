"""Mixtures learned on unlike sites, against scikit-learn's of the pooled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

from grassroots.core.errors import StorageError
from grassroots.core.files import write_archive
from grassroots.core.mixture import Mixture
from grassroots.experiments import simulate
from grassroots.learning.mixture.fits import Fits
from grassroots.learning.mixture.seeding import sketch
from support.pooled import save
from support.shell import grassroots

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def sites(seed, n, lengths, scale=1.0):
    """Three Gaussians, of which each site has mostly one."""
    rng = np.random.default_rng(seed)
    means, roots = 4 * rng.normal(size=(3, n)), np.eye(n) + 0.3 * rng.normal(size=(3, n, n))
    labels = [(k + (rng.random(m) < 0.1)) % 3 for k, m in enumerate(lengths)]
    noise = [np.matvec(roots[z], rng.normal(size=(len(z), n))) for z in labels]
    return [scale * (means[z] + e + 100) for z, e in zip(labels, noise, strict=True)]


def assert_as_likely(mixture, shares):
    rows = np.vstack(shares)
    oracle = GaussianMixture(3, n_init=3, reg_covar=0, random_state=0).fit(rows).score(rows)
    assert mixture.score(rows) == pytest.approx(oracle, abs=0.01)


@pytest.mark.parametrize(
    ("seed", "n", "lengths", "scale", "network"),
    [
        (0, 2, [60, 40, 80], 1e-8, {}),
        (1, 4, [100, 2000, 300, 200], 1e6, {"loss": 0.2}),
        (2, 3, [3000, 500, 500], 1, {"batch": 400, "options": {"rows": 2000}}),
        # The only site with much of one cluster comes after the others have finished.
        (3, 3, [300] * 3, 1, {"faults": [{"agents": "agent2", "crash": True, "duration": 5}]}),
    ],
)
def test_the_likelihood_is_that_of_the_pooled_fit(seed, n, lengths, scale, network):
    shares = sites(seed, n, lengths, scale)
    outcome = simulate(shares, method="mixture", components=3, seed=seed, **network)
    assert outcome.summary["converged"]
    assert_as_likely(outcome.mixture, shares)


def test_the_command_writes_the_weights_means_and_covariances(tmp_path):
    shares = sites(4, 2, [200, 300, 400])
    files = save(tmp_path, shares, ".csv")
    grassroots("run", *files, "--method", "mixture", "-p", 3, "--out", tmp_path / "out")
    mixture, rows = Mixture.load(tmp_path / "out" / "model.npz"), np.vstack(shares)
    oracle = GaussianMixture(3, means_init=mixture.means, tol=1e-8, random_state=0).fit(rows)
    assert mixture.feature_names == ("s0", "s1")
    assert_allclose(mixture.weights, oracle.weights_, atol=0.01)
    assert_allclose(mixture.means, oracle.means_, atol=0.05)
    assert_allclose(mixture.covariances, oracle.covariances_, atol=0.05)


def test_one_mixture_in_other_units_and_another_order_is_no_distance_away():
    fits, roots = Fits(2, 2), np.array([0.6, 0.8])
    means, covariances = np.array([[0.0, 1], [5, 3]]), np.array([np.eye(2), [[2, 1], [1, 3]]])
    plain = fits.join(roots, means, covariances, np.zeros((2, 2)))
    scale, units = np.array([4, 0.5]), np.array([[2, -1], [3, 7]])
    moved = means[::-1] / scale - units[1], covariances[::-1] / np.outer(scale, scale)
    other = fits.join(-roots[::-1], *moved, units)
    shifted = fits.join(roots, means + np.array([[3, 4], [0, 0]]), covariances, np.zeros((2, 2)))
    assert_allclose(fits.distance(plain, np.array([other, shifted])), [0, 5], atol=1e-12)


def test_another_runs_mixture_serves_as_the_reference(tmp_path):
    shares, settings = sites(0, 2, [60, 40, 80]), {"method": "mixture", "components": 3}
    simulate(np.vstack(shares), out=tmp_path, **settings)
    outcome = simulate(np.vstack(shares[::-1]), reference=tmp_path / "model.npz", **settings)
    assert outcome.summary["msd_db"] < -20


def test_a_constant_column_gaps_and_too_many_gaussians_do_no_harm():
    shares = [np.c_[np.arange(12.0) % 2, np.full(12, 0.1)] for _ in range(2)]
    shares[0][:2, 0] = np.nan
    outcome = simulate(shares, method="mixture", components=4)
    assert_allclose(outcome.mixture.weights @ outcome.mixture.means, [0.5, 0.1], atol=0.01)
    assert "missing cell were left out" in " ".join(outcome.summary["caveats"])


def test_the_ridge_is_all_the_variance_that_a_copied_column_has():
    shares = [rows[:, [0, 0]] for rows in sites(6, 1, [80, 80])]
    least = [
        np.linalg.eigvalsh(outcome.mixture.covariances).min()
        for ridge in (1e-3, 1e-7)
        for outcome in [simulate(shares, method="mixture", components=1, options={"ridge": ridge})]
    ]
    assert least[0] / least[1] == pytest.approx(1e4, rel=0.1)


def test_scores_and_predictions_are_scikit_learns():
    rows = np.vstack(sites(5, 3, [50] * 3))
    oracle = GaussianMixture(3, random_state=0).fit(rows)
    mixture = Mixture(oracle.weights_, oracle.means_, oracle.covariances_)
    assert mixture.score(rows) == pytest.approx(oracle.score(rows))
    assert_array_equal(mixture.predict(rows), oracle.predict(rows))


def test_a_sketch_keeps_the_moments_and_shows_no_row():
    rows = np.random.default_rng(0).standard_cauchy((300, 2))
    found = sketch(rows, 12, np.random.default_rng(0))
    assert found.weights.min() >= 10
    assert_allclose(found.weights @ found.means, rows.sum(axis=0))


def test_another_models_file_is_refused(tmp_path):
    write_archive(tmp_path / "model.npz", {"point": np.zeros(3)})
    with pytest.raises(StorageError, match="does not hold a mixture"):
        Mixture.load(tmp_path / "model.npz")
