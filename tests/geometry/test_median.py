import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.spd import SPD, symmetric
from grassroots.geometry.sphere import Sphere
from grassroots.geometry.stiefel import Stiefel


@pytest.mark.parametrize("seed", range(4))
def test_the_flat_median_is_what_a_general_optimiser_finds(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.standard_t(2, (9, 3)), rng.dirichlet(np.full(9, 5))
    options = {"xatol": 1e-9, "fatol": 1e-14}
    best = minimize(
        lambda x: weights @ np.linalg.norm(points - x, axis=1),
        np.zeros(3),
        method="Nelder-Mead",
        options=options,
    )
    assert_allclose(Euclidean(3).median(points, points, weights), [best.x] * 9, atol=1e-4)


def test_on_a_line_it_is_the_middle_value_and_ignores_what_has_no_weight():
    points = np.array([[9.0], [1], [2], [4], [70], [8.9]])
    assert Euclidean(1).median(points[0], points, np.array([1, 1, 1, 1, 1, 0.0])) == pytest.approx(
        4
    )


def test_equal_points_are_their_own_median():
    points = np.stack([np.eye(4, 2)] * 3)
    assert_allclose(Grassmann(4, 2).median(points[0], points, np.ones(3)), points[0])


@pytest.mark.parametrize(
    ("manifold", "centre", "lie"),
    [
        (Sphere(3), np.eye(3)[0], -np.eye(3)[0]),
        (Grassmann(5, 2), np.eye(5, 2), np.eye(5, 2, -2)),
        (Stiefel(4, 2), np.eye(4, 2), -np.eye(4, 2)),
        (Euclidean(3), np.zeros(3), np.full(3, 1e100)),
        (Euclidean(3), np.zeros(3), np.full(3, 1e300)),
        (SPD(2), np.eye(2), np.diag([1e30, 1e-30])),
        (SPD(3), np.eye(3) / 2, np.diag([1.7e308, 1, 1e-300])),
        (SPD(3), np.eye(3) / 2, 1e307 * (np.eye(3) + 9)),
    ],
)
def test_a_minority_at_the_cut_locus_or_far_off_cannot_carry_it_away(manifold, centre, lie):
    noise = 0.01 * np.random.default_rng(0).standard_normal((6, *manifold.shape))
    honest = manifold.exp(centre, manifold.projection(centre, noise))
    points = np.array([centre, *honest, lie, lie, lie, lie])
    assert manifold.distance(manifold.median(centre, points, np.ones(11)), centre) < 0.05


def test_it_settles_among_matrices_so_far_apart_that_full_steps_overshoot():
    spd = SPD(3)
    points = spd.exp(np.eye(3), 3 * symmetric(np.random.default_rng(0).standard_normal((8, 3, 3))))
    median = spd.median(points[0], points, np.ones(8))
    assert spd.norm(median, spd.pull(median, points, 1 / spd.distance(median, points))) < 1e-4
