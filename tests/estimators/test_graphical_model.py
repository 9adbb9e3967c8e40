import inspect
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import Graphing
from grassroots.estimators import ComplexGraphicalModel, GraphicalModel, StreamingPCA
from support.graphs import chain_rows, elliptical_rows, learn

SETTINGS = [
    {},
    {"df": math.inf},
    {"df": 3},
    {"rank": 1, "penalty": 0.1},
    {"rank": "auto", "penalty": 0.02},
    {"scale": False},
    {"penalty": 0},
    {"penalty": 1e-6},
    {"edges": 2},
    {"solver": "riemannian", "penalty": 0.05},
    {"laplacian": "ngl", "penalty": 0.05},
    {"laplacian": "sgl", "clusters": 2, "penalty": 0.01},
    {"laplacian": "stgl"},
    {"assume_centered": True},
    {"fdr": 0.2, "penalty": 0.05},
]


@parametrize_with_checks([GraphicalModel(), GraphicalModel(0.05, rank=1)])
@pytest.mark.filterwarnings("ignore:constant or empty")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_arguments_are_the_settings():
    arguments = inspect.signature(GraphicalModel).parameters
    assert {name: a.default for name, a in arguments.items()} == Graphing().model_dump()


def test_a_data_frame_names_the_nodes():
    table = pd.DataFrame(chain_rows(500, 3), columns=["flow", "speed", "heat"]).assign(stuck=1.0)
    with pytest.warns(UserWarning, match="constant .* stuck"):
        model = pickle.loads(pickle.dumps(GraphicalModel().fit(table)))
    assert list(model.graph_) == list(table)
    assert set(model.graph_.edges) == {("flow", "speed"), ("speed", "heat")}
    assert model.p_values_[0, 1] <= model.q_values_[0, 1] < model.fdr_ < model.q_values_[0, 2]
    strength = model.graph_["flow"]["speed"]["partial_correlation"]
    assert strength == model.partial_correlation_[0, 1] == pytest.approx(0.45, abs=0.1)
    np.testing.assert_allclose(model.covariance_ @ model.precision_, np.eye(4), atol=1e-10)


@pytest.mark.parametrize("df", [4, math.inf])
def test_score_is_the_log_likelihood(df):
    model, rows = GraphicalModel(0.02, df).fit(chain_rows(100, 4) + 2), chain_rows(9, 4, seed=1)
    law = stats.multivariate_t(model.location_, model.covariance_, df)
    assert model.score(rows) == pytest.approx(law.logpdf(rows).mean())


def test_a_law_is_asked_for_in_the_words_of_the_settings():
    rows, settings = chain_rows(100, 4), {"tails": "k", "tail_shape": 2, "penalty": 0.02}
    model = GraphicalModel(**settings).fit(rows)
    np.testing.assert_array_equal(model.precision_, learn(rows, **settings).precision)
    assert (model.df_, model.tail_shape_) == (None, 2)


def test_complex_rows_have_their_own_estimator():
    rows = elliptical_rows("student", 4, 300, 3, complex)
    table = pd.DataFrame(rows, columns=["hh", "hv", "vv"])
    model, graph = ComplexGraphicalModel(fdr=0.01).fit(table), learn(rows, fdr=0.01)
    assert set(model.graph_.edges) == {("hh", "hv"), ("hv", "vv")}
    np.testing.assert_allclose(model.precision_, graph.precision, atol=1e-9)
    assert model.score(table) == pytest.approx(graph.log_likelihoods(rows).mean())


@pytest.mark.parametrize(
    ("estimator", "use"), [(GraphicalModel(0.1), "score"), (StreamingPCA(2), "transform")]
)
@pytest.mark.parametrize("held", [np.array, list, pd.DataFrame, np.ma.array, sparse.csr_array])
def test_the_real_estimators_refuse_complex_rows(estimator, use, held):
    rows = elliptical_rows("gaussian", None, 30, 3, complex)
    with pytest.raises((ValueError, TypeError), match=r"Complex data|Sparse data"):
        estimator.fit(held(rows))
    with pytest.raises((ValueError, TypeError), match=r"Complex data|Sparse data"):
        getattr(estimator.fit(rows.real), use)(held(rows))


def test_masked_cells_are_gaps():
    rows = chain_rows(100, 4)
    rows[::5, 1] = np.nan
    masked = np.ma.masked_equal(np.nan_to_num(rows, nan=-9999), -9999)
    model, expected = (GraphicalModel(0.02, 5).fit(table) for table in (masked, rows))
    np.testing.assert_allclose(model.precision_, expected.precision_)
    assert model.score(masked) == pytest.approx(expected.score(rows))


def test_refused_rows_leave_no_score_and_no_stale_graph():
    model = GraphicalModel(0.02, 5).fit(chain_rows(100, 4))
    with pytest.raises(DataError, match="beyond the limit"):
        model.score(np.full((1, 4), 1e200))
    with pytest.raises(DataError, match="constant"):
        model.fit(np.ones((9, 4)))
    assert not hasattr(model, "precision_")
    with pytest.raises(NotFittedError):
        model.score(np.ones((9, 4)))


def ill_conditioned(rng):
    count, size = rng.choice([2, 3, 6, 15, 60]), rng.choice([2, 3, 6, 12])
    rows = rng.standard_normal((count, size)) * np.logspace(0, -rng.choice([0, 3, 9]), size)
    rows = rows @ np.linalg.qr(rng.standard_normal((size, size)))[0]
    duplicate, rare, outlier, stuck, units, offset, gaps = rng.random(7) < 0.3
    if duplicate:
        rows[:, 0] = rows[:, -1]
    if rare:
        rows[:, 1] = rng.random(count) < 0.1
    if outlier:
        rows[0] *= 1e8
    if stuck:
        rows[: count // 2] = rows[0]
    if units:
        rows *= 10.0 ** rng.integers(-12, 12, size)
    if offset:
        rows += 1e6 * np.abs(rows).max(axis=0)
    if gaps:
        rows[rng.random(rows.shape) < 0.3] = np.nan
    return rows


def outcome(seed):
    """Some of the settings ask the impossible, such as no penalty for singular rows."""
    model = GraphicalModel(**SETTINGS[seed % len(SETTINGS)])
    try:
        model.fit(ill_conditioned(np.random.default_rng(seed)))
    except DataError:
        return "refused"
    for matrix in (model.precision_, model.covariance_):
        assert np.isfinite(np.linalg.cholesky(matrix)).all(), seed
    return "converged" if model.converged_ else "cut short"


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
def test_ill_conditioned_rows_give_a_positive_definite_result_or_a_cause():
    outcomes = [outcome(seed) for seed in range(100)]
    assert outcomes.count("converged") >= 75
