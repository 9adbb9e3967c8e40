import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from grassroots.monitoring.blending import blend
from grassroots.monitoring.limits import gaussian_limits, upper_quantile
from grassroots.monitoring.statistics import t2_and_q
from support.machines import batch_model, machine

NO_FLEET = 0.0, np.empty((8, 0))


@given(st.integers(0, 1000), st.integers(1, 8))
def test_t2_and_q_match_scikit_learn(seed, p):
    rows = machine("gaussian", 300, seed=seed) * np.arange(1, 9)
    standard = stats.zscore(rows)
    pca = PCA(p).fit(standard)
    coordinates = pca.transform(standard)
    t2, q = t2_and_q(batch_model(rows, p), rows)
    np.testing.assert_allclose(t2, (coordinates**2 / coordinates.var(axis=0)).sum(axis=1))
    residuals = standard - pca.inverse_transform(coordinates)
    np.testing.assert_allclose(q, (residuals**2).sum(axis=1), atol=1e-12)


@given(st.lists(st.booleans(), min_size=8, max_size=8), st.integers(1, 7))
def test_a_gap_counts_as_its_conditional_mean(pattern, p):
    rows, gaps = stats.zscore(machine("gaussian", 300)), np.array(pattern)
    covariance = PCA(p).fit(rows).get_covariance()
    filled, holed = rows[:5].copy(), np.where(gaps, np.nan, rows[:5])
    known = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], covariance[np.ix_(~gaps, gaps)])
    filled[:, gaps] = filled[:, ~gaps] @ known
    model = batch_model(rows, p)
    np.testing.assert_allclose(t2_and_q(model, holed), t2_and_q(model, filled), atol=1e-9)
    assert np.array_equal(np.isnan(holed[0]), gaps)


def test_surprises_are_the_residuals_of_a_ridge_regression():
    rows = stats.zscore(machine("gaussian", 500))
    expected = rows[:, 0] - rows[:, 1:] @ Ridge(0.02 * 500).fit(rows[:, 1:], rows[:, 0]).coef_
    np.testing.assert_allclose(blend(rows, *NO_FLEET, 3).surprises(rows)[:, 0], expected)


@given(st.integers(0, 7), st.integers(1, 8))
def test_one_faulty_sensor_is_the_only_suspect(sensor, p):
    subspace = blend(stats.zscore(machine("gaussian", 500)), *NO_FLEET, p)
    suspects = subspace.suspects(30 * np.eye(8)[[sensor]], np.array([12.0, 6.0]))
    assert suspects[0, 1:].tolist() == [-1, -1]
    assert suspects[0, 0] == sensor


def test_a_wide_subspace_is_close_to_the_exact_one():
    rows = stats.zscore(machine("gaussian", 400, n=300))
    subspace = blend(rows, 0.0, np.empty((300, 0)), 3)
    exact = np.linalg.svd(rows, compute_uv=False) ** 2 / 400
    np.testing.assert_allclose(subspace.variances[:3], exact[:3], rtol=1e-3)


@pytest.mark.parametrize(("m", "n", "p"), [(100, 8, 3), (200, 50, 10), (200, 8, 8), (5000, 20, 2)])
def test_gaussian_limits_hold_on_new_rows(m, n, p):
    rates = []
    for seed in range(10):
        rows = machine("gaussian", m + 5000, n, seed)
        model = batch_model(rows[:m], p)
        scores = np.transpose(t2_and_q(model, rows[m:]))
        rates.append((scores > gaussian_limits(model, 0.01)).any(axis=1).mean())
    assert 0.005 < np.mean(rates) < 0.02


@pytest.mark.parametrize("law", [stats.chi2(3), stats.f(3, 3)], ids=["light", "heavy"])
@pytest.mark.parametrize("rate", [0.05, 0.01, 0.002])
def test_a_quantile_is_exceeded_at_its_rate(law, rate):
    samples = law.rvs((200, 400), random_state=0)
    assert 0.5 < np.mean([law.sf(upper_quantile(s, rate)) for s in samples]) / rate < 2
