"""The figures that docs/graphs.md states."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from grassroots.experiments.reproductions.recovery import FAMILIES, area, draw_problem, roc_curve
from grassroots.learning.elliptical import sample
from grassroots.reports.graphs.tables import pairs_csv
from support.graphs import learn, objective


@pytest.mark.parametrize(
    ("name", "df", "penalty", "rank", "known"),
    [
        ("animals", 1000, 0.075, None, -9.6731),
        ("animals", 5, 0.05, None, 6.0570),
        ("animals", 5, 0.02, 10, 2.1538),
        ("gnss", 5, 0.1, None, 15.0068),
        ("gnss", 5, 0.05, 4, 13.4826),
    ],
)
def test_the_best_known_objectives_are_reached(data, name, df, penalty, rank, known):
    table = pd.read_csv(data / f"{name}.csv")
    table = table - table.mean()
    rows = (table / table.std(ddof=0) if name == "gnss" else table).fillna(0).to_numpy()
    graph = learn(rows, df=df, penalty=penalty, rank=rank, assume_centered=True, scale=False)
    assert graph.converged
    assert objective(rows, graph.precision, df, penalty) < known + 0.005


@pytest.mark.parametrize(
    ("family", "floor", "power"),
    list(zip(FAMILIES, [0.98, 0.89, 0.98, 0.95], [0.89, 0.38, 0.87, 0.84], strict=True)),
)
def test_defaults_recover_the_edges(family, floor, power):
    areas, false, found = [], [], []
    for seed in range(20):
        rows, linked = draw_problem(family, seed)
        graph = learn(rows)
        areas.append(area(*roc_curve(graph.precision, linked)))
        ranked, index = pd.read_csv(io.BytesIO(pairs_csv(graph))), graph.names.index
        truth = linked[ranked.source.map(index), ranked.target.map(index)]
        assert roc_auc_score(truth, ranked.partial_correlation) == pytest.approx(areas[-1], 1e-4)
        wrong = [not linked[index(edge.source), index(edge.target)] for edge in graph.edges]
        false.append(sum(wrong) / max(len(wrong), 1))
        found.append((len(wrong) - sum(wrong)) / np.triu(linked).sum())
    assert np.mean(areas) >= floor
    assert np.mean(found) >= power
    assert np.mean(false) <= graph.fdr


def test_a_thousand_variables_converge_in_little_memory():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((1000, 10)) * (rng.random((1000, 10)) < 0.3)
    rows = sample("student", rng, 218, np.hstack([loadings, np.eye(1000)]), 8)
    tracemalloc.start()
    try:
        graph = learn(rows, rank=10, penalty=0.01)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert graph.converged
    assert peak_bytes < 200e6


@pytest.mark.parametrize("name", ["animals", "gnss"])
def test_defaults_converge_on_the_public_data(data, name):
    assert learn(pd.read_csv(data / f"{name}.csv").to_numpy()).converged
