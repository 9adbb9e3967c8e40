import math
from functools import partial

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import covariance
from sklearn.decomposition import FactorAnalysis

from grassroots.geometry.spd import SPD, symmetric
from grassroots.learning.graphs import laplacian, smooth
from grassroots.learning.graphs.fit import Problem
from grassroots.learning.graphs.lasso import graphical_lasso
from grassroots.learning.graphs.laws import Gaussian, K, Student, Tyler
from grassroots.learning.graphs.likelihood import Sample
from support.graphs import chain_pairs, chain_rows, learn, numerical_slope, objective, pairs

EXACT = {"assume_centered": True, "scale": False}


def assert_optimal(scatter, bounds, precision, tolerance):
    slack = np.linalg.inv(precision) - scatter
    bounds = bounds * (1 - np.eye(len(bounds)))
    assert (np.abs(slack) <= bounds + tolerance).all()
    edges = precision != 0
    np.testing.assert_allclose(slack[edges], (bounds * np.sign(precision))[edges], atol=tolerance)


@given(st.integers(0, 999), st.integers(2, 20), st.integers(3, 40), st.floats(0.01, 1))
def test_lasso_meets_the_optimality_conditions(seed, size, count, penalty):
    rng = np.random.default_rng(seed)
    scatter = np.corrcoef(rng.standard_normal((size, size)) @ rng.standard_normal((size, count)))
    bounds = penalty * symmetric(rng.uniform(0.5, 1.5, (size, size)))
    found = graphical_lasso(scatter, bounds, 1e-9)
    assert found.converged
    assert_optimal(scatter, bounds, found.precision, 1e-3)


def test_lasso_is_optimal_where_it_uses_sparse_products():
    scatter, bounds = np.corrcoef(chain_rows(400, 220).T), np.full((220, 220), 0.15)
    found = graphical_lasso(scatter, bounds, 1e-7)
    assert found.converged
    assert np.mean(found.precision != 0) < 0.1
    assert_optimal(scatter, bounds, found.precision, 1e-3)


def test_gaussian_model_is_the_graphical_lasso():
    rows = chain_rows(60, 15) * np.linspace(0.5, 3, 15)
    _, expected = covariance.graphical_lasso(
        rows.T @ rows / 60, 0.2, tol=1e-10, enet_tol=1e-12, max_iter=1000
    )
    precision = learn(rows, penalty=0.1, df=math.inf, **EXACT).precision
    np.testing.assert_allclose(precision, expected, atol=2e-4)
    np.testing.assert_array_equal(precision != 0, expected != 0)


def test_unpenalised_factor_model_is_factor_analysis():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((300, 2)) @ rng.standard_normal((2, 9))
    rows += rng.standard_normal(rows.shape) * rng.uniform(0.5, 1, 9)
    expected = FactorAnalysis(2, tol=1e-9, svd_method="lapack").fit(rows).get_covariance()
    found = learn(rows, penalty=0, df=math.inf, rank=2).covariance()
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_both_full_rank_solvers_reach_the_same_student_optimum():
    rows = chain_rows(80, 10, df=3) * np.linspace(0.5, 3, 10)
    newton, riemannian = (
        objective(rows, learn(rows, penalty=0.05, df=3, solver=s, **EXACT).precision, 3, 0.05)
        for s in ("newton", "riemannian")
    )
    assert newton - 1e-6 < riemannian < newton + 1e-3


@pytest.mark.parametrize("df", [4, math.inf])
def test_gaps_give_the_maximum_of_the_observed_likelihood(df):
    rows = chain_rows(60, 2, df=4) + 3
    rows[:15, 0] = rows[15:25, 1] = np.nan

    def unpack(x):
        root = np.array([[x[2], 0], [x[3], x[4]]])
        return x[:2], root @ root.T

    def loss(x):
        mean, scatter = unpack(x)
        parts = [(rows[:15], [1]), (rows[15:25], [0]), (rows[25:], [0, 1])]
        laws = [stats.multivariate_t(mean[c], scatter[np.ix_(c, c)], df) for _, c in parts]
        return -sum(law.logpdf(r[:, c]).sum() for law, (r, c) in zip(laws, parts, strict=True))

    best = optimize.minimize(loss, [3, 3, 1, 0, 1])
    graph = learn(rows, penalty=0, df=df)
    np.testing.assert_allclose(graph.mean, unpack(best.x)[0], atol=2e-3)
    np.testing.assert_allclose(graph.covariance(), unpack(best.x)[1], atol=2e-3)
    assert graph.log_likelihoods(rows).sum() == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("law", [Student(3), Gaussian(), K(0.7), Tyler()])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("size", [5, 70])
def test_smooth_gradients_match_finite_differences(law, gaps, size):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((30, size)) < gaps, np.nan, chain_rows(30, size))
    problem = Problem(Sample(rows, 30, False, rng.uniform(0.5, 2, size)), 0.1, law)
    cases = [
        (smooth.factor_cost, *rng.standard_normal((2, size, 4))),
        (smooth.full_cost, SPD(size).random_point(rng), symmetric(rng.normal(size=(size, size)))),
    ]
    for function, point, direction in cases:
        cost = partial(function, problem, rng.standard_normal(size), 0.05)
        expected = numerical_slope(cost, point, direction)
        assert np.vdot(cost(point)[1], direction) == pytest.approx(expected, rel=1e-5)


def test_soft_absolute_is_log_cosh_without_overflow():
    entries = np.array([-1e9, -0.3, 0, 0.01, 2])
    sizes, slopes = smooth.soft_absolute(entries, 0.1)
    np.testing.assert_allclose(sizes[1:], 0.1 * np.log(np.cosh(entries[1:] / 0.1)), atol=1e-15)
    np.testing.assert_allclose(slopes, np.tanh(entries / 0.1), atol=1e-15)
    assert sizes[0] == pytest.approx(1e9)


def test_laplacian_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    costs, weights, direction = rng.uniform(0.2, 1, (3, 15))
    spectral = laplacian.Spectral(laplacian.Pairs(6), costs, 2, 3.0, 1.5, rng.standard_normal(6))
    expected = numerical_slope(spectral.cost, weights, direction)
    assert spectral.cost(weights)[1] @ direction == pytest.approx(expected, rel=1e-6)


def test_ngl_recovers_a_laplacian():
    truth = 2.0 * nx.laplacian_matrix(nx.path_graph(8)).toarray()
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(8), np.linalg.pinv(truth), 3000)
    graph = learn(rows, laplacian="ngl", penalty=0.05, scale=False)
    assert graph.converged
    assert pairs(graph.edges) == chain_pairs(8)
    np.testing.assert_allclose(graph.precision.diagonal(1), -2, rtol=0.1)


@pytest.mark.parametrize("kind", ["sgl", "stgl"])
def test_spectral_models_find_the_groups(kind):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.standard_normal((200, 3)), 4, axis=1) + rng.normal(0, 0.7, (200, 12))
    graph = learn(rows, laplacian=kind, clusters=3, penalty=0, scale=False)
    assert graph.converged
    groups = {frozenset(graph.names[start : start + 4]) for start in (0, 4, 8)}
    assert set(map(frozenset, nx.connected_components(graph.network))) == groups
    assert min(edge.partial_correlation for edge in graph.edges) > 0
    if kind == "stgl":
        np.testing.assert_allclose(graph.precision.diagonal(), graph.precision[0, 0], rtol=2e-3)
