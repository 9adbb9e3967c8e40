"""Combination among agents of which some lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from grassroots.experiments import Generated, simulate
from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.learner import Neighbour
from grassroots.learning.points import false_point
from grassroots.learning.registry import find_combiner
from support.learners import deviation_db, pca
from support.rounds import learners


def test_the_median_minimises_the_weighted_distances():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(7, 3)), rng.dirichlet(np.full(7, 9))
    found = find_combiner("median", {"iterations": 200})(Euclidean(3), points, weights, None)
    best = minimize(lambda x: weights @ np.linalg.norm(points - x, axis=1), np.zeros(3), tol=1e-10)
    assert_allclose(found, best.x, atol=1e-4)


def test_the_trimmed_mean_leaves_out_the_furthest_weight_in_each_problem_of_a_batch():
    points = np.array([[0, 1, 2, 1e200], [-50, 4, 6, 11]])[..., None]
    for trim, means in ((0.25, [1, 7]), (0.375, [None, 6.2])):
        found = find_combiner("trimmed", {"trim": trim})(
            Euclidean(1), points, np.full((2, 4), 0.25), None
        )
        for value, mean in zip(found[:, 0], means, strict=True):
            assert value == pytest.approx(mean) if mean else 0 < value < 2


@pytest.mark.parametrize(("n", "p"), [(8, 3), (5, 4)])
def test_the_opposite_of_a_subspace_is_as_far_as_any(n, p):
    manifold, rng = Grassmann(n, p), np.random.default_rng(1)
    point = manifold.random_point(rng)
    distance = manifold.distance(point, false_point("opposite", manifold, point, rng))
    assert distance == pytest.approx(np.pi / 2 * min(p, n - p) ** 0.5)


@pytest.mark.parametrize("rule", ["median", "trimmed"])
@pytest.mark.parametrize(
    ("part", "value"),
    [(np.s_[:1], 2.0**50), (np.s_[1:6], 1e17), (np.s_[6:10], 1e100), (np.s_[10:], 1e200)],
    ids=["maturity", "counts", "means", "squares"],
)
def test_a_liar_moves_no_part_of_the_model(rule, part, value):
    rows = np.random.default_rng(0).normal(size=(50, 5, 1, 4)) * [4, 1, 1, 1] + 7
    honest = learners(5, 4, method="atc", components=1, combine=rule)
    for batches in rows:
        for learner, batch in zip(honest, batches, strict=True):
            learner.adapt(batch)
        sent = [learner.message() for learner in honest]
        lie = dict(honest[0].lie("opposite", sent[0], np.random.default_rng(0)))
        lie["summary"][part] = value
        honest[0].check(lie)
        for learner, own in zip(honest, sent, strict=True):
            learner.combine([Neighbour(m, 1 / 6) for m in (lie, *sent) if m is not own])
    model, rows = honest[1].model(), rows.reshape(-1, 4)
    assert deviation_db([model.components.T], pca(rows, 1)) < -15
    assert_allclose(model.mean, rows.mean(axis=0), atol=0.4)
    assert_allclose(model.variance, rows.var(axis=0), rtol=0.3)
    assert model.rows == pytest.approx(len(rows), rel=0.05)


def test_two_liars_among_twelve_carry_off_the_mean_and_not_the_median():
    def deviation(rule, lie):
        faults = [{"agents": ["agent00", "agent01"], "lie": lie}] if lie else []
        network = {"agents": 12, "topology": "complete", "faults": faults, "sample_every": 2}
        data = Generated(rows=400)
        outcome = simulate(data, method="atc", components=3, batch=5, combine=rule, **network)
        return np.mean([s.msd_db for s in outcome.samples if s.rounds > 40])

    clean = deviation("frechet", None)
    assert deviation("median", "opposite") < clean + 4 < deviation("frechet", "opposite") - 4
