import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import gammaln, logsumexp

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.graphs.laws import Gaussian, Generalised, K, Student
from grassroots.learning.graphs.learn import graph_of_model
from support import fixed_points
from support.graphs import chain_pairs, chain_rows, elliptical_rows, learn, model_of, pairs

LAWS = [
    ("gaussian", None),
    ("student", 3),
    ("k", 0.8),
    ("k", 6),
    ("generalised", 0.3),
    ("generalised", 0.7),
    ("generalised", 2.5),
    ("tyler", None),
]
NEW_TAILS = ["k", "generalised", "tyler"]


def difference(tails, shape, kind, centered, seed=0, **more):
    """The largest error in the centre or the scatter, in units of the columns' spreads."""
    drawn = ("student", 2) if tails == "tyler" else (tails, shape)
    rows = (elliptical_rows(*drawn, 150, 4, kind, seed) + 2 * (not centered)) * [0.5, 1, 2, 3]
    mean, scatter = fixed_points.fixed_point(rows, tails, shape, centered)
    given = {"df" if tails == "student" else "tail_shape": shape or "auto"}
    graph = learn(rows, tails=tails, penalty=0, assume_centered=centered, **given, **more)
    assert graph.converged
    spreads = np.sqrt(scatter.diagonal().real)
    errors = (
        (graph.mean - mean) / spreads,
        (graph.covariance() - scatter) / spreads / spreads[:, None],
    )
    return max(np.abs(error).max() for error in errors)


@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(("tails", "shape"), LAWS)
def test_each_fit_is_the_textbook_fixed_point(tails, shape, kind, centered):
    assert difference(tails, shape, kind, centered) < 5e-4


@pytest.mark.parametrize("solver", [{"solver": "riemannian"}, {"rank": 4}], ids=str)
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(("tails", "shape"), [LAWS[index] for index in (1, 3, 6, 7)])
def test_descent_finds_the_same_fixed_point(tails, shape, kind, solver):
    assert difference(tails, shape, kind, False, **solver) < 5e-3


@pytest.mark.parametrize("law", [Gaussian(), Student(3), K(0.9), Generalised(0.6), Generalised(3)])
@pytest.mark.parametrize("size", [1, 6])
def test_each_density_has_unit_mass_and_the_stated_covariance(law, size):
    logs = np.linspace(-40, 40, 4001)
    distances, sizes = np.exp(logs), np.full(len(logs), size)
    shell = size / 2 * (np.log(np.pi) + logs) - gammaln(size / 2)
    density = np.exp(shell - law.losses(distances, sizes) - law.log_normalisers(sizes))
    assert integrate.trapezoid(density, logs) == pytest.approx(1)
    variance = integrate.trapezoid(density * distances, logs) / size
    assert variance == pytest.approx(3 if isinstance(law, Student) else 1)


@pytest.mark.parametrize(("size", "shape"), [(3, 0.5), (80, 1), (3000, 2), (4, 3000)])
def test_the_k_law_holds_where_its_bessel_function_overflows(size, shape, monkeypatch):
    monkeypatch.setattr(fixed_points, "LOG_TEXTURES", grid := np.linspace(-30, 8, 40_000))
    distances, sizes, law = size * np.array([1e-9, 0.01, 1, 30]), np.full(4, size), K(shape)
    joint = fixed_points.texture_posterior(distances, size, shape, False)
    expected = -logsumexp(joint, axis=1) - np.log(grid[1] - grid[0])
    found = law.losses(distances, sizes) + law.log_normalisers(sizes)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    weights = fixed_points.weights("k", shape, distances, size, False)
    np.testing.assert_allclose(law.weights(distances, sizes), weights, rtol=1e-5)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize(
    ("tails", "shape"), [("student", 4), ("k", 0.7), ("generalised", 0.4), ("generalised", 2)]
)
def test_the_parameter_is_estimated(tails, shape, kind):
    graph = learn(elliptical_rows(tails, shape, 1500, 5, kind), tails=tails, penalty=0.01)
    assert (graph.tail_shape or graph.df) == pytest.approx(shape, rel=0.2)


@pytest.mark.parametrize("tails", NEW_TAILS)
def test_the_default_graph_of_spiky_rows_is_the_true_one(tails):
    graph = learn(elliptical_rows("k", 0.3, 300, 8) + 5, tails=tails, fdr=0.01)
    assert graph.converged
    assert pairs(graph.edges) == chain_pairs(8)


def test_tylers_fit_ignores_the_length_of_each_row():
    rows, lengths = chain_rows(200, 5), stats.loguniform(1e-4, 1e4).rvs((200, 1), 0)
    first, second = (
        learn(table, tails="tyler", penalty=0.05, assume_centered=True).partial_correlations()
        for table in (rows, rows * lengths)
    )
    np.testing.assert_allclose(first, second, atol=1e-3)


@pytest.mark.parametrize("tails", ["k", "tyler"])
def test_gaps_leave_the_fit_consistent(tails):
    rows = elliptical_rows("k", 2, 3000, 4)
    gappy = np.where(np.random.default_rng(1).random(rows.shape) < 0.2, np.nan, rows)
    whole, part = (learn(each, tails=tails, penalty=0) for each in (rows, gappy))
    np.testing.assert_allclose(part.partial_correlations(), whole.partial_correlations(), atol=0.05)
    assert part.log_likelihoods(np.full((1, 4), np.nan)) == pytest.approx(0, abs=1e-9)


def test_rows_that_a_law_cannot_fit_are_refused_with_the_cause():
    rows = chain_rows(100, 4)
    rows[10:, 2] = 0
    with pytest.raises(DataError, match=r"Tyler.* same value in v2"):
        learn(rows, tails="tyler")
    rows[0, 0] = np.nan
    with pytest.raises(DataError, match="gaps"):
        learn(rows, tails="generalised")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tails": "k", "df": 3}, "df belongs"),
        ({"tail_shape": 2}, "needs tails"),
        ({"tails": "generalised", "tail_shape": 50}, "from 0.05 to 5"),
        ({"tails": "tyler", "laplacian": "stgl"}, "Laplacian"),
    ],
)
def test_settings_of_another_law_are_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Graphing.parse(settings)


@pytest.mark.parametrize("tails", NEW_TAILS)
def test_a_model_has_no_rows_to_weigh(tails):
    with pytest.raises(SettingsError, match="no rows to weigh"):
        graph_of_model(model_of(chain_rows(50, 3)), Graphing(tails=tails))
