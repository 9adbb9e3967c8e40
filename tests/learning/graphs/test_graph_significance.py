import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import FDR, Graphing
from grassroots.estimators.streaming_pca import StreamingPCA
from grassroots.learning.graphs import independence
from grassroots.learning.graphs.learn import graph_of_model
from grassroots.learning.graphs.weighting import pair_weights
from support.discovery import CASES, KINDS, discover
from support.graphs import chain_pairs, chain_precision, chain_rows, learn, model_of, pairs


def last_p_value(target, *regressors):
    """Student's test of the last coefficient of a least-squares regression."""
    design = np.column_stack([np.ones(len(target)), *regressors])
    slopes, (squares,), *_ = np.linalg.lstsq(design, target)
    freedom = len(target) - design.shape[1]
    error = math.sqrt(squares / freedom * np.linalg.inv(design.T @ design)[-1, -1])
    return 2 * stats.t.sf(abs(slopes[-1]) / error, freedom)


def test_plenty_of_rows_give_the_classical_test_and_benjamini_hochberg():
    rows, upper = chain_rows(200, 6), np.triu_indices(6, 1)
    graph = graph_of_model(model_of(rows))
    expected = [
        last_p_value(rows[:, i], np.delete(rows, [i, j], axis=1), rows[:, j])
        for i, j in zip(*upper, strict=True)
    ]
    np.testing.assert_allclose(graph.p_values[upper], expected, rtol=0.01)
    np.testing.assert_allclose(graph.q_values[upper], stats.false_discovery_control(expected), 0.01)


def test_a_score_is_that_of_a_regression_on_modes_without_the_pair():
    rows, neighbours = stats.zscore(chain_rows(60, 10)), [3, 5]
    modes = np.random.default_rng(0).standard_normal((10, 2))
    found = independence._given(np.corrcoef(rows.T), 4, np.full(10, 60.0), neighbours, modes)
    for other in [0, 2, 3, 5, 9]:
        rest = np.setdiff1d(np.arange(10), [4, other, *neighbours])
        known = rows[:, [column for column in neighbours if column != other]]
        expected = last_p_value(rows[:, 4], known, rows[:, rest] @ modes[rest], rows[:, other])
        assert 2 * stats.norm.sf(abs(found[other])) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("case", "power"),
    [
        ("50 × 500", 0.95),
        ("100 × 60", 0.45),
        ("30 × 300, 20% gaps", 0.9),
        ("model, 50 × 500", 0.95),
        ("model, 30 × 1,000, 20% gaps", 0.95),
        ("model, 30 × 1,000, 50% gaps", 0.75),
    ],
)
def test_false_discoveries_stay_under_the_rate(case, power):
    false, found = np.mean([discover(kind, 0, **CASES[case]) for kind in KINDS], axis=0)
    assert false <= FDR
    assert found >= power


@pytest.mark.parametrize("noise", ["drift", "tails", "spike"])
def test_what_fools_a_plain_test_links_few_unrelated_columns(noise):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, 12))
    if noise == "drift":
        rows = rows.cumsum(axis=0)
    elif noise == "tails":
        rows /= np.sqrt(rng.chisquare(3, (1000, 1)))
    else:
        rows[7, :4] = 30
    plain = stats.pearsonr(*rows.T[np.array(np.triu_indices(12, 1))], axis=1).pvalue
    assert (stats.false_discovery_control(plain) <= 0.1).sum() >= 6
    assert len(learn(rows, df=math.inf).edges) <= 1


@pytest.mark.parametrize("settings", [{"penalty": 0.02}, {"rank": 4}, {"laplacian": "ngl"}])
def test_other_fits_are_tested_on_request(settings):
    rows = chain_rows(500, 6)
    assert learn(rows, **settings).fdr is None
    assert pairs(learn(rows, fdr=0.001, **settings).edges) == chain_pairs(6)


@pytest.mark.parametrize(
    "settings", [{}, {"threshold": 0}, {"edges": 3}, {"rank": 2}, {"laplacian": "ngl"}]
)
def test_unknown_pairs_are_never_edges(settings):
    rows = chain_rows(2000, 5)
    model = model_of(np.column_stack([rows, 2 * rows[:, 4] + (rows[::-1, 0] if settings else 0)]))
    unknown = model.extras["gaps.unknown"] = np.zeros((6, 6), bool)
    unknown[[1, 2, 4, 5], [2, 1, 5, 4]] = True
    graph = graph_of_model(model, Graphing.parse(settings))
    assert graph.unknown_pairs == 2
    assert len(graph.edges) >= 3
    assert not pairs(graph.edges) & {("v1", "v2"), ("v4", "v5")}


def test_a_poor_guess_links_no_other_pair():
    model = model_of(chain_rows(20_000, 5))
    covariance = model.covariance()
    unknown = model.extras["gaps.unknown"] = np.zeros((5, 5), bool)
    unknown[[1, 3], [3, 1]] = True
    covariance[unknown] *= 0.6
    model.factor[:] = np.linalg.cholesky(covariance)
    assert pairs(graph_of_model(model, Graphing(fdr=0.01)).edges) == chain_pairs(5)


def test_columns_that_share_no_row_are_unknown_too():
    rows = chain_rows(600, 3)
    rows[:300, 0] = rows[300:, 2] = np.nan
    graph = learn(rows)
    assert graph.unknown_pairs == 1
    assert pairs(graph.edges) == chain_pairs(3)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("gaps.unknown", np.zeros((2, 2), bool)),
        ("rare.pairs", np.ones((3, 3))),
        ("rare.coverage", np.full(3, np.nan)),
    ],
)
def test_a_malformed_record_of_gaps_is_refused(name, array):
    model = model_of(chain_rows(50, 3))
    model.extras[name] = array
    with pytest.raises(DataError, match=name):
        graph_of_model(model)


def test_a_models_gaps_are_allowed_for_among_chosen_columns_and_from_coverage_alone():
    rows = np.random.default_rng(0).standard_normal((2000, 5))
    rows[100:, 4] = np.nan
    model = StreamingPCA(2, rank=5).fit(rows).model_
    expected = stats.pearsonr(rows[:100, 1], rows[:100, 4]).pvalue
    for _ in range(2):
        graph = graph_of_model(model, columns=[4, 1])
        assert graph.p_values[0, 1] == pytest.approx(expected, abs=0.03)
        model.extras.pop("rare.pairs", None)


def test_weights_favour_the_usual_sign_and_keep_null_pairs_under_the_rate():
    precision, upper = chain_precision(40), np.triu_indices(40, 1)
    everywhere, rng = np.ones((40, 40), bool), np.random.default_rng(0)
    alarms = []
    for _ in range(200):
        scores = rng.standard_normal((40, 40))
        weighted = (2 * ndtr(-abs(scores)) / pair_weights(scores, precision, everywhere))[upper]
        alarms.append(stats.false_discovery_control(weighted.clip(0, 1)).min() <= 0.2)
    assert np.mean(alarms) <= 0.25
    scores += 4 * np.eye(40, k=1)
    weights, positive = pair_weights(scores, precision, everywhere)[upper], scores[upper] > 0
    assert weights[positive].mean() > 1.5
    assert 0 < weights[~positive].mean() < 0.5
