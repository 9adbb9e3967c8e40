import numpy as np
import pytest

from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start
from support import paper
from support.rounds import KITE, learners, play, settle

SPREADS = np.array([4, 2.5, 1.5, 0.4, 0.3, 0.2])
AXES = np.linalg.qr(np.random.default_rng(1).standard_normal((6, 6)))[0]


def draw(*counts, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((count, 6)) * SPREADS @ AXES.T for count in counts]


@pytest.mark.parametrize("order", ["atc", "cta"])
@pytest.mark.parametrize("rule", ["frechet", "chordal", "step"])
@pytest.mark.parametrize("batch", [1, 3])
def test_lockstep_follows_the_papers_equations(order, rule, batch):
    streams = draw(50 * batch, 50 * batch, 20 * batch + 1, 0)
    settings = {"method": order, "combine": rule, "batch": batch, "step": 0.008, "seed": 5}
    network = learners(4, 6, components=3, center=False, **settings)
    play(network, streams, KITE)
    start = seeded_start(Grassmann(6, 3), 5)
    expected = paper.diffuse(order, streams, KITE, 0.008, start, rule=rule, batch=batch)
    for learner, basis in zip(network, expected, strict=True):
        assert paper.distance(learner.point(), basis) < 1e-9
        assert paper.distance(learner.model().components.T, basis) < 1e-9


@pytest.mark.parametrize("order", ["atc", "cta"])
@pytest.mark.parametrize("batch", [1, 16, 200])
def test_raw_rows_give_a_whole_model(order, batch):
    streams = [rows + 100 for rows in draw(*[600 + 100 * batch] * 4)]
    network = learners(4, 6, components=3, method=order, combine="chordal", batch=batch)
    play(network, streams, KITE)
    settle(network, KITE)
    pooled = np.concatenate(streams)
    for learner in network:
        model = learner.model()
        assert model.rows == pytest.approx(len(pooled), rel=1e-4)
        np.testing.assert_allclose(model.mean, pooled.mean(axis=0), atol=1e-4)
        np.testing.assert_allclose(model.variance, pooled.var(axis=0), rtol=1e-4)
        np.testing.assert_allclose(model.explained_variance, SPREADS[:3] ** 2, rtol=0.15)
        assert (np.abs(np.diag(model.components @ AXES)) > 0.98).all()
        np.testing.assert_allclose(model.components, network[0].model().components, atol=1e-3)
