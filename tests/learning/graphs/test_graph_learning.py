import math

import numpy as np
import pytest

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.graphs import fit
from grassroots.learning.graphs.graph import partial_correlations
from grassroots.learning.graphs.learn import VARIABLES_MAX, graph_of_model, learn_graph
from support.graphs import chain_pairs, chain_rows, learn, model_of, pairs


@pytest.mark.parametrize(("count", "df"), [(500, None), (500, 3), (20_000, 5)])
def test_defaults_find_the_graph_and_the_tails(count, df):
    graph = learn(chain_rows(count, 10, df=df))
    assert graph.converged
    assert pairs(graph.edges[:9]) == chain_pairs(10)
    assert len(graph.edges) <= 12
    assert graph.df > 50 if df is None else graph.df == pytest.approx(df, rel=0.2)


def test_independent_columns_have_no_edges():
    assert learn(np.random.default_rng(0).standard_normal((100, 30))).edges == []


@pytest.mark.parametrize("settings", [{}, {"df": math.inf}, {"laplacian": "ngl", "penalty": 0.05}])
def test_units_and_offsets_change_nothing(settings):
    rows = chain_rows(100, 6, df=4)
    plain, moved = learn(rows, **settings), learn((rows + 1e4) * np.logspace(-9, 9, 6), **settings)
    np.testing.assert_allclose(
        partial_correlations(moved.precision), partial_correlations(plain.precision), atol=1e-3
    )


def test_gross_outliers_and_gaps_leave_the_graph():
    rng, rows = np.random.default_rng(1), chain_rows(500, 8)
    rows[::25] = 1e4 * rng.standard_normal((20, 8))
    rows[rng.random(rows.shape) < 0.15] = rows[7] = np.nan
    assert pairs(learn(rows).edges[:7]) == chain_pairs(8)


@pytest.mark.parametrize("settings", [{}, {"df": math.inf}, {"rank": 3}, {"laplacian": "stgl"}])
@pytest.mark.parametrize("wanted", [1, 8])
def test_a_wanted_number_of_edges(settings, wanted):
    assert len(learn(chain_rows(100, 12, df=3), edges=wanted, **settings).edges) == wanted


def test_too_many_wanted_edges_are_reported():
    assert learn(chain_rows(100, 3), edges=9).notes == ("only 3 of the 9 edges could be found",)


def test_the_rank_is_estimated():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((400, 3)) @ rng.standard_normal((3, 15))
    assert learn(rows + rng.standard_normal(rows.shape), rank="auto", penalty=0.01).rank == 3


def test_duplicates_in_wide_data_are_the_strongest_edge():
    rows = chain_rows(15, 25)
    rows[:, 20] = rows[:, 3]
    graph = learn(rows)
    assert graph.converged
    assert graph.edges[0][:2] == ("v3", "v20")


def test_copies_in_other_units_hide_no_edge():
    rows = chain_rows(200, 5)
    copies = np.column_stack([np.round(rows[:, 2] * 18 + 32, 2), -1e6 * rows[:, 2], rows[:, 0]])
    both = np.column_stack([rows, copies])
    both[::7, 0] = np.nan
    graph, plain = learn(both), learn(rows)
    assert graph.notes == ("copies, so with one edge each: v5 (of v2), v6 (of v2), v7 (of v0)",)
    assert set(graph.edges[:3]) == {("v2", "v5", 1), ("v2", "v6", -1), ("v0", "v7", 1)}
    assert [edge[:2] for edge in graph.edges[3:]] == [edge[:2] for edge in plain.edges]
    np.testing.assert_allclose(graph.partial_correlations()[:5, :5], plain.partial_correlations())
    np.testing.assert_allclose(graph.covariance()[6, 2], -1e6 * plain.covariance()[2, 2], 1e-6)
    np.testing.assert_allclose(graph.mean[5], 18 * plain.mean[2] + 32, atol=0.01)


def test_one_gross_row_makes_no_copies():
    rows = chain_rows(100, 4)
    rows[0] = 65535
    assert not learn(rows, df=math.inf).copies


def test_a_total_and_its_parts_are_named():
    rows = chain_rows(300, 5)
    (note,) = learn(np.column_stack([rows, rows[:, 1] + rows[:, 4]])).notes
    assert "determine v1, v4, v5," in note


def test_constant_and_empty_columns_are_named_and_stand_alone():
    rows = chain_rows(200, 4)
    graph = learn(np.column_stack([rows, np.full(200, 0.1), np.full(200, np.nan)]))
    assert graph.notes == ("constant or empty, so without edges: v4, v5",)
    np.testing.assert_allclose(graph.precision[:4, :4], learn(rows).precision, atol=1e-6)
    assert graph.network.degree("v4") == graph.network.degree("v5") == 0


def test_a_rain_gauge_does_not_collapse_the_student_fit():
    rows = chain_rows(1000, 4, df=3)
    rows[:, 3] *= np.arange(1000) % 40 == 0
    graph = learn(rows)
    assert graph.converged
    assert graph.covariance()[3, 3] > 0.02 * rows[:, 3].var()
    with pytest.raises(DataError, match="same value in v3: give a df above 36"):
        learn(rows, df=3)


def test_a_fit_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(fit, "_REWEIGHTINGS_MAX", 1)
    graph = learn(chain_rows(100, 5, df=3), penalty=0.02, df=3)
    assert not graph.converged
    assert "not converged" in graph.notes[0]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (np.ones((1, 3)), {}, "at least 2 rows"),
        (np.ones((5, 2)), {}, "every column is constant or empty: v0, v1"),
        (np.array([[1, 2], [3, np.inf]]), {}, "beyond .* in v1"),
        (chain_rows(4, 6), {"penalty": 0, "df": math.inf}, "raise the penalty"),
        (chain_rows(4, 12), {"df": 2}, "only 4 rows for 12 columns"),
        (chain_rows(9, 3), {"rank": 4}, "rank 4 is too high"),
        (chain_rows(9, 3), {"laplacian": "stgl", "clusters": 2}, "needs 4 columns"),
        (np.zeros((2, VARIABLES_MAX + 1)), {}, "at most 4,000 columns"),
    ],
)
def test_unusable_rows_name_the_cause(rows, settings, message):
    with pytest.raises(DataError, match=message):
        learn(rows, **settings)


def test_repeated_names_are_refused():
    with pytest.raises(DataError, match="more than one column is named a"):
        learn_graph(chain_rows(9, 2), ["a", "a"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty": -1}, "penalty"),
        ({"penalty": "lots"}, "a number or auto"),
        ({"df": "nan"}, "df"),
        ({"rank": "2.5"}, "rank"),
        ({"penalty": 1, "edges": 3}, "one or the other"),
        ({"fdr": 0}, "fdr"),
        ({"fdr": 5}, "fdr"),
        ({"fdr": 0.1, "edges": 3}, "give one"),
        ({"clusters": 2}, "sgl or stgl"),
        ({"laplacian": "ngl", "df": 4}, "Gaussian"),
        ({"laplacian": "sgl", "rank": 2}, "neither a rank"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(SettingsError, match=message):
        Graphing.parse(settings)


def test_a_model_gives_the_graph_of_its_rows():
    rows = chain_rows(2000, 12) * np.logspace(-1, 2, 12) + 5
    graph = graph_of_model(model_of(rows))
    assert pairs(graph.edges[:11]) == chain_pairs(12)
    assert all(abs(edge.partial_correlation) < 0.05 for edge in graph.edges[11:])
    expected = learn(rows, penalty=graph.penalty, df=math.inf)
    np.testing.assert_allclose(graph.precision, expected.precision, atol=1e-4)
    np.testing.assert_allclose(graph.mean, expected.mean)


def test_a_models_copies_hide_no_edge_and_a_robust_model_says_so():
    rows = chain_rows(2000, 5)
    model = model_of(np.column_stack([rows, 3 - 2 * rows[:, 2]]))
    model.extras["robust.df"] = np.array(4)
    graph = graph_of_model(model)
    assert graph.edges[0] == ("v2", "v5", -1)
    assert pairs(graph.edges[1:5]) == chain_pairs(5)
    assert "--robust" in graph.notes[0]


def test_a_truncated_model_gives_a_factor_model_and_says_so():
    graph = graph_of_model(model_of(chain_rows(500, 12), rank=3))
    assert (graph.method, graph.rank) == ("GGFM", 3)
    assert "only rank 3" in graph.notes[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"df": 4}, "--robust"), ({"rank": 5}, "only rank 3"), ({"fdr": 0.1}, "--rank 8")],
)
def test_a_model_refuses_what_it_cannot_give(settings, message):
    with pytest.raises(SettingsError, match=message):
        graph_of_model(model_of(chain_rows(50, 8), rank=3), Graphing.parse(settings))


def test_an_overstated_factor_makes_no_perfect_edges():
    model = model_of(chain_rows(5000, 8), rank=2)
    model.factor[[0, 3, 7]] *= 3
    assert abs(graph_of_model(model).edges[0].partial_correlation) < 0.8


@pytest.mark.parametrize("settings", [{}, {"rank": 2}, {"solver": "riemannian"}])
def test_a_vast_penalty_leaves_no_edge(settings):
    graph = learn(chain_rows(50, 5), penalty=1e200, **settings)
    assert graph.converged
    assert graph.edges == []


def test_heavy_tails_in_many_columns_do_not_empty_the_graph():
    graph = learn(chain_rows(200, 250, df=3))
    assert len(pairs(graph.edges) & chain_pairs(250)) > 240
    assert len(graph.edges) < 350
    assert graph.df == pytest.approx(3, rel=0.2)


def test_both_solvers_calibrate_the_weights_alike():
    rows = chain_rows(100, 12, df=3)
    rows[::7, 2] = np.nan
    newton, smooth = (learn(rows, penalty=0.08, df=3, solver=s) for s in ("newton", "riemannian"))
    assert newton.converged
    assert smooth.converged
    np.testing.assert_allclose(smooth.precision, newton.precision, atol=0.01)


def test_names_must_fit_the_rows_and_become_text():
    rows = np.column_stack([chain_rows(50, 2), np.ones(50)])
    for table in (rows[:, :2], rows[0]):
        with pytest.raises(DataError, match="not a table of 3 named columns"):
            learn_graph(table, "abc")
    assert learn_graph(rows, range(3)).notes == ("constant or empty, so without edges: 2",)
