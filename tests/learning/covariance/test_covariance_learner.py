import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as effort
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from grassroots.core.errors import DataError, MessageError, SettingsError
from grassroots.learning.covariance.dense import Dense
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.learner import Neighbour
from support.learners import deviation_db, feed, new_learner, pca
from support.simulated import simulation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def correlated(m, n, seed=0):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(n, n))).Q
    return rng.normal(size=(m, n)) * 0.7 ** np.arange(n) @ axes + rng.normal(size=n)


CELLS = st.sampled_from([0, 0.1, 1, -200, 1e8, 1e-8, 1e100, -1e100, 1e-160, 5e-324, np.nan])


@effort(max_examples=200)
@given(
    rows=arrays(
        float, st.tuples(st.integers(3, 40), st.just(5)), elements=CELLS | st.floats(-9, 9)
    ),
    settings=st.fixed_dictionaries(
        {
            "components": st.sampled_from([1, 3, 0.9]),
            "rank": st.sampled_from([None, 3]),
            "batch": st.sampled_from([None, 1, 3]),
            "block": st.sampled_from([None, 1, 4]),
            "half_life": st.sampled_from([None, 0.01, 20]),
            **dict.fromkeys(["scale", "center", "robust"], st.booleans()),
        }
    ),
)
def test_any_rows_give_valid_messages_silence_and_an_orthonormal_model(rows, settings):
    shares = np.array_split(rows, 3)
    for share in shares:
        share[0] = np.nan_to_num(share[0])
    outcome = simulation(shares, reference="none", **settings).run()
    model, agents = outcome.model, outcome.summary["network"]["agents"]
    assert outcome.summary["ending"] == "finished"
    assert not any(agent["drops"] for agent in agents)
    assert all(np.isfinite(a).all() for a in model.to_arrays().values() if a.dtype.kind == "f")
    p = int(settings["components"]) or len(model.components)
    assert_allclose(model.components @ model.components.T, np.eye(p), atol=1e-9)
    assert model.explained_variance_ratio.sum() <= 1


@given(cuts=st.lists(st.integers(0, 60), max_size=12), half_life=st.sampled_from([None, 7, 100]))
def test_batches_of_any_size_give_the_weighted_covariance(cuts, half_life):
    rows, learner = correlated(60, 4), new_learner(4, components=2, half_life=half_life)
    for batch in np.split(rows, sorted(cuts)):
        learner.adapt(batch)
    weights = 0.5 ** (np.arange(60)[::-1] / (half_life or np.inf))
    model = learner.model()
    assert_allclose(model.covariance(), np.cov(rows.T, aweights=weights, bias=True), atol=1e-12)
    assert_allclose(model.mean, np.average(rows, axis=0, weights=weights))
    assert_allclose(model.rows, weights.sum())


def test_a_half_life_in_time_and_a_long_silence():
    rows, learner = correlated(40, 4), new_learner(4, components=2, half_life="1min")
    learner.adapt(rows[:20])
    before = learner.message()
    learner.elapse(120)
    assert learner.agrees(before, learner.message())
    learner.adapt(rows[20:])
    expected = np.cov(rows.T, aweights=np.repeat([0.25, 1], 20), bias=True)
    for _ in range(100):
        assert_allclose(learner.model().covariance(), expected, atol=1e-12)
        learner.elapse(1e9)


def test_summaries_of_different_dates_are_weighed_by_their_ages():
    rows = correlated(40, 3)
    early, late = (new_learner(3, components=1, half_life="10s") for _ in "ab")
    early.adapt(rows[:20])
    late.elapse(30)
    late.adapt(rows[20:])
    early.elapse(40)
    early.combine([Neighbour(late.message(), 1)])
    weights = np.repeat([1 / 16, 1 / 2], 20)
    assert_allclose(early.model().mean, np.average(rows, axis=0, weights=weights))
    assert_allclose(early.model().rows, weights.sum())


def test_under_a_half_life_in_rows_two_sides_weigh_as_their_rates_however_long_apart():
    sides = [new_learner(1, components=1, half_life=300) for _ in "ab"]
    for _ in range(500):
        for side, value, count in zip(sides, (0.0, 1.0), (30, 10), strict=True):
            side.elapse(1)
            side.adapt(np.full((count, 1), value))
    sides[0].combine([Neighbour(sides[1].message(), 1)])
    assert_allclose(sides[0].model().mean, 0.25, rtol=1e-6)
    assert_allclose(sides[0].model().rows, 300 / np.log(2), rtol=0.01)


def test_a_date_from_a_wrong_clock_does_not_outweigh_the_present_for_good():
    wrong, right = (new_learner(1, components=1, half_life="1h") for _ in "ab")
    wrong.elapse(1e9)
    wrong.adapt(np.ones((10, 1)))
    right.adapt(np.zeros((10, 1)))
    right.combine([Neighbour(wrong.message(), 1)])
    assert_allclose(right.model().mean, 0.5, rtol=0.01)


def test_a_column_that_stopped_moving_long_ago_counts_as_constant():
    learner = new_learner(2, components=1, half_life=1, scale=True, center=False)
    model = feed(learner, np.vstack([[0, 0], np.tile([1e100, 1], (500, 1))])).model()
    assert_allclose(model.scale, 1)
    assert_allclose(model.explained_variance, 1e200)


def test_the_first_sparse_rows_keep_their_weight_under_robust():
    rng, learner = np.random.default_rng(0), new_learner(60, components=1, robust=True)
    learner.adapt(rng.normal(size=(128, 60)) * (rng.random((128, 60)) < [0.9, *[0.2] * 59]))
    assert learner.message()["totals"][0] > 64


def test_rows_on_probation_age_and_survive_a_restart():
    rng, settings = np.random.default_rng(0), {"components": 1, "robust": True, "half_life": "1s"}
    learner = feed(new_learner(4, **settings), rng.normal(size=(64, 4)) + 1)
    learner.elapse(30)
    restarted = new_learner(4, **settings)
    restarted.restore(learner.state())
    rows = rng.normal(size=(64, 4))
    model = feed(restarted, rows).model()
    assert_allclose(model.mean, feed(learner, rows).model().mean)
    assert_allclose(model.mean, rows.mean(axis=0), atol=0.2)


@pytest.mark.parametrize("rank", [None, 4])
def test_giving_scales_the_rows_and_giving_all_empties_a_learner(rank):
    learner = feed(new_learner(6, components=2, rank=rank), correlated(100, 6))
    before = learner.model()
    learner.give(0.8)
    assert_allclose(learner.model().components, before.components)
    assert_allclose(learner.model().rows, 20)
    learner.give(1)
    learner.check(learner.message())
    assert learner.model() is None


@pytest.mark.parametrize("rank", [None, 10])
def test_without_centring_the_components_are_those_of_the_second_moment(rank):
    rows = correlated(300, 12)
    model = feed(new_learner(12, components=3, center=False, rank=rank), rows).model()
    assert deviation_db([model.components.T], np.linalg.svd(rows).Vh[:3].T) < -60
    assert_allclose(model.covariance(), rows.T @ rows / 300, atol=2e-3)
    assert not model.mean.any()


def test_a_share_keeps_the_fewest_components_that_hold_it():
    rows = correlated(500, 12)
    learner = feed(new_learner(12, components=0.9), rows)
    shares = np.linalg.eigvalsh(np.cov(rows.T))[::-1].cumsum() / rows.var(axis=0, ddof=1).sum()
    assert learner.point().shape == learner.manifold.shape == (12, (shares < 0.9).sum() + 1)
    assert "notes" not in learner.model().extras
    (note,) = feed(new_learner(12, components=0.9, rank=2), rows).model().extras["notes"]
    assert "rank 2 holds 7" in note
    assert "90% asked for" in note


def test_signs_are_steady_and_do_not_depend_on_the_order_of_rows():
    rows, learner = correlated(2000, 8), new_learner(8, components=3)
    final = feed(new_learner(8, components=3), rows[::-1]).model().components
    for batch in np.split(rows, 5):
        assert (np.vecdot(feed(learner, batch).model().components, final) > 0.9).all()


def test_row_by_row_truncation_finds_a_direction_that_starts_late():
    rows = correlated(400, 30)
    rows[:200, :10] = 0
    learner = new_learner(30, components=2, rank=10)
    for row in rows:
        learner.adapt(row[None])
        learner.message()
    assert deviation_db([learner.point()], pca(rows, 2)) < -40


@pytest.mark.parametrize("form", [Dense(6), LowRank(6, 3, 2, scaled=True, seed=0)])
def test_gaps_get_the_textbook_conditional_mean_and_covariance(form):
    summary = form.merge([form.summarise(correlated(50, 6))])
    correlation = 0.9 * form.loadings(summary).T @ form.loadings(summary)
    np.fill_diagonal(correlation, 1)
    gaps = np.array([[1, 1, 0, 0, 0, 0]] * 2 + [[0, 0, 1, 0, 1, 0], [0] * 6, [1] * 5 + [0]], bool)
    rows, weights = correlated(5, 6, seed=1) * ~gaps, np.arange(1.0, 6)
    filled, doubt = rows.copy(), np.zeros((6, 6))
    for row, gap, weight in zip(filled, gaps, weights, strict=True):
        slopes = correlation[gap][:, ~gap] @ np.linalg.inv(correlation[~gap][:, ~gap])
        row[gap] = slopes @ row[~gap]
        left = correlation[gap][:, gap] - slopes @ correlation[~gap][:, gap]
        doubt[np.ix_(gap, gap)] += weight * left

    gaussian = form.gaussian(summary, 0.1)
    completion = gaussian.complete(rows, gaps, weights)
    joint = completion.joint_doubt.T @ completion.joint_doubt
    np.fill_diagonal(joint, completion.doubt)
    assert_allclose(completion.rows, filled, atol=1e-9)
    assert_allclose(joint, doubt, atol=1e-9)
    assert_allclose(gaussian.distances(rows), np.vecdot(rows @ np.linalg.inv(correlation), rows))


def test_batches_grow_with_the_stream_but_stay_bounded():
    learner = new_learner(60, components=2)
    assert learner.batch_rows() == 16
    sizes = [feed(learner, np.ones((10_000, 60))).batch_rows() for _ in range(3)]
    assert 1000 < sizes[0] < sizes[1] == sizes[2]
    assert new_learner(60, components=2, batch=5).batch_rows() == 5


def test_settings_that_do_not_suit_the_features_are_refused():
    with pytest.raises(SettingsError, match="5 components cannot be learned from 4 features"):
        new_learner(4, components=5)
    with pytest.raises(SettingsError, match="the limit is 16 MiB"):
        new_learner(20_000, components=100)


@pytest.mark.parametrize("cell", [np.inf, -1e101])
def test_a_huge_cell_is_refused_and_changes_nothing(cell):
    learner = feed(new_learner(3, components=1), correlated(10, 3))
    with pytest.raises(DataError, match="beyond the limit"):
        learner.adapt(np.array([[1, np.nan, cell]]))
    assert learner.model().rows == 10


@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("totals", 0, -1),
        ("totals", 0, 1e300),
        ("totals", 1, -1),
        ("totals", 2, 1e300),
        ("columns", (0, 1), 1.5),
        ("columns", (1, 1), -1e200),
        ("columns", (2, 1), -1),
        ("columns", (2, 1), 1e300),
        ("spread", 1, 3e38),
        ("ages", 0, -1),
        ("ages", 0, 1e300),
    ],
)
def test_impossible_messages_are_refused(name, index, value, rank):
    learner = feed(new_learner(5, components=2, rank=rank, half_life=99), correlated(20, 5))
    message = {key: array.copy() for key, array in learner.message().items()}
    with pytest.raises(MessageError, match=r"^shape"):
        learner.check({**message, name: message[name].astype(np.int32)})
    with pytest.raises(MessageError, match=r"^shape"):
        learner.check({**message, "other": message[name]})
    message[name][index] = value
    with pytest.raises(MessageError, match=r"^off-manifold"):
        learner.check(message)
