import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from grassroots.core.errors import DataError, SettingsError
from grassroots.estimators import StreamingPCA
from support.learners import deviation_db, feed, new_learner, pca


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(6, 6))).Q
    return rng.normal(size=(300, 6)) * [9, 5, 3, 0.3, 0.2, 0.1] @ axes + 50


@parametrize_with_checks([StreamingPCA(), StreamingPCA(1, scale=True, robust=True, half_life=50)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", [False, True])
def test_single_rows_give_what_batch_pca_gives(rows, whiten):
    ours, batch = StreamingPCA(3, whiten=whiten), PCA(3, whiten=whiten).fit(rows)
    for row in rows:
        assert ours.partial_fit(row[None]).components_.shape == (3, 6)
    signs = np.sign(np.vecdot(ours.components_, batch.components_))
    assert_allclose(ours.components_ * signs[:, None], batch.components_, atol=1e-9)
    names = "explained_variance_ explained_variance_ratio_ singular_values_ mean_ noise_variance_"
    for name in names.split():
        assert_allclose(getattr(ours, name), getattr(batch, name), err_msg=name)
    assert ours.n_samples_seen_ == 300
    assert_allclose(ours.transform(rows) * signs, batch.transform(rows), atol=1e-8)
    assert_allclose(
        ours.inverse_transform(ours.transform(rows)), batch.inverse_transform(batch.transform(rows))
    )
    assert_allclose(ours.get_covariance(), PCA(3).fit(rows).get_covariance())
    assert_allclose(ours.get_precision(), PCA(3).fit(rows).get_precision())


def test_scaling_is_undone_on_the_way_back(rows):
    rows *= [1, 1e6, 1, 1e-6, 1, 1]
    ours = StreamingPCA(scale=True).fit(rows)
    assert_allclose(ours.inverse_transform(ours.transform(rows)), rows)
    assert_allclose(ours.get_covariance(), np.cov(rows.T))
    assert 0.999 < ours.explained_variance_ratio_.sum() <= 1


def test_gaps_are_filled_and_odd_rows_stand_out(rows):
    gappy = rows.copy()
    gappy[::3, 1] = np.nan
    ours = StreamingPCA(3).fit(gappy)
    assert_allclose(ours.transform(gappy), ours.transform(rows), atol=1)
    t2, q = ours.anomaly_scores(np.vstack([gappy, rows[0] + [0, 0, 9, 0, 0, 0]]))
    assert_allclose(t2.mean(), 3, rtol=0.05)
    assert q[-1] > 10 * q[:-1].max()


def test_masked_cells_are_gaps_and_long_floats_are_numbers(rows):
    rows = rows.round()
    gaps = np.arange(rows.size).reshape(rows.shape) % 7 == 0
    plain = np.where(gaps, np.nan, rows)
    expected = StreamingPCA(3).fit_transform(plain)
    masked = np.ma.array(np.where(gaps, -9999, rows).astype(int), mask=gaps)
    for table in (masked, plain.astype(np.longdouble)):
        assert_allclose(StreamingPCA(3).fit_transform(table), expected)


def test_a_changed_parameter_is_not_ignored(rows, tmp_path):
    ours = StreamingPCA(2).fit(rows).set_params(scale=True)
    with pytest.raises(SettingsError, match="scale has changed from False to True"):
        ours.partial_fit(rows)
    with pytest.raises(SettingsError, match="scale has changed"):
        ours.save(tmp_path / "model.npz")
    assert ours.fit(rows).set_params(whiten=True).partial_fit(rows).n_samples_seen_ == 600


def test_data_frames_keep_their_names(rows):
    table = pd.DataFrame(rows.astype(np.float32), columns=list("abcdef"))
    ours = StreamingPCA(2).set_output(transform="pandas").fit(table)
    assert ours.transform(table).dtypes.to_dict() == {"streamingpca0": "f4", "streamingpca1": "f4"}
    assert ours.model_.feature_names == tuple("abcdef")
    with pytest.raises(ValueError, match="same order"):
        ours.partial_fit(table[list("fedcba")])


@pytest.mark.parametrize("options", [{}, {"scale": True, "half_life": 80}, {"rank": np.int64(4)}])
def test_learning_goes_on_after_saving_or_pickling(rows, tmp_path, options):
    ours = StreamingPCA(2, **options).fit(rows[:200])
    ours.save(tmp_path / "model.npz")
    copies = [StreamingPCA.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(ours))]
    assert_array_equal(copies[0].transform(rows), ours.transform(rows))
    ours.partial_fit(rows[200:])
    for copy in copies:
        assert copy.get_params() == ours.get_params()
        assert_allclose(copy.partial_fit(rows[200:]).components_, ours.components_, atol=1e-5)
        assert copy.n_samples_seen_ == 300


@pytest.mark.parametrize(("rank", "absent"), [(None, 100), (None, 200), (4, 100), (4, 200)])
def test_a_column_that_comes_late_is_learned_alike_after_saving(rows, tmp_path, rank, absent):
    rows += 50
    rows[:absent, 2] = np.nan
    ours = StreamingPCA(2, rank=rank).fit(rows[:100]).partial_fit(rows[100:200])
    ours.save(tmp_path / "model.npz")
    copy = StreamingPCA.load(tmp_path / "model.npz").partial_fit(rows[200:])
    ours.partial_fit(rows[200:])
    assert_allclose(copy.explained_variance_, ours.explained_variance_, rtol=1e-3)
    assert_allclose(copy.mean_, ours.mean_)


def test_an_agents_model_loads_with_its_names_and_scaling(rows, tmp_path):
    feed(new_learner(6, components=2, scale=True), rows[:200]).model().save(tmp_path / "agent.npz")
    table = pd.DataFrame(rows[200:], columns=[f"x{i}" for i in range(6)])
    ours = StreamingPCA.load(tmp_path / "agent.npz").partial_fit(table)
    assert_allclose(ours.components_, StreamingPCA(2, scale=True).fit(rows).components_)


def test_a_refused_batch_changes_nothing(rows):
    ours = StreamingPCA(2, robust=True).fit(rows)
    before = pickle.dumps(ours)
    with pytest.raises(DataError, match="inf"):
        ours.partial_fit(np.vstack([rows, np.full(6, np.inf)]))
    assert pickle.dumps(ours) == before

    fresh = StreamingPCA(2)
    with pytest.raises(DataError, match="inf"):
        fresh.partial_fit(np.full((1, 4), np.inf))
    assert fresh.partial_fit(rows).n_features_in_ == 6


def test_mistakes_are_named(rows):
    with pytest.raises(SettingsError, match="7 components cannot be learned from 6 features"):
        StreamingPCA(7).fit(rows)
    with pytest.raises(SettingsError, match="half-life"):
        StreamingPCA(2, half_life="soon").fit(rows)
    with pytest.raises(NotFittedError, match="wholly NaN"):
        StreamingPCA(2).fit(rows * np.nan).transform(rows)
    with pytest.warns(UserWarning, match="rank 1 holds"):
        assert StreamingPCA(0.99, rank=1).fit(rows).n_components_ == 1


def test_a_half_life_in_time_counts_the_time_between_calls(rows, monkeypatch):
    ours = StreamingPCA(2, half_life="1h")
    for now_s, batch in ((0, rows[:200]), (3600, rows[200:])):
        monkeypatch.setattr("time.time", lambda now_s=now_s: now_s)
        ours.partial_fit(batch)
    assert_allclose(ours.model_.rows, 200)


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1, 1e6), (1e35, 0), (1e-35, 0)])
def test_wide_rows_in_32_bits_give_their_exact_components(size, offset):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(600, 300)) * 0.98 ** np.arange(300) * size + offset).astype("f4")
    fitted = StreamingPCA(3).fit(rows)
    assert deviation_db([fitted.components_.T], pca(rows.astype(float), 3)) < -50


def test_mnist(data):
    images = np.load(data / "mnist.npz")["X"]
    # IncrementalPCA reaches −15.7 dB.
    assert deviation_db([StreamingPCA(10).fit(images).components_.T], pca(images, 10)) < -50


def test_without_scikit_learn_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "import grassroots.estimators\n"
        "grassroots.estimators.StreamingPCA"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'grassroots[sklearn]'" in result.stderr


@pytest.mark.parametrize("batch", [500, 2000])
def test_sensors_that_start_to_move_are_found_in_a_wide_table(batch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 3)) @ rng.normal(0, 0.3, (3, 200)) + rng.normal(size=(4000, 200))
    rows[:, :10] = np.r_[np.zeros(2000), rng.normal(0, 3, 2000)][:, None]
    ours = StreamingPCA(4)
    for part in np.split(rows, len(rows) // batch):
        ours.partial_fit(part)
    assert_allclose(ours.explained_variance_, PCA(4).fit(rows).explained_variance_, rtol=0.02)


def test_a_component_keeps_its_sign_while_it_turns():
    rng, ours, before = np.random.default_rng(0), StreamingPCA(1, half_life=20), None
    for angle in np.linspace(0, 7, 200):
        batch = rng.normal(size=(20, 1)) * [np.cos(angle), np.sin(angle)]
        now = ours.partial_fit(batch).components_[0]
        assert before is None or now @ before > 0.9
        before = now


@pytest.mark.parametrize("n", [6, 200])
def test_sparse_rows_and_any_batch_size_give_the_same(n):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(600, 2)) @ rng.normal(size=(2, n)) * (rng.random((600, n)) < 0.3)
    dense = StreamingPCA(2).fit(rows)
    ours = StreamingPCA(2, batch_size=70, copy=False).fit(scipy.sparse.csc_matrix(rows))
    assert_allclose(ours.components_, dense.components_, atol=1e-3)
    assert_allclose(ours.transform(scipy.sparse.csr_array(rows)), ours.transform(rows))
    with pytest.raises(SettingsError, match="batch_size"):
        StreamingPCA(2, batch_size=0).fit(rows)


def test_a_marker_is_warned_of_once(rows):
    rows[::10, 1] = -9999
    with pytest.warns(UserWarning, match="-9999 in x1") as said:
        ours = StreamingPCA(2).fit(rows).partial_fit(rows)
    assert len(said) == 1
    assert ours.mean_[1] == pytest.approx(rows[rows[:, 1] != -9999, 1].mean())
