"""Simulated networks of covariance learners against batch PCA of the pooled rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.learners import deviation_db, feed, new_learner, pca
from support.simulated import bases, simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def learn(streams, starts=(), **settings):
    """The outcome, where agent k joins after `starts[k]` seconds."""
    late = [{"crash": True, "agents": f"a{k}", "duration": at} for k, at in enumerate(starts) if at]
    outcome = simulation(streams, faults=late, reference="none", **settings).run()
    assert outcome.summary["ending"] == "finished"
    return outcome


def signal(rng, m, basis):
    n, p = basis.shape
    return rng.normal(size=(m, p)) * np.linspace(5, 2.5, p) @ basis.T + rng.normal(size=(m, n))


def random_basis(rng, n, p):
    return np.linalg.qr(rng.normal(size=(n, p))).Q


def files(lengths, n=30):
    rng = np.random.default_rng(0)
    basis = random_basis(rng, n, 5)
    return [signal(rng, m, basis) + rng.normal(size=n) for m in lengths]


def with_constants(rows):
    return np.hstack([rows[:, :-3], np.tile([0.1, 0, 1e8], (len(rows), 1))])


@pytest.mark.parametrize("loss", [0, 0.3])
@pytest.mark.parametrize(
    ("lengths", "change"),
    [
        ([20, 2000, 1, 200] * 5, np.asarray),
        ([10] * 20, np.asarray),
        ([100] * 8, lambda rows: rows * 1e-6),
        ([100] * 8, lambda rows: rows * 1e6),
        ([100] * 8, lambda rows: rows * 1e90),
        ([100] * 8, lambda rows: rows + 1e8),
        ([100] * 8, with_constants),
        ([500], np.asarray),
    ],
)
def test_nothing_is_lost_with_few_features(lengths, change, loss):
    streams = [change(rows) for rows in files(lengths)]
    pooled = np.vstack(streams)
    starts = [int(10 * loss * (k % 3)) for k in range(len(lengths))]
    network = learn(streams, starts, loss=loss, components=5)
    assert deviation_db(bases(network), pca(pooled, 5)) < -120
    first, last = network.model, network.models[f"a{len(streams) - 1}"]
    covariance = np.cov(pooled.T, bias=True)
    assert_allclose(last.factor @ last.factor.T, covariance, atol=1e-6 * covariance.max())
    assert_allclose(last.rows, len(pooled), rtol=1e-6)
    assert_allclose(first.components, last.components, atol=1e-5)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        np.asarray,
        lambda rows: rows * 1e-60,
        lambda rows: rows * 1e90,
        lambda rows: rows + 1e8,
        lambda rows: rows * np.append(1e5, np.ones(149)),
        with_constants,
    ],
)
def test_truncation_suits_any_units(change, scale):
    streams = [change(rows) for rows in files([200] * 6, n=150)]
    pooled = np.vstack(streams)
    pooled -= pooled[0]
    if scale:
        pooled /= np.where(pooled.std(axis=0) > 0, pooled.std(axis=0), 1)
    network = learn(streams, loss=0.2, components=10, scale=scale)
    assert deviation_db(bases(network), pca(pooled, 10)) < -25
    assert_allclose(network.model.variance, np.vstack(streams).var(0), 1e-3, 1e-12)


@pytest.mark.parametrize("rank", [None, 8])
def test_agents_agree_on_components_that_the_rows_do_not_fix(rank):
    rows = files([3], n=20)[0]
    network = learn(np.array_split(rows, 3), components=5, rank=rank)
    points = bases(network)
    assert deviation_db(points, points[0]) < -60
    assert deviation_db([points[0][:, :2]], pca(rows, 2)) < -60


@pytest.fixture(scope="module")
def mnist(data):
    with np.load(data / "mnist.npz") as archive:
        images, labels = archive["X"], archive["y"]
    return images, images[labels.argsort(kind="stable")], pca(images, 10)


def test_mnist(mnist):
    images, _, reference = mnist
    network = learn(np.split(images, 20), components=10)
    assert deviation_db(bases(network), reference) < -50
    assert network.summary["bytes_sent"] < 22e6
    assert network.summary["caveats"] == []


def test_sorted_mnist_with_loss_and_agents_that_finish_before_others_start(mnist):
    _, by_digit, reference = mnist
    network = learn(np.split(by_digit, 20), range(20), loss=0.3, components=10)
    assert deviation_db(bases(network), reference) < -50


@pytest.mark.parametrize("n", [10, 100])
@pytest.mark.parametrize("case", ["scattered", "installed late", "absent at some", "absent, alone"])
def test_gaps_cost_little_beside_the_rows_own_noise(case, n):
    rng = np.random.default_rng(1)
    rows = signal(rng, 4000, random_basis(rng, n, 3))
    streams = rows.reshape(4, 1000, n).copy()
    if case == "scattered":
        streams[rng.random(streams.shape) < 0.1] = np.nan
    elif case == "installed late":
        streams[:, :600, :2] = np.nan
    else:
        streams[:2, :, :2] = np.nan
    starts = [0, 0, 5, 5] if case == "absent, alone" else ()
    network = learn(list(streams), starts, components=3)
    assert deviation_db(bases(network), pca(rows, 3)) < -26
    assert_allclose(network.model.variance, rows.var(axis=0), rtol=0.12)


def spoil(rng, rows, how):
    if how == "student":
        return rows / np.sqrt(rng.chisquare(2, (len(rows), 1)) / 2)
    rows, bad = rows.copy(), rng.random(len(rows)) < 0.05
    bad[::500] = True
    if how == "directions":
        rows[bad] = 30 * rng.normal(size=rows[bad].shape)
    else:
        rows[bad, 2] = -200
    return rows


@pytest.mark.parametrize(("n", "agents", "batch"), [(30, 8, None), (100, 8, None), (20, 1, 1)])
def test_robust_learning_is_as_good_as_on_clean_rows(n, agents, batch):
    rng = np.random.default_rng(2)
    basis = random_basis(rng, n, 5)
    clean = signal(rng, 500 * agents, basis)

    def deviation(rows, robust=True):
        network = learn(
            np.split(rows, agents), components=5, robust=robust, batch=batch, block=batch
        )
        return deviation_db(bases(network), basis)

    baseline = deviation(clean)
    assert baseline < deviation_db([pca(clean, 5)], basis) + 2
    for how in ("directions", "sensor", "student"):
        assert deviation(spoil(rng, clean, how)) < baseline + 3
    assert deviation(spoil(rng, clean, "directions"), robust=False) > baseline + 10


@pytest.mark.parametrize(
    ("n", "batch", "starts"), [(20, None, ()), (20, 1, ()), (100, None, ()), (20, 4, [6, 0])]
)
def test_robust_learning_ignores_a_sensor_that_starts_with_nonsense(n, batch, starts):
    rng = np.random.default_rng(5)
    basis = random_basis(rng, n, 5)
    streams = [signal(rng, 800, basis) for _ in range(2)]

    def deviation():
        network = learn(streams, starts, components=5, robust=True, batch=batch, block=batch)
        return deviation_db(bases(network), basis)

    baseline = deviation()
    streams[0][:40, 2] = -200
    assert deviation() < baseline + 3


def test_a_short_stream_gets_its_weight_beside_a_long_one_under_robust():
    rng = np.random.default_rng(6)
    streams = [rng.normal(size=(count, 8)) for count in (100, 300)]
    streams[0] += 1
    assert_allclose(learn(streams, components=2, robust=True).model.mean.mean(), 0.25, atol=0.05)


def test_robust_learning_ignores_glitches_in_a_sensor_that_never_moves():
    rng = np.random.default_rng(3)
    clean = signal(rng, 2000, random_basis(rng, 10, 3))
    clean[:, 2] = 7
    model = feed(new_learner(10, components=3, robust=True), spoil(rng, clean, "sensor")).model()
    assert model.variance[2] == 0
    assert model.extras["robust.df"] == 4


def test_robust_agents_with_too_few_rows_to_judge_still_share_them():
    streams = files([4] * 6, n=8)
    network = learn(streams, components=2, robust=True)
    assert deviation_db(bases(network), pca(np.vstack(streams), 2)) < -100


@pytest.mark.usefixtures("coarse_replay")
@pytest.mark.parametrize("agents", [4, 10])
def test_a_network_follows_a_jump_within_ten_half_lives(agents):
    rng, half_life = np.random.default_rng(4), 1000
    before, after = random_basis(rng, 20, 3), random_basis(rng, 20, 3)

    def follow(first):
        count = 10 * half_life // agents
        streams = [
            np.vstack([signal(rng, count, b) for b in (first, after)]) for _ in range(agents)
        ]
        return learn(streams, components=3, half_life=half_life, rate=100)

    steady, jumped = follow(after), follow(before)
    assert deviation_db(bases(jumped), after) < deviation_db(bases(steady), after) + 3 < -15
    assert_allclose(jumped.model.rows, half_life / np.log(2), rtol=0.5)
