import numpy as np
import pytest
from scipy import linalg

from grassroots.geometry.descent import minimise
from grassroots.geometry.factored import Factored, FactoredInverse
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.spd import SPD


def test_descent_finds_the_leading_subspace():
    rng = np.random.default_rng(0)
    manifold, matrix = Grassmann(12, 3), SPD(12).random_point(rng)

    def cost(point):
        return -np.trace(point.T @ matrix @ point), -2 * matrix @ point

    found = minimise(manifold, cost, manifold.random_point(rng), 1e-12, 500)
    assert found.converged
    assert manifold.distance(found.point, np.linalg.eigh(matrix)[1][:, -3:]) < 1e-4


def gaussian_cost(target):
    def cost(point):
        inverse = np.linalg.inv(point)
        value = np.linalg.slogdet(point)[1] + np.vdot(inverse, target)
        return value, inverse - inverse @ target @ inverse

    return cost


def test_descent_finds_an_ill_conditioned_covariance():
    axes = linalg.qr(np.random.default_rng(0).standard_normal((6, 6)))[0]
    target = axes * np.logspace(-2, 2, 6) @ axes.T
    found = minimise(SPD(6), gaussian_cost(target), np.eye(6), 1e-12, 500)
    assert found.converged
    assert SPD(6).distance(found.point, target) < 1e-4


def test_descent_says_when_it_ran_out_of_iterations():
    found = minimise(SPD(2), gaussian_cost(np.diag([1e-3, 1e3])), np.eye(2), 1e-12, 2)
    assert (found.iterations, found.converged) == (2, False)


def test_spd_geometry_matches_scipy():
    rng, manifold = np.random.default_rng(0), SPD(4)
    first, second = manifold.random_point(rng), manifold.random_point(rng)
    expected = np.linalg.norm(np.log(linalg.eigvalsh(first, second)))
    assert manifold.distance(first, second) == pytest.approx(expected)
    logarithm = first @ linalg.logm(np.linalg.solve(first, second))
    np.testing.assert_allclose(manifold.log(first, second), logarithm, atol=1e-10)


def test_factored_inverse_is_the_inverse():
    point = np.random.default_rng(0).standard_normal((7, 4))
    expected = np.linalg.inv(point[:, :-1] @ point[:, :-1].T + np.diag(np.exp(point[:, -1])))
    inverse = FactoredInverse(point)
    np.testing.assert_allclose(inverse.dense(), expected, atol=1e-12)
    np.testing.assert_allclose(inverse.times(np.eye(7)), expected, atol=1e-12)
    np.testing.assert_allclose(inverse.blocks(np.array([[1, 4]]))[0], expected[1::3, 1::3])
    assert inverse.log_det == pytest.approx(np.linalg.slogdet(expected)[1])


def test_factored_gradient_is_that_of_the_metric_and_is_horizontal():
    rng = np.random.default_rng(0)
    point, vector = rng.standard_normal((2, 7, 4))
    inverse, weights = FactoredInverse(point), SPD(7).random_point(rng)
    slope = inverse.pull_back(weights @ inverse.correction, weights.diagonal())
    gradient = Factored().gradient(point, slope)

    def metric(other):
        loadings = np.vdot(inverse.dense() @ gradient[:, :-1], other[:, :-1])
        return loadings + gradient[:, -1] @ other[:, -1] / 2

    turn = rng.standard_normal((3, 3))
    vertical = np.column_stack([point[:, :-1] @ (turn - turn.T), np.zeros(7)])
    assert metric(vector) == pytest.approx(np.vdot(slope, vector))
    assert metric(vertical) == pytest.approx(0, abs=1e-10)
