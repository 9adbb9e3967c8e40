import numpy as np
import pytest
from scipy import stats

from grassroots.core.errors import SettingsError
from grassroots.learning.elliptical import LAWS, sample

FACTOR = np.array([[2.0, 0, 0], [1, 1, 0], [0, -1, 3]])


def squared_lengths(law, shape):
    rows = sample(law, np.random.default_rng(0), 20_000, FACTOR, shape)
    return (np.linalg.solve(FACTOR, rows.T) ** 2).sum(axis=0)


@pytest.mark.parametrize(
    ("law", "shape", "oracle"),
    [
        ("gaussian", None, stats.chi2(3)),
        ("student", 2.5, stats.f(3, 2.5, scale=3)),
        ("generalised", 1, stats.chi2(3)),
        ("generalised", 0.5, stats.gengamma(3, 0.5, scale=3 / stats.gengamma(3, 0.5).mean())),
    ],
)
def test_lengths_follow_the_law(law, shape, oracle):
    assert stats.kstest(squared_lengths(law, shape), oracle.cdf).pvalue > 0.001


def test_k_lengths_are_gaussian_ones_times_a_gamma_texture():
    rng = np.random.default_rng(1)
    oracle = rng.chisquare(3, 20_000) * rng.gamma(0.7, 1 / 0.7, 20_000)
    assert stats.ks_2samp(squared_lengths("k", 0.7), oracle).pvalue > 0.001


@pytest.mark.parametrize("law", LAWS)
def test_covariance_follows_the_scatter(law):
    rows = sample(law, np.random.default_rng(0), 100_000, FACTOR, 8)
    expected = FACTOR @ FACTOR.T * (8 / 6 if law == "student" else 1)
    np.testing.assert_allclose(np.cov(rows.T), expected, atol=0.2)


@pytest.mark.parametrize("law", ["gaussian", "k", "generalised"])
def test_a_complex_factor_gives_circular_rows(law):
    factor = FACTOR + 1j * FACTOR.T[::-1]
    rows = sample(law, np.random.default_rng(0), 50_000, factor, 8)
    np.testing.assert_allclose(np.cov(rows.T), factor @ factor.conj().T, atol=0.3)
    np.testing.assert_allclose(rows.T @ rows / len(rows), 0, atol=0.3)


@pytest.mark.parametrize(("law", "shape"), [("cauchy", 1), ("student", 0), ("k", np.nan)])
def test_bad_laws_are_refused(law, shape):
    with pytest.raises(SettingsError, match=law):
        sample(law, np.random.default_rng(0), 1, FACTOR, shape)
