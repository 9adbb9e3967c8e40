import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

from grassroots.geometry.grassmann import Grassmann, orthonormal, polar
from grassroots.geometry.sphere import Sphere
from grassroots.geometry.stiefel import Stiefel
from support import paper

RIGHT = np.pi / 2
ANGLES = [0, 1e-12, 1e-8, 1e-4, 0.6, 1.5, RIGHT - 1e-4, RIGHT - 1e-9, RIGHT]
GRASSMANN = Grassmann(8, 3)


def pair(angles, seed):
    """Two subspaces with these principal angles, in arbitrary bases."""
    rng = np.random.default_rng(seed)
    axes = polar(rng.standard_normal((8, 6)))
    other = axes[:, :3] * np.cos(angles) + axes[:, 3:] * np.sin(angles)
    return [basis @ polar(rng.standard_normal((3, 3))) for basis in (axes[:, :3], other)]


@given(angles=st.lists(st.sampled_from(ANGLES), min_size=3, max_size=3), seed=st.integers(0, 99))
def test_subspaces_are_resolved_from_tiny_to_right_angles(angles, seed):
    point, other = pair(angles, seed)
    length = pytest.approx(np.linalg.norm(angles), rel=1e-12, abs=5e-15)
    vector = GRASSMANN.log(point, other)
    assert GRASSMANN.distance(point, other) == length
    assert np.linalg.norm(vector) == length
    assert paper.distance(GRASSMANN.exp(point, vector), other) < 1e-13


@pytest.mark.parametrize("angle", ANGLES)
@pytest.mark.parametrize("share", [0, 0.3, 0.5, 1])
def test_the_mean_of_two_subspaces_divides_their_geodesic(angle, share):
    points = np.array(pair([angle, angle / 2, 0], 0))
    mean = GRASSMANN.frechet_mean(points[0], points, np.array([1 - share, share]))
    whole = np.hypot(angle, angle / 2)
    assert GRASSMANN.distance(mean, points) == pytest.approx(
        [share * whole, (1 - share) * whole], abs=1e-9
    )


@pytest.mark.parametrize("count", [2, 5, 40])
def test_the_fast_mean_is_the_papers_in_a_batch_of_near_and_far(count):
    rng = np.random.default_rng(count)
    noise = np.array([1e-5, 0.01, 0.05, 0.1, 0.15, 0.2])[:, None, None, None]
    points = polar(GRASSMANN.random_point(rng) + noise * rng.standard_normal((6, count, 8, 3)))
    weights = rng.dirichlet(np.ones(count), 6)
    means = GRASSMANN.frechet_mean(points[:, 0], points, weights)
    for mean, bases, shares in zip(means, points, weights, strict=True):
        assert paper.distance(mean, paper.combine("frechet", bases[0], bases, shares)) < 1e-9


def test_orthogonal_subspaces_still_have_a_mean():
    points, weights = np.array([np.eye(8)[:, :3], np.eye(8)[:, 3:6]]), np.array([0.0, 1.0])
    assert GRASSMANN.contains(GRASSMANN.chordal_mean(points[0], points, weights))
    assert paper.distance(GRASSMANN.frechet_mean(points[0], points, weights), points[1]) < 1e-12


@pytest.mark.parametrize("smallest", [1, 0.02, 1e-5, 1e-9, 0])
def test_nearly_dependent_columns_give_an_orthonormal_basis(smallest):
    left, right = pair([0, 0, 0], 1)[0], polar(np.random.default_rng(0).standard_normal((3, 3)))
    basis = orthonormal(left * [1, 0.5, smallest] @ right)
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-11)
    np.testing.assert_allclose(np.linalg.norm(basis.T @ left[:, :2], axis=0), 1)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-6])
def test_the_sphere_reaches_its_antipode(gap):
    sphere = Sphere(3)
    point, side = polar(np.random.default_rng(0).standard_normal((3, 2))).T
    other = -point * np.cos(gap) + side * np.sin(gap)
    assert sphere.distance(point, other) == pytest.approx(np.pi - gap, abs=1e-14)
    np.testing.assert_allclose(sphere.exp(point, sphere.log(point, other)), other, atol=1e-14)


def test_opposite_frames_are_not_taken_for_equal():
    frame = np.eye(4, 2)
    assert Stiefel(4, 2).distance(frame, -frame) > 2


def test_a_complex_subspace_is_no_distance_from_itself_in_any_basis():
    rng = np.random.default_rng(0)
    point, other = (Grassmann(8, 3, complex).random_point(rng) for _ in range(2))
    turn = Grassmann(3, 3, complex).random_point(rng)
    assert GRASSMANN.distance(point, point @ turn) < 1e-14
    angles = subspace_angles(point, other)
    assert GRASSMANN.distance(point, other) == pytest.approx(np.linalg.norm(angles))


def test_transport_between_subspaces_does_not_depend_on_their_bases():
    grassmann, rng = Grassmann(6, 3, complex), np.random.default_rng(0)
    point, target = grassmann.random_point(rng), grassmann.random_point(rng)
    vector = grassmann.projection(point, grassmann.random_array(rng))
    first, second = (polar(grassmann.random_array(rng)[:3]) for _ in range(2))
    turned = grassmann.transport(point @ first, target @ second, vector @ first)
    np.testing.assert_allclose(
        turned, grassmann.transport(point, target, vector) @ second, atol=1e-12
    )
