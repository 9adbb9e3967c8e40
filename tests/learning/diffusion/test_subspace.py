import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start
from grassroots.learning.learner import Neighbour
from grassroots.learning.registry import check_names, make_learner
from support import paper
from support.rounds import KITE, learners, play, settle

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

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
    chosen = {"method": order, "combine": rule, "batch": batch, "step": 0.008, "seed": 5}
    network = learners(4, 6, components=3, center=False, **chosen)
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


def learned(streams, **chosen):
    network = learners(
        4,
        streams[0].shape[1],
        **({"components": 3, "method": "atc", "combine": "chordal"} | chosen),
    )
    play(network, streams, KITE)
    settle(network, KITE)
    return network[0].model()


@pytest.mark.parametrize(
    ("factor", "offset"), [(1e-30, 0), (1e-6, 0), (1e6, 0), (1e98, 0), (1, 1e8)]
)
@pytest.mark.parametrize("batch", [1, 4])
def test_the_default_step_is_free_of_scale(factor, offset, batch):
    streams = draw(*[60] * 4)
    plain = learned(streams, batch=batch)
    moved = learned([rows * factor + offset for rows in streams], batch=batch)
    np.testing.assert_allclose(moved.components, plain.components, atol=1e-4)
    np.testing.assert_allclose(moved.explained_variance, plain.explained_variance * factor**2, 1e-4)


def test_scaling_makes_units_and_constant_columns_irrelevant():
    streams = [np.c_[rows, np.full(len(rows), 0.1)] for rows in draw(*[500] * 4)]
    units = np.array([1e-5, 1, 1e5, 3, 1e9, 1, 1e7])
    plain, scaled = (learned([rows * u for rows in streams], scale=True) for u in (1, units))
    np.testing.assert_allclose(scaled.components, plain.components, atol=1e-4)
    pooled = np.concatenate(streams)[:, :6]
    np.testing.assert_allclose(scaled.scale, [*pooled.std(axis=0) * units[:6], 1], rtol=1e-4)
    truth = np.linalg.eigh(np.corrcoef(pooled.T)).eigenvectors[:, -3:]
    assert paper.distance(np.r_[truth, np.zeros((1, 3))], scaled.components.T) < 0.15


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("batch", [1, 7])
def test_a_huge_constant_column_is_exactly_constant(scale, batch):
    streams = [np.c_[rows, np.full(len(rows), 1.7e18 / 3)] for rows in draw(200, 0, 150, 200)]
    streams[2][:30, -1] = np.nan
    model = learned(streams, scale=scale, batch=batch)
    assert (model.mean[-1], model.variance[-1], model.scale[-1]) == (1.7e18 / 3, 0, 1)
    assert abs(model.components[0, -1]) < 0.01


def test_agents_with_different_means_and_lengths_pool_their_moments():
    streams = [rows + 10 * k for k, rows in enumerate(draw(300, 3, 0, 90))]
    model, pooled = learned(streams), np.concatenate(streams)
    np.testing.assert_allclose(model.mean, pooled.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(model.variance, pooled.var(axis=0), rtol=1e-4)
    assert model.explained_variance_ratio.sum() <= 1


@pytest.mark.parametrize("batch", [1, 4])
def test_missing_cells_bias_neither_the_moments_nor_the_components(batch):
    rng = np.random.default_rng(0)
    streams = [np.where(rng.random(r.shape) < 0.15, np.nan, r + 1e6) for r in draw(*[700] * 4)]
    streams[0][:, 2] = streams[1][:20] = np.nan
    before = [rows.copy() for rows in streams]
    model, pooled = learned(streams, batch=batch), np.concatenate(streams)
    np.testing.assert_allclose(model.mean, np.nanmean(pooled, axis=0), atol=1e-4, rtol=0)
    np.testing.assert_allclose(model.variance, np.nanvar(pooled, axis=0), rtol=1e-4)
    assert model.rows == pytest.approx((~np.isnan(pooled)).any(axis=1).sum(), rel=1e-4)
    assert paper.distance(AXES[:, :3], model.components.T) < 0.15
    np.testing.assert_array_equal(streams, before)


@pytest.mark.parametrize("method", ["atc", "cta", "drsgd"])
def test_a_newcomer_takes_up_the_estimate_and_does_not_drag_it(method):
    network = learners(4, 6, components=3, method=method)
    play(network, draw(*[400] * 4), KITE)
    network[2] = learners(1, 6, components=3, method=method)[0]
    for seed in (1, 2, 3):
        play(network, draw(1, 1, 1, 1, seed=seed), KITE)
        settled = network[:2] if seed == 1 else network
        assert max(paper.distance(AXES[:, :3], learner.point()) for learner in settled) < 0.3


@given(
    method=st.sampled_from(["atc", "cta", "drsgd"]),
    p=st.integers(1, 4),
    step=st.sampled_from([None, 1e-3, 1e6]),
    batch=st.sampled_from([1, 3]),
    scale=st.booleans(),
    cells=arrays(float, (4, 9, 4), elements=st.sampled_from([0, 1, -3, 1e-90, 1e8, 1e100, np.nan])),
)
@settings(max_examples=150)
def test_any_rows_give_valid_messages_and_a_finite_model(method, p, step, batch, scale, cells):
    network = learners(4, 4, components=p, method=method, step=step, batch=batch, scale=scale)
    play(network, cells, KITE, rounds=10)
    for learner in network:
        if (model := learner.model()) is not None:
            np.testing.assert_allclose(model.components @ model.components.T, np.eye(p), atol=1e-6)
            for array in (model.explained_variance, model.mean, model.variance, model.factor):
                assert np.isfinite(array).all()


@pytest.mark.parametrize("method", ["atc", "cta", "drsgd"])
def test_a_restored_learner_goes_on_as_if_nothing_happened(method):
    first, second = learners(2, 6, components=2, method=method)
    rows = draw(30)[0]
    play([first], [rows[:20]], np.eye(1))
    first.adapt(rows[20:21])
    second.restore(first.state())
    for learner in (first, second):
        play([learner], [rows[21:]], np.eye(1))
    np.testing.assert_allclose(second.model().factor, first.model().factor, atol=1e-13)
    with pytest.raises(ValueError, match="does not fit"):
        learners(1, 6, components=3, method=method)[0].restore(first.state())


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("shape", lambda m: {"point": m["point"]}),
        ("shape", lambda m: m | {"extra": m["point"]}),
        ("shape", lambda m: m | {"point": m["point"].T}),
        ("shape", lambda m: m | {"point": m["point"].astype(np.int64)}),
        ("shape", lambda m: m | {"summary": m["summary"][:0]}),
        ("off-manifold", lambda m: m | {"point": m["point"] * 1.001}),
        ("off-manifold", lambda m: m | {"point": m["point"] * 1e300}),
        ("off-manifold", lambda m: m | {"summary": m["summary"] * np.r_[1, -np.ones(27)]}),
        ("off-manifold", lambda m: m | {"summary": m["summary"] * np.r_[1, np.full(27, 1e290)]}),
    ],
)
def test_nonsense_is_refused_by_kind(kind, spoil):
    (learner,) = learners(1, 6, components=2, method="atc")
    learner.adapt(draw(5)[0])
    with pytest.raises(MessageError) as raised:
        learner.check(spoil(dict(learner.message())))
    assert raised.value.kind == kind


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([0, 1e-200, 1, 1e17, 1e100, 1e229]), min_size=5, max_size=5),
)
@settings(max_examples=150)
def test_a_message_that_passes_the_check_cannot_break_a_learner(seed, sizes):
    (learner,) = learners(1, 6, components=2, method="atc")
    rng, rows = np.random.default_rng(seed), draw(8)[0]
    learner.adapt(rows)
    sizes = np.repeat(np.minimum(sizes, [1e15, 1e17, 1e100, 1e229, 1e229]), [2, 6, 6, 6, 8])
    summary = sizes * np.r_[rng.random(20), rng.uniform(-1, 1, 8)]
    message = {"point": paper.polar(rng.standard_normal((2, 6))), "summary": summary}
    learner.check(message)
    learner.combine([Neighbour(message, 0.5)])
    learner.adapt(np.where(rows > 1, np.nan, rows))
    assert learner.manifold.contains(learner.point())
    assert np.isfinite(learner.model().factor).all()


@pytest.mark.parametrize(
    ("unsupported", "cause"),
    [
        ({"robust": True}, "robust"),
        ({"half_life": "2h"}, "half-life"),
        ({"rank": 5}, "rank"),
        ({"components": 0.9}, "share of variance"),
        ({"combine": "mode"}, "choose from chordal, frechet, median, step"),
        ({"method": "drsgd", "combine": "step"}, "its own way"),
    ],
)
def test_what_the_method_cannot_do_is_refused_up_front(unsupported, cause):
    with pytest.raises(SettingsError, match=cause):
        check_names(Learning.parse({"components": 2, "method": "atc"} | unsupported))


def test_more_components_than_features_are_refused():
    with pytest.raises(SettingsError, match="3 components"):
        learners(1, 2, components=3, method="cta")


def test_a_model_too_large_for_a_message_is_refused_before_it_is_made():
    with pytest.raises(SettingsError, match="limit is 16 MiB"):
        learners(1, 20_000, components=20_000, method="atc")


def test_rows_that_grow_do_not_inflate_the_share_explained():
    rows = np.random.default_rng(0).standard_normal((3000, 10)) * 0.9 ** np.arange(10)
    rows[-300:] *= 3
    learner = make_learner(Learning.parse({"components": 2, "method": "atc"}), list("abcdefghij"))
    for row in rows:
        learner.adapt(row[None])
        learner.combine([])
    assert 0.25 < learner.model().explained_variance_ratio.sum() < 0.45
