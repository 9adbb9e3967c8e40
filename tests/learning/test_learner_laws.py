"""What every learner must do. Add a method's name to `CASES` to hold it to these laws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grassroots.core.errors import MessageError
from grassroots.learning.learner import Neighbour
from support.learners import new_learner

CASES = [
    *((method, 6, {}) for method in ("covariance", "atc", "cta", "drsgd")),
    *((method, 6, {"scale": True}) for method in ("covariance", "atc")),
    ("covariance", 6, {"robust": True, "half_life": 300}),
    ("covariance", 20, {"rank": 5}),
    ("covariance", 20, {"rank": 5, "robust": True, "scale": True, "half_life": "1h"}),
    *(("atc", 6, {"combine": rule}) for rule in ("median", "trimmed")),
    ("deepca", 6, {"options": "mixing=2"}),
    ("tracking", 6, {"scale": True}),
    ("mixture", 3, {"options": "rows=50"}),
    # With so few rounds to seed in, it is descending by the time that a law looks.
    ("mixture", 3, {"options": "rows=50", "rounds": 1}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join(map(str, [*case[:2], *case[2]])))
def make_pair(request):
    method, n, settings = request.param

    def make(seed=0):
        pair = [new_learner(n, method=method, components=2, seed=seed, **settings) for _ in "ab"]
        for slot, learner in enumerate(pair):
            learner.slot, learner.members = slot, 2
        return pair

    return make


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def copied(arrays):
    return {name: frozen(array) for name, array in arrays.items()}


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert_array_equal(first[name], second[name], err_msg=name)


def play(pair, rounds, seed=0):
    """Rounds of 0 to 4 read-only rows with gaps. Returns the last messages."""
    rng, n = np.random.default_rng(seed), len(pair[0].feature_names)
    for _ in range(rounds):
        for learner in pair:
            rows = rng.normal(size=(min(rng.integers(5), learner.batch_rows()), n))
            rows = rows * 0.7 ** np.arange(n) + 3
            learner.elapse(1)
            learner.adapt(frozen(np.where(rng.random(rows.shape) < 0.02, np.nan, rows)))
        messages = [learner.message() for learner in pair]
        for learner, message in zip(pair, messages[::-1], strict=True):
            learner.check(message)
            learner.give(0.5)
            learner.combine([Neighbour(copied(message), 0.5)])
    return messages


def test_a_new_learner_has_no_estimate_but_can_exchange(make_pair):
    first, second = make_pair()
    first.adapt(np.zeros((0, len(first.feature_names))))
    first.check(second.message())
    assert first.agrees(first.message(), second.message())
    first.combine([Neighbour(second.message(), 0.5)])
    assert first.point() is None
    assert first.model() is None


def test_state_does_not_grow_with_the_stream(make_pair):
    pair, sizes = make_pair(), []
    for seed in range(32):
        play(pair, 10, seed)
        sizes.append(sum(array.nbytes for array in pair[0].state().values()))
    # The latest rows may wait for a while as they came.
    assert max(sizes[16:]) <= 1.2 * max(sizes[:16])


def test_rows_may_be_reused_by_the_caller(make_pair):
    (reusing, _), (keeping, _) = make_pair(), make_pair()
    for rows in np.random.default_rng(0).normal(size=(20, 1, len(reusing.feature_names))):
        keeping.adapt(frozen(rows))
        reusing.adapt(rows)
        rows[:] = 1e6
    assert_same(reusing.state(), keeping.state())


def test_messages_are_finite_and_never_change(make_pair):
    pair = make_pair()
    message, _ = play(pair, 10)
    before = copied(message)
    play(pair, 10, seed=1)
    assert_same(message, before)
    for array in message.values():
        assert array.dtype in (np.float32, np.float64, np.int64)
        assert np.isfinite(array).all()
    assert pair[0].agrees(message, before)
    assert not pair[0].agrees(message, pair[0].message())


@pytest.mark.parametrize("rounds", [0, 2, 30])
def test_a_restored_learner_goes_on_as_if_nothing_had_happened(make_pair, rounds):
    pair, restored = make_pair(), make_pair()
    if rounds:
        play(pair, rounds)
    for learner, twin in zip(pair, restored, strict=True):
        twin.restore(copied(learner.state()))
    assert_same(play(pair, 10, seed=1)[0], play(restored, 10, seed=1)[0])
    assert_same(pair[0].state(), restored[0].state())


def test_a_state_that_does_not_fit_is_refused(make_pair):
    learner, _ = pair = make_pair()
    play(pair, 10)
    state = copied(learner.state())
    for wrong in ({}, {name: np.zeros((2, 7, 3)) for name in state}):
        with pytest.raises(ValueError, match=r"\w"):
            learner.restore(wrong)
    assert_same(learner.state(), state)


def test_a_misshapen_message_is_refused(make_pair):
    learner, _ = pair = make_pair()
    message, _ = play(pair, 10)
    for name in message:
        with pytest.raises(MessageError):
            learner.check({**message, name: np.zeros((2, 7, 3))})
        with pytest.raises(MessageError):
            learner.check({key: array for key, array in message.items() if key != name})


@pytest.mark.parametrize("kind", ["random", "opposite"])
def test_a_lie_is_false_and_passes_the_check(make_pair, kind):
    liar, hearer = pair = make_pair()
    truth = copied(play(pair, 10)[0])
    lie = liar.lie(kind, truth, np.random.default_rng(0))
    hearer.check(lie)
    assert not hearer.agrees(lie, truth)
    hearer.combine([Neighbour(copied(lie), 0.5)])
    hearer.check(hearer.message())


def test_a_perturbed_message_is_repaired_and_any_other_is_repaired_or_refused(make_pair):
    learner, _ = pair = make_pair()
    message, rng = copied(play(pair, 10)[0]), np.random.default_rng(0)
    assert learner.agrees(learner.repaired(message), message)
    name = max(message, key=lambda name: (name in ("point", "spread"), message[name].size))
    noise = 1 + 0.01 * rng.normal(size=message[name].shape).astype(message[name].dtype)
    learner.check(learner.repaired(message | {name: frozen(message[name] * noise)}))
    for name, array in message.items():
        largest = np.finfo(array.dtype).max if array.dtype.kind == "f" else 2**62
        for wild in (0 * array, largest * rng.uniform(-1, 1, array.shape), np.zeros((2, 7, 3))):
            try:
                mended = learner.repaired(message | {name: frozen(wild.astype(array.dtype))})
            except MessageError:
                continue
            learner.check(mended)


def test_one_seed_gives_one_result(make_pair):
    before = np.random.get_state()[1].copy()
    first, second = make_pair(seed=5), make_pair(seed=5)
    assert_same(play(first, 20)[0], play(second, 20)[0])
    assert_same(first[0].estimate() or {}, second[0].estimate() or {})
    assert_array_equal(np.random.get_state()[1], before)


def test_the_point_is_on_the_manifold_and_a_model_is_orthonormal_and_ordered(make_pair):
    learner, _ = pair = make_pair()
    play(pair, 100)
    assert learner.manifold.contains(learner.point())
    if (model := learner.model()) is None:
        assert_array_equal(learner.estimate()["point"], learner.point())
        return
    assert_allclose(model.components @ model.components.T, np.eye(2), atol=1e-10)
    assert model.explained_variance[0] >= model.explained_variance[1] >= 0
    assert model.explained_variance_ratio.sum() <= 1
