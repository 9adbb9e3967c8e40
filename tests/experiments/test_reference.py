import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

from grassroots.core.errors import GrassrootsError, SettingsError
from grassroots.core.mixture import Mixture
from grassroots.experiments import simulate
from grassroots.geometry.sphere import Sphere
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion

ROWS = np.random.default_rng(0).standard_normal((60, 3)) * [3, 2, 1] + [9, 0, 0]


@pytest.fixture(autouse=True)
def _direction(monkeypatch):
    """A method that has no principal components."""

    def gradient(point, rows):
        return Sphere(3).gradient(point, -rows.mean(axis=0))

    method = Diffusion(Sphere, gradient, metrics=lambda point, rows: {"=due-east": point[0]})
    monkeypatch.setattr(registry._METHODS, "registered", {"direction": method})


def test_any_basis_of_a_subspace_is_a_reference():
    basis = np.array([[2, 1], [0, 3], [1, 1]])
    outcome = simulate(ROWS, agents=2, components=2, reference=basis)
    expected = np.sum(subspace_angles(outcome.model.components.T, basis) ** 2)
    assert outcome.summary["msd_db"] == pytest.approx(10 * np.log10(expected), abs=1e-3)


def test_a_method_with_no_components_gives_its_result_metrics_and_deviation(tmp_path):
    settings = {"agents": 2, "components": 1, "method": "direction"}
    outcome = simulate(ROWS, reference=[1, 0, 0], out=tmp_path, **settings)
    point = outcome.estimate["point"]
    assert outcome.summary["msd_db"] == pytest.approx(20 * np.log10(np.arccos(point[0])), abs=0.01)
    assert np.load(tmp_path / "model.npz")["point"].tolist() == point.tolist()
    assert pd.read_csv(tmp_path / "metrics.csv")["'=due_east"].iloc[-1] == pytest.approx(point[0])
    assert simulate(ROWS, reference=tmp_path / "model.npz", **settings).summary["msd_db"] < -80
    with pytest.raises(SettingsError, match="direction learns no principal components"):
        _ = outcome.model
    with pytest.raises(SettingsError, match="learns a mixture"):
        _ = outcome.mixture


def test_a_mixture_is_the_same_from_python_and_from_its_file(tmp_path):
    outcome = simulate(ROWS, agents=2, components=1, method="mixture", out=tmp_path)
    for mixture in (outcome.mixture, Mixture.load(tmp_path / "model.npz")):
        assert mixture.means[0] == pytest.approx(ROWS.mean(axis=0), abs=0.01)


@pytest.mark.parametrize(
    ("method", "reference", "message"),
    [
        ("atc", np.eye(2, 3), "a row for each feature"),
        ("atc", np.ones((3, 2)), "not independent"),
        ("atc", np.full((3, 2), np.nan), "finite real"),
        ("atc", "absent.npy", "cannot read the reference"),
        ("direction", [1, 1, 0], "not on the method's manifold"),
        ("direction", [1, 0], r"has shape \(2,\)"),
        ("direction", "pooled", "no answer of its own"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(method, reference, message):
    with pytest.raises(GrassrootsError, match=message):
        simulate(ROWS, components=2, method=method, reference=reference)
