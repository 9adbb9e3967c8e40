import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

from grassroots.core.errors import DataError
from grassroots.geometry.spd import SPD, symmetric
from grassroots.learning.graphs import smooth
from grassroots.learning.graphs.fit import Problem
from grassroots.learning.graphs.lasso import graphical_lasso
from grassroots.learning.graphs.laws import Student
from grassroots.learning.graphs.likelihood import Sample
from support.graphs import chain_pairs, elliptical_rows, learn, numerical_slope, pairs, phases


def normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def chain(count, size, df=None):
    return elliptical_rows("student" if df else "gaussian", df, count, size, complex)


def test_a_dependence_that_only_the_imaginary_parts_show_is_found():
    first, noise, other = normal(np.random.default_rng(0), 3, 500)
    graph = learn(np.column_stack([first, 1j * first + noise, other]), fdr=0.01)
    ((source, target, correlation),) = graph.edges
    assert (source, target) == ("v0", "v1")
    assert correlation == pytest.approx(-1j / math.sqrt(2), abs=0.08)


@pytest.mark.parametrize("kind", [np.complex64, object, np.ma.masked_invalid])
def test_no_container_loses_the_imaginary_parts(kind):
    rows = chain(50, 3)
    rows[0, 0] = np.nan
    held = np.array(rows.tolist(), object) if kind is object else kind(rows)
    graph = learn(held, penalty=0.05, df=5)
    assert_allclose(graph.precision, learn(rows, penalty=0.05, df=5).precision, atol=1e-5)


@given(st.integers(0, 999), st.integers(2, 20), st.integers(3, 40), st.floats(0.01, 1))
def test_the_lasso_meets_the_optimality_conditions(seed, size, count, penalty):
    rng = np.random.default_rng(seed)
    scatter = symmetric(np.corrcoef(normal(rng, size, size) @ normal(rng, size, count)))
    bounds = penalty * symmetric(rng.uniform(0.5, 1.5, (size, size))) * (1 - np.eye(size))
    precision, _, _, converged = graphical_lasso(scatter, bounds, 1e-9)
    slack, edges = np.linalg.inv(precision) - scatter, precision != 0
    assert converged
    assert (np.abs(slack) <= bounds + 1e-3).all()
    assert_allclose(slack[edges], (bounds * np.sign(precision))[edges], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tails": "tyler"},
        {"edges": 4},
        {"rank": 2, "penalty": 0.02},
        {"solver": "riemannian", "penalty": 0.05},
    ],
    ids=str,
)
def test_turning_a_column_turns_only_its_edges(settings):
    rows, turns = chain(200, 5, df=4), phases(6)[1:]
    plain, turned = (learn(each, **settings) for each in (rows, rows * turns))
    expected = plain.partial_correlations() * np.outer(turns, turns.conj())
    assert_allclose(turned.partial_correlations(), expected, atol=5e-3)


@pytest.mark.parametrize("size", [5, 70])
def test_smooth_gradients_match_finite_differences(size):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((30, size)) < 0.2, np.nan, chain(30, size))
    problem = Problem(Sample(rows, 30, False, rng.uniform(0.5, 2, size)), 0.1, Student(3))
    factored = normal(rng, 2, size, 4)
    factored.imag[..., -1] = 0
    hermitian = SPD(size, complex).random_point(rng), symmetric(normal(rng, size, size))
    for function, (point, way) in [(smooth.factor_cost, factored), (smooth.full_cost, hermitian)]:
        cost = partial(function, problem, normal(rng, size), 0.05)
        expected = numerical_slope(cost, point, way)
        assert np.vdot(cost(point)[1], way).real == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("df", [4, math.inf])
def test_with_gaps_the_fit_is_the_likeliest_law_of_the_parts(df):
    rows = chain(60, 2, df=4) + 3j
    rows[:15, 0] = rows[15:25, 1] = np.nan
    parts = np.hstack([rows.real, rows.imag])

    def likelihood(mean, scatter):
        centre = np.concatenate([mean.real, mean.imag])
        real = np.block([[scatter.real, -scatter.imag], [scatter.imag, scatter.real]]) / 2
        return sum(
            stats.multivariate_t(centre[c], real[np.ix_(c, c)], df).logpdf(block[:, c]).sum()
            for block, c in zip(
                np.split(parts, [15, 25]), ([1, 3], [0, 2], [0, 1, 2, 3]), strict=True
            )
        )

    graph, rng = learn(rows, penalty=0, df=df), np.random.default_rng(0)
    best = likelihood(graph.mean, graph.covariance())
    assert graph.log_likelihoods(rows).sum() == pytest.approx(best)
    for shift, *change in 0.005 * normal(rng, 20, 3, 2):
        assert (
            likelihood(graph.mean + shift, graph.covariance() + symmetric(np.array(change))) < best
        )


@pytest.mark.parametrize("kind", ["plain", "heavy", "gappy", "slow", "one phase"])
def test_unlinked_pairs_pass_the_test_no_more_often_than_they_should(kind):
    rng = np.random.default_rng(0)
    rows = normal(rng, 400, 30)
    rows = {
        "plain": rows,
        "heavy": rows / rng.chisquare(2, (400, 1)) ** 0.5,
        "gappy": np.where(rng.random(rows.shape) < 0.1, np.nan, rows),
        "slow": signal.lfilter([1], [1, -0.7j], rows, axis=0),
        "one phase": rows.real * phases(30),
    }[kind]
    p_values = learn(rows, penalty=0.05, fdr=0.1).p_values[np.triu_indices(30, 1)]
    share = np.mean(p_values < 0.05)
    assert share < 0.08
    # The allowances for gaps and for a favoured phase are bounds, and the others are estimates.
    assert share > 0.02 or kind in ("gappy", "one phase")


def test_fewer_rows_than_columns_keep_the_false_discovery_rate():
    found, true = pairs(learn(chain(40, 60)).edges), chain_pairs(60)
    assert len(found - true) <= 0.2 * len(found)
    assert len(found & true) >= 0.8 * len(true)


def test_a_turned_copy_hangs_on_its_original():
    rows = chain(300, 3)
    graph = learn(np.column_stack([rows, 2j * rows[:, 1] + 1]), fdr=0.01)
    assert pairs(graph.edges) == chain_pairs(3) | {("v1", "v3")}
    assert graph.edges[0].partial_correlation == pytest.approx(-1j)
    assert graph.covariance()[3, 1] == pytest.approx(2j * graph.covariance()[1, 1])


def test_what_holds_only_for_real_rows_is_refused():
    rows = chain(12, 8)
    with pytest.raises(DataError, match="Laplacian"):
        learn(rows, laplacian="ngl")
    with pytest.raises(DataError, match="complex"):
        learn(rows.real, penalty=0.1).log_likelihoods(rows)
    with pytest.raises(DataError, match="beyond"):
        learn(rows.real + 1e200j * rows.imag)
