import numpy as np
import pytest

from grassroots.core.errors import SettingsError
from grassroots.core.settings.generating import Generated
from grassroots.experiments.generated import agent_rows, paper_streams, true_subspace
from support.paper import distance


def leading(rows, p):
    return np.linalg.svd(rows, full_matrices=False)[2][:p].T


def pooled(data, agents, window=slice(None)):
    return np.concatenate([agent_rows(data, 3, agent)[window] for agent in range(agents)])


def test_rows_depend_on_the_seed_and_the_agent_alone():
    data = Generated(rows=20, diversity=0.5, outliers=0.1, tails="student", jump_every=7)
    first = agent_rows(data, 1, 4)
    assert not np.allclose(first, agent_rows(data, 1, 5))
    assert not np.allclose(first, agent_rows(data, 2, 4))
    np.testing.assert_array_equal(first, agent_rows(data, 1, 4))


def test_the_default_is_the_papers_law():
    rows = pooled(Generated(), 30)
    np.testing.assert_allclose(
        np.linalg.eigvalsh(np.cov(rows.T))[::-1], 0.64 ** np.arange(10), 0.05
    )
    assert distance(leading(rows, 5), true_subspace(Generated(), 3, 5, 30)) < 0.04


def test_the_papers_sample_has_exactly_its_spectrum():
    rows, axes = paper_streams(np.random.default_rng(0), agents=4, rounds=50)
    rows = rows.reshape(200, 10) @ axes
    np.testing.assert_allclose(rows.T @ rows / 199, np.diag(0.64 ** np.arange(10)), atol=1e-12)


@pytest.mark.parametrize("change", [{"drift": 0.002}, {"jump_every": 300}])
@pytest.mark.parametrize("features", [5, 6])
def test_the_truth_follows_drift_and_jumps(change, features):
    data = Generated(features=features, rows=600, decay=0.5, **change)
    early, late = (true_subspace(data, 3, 3, 100, row) for row in (20, 580))
    assert distance(early, late) > 0.8
    assert distance(leading(pooled(data, 100, slice(0, 40)), 3), early) < 0.06
    assert distance(leading(pooled(data, 100, slice(560, 600)), 3), late) < 0.06


@pytest.mark.parametrize("agents", [1, 3, 4])
def test_diverse_agents_find_the_truth_only_together(agents):
    data = Generated(rows=30_000, diversity=0.9)
    truth = true_subspace(data, 3, 3, agents)
    assert distance(leading(pooled(data, agents), 3), truth) < 0.05
    assert agents == 1 or distance(leading(pooled(data, 1), 3), truth) > 0.3


def test_outliers_replace_their_share_of_rows():
    clean, dirty = (pooled(Generated(outliers=share), 10) for share in (0, 0.05))
    struck = (clean != dirty).any(axis=1)
    assert struck.mean() == pytest.approx(0.05, abs=0.01)
    assert dirty[struck].std() / clean.std() == pytest.approx(20, rel=0.05)


def test_heavy_tails_are_heavy():
    light, heavy = (pooled(Generated(tails=law), 10)[:, 0] for law in ("gaussian", "student"))
    assert np.mean(light**4) / light.var() ** 2 < 3.3
    assert np.mean(heavy**4) / heavy.var() ** 2 > 5


@pytest.mark.parametrize("values", [{"rows": 10**9}, {"rows": 10**5, "jump_every": 1}])
def test_sizes_past_the_limits_are_refused(values):
    with pytest.raises(SettingsError, match="limit"):
        Generated.parse(values)
