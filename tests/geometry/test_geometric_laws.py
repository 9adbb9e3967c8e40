"""The laws that every manifold obeys, and agreement with pymanopt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pymanopt import manifolds as peers

from grassroots.geometry.euclidean import Euclidean
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.product import Power, Product
from grassroots.geometry.spd import SPD
from grassroots.geometry.sphere import Sphere
from grassroots.geometry.stiefel import Stiefel

PAIRS = {
    "euclidean": (Euclidean(3, 2), peers.Euclidean(3, 2)),
    "sphere": (Sphere(4), peers.Sphere(4)),
    "spd": (SPD(3), peers.SymmetricPositiveDefinite(3)),
    "stiefel": (Stiefel(5, 3), peers.Stiefel(5, 3, retraction="polar")),
    "grassmann": (Grassmann(7, 3), peers.Grassmann(7, 3)),
    "grassmann-wide": (Grassmann(5, 4), peers.Grassmann(5, 4)),
    "grassmann-line": (Grassmann(3, 1), peers.Grassmann(3, 1)),
    "grassmann-complex": (Grassmann(7, 3, complex), peers.ComplexGrassmann(7, 3)),
    "hermitian": (SPD(3, complex), peers.HermitianPositiveDefinite(3)),
    "spd-power": (Power(SPD(3), 2), peers.SymmetricPositiveDefinite(3, k=2)),
    "sphere-complex": (Sphere(3, complex), None),
    "stiefel-complex": (Stiefel(4, 2, complex), None),
    "product": (Product(Sphere(3), Euclidean(2), Power(Grassmann(4, 2), 2), SPD(2)), None),
}
seeds = st.integers(0, 2**32)
pytestmark = pytest.mark.parametrize("manifold", [pair[0] for pair in PAIRS.values()], ids=PAIRS)


def tangent(manifold, point, rng, length=1.0):
    vector = manifold.projection(point, manifold.random_array(rng))
    return vector * (length / manifold.norm(point, vector))


def draw(manifold, seed, length=1.0):
    rng = np.random.default_rng(seed)
    point = manifold.random_point(rng)
    return point, tangent(manifold, point, rng, length), rng


def cluster(manifold, seed, radius, count=4):
    centre, _, rng = draw(manifold, seed)
    points = [manifold.exp(centre, tangent(manifold, centre, rng, radius)) for _ in range(count)]
    return np.array(points), rng.dirichlet(np.ones(count))


@given(seed=seeds)
def test_projection_is_idempotent_and_orthogonal(manifold, seed):
    point, vector, rng = draw(manifold, seed)
    ambient = manifold.random_array(rng)
    assert_allclose(manifold.projection(point, vector), vector, atol=1e-12)
    assert abs(np.vdot(ambient - manifold.projection(point, ambient), vector).real) < 1e-11


@given(seed=seeds, length=st.floats(0, 5))
def test_steps_stay_on_the_manifold(manifold, seed, length):
    point, vector, _ = draw(manifold, seed, length)
    assert manifold.contains(point)
    assert manifold.contains(manifold.exp(point, vector))
    assert manifold.contains(manifold.retraction(point, vector))


@given(seed=seeds, length=st.sampled_from([0, 1e-12, 1e-8, 1e-3, 0.5, 1.4]))
def test_log_undoes_exp_and_distance_is_its_length(manifold, seed, length):
    point, vector, _ = draw(manifold, seed, length)
    end = manifold.exp(point, vector)
    assert manifold.norm(point, manifold.log(point, end) - vector) < 5e-14 + 1e-11 * length
    assert manifold.distance(point, end) == pytest.approx(length, rel=1e-11, abs=5e-14)


@given(seed=seeds)
def test_distance_is_a_metric(manifold, seed):
    (a, b, c), _ = cluster(manifold, seed, 0.4, count=3)
    assert manifold.distance(a, b) == pytest.approx(manifold.distance(b, a), abs=1e-10)
    assert manifold.distance(a, c) <= manifold.distance(a, b) + manifold.distance(b, c) + 1e-10


@given(seed=seeds)
def test_retraction_follows_exp_to_second_order(manifold, seed):
    point, vector, _ = draw(manifold, seed, 1e-3)
    assert manifold.distance(manifold.retraction(point, vector), manifold.exp(point, vector)) < 1e-9


@given(seed=seeds)
def test_gradient_gives_the_slope(manifold, seed):
    point, vector, rng = draw(manifold, seed, 1e-5)
    linear = manifold.random_array(rng)
    rise = np.vdot(linear, manifold.exp(point, vector) - manifold.exp(point, -vector)).real / 2
    slope = manifold.inner_product(point, manifold.gradient(point, linear), vector)
    assert slope == pytest.approx(rise, abs=1e-12)


@given(seed=seeds, radius=st.sampled_from([0, 1e-6, 0.1, 0.3]))
def test_the_frechet_mean_is_stationary(manifold, seed, radius):
    points, weights = cluster(manifold, seed, radius)
    mean = manifold.frechet_mean(points[0], points, weights)
    pull = sum(w * manifold.log(mean, point) for w, point in zip(weights, points, strict=True))
    assert manifold.contains(mean)
    assert manifold.norm(mean, pull) < 1e-9


@given(seed=seeds)
def test_the_chordal_mean_nears_the_frechet_mean(manifold, seed):
    points, weights = cluster(manifold, seed, 1e-3)
    means = [f(points[0], points, weights) for f in (manifold.chordal_mean, manifold.frechet_mean)]
    assert manifold.distance(*means) < 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_transport_keeps_vectors_tangent_and_is_parallel_where_it_can_be(manifold, seed):
    point, velocity, rng = draw(manifold, seed, 0.9)
    vector, end = tangent(manifold, point, rng), manifold.exp(point, velocity)
    carried = manifold.transport(point, end, vector)
    assert_allclose(manifold.projection(end, carried), carried, atol=1e-12)
    assert_allclose(manifold.transport(point, point, vector), vector, atol=1e-12)
    if isinstance(manifold, Stiefel):
        return
    assert manifold.norm(end, carried) == pytest.approx(1, abs=1e-12)
    assert_allclose(manifold.transport(point, end, velocity), -manifold.log(end, point), atol=1e-10)
    # In a symmetric space, reflection in the midpoint reverses a parallel field.
    middle = manifold.exp(point, velocity / 2)
    mirrored = manifold.exp(middle, -manifold.log(middle, manifold.exp(point, vector / 10)))
    assert manifold.distance(mirrored, manifold.exp(end, -carried / 10)) < 1e-10


def test_a_fixed_number_of_steps_leads_to_the_frechet_mean(manifold):
    points, weights = cluster(manifold, 0, 0.3)
    start = points[0]
    first = manifold.exp(start, np.tensordot(weights, manifold.log(start, points), 1))
    assert_allclose(manifold.frechet_steps(start, points, weights, 1), first, atol=1e-12)
    last = manifold.frechet_steps(start, points, weights, 12)
    assert manifold.distance(last, manifold.frechet_mean(start, points, weights)) < 1e-9


@pytest.mark.parametrize("radius", [1e-4, 0.3])
def test_the_median_balances_the_directions_to_the_points(manifold, radius):
    points, _ = cluster(manifold, 1, radius, count=7)
    median = manifold.median(points[0], points, np.ones(7))
    headings = [manifold.log(median, each) / manifold.distance(median, each) for each in points]
    assert manifold.contains(median)
    assert manifold.norm(median, np.mean(headings, axis=0)) < 1e-5


def test_the_median_is_a_point_that_holds_most_of_the_weight(manifold):
    points, _ = cluster(manifold, 2, 0.3)
    points = points[[0, 1, 2, 3, 3]]
    weights = np.array([0.15, 0.15, 0.15, 0.3, 0.25])
    assert manifold.distance(manifold.median(points, points, weights), points[3]).max() < 1e-9


def test_batches_equal_single_calls(manifold):
    clusters = [cluster(manifold, seed, 0.1 * seed) for seed in range(6)]
    points, weights = (np.array(part) for part in zip(*clusters, strict=True))
    first, second = points[:, 0], points[:, 1]
    vectors = manifold.log(first, second)
    for name, arguments in {
        "log": (first, second),
        "distance": (first, second),
        "exp": (first, vectors),
        "retraction": (first, vectors),
        "projection": (first, second),
        "transport": (first, second, vectors),
        "norm": (first, vectors),
        "pull": (first, points, weights),
    }.items():
        operation = getattr(manifold, name)
        singles = np.array([operation(*each) for each in zip(*arguments, strict=True)])
        together = operation(*(array.reshape(2, 3, *array.shape[1:]) for array in arguments))
        assert_allclose(together.reshape(singles.shape), singles, atol=1e-11, err_msg=name)
    for mean in (manifold.frechet_mean, manifold.chordal_mean):
        singles = np.array(
            [mean(start, each, weights[0]) for start, each in zip(first, points, strict=True)]
        )
        assert manifold.distance(mean(first, points, weights[0]), singles).max() < 1e-8


def test_points_off_the_manifold_are_told_apart(manifold):
    point, _, rng = draw(manifold, 0)
    for stray in (
        0 * point,
        point + rng.random(manifold.shape),
        1e200 * rng.random(manifold.shape),
    ):
        assert manifold.contains(stray) == isinstance(manifold, Euclidean)


@given(seed=seeds)
def test_pymanopt_agrees(manifold, seed):
    if (peer := dict(PAIRS.values())[manifold]) is None:
        pytest.skip("pymanopt has no such manifold")
    point, vector, rng = draw(manifold, seed, 0.7)
    ambient, end = manifold.random_array(rng), manifold.exp(point, vector)
    assert_allclose(
        manifold.projection(point, ambient), peer.projection(point, ambient), atol=1e-12
    )
    gradient = peer.euclidean_to_riemannian_gradient(point, ambient)
    assert_allclose(manifold.gradient(point, ambient), gradient, atol=1e-11)
    assert_allclose(manifold.retraction(point, vector), peer.retraction(point, vector), atol=1e-11)
    assert peer.norm(point, vector) == pytest.approx(0.7)
    assert manifold.distance(end, peer.exp(point, vector)) < 1e-10
    if not isinstance(manifold, Stiefel):
        assert_allclose(manifold.log(point, end), peer.log(point, end), atol=1e-9)
        assert manifold.distance(point, end) == pytest.approx(peer.dist(point, end))
